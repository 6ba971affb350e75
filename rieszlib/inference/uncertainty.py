"""The error of an estimate, in a form that adds and scales as the estimate does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rieszlib._types import Array
from rieszlib.inference.events import Events
from rieszlib.inference.leverage import Precision


@dataclass(frozen=True)
class Uncertainty:
    influences: Array  # repeats by rows
    contributions: Array  # repeats by independent units; the squares add up to the variance. NaN if there is none.
    deviations: Array  # each repeat's estimate, less their mean
    precision: Precision | None = None  # None, for normal quantiles
    events: Sequence[Events] = ()  # one for each outcome that counts events

    @classmethod
    def none(cls) -> Self:
        """That of a known number."""
        return cls(np.zeros((1, 1)), np.zeros((1, 1)), np.zeros(1))

    @classmethod
    def of_sum(cls, terms: Sequence[tuple[float, Uncertainty]], curved: bool = False) -> Self:
        """That of Σ slope · estimate, which is exact or, for a ``curved`` function, the delta method."""
        if len({len(each.deviations) for _, each in terms} - {1}) > 1:
            raise ValueError("These results have different numbers of repeats. Fit both with the same repeats=.")
        precisions = [(slope, each.precision) for slope, each in terms if each.precision]
        precision = None
        if precisions:
            expected = np.sum([slope**2 * each.expected for slope, each in precisions], axis=0)
            precision = Precision(expected, min(each.retained for _, each in precisions))
        by_outcome: dict[bytes, Events] = {}
        for events in (events.times(slope) for slope, each in terms for events in each.events):
            key = events.counts.tobytes()
            by_outcome[key] = by_outcome[key].plus(events) if key in by_outcome else events
        return cls(
            np.asarray(sum(slope * each.influences for slope, each in terms)),
            np.asarray(sum(slope * each.contributions for slope, each in terms)),
            np.asarray(sum(slope * each.deviations for slope, each in terms)),
            precision,
            [replace(events, skewed=False) if curved else events for events in by_outcome.values()],
        )

    def unknown(self) -> Self:
        return replace(self, contributions=self.contributions * np.nan)

    @cached_property
    def variance(self) -> float:
        """The mean over the repeats, plus the spread between them."""
        from_rows = np.mean(np.sum(self.contributions**2, axis=1) + self.deviations**2)
        return float(from_rows + sum(sample.variance_lacking for events in self.events for sample in events.samples))

    @cached_property
    def degrees_of_freedom(self) -> float:
        return self.precision.degrees_of_freedom if self.precision else np.inf

    @property
    def is_skewed(self) -> bool:
        return any(events.skewed for events in self.events)

    def margin(self, quantile: float) -> float:
        """From the estimate to the limit at a quantile of the t distribution. It has the quantile's sign."""
        samples = [sample for events in self.events if events.skewed for sample in events.samples]
        symmetric = quantile**2 * sum(sample.variance + sample.variance_lacking for sample in samples)
        skewed = sum(sample.margin(quantile) ** 2 for sample in samples)
        square = quantile**2 * self.variance
        if skewed >= symmetric:  # events that were not seen add their full variance, whatever the covariates explain
            square += skewed - symmetric
        else:
            square *= skewed / symmetric
        return float(np.sign(quantile) * np.sqrt(square))
