"""The entry point for structural models, whose score is H − H_θ Λ(x)⁻¹ ℓ_θ."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Array, Column
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.core.stages import Stage
from rieszlib.data.table import complete_column, show, suggest
from rieszlib.estimands import ATE, AverageDerivative
from rieszlib.estimands.derivative import STEP_IN_STANDARD_DEVIATIONS, Window
from rieszlib.estimands.doses import require_dose
from rieszlib.estimation.analysis import Analysis
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.stages import stage_of
from rieszlib.learners.neural.loading import load_torch
from rieszlib.learners.neural.training import Training
from rieszlib.results.result import Result
from rieszlib.settings import widths
from rieszlib.structural_models.families import FAMILIES, Family

TARGETS = {
    "ate": "the average effect of {t} on the mean of {y}",
    "ame": "the average marginal effect of {t} on the mean of {y}",
    "slope": "the average coefficient of {t} in the index of {y}",
}
HESSIANS = ("auto", "learned", "propensity", "global")
DEFAULT_TRAINING = Training(learning_rate=5e-3, weight_decay=0.5, patience=8)


def structural(
    data: pd.DataFrame,
    *,
    outcome: Column,
    treatment: Column,
    covariates: Sequence[Column],
    family: str | Family = "linear",
    target: Any = "ate",
    treated: Any = None,
    hessian: Any = "auto",
    classifier: Any = None,
    parameters: Any = None,
    hidden: Sequence[int] = (32, 32),
    training: Training = DEFAULT_TRAINING,
    device: str = "cpu",
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    strata: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """Estimate E[H(T, θ(X))], where a network maps the covariates to the parameters θ of a loss ℓ(Y, T, θ).

    The score is H − H_θ Λ(x)⁻¹ ℓ_θ with Λ(x) = E[ℓ_θθ | x]. It needs torch. The result's ``representer`` is
    what multiplies the residual in that score. Arguments not listed here are as in `dml`.

    Parameters
    ----------
    family
        ``"linear"``, ``"logit"``, ``"probit"``, ``"poisson"``, ``"gamma"`` or ``"negative binomial"``, each in
        the index θ₀ + θ₁T; or a `Family`. A binary treatment enters as 0 and 1.
    target
        ``"ate"``, on the scale of the mean, for a binary treatment; ``"ame"``, the average marginal effect, which
        for a binary treatment is the same; ``"slope"``, the average θ₁; or a function H(t, θ) of tensors.
    treated
        The treated level, if the treatment is text.
    hessian
        How to get Λ(x). ``"propensity"`` forms it exactly from the estimated chances of a binary treatment.
        ``"learned"`` regresses the rows' Hessians on X; where they depend on θ, each training set is cut in two for
        that. ``"auto"`` takes the first where it can. ``"global"``, one mean for all rows, undercovers under
        confounding. A function of the table gives a known Λ, as an array of rows by parameters by parameters.
    classifier
        The learner of the propensity, as in `PropensityRiesz`.
    parameters
        A known θ in place of the network: a function from the table to an array of rows by parameters.
    hidden, training, device
        The networks' layer widths, `Training` and device.

    Examples
    --------
    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> fit = rl.structural(design.data, treatment="a", family="linear", **roles)
    >>> abs(fit.estimate - design.theta) < 3 * fit.std_error < 0.4
    True
    """
    call = partial(structural, **locals())
    name = family.lower().replace("_", " ") if isinstance(family, str) else "given"
    if not isinstance(family, Family) and name not in FAMILIES:
        raise ValueError(f"There is no family {family!r}. {suggest(family, FAMILIES)}")
    for argument, value, options in (("target", target, TARGETS), ("hessian", hessian, HESSIANS)):
        if not callable(value) and not (isinstance(value, str) and value in options):
            raise ValueError(f"{argument} must be a function or a name, not {value!r}. {suggest(value, options)}")
    model = family if isinstance(family, Family) else FAMILIES[name]
    inputs = Inputs.check(data, outcome, covariates, cluster, weights, strata)
    inputs.require_distinct([treatment])
    if outside := int(np.sum((inputs.y < model.support[0]) | (inputs.y > model.support[1]))):
        raise ValueError(
            f"The {name} family needs an outcome within {model.support}; {outcome!r} is not in {outside} rows."
        )
    binary = complete_column(inputs.data, treatment, "treatment").nunique() <= 2
    if not binary and (target == "ate" or hessian == "propensity"):
        raise ValueError(
            f"target='ate' and hessian='propensity' need a treatment with two levels, and {treatment!r} has more. "
            "For a dose, use target='ame' or 'slope'. For a contrast of two levels, use dml with ATE."
        )
    # The matching estimand supplies the checks, and the points at which diagnose looks at the representer.
    twin = ATE(treatment, treated).bind(inputs.data) if binary else _slope_in(treatment, inputs.data)
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    stage = stage_of(inputs, twin, cross_fitting.seed)
    analysis = Analysis(inputs, [stage], cross_fitting, needs_every_point=False)

    load_torch()
    from rieszlib.structural_models.derivatives import Calculus
    from rieszlib.structural_models.networks import StructuralNetworks
    from rieszlib.structural_models.nuisances import NuisanceFitter
    from rieszlib.structural_models.route import StructuralRoute

    doses = _treated_indicator(stage) if binary else stage.rows.dose
    networks = StructuralNetworks(
        Calculus(model, target, binary),
        X=stage.rows.observed.X[:, ~stage.regressors.is_treatment],
        t=doses[stage.rows.is_observed],
        y=np.where(stage.has_outcome, inputs.y, np.nanmean(inputs.y)),
        weights=analysis.sampling.weights,
        has_outcome=stage.has_outcome,
        hidden=widths(hidden),
        training=training,
        device=device,
    )
    if hessian == "auto":
        hessian = "propensity" if binary else "learned"
    fitter = NuisanceFitter(networks, stage, doses, hessian, from_r.adapted(classifier), parameters)
    route = StructuralRoute(analysis, fitter)
    what = "E[H(T, θ(X))] for {y}" if callable(target) else TARGETS[target]
    levels = f" ({show(twin.treated)} against {show(twin.control)})" if isinstance(twin, ATE) else ""
    title = f"Structural model, {name} family: {what.format(t=f'{treatment}{levels}', y=outcome)}"
    return analysis.result(route, "target" if callable(target) else target.upper(), title, "one-step", call)


def _treated_indicator(stage: Stage) -> Array:
    """On the stacked rows. The encoding gives 1 to the larger level, but ``treated`` may name the smaller."""
    is_larger = stage.rows.dose
    return is_larger if stage.m(is_larger)[0] > 0 else 1 - is_larger


def _slope_in(treatment: Column, data: pd.DataFrame) -> AverageDerivative:
    """The model supplies the slope, so the dose may lie on a grid."""
    doses = require_dose(AverageDerivative(treatment), data, treatment)
    step = STEP_IN_STANDARD_DEVIATIONS * float(doses.std())
    return AverageDerivative(treatment, step=step, window=Window(step, scale=None, grid=None))
