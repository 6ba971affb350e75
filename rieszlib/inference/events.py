"""Outcomes that count events, whose variance depends on their mean.

With few events the residuals understate the variance, and with none they show no variance at all. So the rows that
raise the estimate, and those that lower it, are each taken as a binomial sample of their effective size. The limits
for their two rates are combined as Newcombe (1998) does for a difference of proportions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rieszlib._types import Array

MIN_EVENTS = 0.5  # a sample has at least the variance of half an event, as under Jeffreys's prior
MOSTLY = 0.8  # an amount counts events if this share of its values are at its floor, as rare costs or counts are


@dataclass(frozen=True)
class Binomial:
    """A rate of events, which enters an estimate multiplied by ``weight``."""

    rate: float
    size: float
    weight: float

    @property
    def variance(self) -> float:
        return self.weight**2 * self.rate * (1 - self.rate) / self.size

    @property
    def variance_lacking(self) -> float:
        return max(MIN_EVENTS * (self.weight / self.size) ** 2 - self.variance, 0.0)

    def margin(self, quantile: float) -> float:
        """How far up the estimate could be for this sample's sake, or for a negative quantile how far down.

        Wilson's limit covers too rarely next to the boundary, and the arcsine limit away from it: the further counts.
        """
        z = quantile * np.sign(self.weight) / np.sqrt(self.size)
        spread = np.sqrt(self.rate * (1 - self.rate) + z**2 / 4)
        wilson = (self.rate + z**2 / 2 + z * spread) / (1 + z**2)
        angle = np.arcsin(np.sqrt(self.rate)) + z / 2
        arcsine = np.sin(np.clip(angle, 0, np.pi / 2)) ** 2
        return float(abs(self.weight) * max(abs(wilson - self.rate), abs(arcsine - self.rate)))


@dataclass(frozen=True)
class Events:
    """The estimate moves by ``loadings`` times any change in ``counts``.

    A curved function of estimates, such as a logarithm, has its own skew, and so is not ``skewed`` by the events'.
    """

    counts: Array
    loadings: Array
    skewed: bool = True
    has_weights: bool = False  # whether the loadings already hold the representer

    @classmethod
    def in_outcome(cls, outcome: Array) -> Self | None:
        """With the size of one event as each row's loading. None, if the outcome is an ordinary amount or constant."""
        seen = outcome[~np.isnan(outcome)]
        if not np.ptp(seen):
            return None
        at_low, at_high = np.mean(seen == seen.min()), np.mean(seen == seen.max())
        if max(at_low, at_high) < MOSTLY and not np.isclose(at_low + at_high, 1, rtol=1e-12):
            return None
        excess = np.nan_to_num(outcome - (seen.min() if at_low >= at_high else seen.max()))
        size = excess @ excess / excess.sum()  # a sum of amounts has the mean and variance of a count of this size
        return cls(excess / size, np.full(len(outcome), size))

    def times(self, factor: Array | float) -> Self:
        return replace(self, loadings=self.loadings * factor)

    def plus(self, other: Self) -> Self:
        return replace(self, loadings=self.loadings + other.loadings, skewed=self.skewed and other.skewed)

    @cached_property
    def binomials(self) -> list[Binomial]:
        """The rows that raise the estimate, and those that lower it."""
        binomials = []
        for loadings in (np.maximum(self.loadings, 0), np.minimum(self.loadings, 0)):
            if squares := loadings @ loadings:
                weight = loadings.sum()
                rate = np.clip(loadings @ self.counts / weight, 0, 1)
                binomials.append(Binomial(rate, size=weight**2 / squares, weight=weight))
        return binomials


def events_of_sum(slopes: Sequence[float], parts: Sequence[Sequence[Events]], curved: bool) -> list[Events]:
    """Those of Σ slope · estimate. Estimates that count the same events share them."""
    by_outcome: dict[bytes, Events] = {}
    for slope, part in zip(slopes, parts, strict=True):
        for events in part:
            outcome, scaled = events.counts.tobytes(), events.times(slope)
            by_outcome[outcome] = by_outcome[outcome].plus(scaled) if outcome in by_outcome else scaled
    return [replace(events, skewed=False) if curved else events for events in by_outcome.values()]
