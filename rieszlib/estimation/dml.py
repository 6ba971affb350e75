"""Debiased machine learning: cross-fit both nuisances, and average the score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.table import levels, suggest
from rieszlib.estimands import ATE, LATE, Estimand, Functional
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.estimators import METHODS, scores
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.overlap import check_reach
from rieszlib.folds import Folds
from rieszlib.from_r import with_whole_numbers
from rieszlib.inference.result import Result
from rieszlib.inference.scores import Scores
from rieszlib.learners.base import Learner, Members
from rieszlib.learners.external import as_learner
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
        A table as it is: covariates may be text, categories or dates, and may have gaps.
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
    bound = linear = estimand.bind(inputs.data)
    outcomes = [inputs.y]
    if isinstance(bound, LATE):
        taken, linear = inputs.data[bound.treatment], ATE(bound.instrument).bind(inputs.data)
        outcomes.append((taken == levels(taken)[1]).to_numpy(float))
    _require_same_estimand(joint if riesz is None else riesz, linear, inputs.data)
    analysis = Analysis(inputs, linear, folds, repeats, double, random_state, n_jobs)
    problems = [analysis.rows.regression(y) for y in outcomes]
    if joint is not None:
        route = partial(_jointly, joint, problems)
    else:
        riesz = as_learner(RieszStack() if riesz is None else riesz, analysis.rows)
        regression = as_learner(RieszStack() if regression is None else regression, problems[0])
        route = partial(_separately, riesz, regression, analysis.rows, problems)
    return analysis.result(
        route, type(bound).__name__, f"{bound}, where g is the regression of {outcome}", method, call
    )


def _separately(
    riesz: Learner, regression: Learner, rows: Rows, problems: list[Rows], for_g: Folds, for_alpha: Folds
) -> Repeat:
    jobs = [(riesz, rows, for_alpha), *((regression, problem, for_g) for problem in problems)]
    alpha, *gs = for_g.map(lambda job: job[0].cross_fit(*job[1:]), jobs)
    factor, notes = check_reach(rows, alpha.held_out) if isinstance(riesz, RieszStack) else (1.0, [])
    found = _scores(problems, [g.held_out for g in gs], alpha.held_out, factor, [g.members for g in gs])
    return Repeat(found, alpha.held_out, [*alpha.notes, *gs[0].notes, *notes])


def _jointly(joint: Any, problems: list[Rows], folds: Folds, _: Folds) -> Repeat:
    fits = [with_whole_numbers(joint).cross_fit_jointly(problem, folds) for problem in problems]
    factor, notes = check_reach(replace(problems[0], outcome=None), fits[0].alpha)
    found = _scores(problems, [fit.g for fit in fits], fits[0].alpha, factor, [[]] * len(fits))
    return Repeat(found, fits[0].alpha, notes, fits[0].history)


def _scores(problems: list[Rows], gs: list[Array], alpha: Array, widening: float, members: list[Members]) -> Scores:
    """With a second outcome, the ratio of the two effects."""
    effect, *first_stage = (scores(p, g, alpha, widening, m) for p, g, m in zip(problems, gs, members, strict=True))
    return effect.over(first_stage[0]) if first_stage else effect


def _require_same_estimand(riesz: Any, estimand: Estimand, data: pd.DataFrame) -> None:
    for learner in [riesz, *riesz.get_params().values()] if isinstance(riesz, Learner) else []:
        own = learner.estimand if isinstance(learner, Learner) else None
        if own is not None and str(own.bind(data)) != str(estimand):
            raise ValueError(
                f"riesz= has the estimand {own!r}, but the call needs {estimand!r}. Leave the learner's out."
            )
