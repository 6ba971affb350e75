"""The entry point for a policy over time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from rieszlib import from_r
from rieszlib._types import Column
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.core.workers import one_core
from rieszlib.data.table import suggest
from rieszlib.estimands.base import describe
from rieszlib.estimation.analysis import Analysis
from rieszlib.estimation.estimators import require_method
from rieszlib.estimation.histories.fitting import fit_periods
from rieszlib.estimation.histories.reading import Roles, read
from rieszlib.estimation.histories.stages import periods_of
from rieszlib.estimation.routes import separate_learners
from rieszlib.results.result import Result
from rieszlib.settings import whole

MEASURES = ("mean", "risk")


def longitudinal(
    data: pd.DataFrame,
    *,
    outcome: Column,
    treatment: Column,
    unit: Column,
    time: Column,
    covariates: Sequence[Column],
    policy: Any,
    measure: str = "mean",
    lags: int | None = None,
    riesz: Any = None,
    regression: Any = None,
    method: str = "one-step",
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    strata: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """The mean outcome or the risk, had everyone followed a policy in every period and no one dropped out.

    It assumes that each period's treatment, and dropout, are as good as random given the history. Subtract two
    results on one table to compare their policies. Arguments not listed here are as in `dml`.

    Parameters
    ----------
    data
        A long table, with a row for each unit and period. A row's covariates come before its treatment, and its
        outcome after. A unit whose rows stop early, with no event, has dropped out.
    covariates
        Those that vary in time and those that do not.
    policy
        A level; a function of a period's table that returns each unit's treatment; or a list of those, one for each
        period. The table has the time, the covariates and the natural treatment, and earlier values under names such
        as ``dose_lag1``, which are missing before the first period.
    measure
        ``"mean"``, of the last period's outcome; or ``"risk"``, of an event that the outcome marks with 1, after
        which the unit has no rows.
    lags
        How many earlier periods the history holds; by default, all.

    Examples
    --------
    >>> design = rl.datasets.make_histories(1000)
    >>> roles = {"outcome": "y", "treatment": "a", "unit": "unit", "time": "time", "covariates": design.covariates}
    >>> always, never = (rl.longitudinal(design.data, policy=level, **roles) for level in (1, 0))
    >>> effect = always - never
    >>> abs(effect.estimate - design.theta) < 3 * effect.std_error < 0.8
    True
    """
    call = partial(longitudinal, **locals())
    policy, riesz, regression = from_r.adapted([policy, riesz, regression])
    require_method(method)
    if measure not in MEASURES:
        raise ValueError(f"There is no measure {measure!r}. {suggest(measure, MEASURES)}")
    if lags is not None and not (isinstance(lags := whole(lags), int) and lags >= 0):
        raise ValueError(f"lags must be a number of periods, not {lags!r}.")
    learners = separate_learners(riesz, regression)
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    roles = Roles(outcome, treatment, unit, time, covariates, measure == "risk", lags)
    histories = read(data, roles, cluster, strata, weights)
    cross_fitting = histories.units.cross_fitting(cross_fitting)
    with one_core():
        periods = periods_of(histories, policy, cross_fitting.seed)

    analysis = Analysis(histories.inputs, [period.for_all for period in periods], cross_fitting, is_checked=True)
    what = f"The mean of {outcome} in" if measure == "mean" else f"The risk of {outcome} by the end of"
    first, last = periods[0].label, periods[-1].label
    title = f"{what} period {last}, with {treatment} set to {_words(policy)} from period {first} on"
    return analysis.result(partial(fit_periods, analysis, periods, learners), measure, title, method, call)


def _words(policy: Any) -> str:
    if isinstance(policy, dict):
        policy = list(policy.values())
    if pd.api.types.is_list_like(policy):
        return f"{', '.join(map(_words, policy))} in turn"
    return "what the policy gives" if callable(policy) else describe(policy)
