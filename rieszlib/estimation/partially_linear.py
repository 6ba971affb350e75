"""The partially linear model, Y = θA + f(X) + noise (Robinson 1988), with or without an instrument Z.

With a tilde for what the covariates leave unexplained, θ = E[Z̃Ỹ] / E[Z̃Ã]. With no instrument, Z is A.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Array, Column
from rieszlib.core.absorbing import Absorber
from rieszlib.core.diagnostics import IMBALANCE, NOISE, Diagnosis, spread_of_weights
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.core.score import Correction
from rieszlib.core.stages import Stage
from rieszlib.data.scaling import standardised
from rieszlib.data.table import complete_column, has_two_labels, levels, numbers
from rieszlib.estimands import Terms
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.checks.copies import refuse_copies_of_outcome
from rieszlib.estimation.checks.limits import MIN_ROWS, NO_OVERLAP
from rieszlib.estimation.estimators import shrinkage_of
from rieszlib.estimation.fixed_effects.coding import plan_fixed_effects
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.routes import separate_learners
from rieszlib.inference.scores import Scores, Squares
from rieszlib.inference.stage_fit import StageFit
from rieszlib.results.result import Result

LEAST_LEFT = 0.005  # of a column's variance: if the covariates leave less, what is left is the learner's error


def partially_linear(
    data: pd.DataFrame,
    *,
    outcome: Column,
    treatment: Column,
    covariates: Sequence[Column],
    instrument: Column | None = None,
    regression: Any = None,
    treatment_regression: Any = None,
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    strata: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """The slope θ in Y = θA + f(X) + noise, by regressing the outcome's residuals on the treatment's.

    If effects vary, θ is their average with weights that the result describes, and not the ATE. Arguments not listed
    here are as in `dml`.

    Parameters
    ----------
    treatment, instrument
        Numbers, or two ordered labels. With an instrument, the interval is Anderson and Rubin's, which stays valid
        when it is weak.
    regression
        The learner of the outcome on the covariates.
    treatment_regression
        That of the treatment, and of the instrument. By default the same.

    Examples
    --------
    >>> design = rl.datasets.make_dose(1000, n_covariates=3)
    >>> table = design.data.assign(y=2 * design.data.a + design.data.x0**2 + design.data.y / 10)
    >>> round(rl.partially_linear(table, outcome="y", treatment="a", covariates=design.covariates).estimate)
    2
    """
    call = partial(partially_linear, **locals())
    of_outcome = separate_learners(None, from_r.adapted(regression))
    of_treatment = (
        of_outcome if treatment_regression is None else separate_learners(None, from_r.adapted(treatment_regression))
    )
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    inputs = Inputs.check(data, outcome, covariates, cluster, weights, strata)
    if instrument == treatment:
        raise ValueError(f"{treatment!r} cannot be its own instrument. Leave instrument out.")
    roles = {"treatment": treatment} | ({} if instrument is None else {"instrument": instrument})
    inputs.require_distinct(list(roles.values()))
    amounts = {name: _amounts(inputs, name, role) for role, name in roles.items()}

    stage = _on_covariates(inputs, amounts, may_recode=regression is None)
    analysis = Analysis(inputs, [stage], cross_fitting, is_checked=True)
    row_weights, absorber = analysis.sampling.weights, analysis.absorbers[stage]

    def route(split: Split) -> Repeat:
        def residuals(task: tuple[Any, Array]) -> Array:
            learner, values = task
            whole = OutcomeRegression.of(stage, row_weights, values)
            fitted = learner.cross_fit(whole if whole.is_binary else absorber.without_effects(whole), split.for_g)
            return stage.residual(values, absorber.with_effects(whole, fitted.held_out))

        tasks = [(of_outcome.regression, inputs.y), *((of_treatment.regression, each) for each in amounts.values())]
        y, a, *others = split.for_g.map(residuals, tasks)
        for (name, values), left in zip(amounts.items(), [a, *others], strict=True):
            if left[stage.has_outcome].var() < LEAST_LEFT * values.var():
                raise ValueError(f"The covariates all but determine {name!r}. {NO_OVERLAP}")
        z = others[0] if others else a
        scores = _ratio(z, y, a) if others else _slope(a, y, row_weights, absorber)
        alpha = scores.outcome_weights
        diagnosis = _diagnosis(stage, row_weights, list(amounts.values())[-1], z, alpha)
        return Repeat(
            scores,
            [StageFit({"g": inputs.y - y, "alpha": alpha}, None)],
            Fitted.of_values(Representer.first(stage, row_weights), alpha),
            [_weighting(roles)],
            diagnosis=diagnosis,
        )

    title = f"The slope θ in {outcome} = θ·{treatment} + f(X) + noise"
    title += "" if instrument is None else f", with the instrument {instrument}"
    return analysis.result(route, "θ", title, "one-step", call)


def _amounts(inputs: Inputs, name: Column, role: str) -> Array:
    values = complete_column(inputs.data, name, role)
    if values[inputs.has_outcome].nunique() < 2:
        raise ValueError(f"The {role} {name!r} is the same in every row with an outcome. It must vary.")
    return (values == levels(values)[1]).to_numpy(float) if has_two_labels(values) else numbers(values, role)


def _on_covariates(inputs: Inputs, amounts: dict[Column, Array], may_recode: bool) -> Stage:
    if (count := inputs.has_outcome.sum()) < MIN_ROWS:
        raise ValueError(f"Only {count} rows have an outcome. An interval needs at least {MIN_ROWS}.")
    *_, assigned = amounts  # the instrument, if there is one
    numeric = inputs.data.copy(deep=False)
    numeric[list(amounts)] = np.column_stack(list(amounts.values()))
    fixed_effects, codings = plan_fixed_effects(replace(inputs, data=numeric), [assigned], optional=may_recode)
    stage = Stage.build(inputs.data, inputs.covariates, Terms([]), inputs.has_outcome, codings=codings)
    refuse_copies_of_outcome(stage, inputs.y, inputs.outcome)
    return replace(stage, fixed_effects=fixed_effects)


def _slope(a: Array, y: Array, weights: Array, absorber: Absorber) -> Scores:
    """Each unit's share is Ã², so that a group's or a projection's slope is its own least squares."""
    alpha = a / np.average(a**2, weights=weights)
    correction = Correction(alpha, y - np.average(alpha * y, weights=weights) * a)
    squares = Squares.of(correction, m_alpha=alpha**2)
    return Scores({"one-step": alpha * y}, alpha * a, [correction], squares, None, shrinkage_of(correction, absorber))


def _ratio(z: Array, y: Array, a: Array) -> Scores:
    def covariance_with(values: Array) -> Scores:
        return Scores({"one-step": z * values}, np.ones(len(z)), [Correction(z, values)], None)

    return covariance_with(y).over(covariance_with(a))


def _weighting(roles: dict[str, Column]) -> str:
    if "instrument" in roles:
        how = f"among those whom {roles['instrument']} moves, weighted by how much it varies and moves them"
    else:
        how = f"weighted by the variance of {roles['treatment']}"
    return f"If effects vary, θ is their mean {how}, given the covariates. That need not be the average effect."


def _diagnosis(stage: Stage, weights: Array, values: Array, residuals: Array, alpha: Array) -> Diagnosis:
    """The balance is each covariate's correlation with the treatment or instrument, and then with its residuals."""
    known = stage.has_outcome
    X, share = standardised(stage.rows.X[known], drop=False), weights[known] / weights[known].sum()
    before, after = ((share * standardised(each[known, None])[:, 0]) @ X for each in (values, residuals))
    std_error = np.linalg.norm(share)
    columns = {"target": 0.0, "weighted": after, "before": before, "after": after, "std_error": std_error}
    balance = pd.DataFrame(columns, stage.regressors.names)
    findings = {}
    if np.any(np.abs(after) > max(IMBALANCE, NOISE * std_error)):
        findings["balance"] = (
            f"The residuals still follow {balance['after'].abs().idxmax()}. Try a more flexible learner."
        )
    spread = pd.DataFrame([spread_of_weights(alpha, weights * known)], ["all rows"])
    losses = -1 / (share @ residuals[known] ** 2), -1 / values[known].var()
    return Diagnosis(*losses, spread, balance, findings, {"all rows": alpha[known]})
