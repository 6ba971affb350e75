"""Debiased machine learning: cross-fit both nuisances, and average the score."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Column
from rieszlib.data.table import as_table, levels, suggest
from rieszlib.estimands import ATE, LATE, Estimand, Functional
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.estimators import METHODS, scores
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.overlap import check_reach
from rieszlib.folds import Folds
from rieszlib.from_r import with_whole_numbers
from rieszlib.inference.result import Result
from rieszlib.inference.scores import Scores
from rieszlib.learners.base import Learner
from rieszlib.learners.external import as_learner
from rieszlib.learners.features import RescaledDose
from rieszlib.learners.parts import LossLearner, is_binary
from rieszlib.learners.stack import RieszStack
from rieszlib.rows import Rows


def dml(
    data: pd.DataFrame,
    *,
    outcome: Column,
    estimand: Estimand,
    covariates: Sequence[Column],
    riesz: Any = None,
    regression: Any = None,
    joint: Any = None,
    method: str = "one-step",
    folds: Any = 5,
    double: bool = False,
    repeats: int = 1,
    cluster: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """Estimate θ = E[m(W; g)] by the mean of the score m(W; g) + α(Z)(Y − g(Z)), with g and α cross-fitted.

    Parameters
    ----------
    data
        A pandas, polars or pyarrow table as it is: covariates may be text, categories or dates, and may have gaps.
    outcome
        A numeric column. Where it is missing, it is adjusted for as missing at random.
    estimand
        The target, such as ``ATE("treated")``.
    covariates
        The columns to adjust for.
    riesz
        The learner of α. Its estimand may be left out. By default `RieszStack`.
    regression
        The learner of g: one of this library's, or any scikit-learn model. By default `RieszStack`.
    joint
        One model for both, in place of those two: `RieszNet` or `MomentForest`.
    method
        ``"one-step"`` or ``"tmle"``; or ``"plug-in"`` or ``"weighted"``, which have no standard error.
    folds
        A number (1 for no cross-fitting), a fold label for each row, or a scikit-learn splitter.
    double
        Whether to fit g and α on separate halves of each training set.
    repeats
        How many random splits to average. The standard error includes the spread between them.
    cluster, weights
        Columns of cluster labels and of sampling weights.
    random_state
        Seeds the folds, the learners, and any scikit-learn model that has no seed of its own.
    n_jobs
        The most threads to use; by default, all cores. It never changes the result.

    Examples
    --------
    >>> import rieszlib as rl
    >>> design = rl.datasets.make_binary(2000)
    >>> fit = rl.dml(design.data, outcome="y", estimand=rl.ATE("a"), covariates=design.covariates)
    >>> abs(fit.estimate - design.theta) < 3 * fit.std_error
    True
    """
    call = partial(dml, **locals())
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. {suggest(method, METHODS)}")
    if not isinstance(estimand, Estimand):
        raise TypeError(f"estimand must be an estimand, such as ATE('a') or Functional(m), not {estimand!r}.")
    if (joint is not None and not hasattr(joint, "cross_fit_jointly")) or isinstance(joint, type):
        raise TypeError(f"joint must be RieszNet() or MomentForest(), not {joint!r}.")
    if joint is not None and (riesz is not None or regression is not None or double):
        raise ValueError("joint fits both nuisances on the same rows, so it goes without riesz, regression and double.")
    inputs = Inputs.check(data, outcome, covariates, cluster, weights)
    if not isinstance(estimand, Functional):  # a user's own m may move a covariate
        inputs.require_distinct([vars(estimand)[role] for role in vars(estimand).keys() & {"treatment", "instrument"}])
    bound = linear = estimand.bind(as_table(inputs.data))
    outcomes = [inputs.y]
    if isinstance(bound, LATE):
        taken, linear = inputs.data[bound.treatment], ATE(bound.instrument).bind(inputs.data)
        outcomes.append((taken == levels(taken)[1]).to_numpy(float))
    _require_same_estimand(joint if riesz is None else riesz, linear, inputs.data)
    adapts = riesz is None or regression is None or _is_ours(regression)
    analysis = Analysis(inputs, linear, folds, repeats, double, random_state, n_jobs, adapts=adapts)
    problems = [analysis.rows.regression(y) for y in outcomes]
    if joint is not None:
        route = partial(_jointly, joint, analysis, problems)
    else:
        riesz = as_learner(RieszStack() if riesz is None else riesz, analysis.rows)
        regression = as_learner(RieszStack() if regression is None else regression, problems[0])
        route = partial(_separately, riesz, regression, analysis, problems)
    return analysis.result(
        route, type(bound).__name__, f"{bound}, where g is the regression of {outcome}", method, call
    )


def _is_ours(learner: Any) -> bool:
    return isinstance(learner, LossLearner | RieszStack)


def _separately(
    riesz: Learner, regression: Learner, analysis: Analysis, problems: list[Rows], for_g: Folds, for_alpha: Folds
) -> Repeat:
    rows, absorber = analysis.rows, analysis.absorber
    takes_any_outcome = _is_ours(regression) and regression.get_params()["loss"] is None
    to_fit = [absorber.without_effects(p) if takes_any_outcome and not is_binary(p) else p for p in problems]
    jobs = [(riesz, rows, for_alpha), *((regression, problem, for_g) for problem in to_fit)]
    fitted, *gs = for_g.map(lambda job: job[0].cross_fit(*job[1:]), jobs)
    widening, notes = check_reach(rows, fitted.held_out) if isinstance(riesz, RieszStack) else (1.0, [])
    alpha = absorber.balanced(fitted.held_out)
    found = [scores(p, g.held_out, alpha, widening, g.members, absorber) for p, g in zip(problems, gs, strict=True)]
    return Repeat(_effect_or_ratio(*found), alpha, [*fitted.notes, *gs[0].notes, *notes])


def _jointly(joint: Any, analysis: Analysis, problems: list[Rows], folds: Folds, _: Folds) -> Repeat:
    rows, absorber = analysis.rows, analysis.absorber
    to_fit = [problem if is_binary(problem) else absorber.without_effects(problem) for problem in problems]
    if getattr(joint, "features", None) is None and (rescaled := RescaledDose.of(rows)):
        to_fit = [rescaled.applied_to(problem) for problem in to_fit]
    fits = [with_whole_numbers(joint).cross_fit_jointly(problem, folds) for problem in to_fit]
    widening, notes = check_reach(rows, fits[0].alpha)
    alpha = absorber.balanced(fits[0].alpha)
    found = [scores(p, fit.g, alpha, widening, [], absorber) for p, fit in zip(problems, fits, strict=True)]
    return Repeat(_effect_or_ratio(*found), alpha, notes, fits[0].history)


def _effect_or_ratio(effect: Scores, first_stage: Scores | None = None) -> Scores:
    return effect.over(first_stage)


def _require_same_estimand(riesz: Any, estimand: Estimand, data: pd.DataFrame) -> None:
    """Of a learner and all those inside it. Functions cannot be compared, so their evaluation points are."""
    if not isinstance(riesz, Learner):
        return
    if riesz.estimand is not None:
        own, needed = (
            each.terms(as_table(data), np.random.default_rng(0))
            for each in (riesz.estimand.bind(as_table(data)), estimand)
        )
        if not own.matches(needed):
            raise ValueError(
                f"riesz= has the estimand {riesz.estimand!r}, but the call needs another: {estimand!r}. "
                "Leave the learner's out."
            )
    for value in riesz.get_params(deep=False).values():
        for inner in value if isinstance(value, list | tuple) else [value]:
            _require_same_estimand(inner, estimand, data)
