"""From hazards to what each unit's outcome would have been with no censoring.

Time is cut into intervals, each a stage whose representer is the inverse chance of being followed through it:

    Y* = g₁ + Σₖ Rₖ (Vₖ₊₁ − gₖ) / G(min(T, tₖ))

gₖ is the outcome expected of those who enter interval k. Vₖ₊₁ is the outcome of those whose event falls in it, and gₖ₊₁
for the rest. G is taken at each unit's exact time, so the intervals can cost some precision, and cause no bias.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rieszlib._types import TINY, Array
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.stages import Stage
from rieszlib.estimation.censoring.follow_up import FollowUp
from rieszlib.estimation.censoring.hazards import Hazard, RiskSets
from rieszlib.inference.events import Events
from rieszlib.learners.base import Learner
from rieszlib.learners.inverse_propensity.selection import floor_for_chance

INTERVALS = 30
UNLIKELY = 0.05  # a chance of being followed to the horizon
NOTED_SHARE = 0.05  # of the units: if so many are unlikely to be, the result says so


class Uncensored(NamedTuple):
    outcome: Array  # Y*, for each unit
    g: Array  # its expectation, on the stacked rows
    events: Events | None


@dataclass(frozen=True, eq=False)
class Hazards:
    follow_up: FollowUp
    is_observed: Array  # of the stacked rows
    event: Hazard
    competing: Hazard
    censoring: Hazard  # this and the next are on the observed rows
    marginal_censoring: Hazard

    @classmethod
    def fitted(cls, follow_up: FollowUp, stage: Stage, weights: Array, learner: Learner, split: Split) -> Self:
        is_observed, n_times = stage.rows.is_observed, len(follow_up.grid)
        arm, reach = stage.arm[is_observed], np.minimum(follow_up.position + 1, n_times)

        def risk_sets(ends: Array, reach: Array) -> RiskSets:
            return RiskSets(ends, reach, arm, weights, stage.arm.max() + 1, n_times)

        every_row, for_censoring = (
            np.ones_like(is_observed),
            risk_sets(follow_up.is_censored, reach - follow_up.has_any_event),
        )
        tasks = [
            (risk_sets(follow_up.has_event, reach), every_row, split.for_g),
            (risk_sets(follow_up.has_competing_event, reach), every_row, split.for_g),
            (for_censoring, is_observed, split.for_alpha),
        ]
        event, competing, censoring = split.for_g.map(
            lambda task: Hazard.fitted(task[0], stage, task[1], learner, task[2]), tasks
        )
        return cls(follow_up, is_observed, event, competing, censoring, Hazard.marginal(for_censoring, arm))

    @cached_property
    def _least_ratio(self) -> float:
        """Of a unit's chance of being followed over its arm's, as a propensity is bounded."""
        return float(floor_for_chance(1.0, len(self.follow_up.time)))

    def followed(self, count: Array | int) -> Array:
        """G: each unit's chance of not being censored at any of the grid's first ``count`` times."""
        floor = self._least_ratio * np.exp(-self.marginal_censoring.through(count))
        return np.maximum(np.exp(-self.censoring.through(count)), np.maximum(floor, TINY))

    def uncensored(self, horizon: float, counts_time: bool) -> Uncensored:
        """The outcome is whether the event came by the horizon, or if it ``counts_time``, how long before it."""
        follow_up, position = self.follow_up, self.follow_up.position
        value = follow_up.has_event * (follow_up.time <= horizon) * (horizon - follow_up.time if counts_time else 1.0)
        edges = self._edges(horizon)
        g, corrections = np.zeros(len(self.is_observed)), np.zeros(len(position))
        for start, end in zip(edges[-2::-1], edges[:0:-1], strict=True):
            ends_here = follow_up.has_any_event & (position >= start) & (position < end)
            pseudo_outcome = np.where(ends_here, value, g[self.is_observed])
            values_here = value[ends_here & follow_up.has_event]
            g = self._expected(start, end, values_here.mean() if len(values_here) else 0.0, later=g)
            corrections += self._inverse_chance(start, end) * (pseudo_outcome - g[self.is_observed])
        events = None if counts_time else self._events(value, edges[-1])
        return Uncensored(g[self.is_observed] + corrections, g, events)

    def _edges(self, horizon: float) -> Array:
        """Positions on the grid. With few distinct times, each is an interval."""
        count = int(np.searchsorted(self.follow_up.grid, horizon, side="right"))
        return np.unique(np.linspace(0, count, INTERVALS + 1).round().astype(int))

    def _expected(self, start: int, end: int, value: float, later: Array) -> Array:
        """gₖ, from the ``value`` of an event in this interval and gₖ₊₁."""
        of_event, of_competing = (each.through(end) - each.through(start) for each in (self.event, self.competing))
        lasts = np.exp(-of_event - of_competing)
        return value * (1 - lasts) * of_event / np.maximum(of_event + of_competing, TINY) + lasts * later

    def _inverse_chance(self, start: int, end: int) -> Array:
        """R / G: for those who enter an interval, and are followed to their event or to its last time."""
        position, last = self.follow_up.position, end - 1
        is_known = (position >= start) & (self.follow_up.has_any_event | (position >= last))
        return is_known / self.followed(np.minimum(position, last))

    def _events(self, value: Array, count: int) -> Events:
        """So that the interval allows for few of them."""
        return Events(value, self._inverse_chance(0, max(count, 1)))

    def notes(self) -> list[str]:
        share = np.mean(np.exp(-self.censoring.through(len(self.follow_up.grid))) < UNLIKELY)
        if share < NOTED_SHARE:
            return []
        return [
            f"Censoring leaves little overlap: {share:.0%} of the rows had under a {UNLIKELY:.0%} chance of being "
            "followed to the horizon. For them the estimate rests on the hazard's model. Try an earlier horizon."
        ]
