"""A hazard as each arm's own baseline at the exact times, times a learned function of the treatment and covariates.

That function may change between a few spans of time. It is learned as the odds of an event against time at risk
(Hanley and Miettinen 2009), so any learner of a binary outcome serves, and no time is rounded to a grid.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import OutcomeRegression, held_out_values
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.stages import Stage
from rieszlib.estimands import Terms
from rieszlib.learners.base import Learner

SPAN = "span of time"
MIN_EVENTS = 20  # fewer say nothing of the covariates
EVENTS_A_SPAN, MAX_SPANS = 300, 3
BASE_WEIGHT = 4.0  # of the time at risk, over the events': the odds are then learned with 4/5 of a rate's precision
MAX_RATIO = 100.0  # of a hazard over its arm's, and of the reverse
NEARLY_ALL = 1 - 1e-9
MAX_STEP = 0.99  # of one unit's hazard at one time


@dataclass(frozen=True, eq=False)
class RiskSets:
    """For one way in which follow-up ends."""

    ends: Array  # whether each unit's does end so
    reach: Array  # at how many of the grid's times each unit is at risk of it
    arm: Array
    weights: Array
    n_arms: int
    n_times: int

    def baseline(self, ratios: Array | float = 1.0) -> Array:
        """Arms by times: Nelson and Aalen's steps, or with each unit's hazard ratio, Breslow's."""
        cell, shape = self.arm * (self.n_times + 1) + self.reach, (self.n_arms, self.n_times + 1)
        leaving, ending = (
            np.bincount(cell, self.weights * each, np.prod(shape)).reshape(shape)[:, 1:] for each in (ratios, self.ends)
        )
        at_risk = np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1]
        return np.divide(ending, at_risk, out=np.zeros(at_risk.shape), where=at_risk > 0)

    def span_edges(self) -> Array:
        """Positions on the grid, between which are equal numbers of endings."""
        count = int(np.clip(self.ends.sum() // EVENTS_A_SPAN, 1, MAX_SPANS))
        inner = np.sort(self.reach[self.ends])[np.arange(1, count) * self.ends.sum() // count]
        return np.unique(np.r_[0, inner, self.n_times])


@dataclass(frozen=True, eq=False)
class Hazard:
    """For some stacked rows. Each one's chance of lasting through a span is its arm's, to the power ``exponents``."""

    arm: Array
    exponents: Array  # rows by spans
    edges: Array
    cumulative: Array  # −log of each arm's chance of lasting through 0, 1, 2, ... of the grid's times

    @classmethod
    def marginal(cls, sets: RiskSets, arm: Array) -> Self:
        """Kaplan and Meier's, in each arm."""
        return cls(arm, np.ones((len(arm), 1)), np.array([0, sets.n_times]), _cumulative(sets.baseline()))

    @classmethod
    def fitted(cls, sets: RiskSets, stage: Stage, at: Array, learner: Learner, folds: Folds) -> Self:
        """Out of fold, ``at`` some of the stage's stacked rows, which include the observed ones."""
        arm, X = stage.arm[at], stage.rows.observed.X
        varies = np.ptp(X[:, ~stage.regressors.is_treatment] if stage.has_arms else X, axis=0).any()
        if sets.ends.sum() < MIN_EVENTS or not varies:
            return cls.marginal(sets, arm)
        edges, rows = sets.span_edges(), stage.rows.where(at)
        ratios = _learned_ratios(sets, edges, stage, rows, learner, folds)

        steps, exponents = np.empty((sets.n_arms, sets.n_times)), np.empty_like(ratios)
        for span, (start, end) in enumerate(pairwise(edges)):
            times = slice(start, end)
            steps[:, times] = sets.baseline(ratios[rows.is_observed, span])[:, times]
            exponents[:, span] = _as_exponent(ratios[:, span], _typical(steps[:, times])[arm])
        return cls(arm, exponents, edges, _cumulative(steps))

    def through(self, count: Array | int) -> Array:
        """Each row's cumulative hazard over the grid's first ``count`` times."""
        total = np.zeros(len(self.arm))
        for exponent, start, end in zip(self.exponents.T, self.edges[:-1], self.edges[1:], strict=True):
            total += exponent * (
                self.cumulative[self.arm, np.clip(count, start, end)] - self.cumulative[self.arm, start]
            )
        return total


def _cumulative(steps: Array) -> Array:
    return np.cumsum(np.pad(-np.log1p(-np.minimum(steps, NEARLY_ALL)), [(0, 0), (1, 0)]), axis=1)


def _typical(steps: Array) -> Array:
    """Each arm's size of step. It is near zero unless many times are tied."""
    return np.clip(np.sum(steps**2, axis=1) / np.maximum(steps.sum(axis=1), 1e-12), 1e-12, MAX_STEP)


def _as_exponent(ratio: Array, step: Array) -> Array:
    """For which (1 − step)^exponent = 1 − ratio · step."""
    return np.log1p(-np.minimum(ratio * step, MAX_STEP)) / np.log1p(-step)


def _learned_ratios(
    sets: RiskSets, edges: Array, stage: Stage, rows: StackedRows, learner: Learner, folds: Folds
) -> Array:
    """Rows by spans. A unit has a row for each span that it is at risk in, and one more if its follow-up ends so."""
    expected = np.cumsum(np.pad(sets.baseline(), [(0, 0), (1, 0)]), axis=1)
    exposure = np.diff(expected[sets.arm[:, None], np.minimum(sets.reach[:, None], edges)], axis=1)
    at_risk, span_at_risk = np.nonzero(exposure)
    ending = np.flatnonzero(sets.ends)
    unit = np.r_[at_risk, ending]
    span = np.r_[span_at_risk, np.searchsorted(edges, sets.reach[ending]) - 1]
    is_ending = np.arange(len(unit)) >= len(at_risk)
    weights = sets.weights[unit] * np.r_[BASE_WEIGHT * exposure[at_risk, span_at_risk], np.ones(len(ending))]

    regressors = stage.regressors.with_column(SPAN)
    training = _with_span(stage.rows.observed.take(unit), span)
    everyone = np.ones(len(unit), bool)
    spans = Stage(training, regressors, np.zeros(len(unit)), everyone, stage.treatment, Terms([]))
    regression = OutcomeRegression.of(spans, weights / weights.mean(), is_ending.astype(float))
    model = learner.cross_fit(regression, folds.among(unit)).model

    own_folds = folds.among(rows.unit)
    chances = np.column_stack(
        [
            held_out_values(model, _with_span(rows, np.full(len(rows), each)), own_folds)
            for each in range(len(edges) - 1)
        ]
    )
    odds = np.clip(chances, 0, NEARLY_ALL) / np.clip(1 - chances, 1 - NEARLY_ALL, 1)
    return np.clip(BASE_WEIGHT * odds, 1 / MAX_RATIO, MAX_RATIO)


def _with_span(rows: StackedRows, span: Array) -> StackedRows:
    """Each row as a unit of its own."""
    X = np.asfortranarray(np.column_stack([rows.X, span]))
    data = rows.table().assign(**{SPAN: span})
    return replace(rows, X=X, unit=np.arange(len(X)), is_observed=np.ones(len(X), bool), data=data, changes={})
