"""Debiased machine learning for an estimand of one treatment."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from rieszlib import from_r
from rieszlib._types import Column
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.data.table import as_table, levels, listing
from rieszlib.estimands import LATE, Estimand, Functional, RiskRatio, Sequential
from rieszlib.estimation.analysis import Analysis, Denominator
from rieszlib.estimation.arms import is_zero_or_one, measure_of
from rieszlib.estimation.estimators import require_method
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.routes import choose_learners
from rieszlib.estimation.stages import nested_stages, stage_of
from rieszlib.estimation.transport import Transport
from rieszlib.results.result import Result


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
    strata: Any = None,
    weights: Any = None,
    population: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """Estimate θ = E[m(W; g)] by the mean of the score m(W; g) + α(Z)(Y − g(Z)), with g and α cross-fitted.

    The `Result` has the estimate and its interval, and answers further questions with no new fit.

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
        The learner of α. Its estimand may be left out. By default `RieszStack`, whose weights are then balanced.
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
    cluster
        A column of cluster labels, or a list of two for two-way clustering. Two ways take the square of ``folds``.
    strata, weights
        Columns of a survey's strata and of sampling weights. With strata, ``cluster`` holds the primary units.
    population
        A column that is True in the rows of a target population, to which the estimand is carried. Those rows need
        only the covariates. The study is made of the rows with an outcome, whether or not they are in the target.
    random_state
        Seeds the folds, the learners, and any scikit-learn model that has no seed of its own.
    n_jobs
        The most threads to use; by default, all cores. It never changes the result.

    Examples
    --------
    >>> import rieszlib as rl
    >>> design = rl.datasets.make_binary(2000)
    >>> fit = rl.dml(design.data, outcome="y", estimand=rl.ATE("a"), covariates=design.covariates)
    >>> abs(fit.estimate - design.theta) < 3 * fit.std_error < 0.2
    True
    """
    call = partial(dml, **locals())
    estimand, riesz, regression, joint = from_r.adapted([estimand, riesz, regression, joint])
    require_method(method)
    if not isinstance(estimand, Estimand):
        raise TypeError(f"estimand must be an estimand, such as ATE('a') or Functional(m), not {estimand!r}.")
    learners = choose_learners(riesz, regression, joint, double)
    cross_fitting = CrossFitting.of(folds, repeats, double, random_state, n_jobs)
    inputs = Inputs.check(data, outcome, covariates, cluster, weights, strata)
    transport = None if population is None else Transport.of(inputs, data, population)
    inputs = transport.inputs if transport else inputs
    if not isinstance(estimand, Functional):  # a user's own m may move a covariate
        inputs.require_distinct([vars(estimand)[role] for role in vars(estimand).keys() & {"treatment", "instrument"}])

    asked = linear = estimand.bind(as_table(inputs.data))
    denominator = None
    if isinstance(asked, LATE):  # the instrument's effect on the outcome, over its effect on the treatment
        linear = asked.of_instrument.bind(inputs.data)
        denominator = Denominator(asked.amounts_taken(inputs.data))
    if isinstance(asked, RiskRatio):
        if not is_zero_or_one(inputs.y):
            raise ValueError(
                f"{type(asked).__name__} needs an outcome of 0 and 1, but {outcome!r} holds "
                f"{listing(levels(inputs.data[outcome]), 4)}. Recode it; or for means, divide two TSM results."
            )
        linear = asked.difference
    learners.require_estimand(linear, inputs.data)

    if isinstance(linear, Sequential):
        if transport:
            raise ValueError("Sequential takes no population=. Give it a first stage that does the transport.")
        stages = nested_stages(inputs, linear, cross_fitting.seed)
    elif transport:
        stages, share = transport.stages(linear, cross_fitting.seed, learners.may_recode)
        denominator = denominator or share
    else:
        stages = [stage_of(inputs, linear, cross_fitting.seed, learners.may_recode)]
    analysis = Analysis(inputs, stages, cross_fitting, denominator)
    title = f"{asked}, where g is the regression of {outcome}"
    return analysis.result(
        partial(learners.fit, analysis), type(asked).__name__, title, method, call, asked, measure_of(asked)
    )
