"""The entry point for a censored time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Column
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.core.stages import Stage
from rieszlib.data.table import as_table, column, suggest
from rieszlib.estimands import LATE, Estimand, RiskRatio, Sequential
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.arms import measure_of
from rieszlib.estimation.censoring.follow_up import FollowUp
from rieszlib.estimation.censoring.result import SurvivalResult
from rieszlib.estimation.censoring.scoring import MEASURES, SurvivalFit
from rieszlib.estimation.estimators import require_method
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.routes import separate_learners
from rieszlib.estimation.stages import terms_of
from rieszlib.inference.stage_fit import StageFit


def survival(
    data: pd.DataFrame,
    *,
    time: Column,
    event: Column,
    estimand: Estimand,
    covariates: Sequence[Column],
    horizon: Any,
    measure: str = "risk",
    cause: Any = None,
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
) -> SurvivalResult:
    """An estimand of a baseline treatment, for a time to an event that may be censored.

    Censoring may depend on the treatment and the covariates, and is assumed to depend on nothing else that predicts the
    event. With no covariates, the arms' curves are Kaplan–Meier's, or with competing events Aalen–Johansen's.
    Arguments not listed here are as in `dml`.

    Parameters
    ----------
    data
        A row for each unit.
    time
        The column of times to the event or to the end of follow-up: numbers or durations.
    event
        The column that is 0 if the time is censored and 1 for the event. Further codes are competing events.
    horizon
        The time at which the estimand is wanted, in the same units.
    measure
        ``"risk"``, the chance of the event by the horizon; ``"survival"``, one less that; or ``"rmst"``, the mean
        time without the event up to the horizon.
    cause
        The code of the event that is asked about, if it is not 1.
    regression
        The learner of the hazards of the event and of censoring. It gets a binary outcome with weights, whose odds
        are the hazard ratio, so a scikit-learn classifier must take ``sample_weight``.

    Examples
    --------
    >>> design = rl.datasets.make_censored(1000)
    >>> roles = {"time": "time", "event": "event", "covariates": design.covariates}
    >>> fit = rl.survival(design.data, estimand=rl.ATE("a"), horizon=1, **roles)
    >>> abs(fit.estimate - design.theta) < 3 * fit.std_error < 0.12
    True
    """
    call = partial(survival, **locals())
    estimand, riesz, regression = from_r.adapted([estimand, riesz, regression])
    require_method(method)
    _require_question(estimand, measure)
    learners = separate_learners(riesz, regression)
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    inputs, follow_up = _read(as_table(data), time, event, horizon, cause, covariates, cluster, weights, strata)
    inputs.require_distinct([vars(estimand)[role] for role in vars(estimand).keys() & {"treatment"}])

    asked = estimand.bind(as_table(inputs.data))
    linear = asked.difference if isinstance(asked, RiskRatio) else asked
    learners.require_estimand(linear, inputs.data)
    terms = terms_of(linear, inputs.data, cross_fitting.seed)
    stage = Stage.build(inputs.data, inputs.covariates, terms, inputs.has_outcome, linear)
    for arm in stage.visited_arms:
        who = f"with {stage.regressors.label(arm)}" if stage.has_arms else "in the table"
        follow_up.require_followed(stage.arm[stage.rows.is_observed] == arm, who)
    if stage.has_arms and not inputs.covariates:  # there is nothing to learn, and so nothing to overfit
        cross_fitting = replace(cross_fitting, folds=1)
    analysis = Analysis(inputs, [stage], cross_fitting)

    fits: list[SurvivalFit] = []

    def route(split: Split) -> Repeat:
        fits.append(fit := SurvivalFit.of(follow_up, stage, analysis.sampling, learners, split, measure))
        scores, g = fit.at(follow_up.horizon, measure)
        facts = [f"{follow_up.has_event.sum():,} events and {follow_up.is_censored.sum():,} censored by the horizon"]
        return Repeat(scores, [StageFit.of_values(stage, g, fit.alpha.held_out)], fit.alpha, fit.notes, facts=facts)

    title = f"{asked}, where g is {_measured(follow_up, measure)}"
    result = analysis.result(route, type(asked).__name__, title, method, call, asked, measure_of(asked))
    return SurvivalResult(result._estimates, result._source, _fits_by_repeat=fits)


def _require_question(estimand: Any, measure: str) -> None:
    if not isinstance(estimand, Estimand) or isinstance(estimand, LATE | Sequential):
        raise TypeError(f"estimand must be that of one baseline treatment, such as ATE('a'), not {estimand!r}.")
    if measure not in MEASURES:
        raise ValueError(f"There is no measure {measure!r}. {suggest(measure, MEASURES)}")
    if isinstance(estimand, RiskRatio) and measure != "risk":
        raise ValueError(f"{type(estimand).__name__} compares risks. For a ratio of {measure}, divide two TSM results.")


def _read(
    data: pd.DataFrame, time: Column, event: Column, horizon: Any, cause: Any, covariates: Any, *design: Any
) -> tuple[Inputs, FollowUp]:
    """To the checks, the times are the outcome."""
    column(data, event, "event")
    elapsed = data.assign(**{"time at risk": FollowUp.of(data, time, event, horizon, cause).time})
    inputs = Inputs.check(elapsed, "time at risk", covariates, *design)
    for role, name in (("time", time), ("event", event)):
        if name in inputs.covariates:
            raise ValueError(f"The {role} {name!r} is also listed as a covariate. Remove it from covariates.")
    follow_up = FollowUp.of(inputs.data, time, event, horizon, cause)
    return replace(inputs, found=[*follow_up.notes, *inputs.found]), follow_up


def _measured(follow_up: FollowUp, measure: str) -> str:
    when = f"{np.format_float_positional(follow_up.horizon, trim='-')}{' days' if follow_up.in_days else ''}"
    return {
        "risk": f"the risk of {follow_up.event_words} by time {when}",
        "survival": f"the chance of surviving past time {when} without {follow_up.event_words}",
        "rmst": f"the mean time without {follow_up.event_words}, up to time {when}",
    }[measure]
