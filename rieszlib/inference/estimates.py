"""k labelled estimates on one sample, with their influence functions.

A result is the case k = 1. Groups, projections, bands and arithmetic all go through this type.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from rieszlib._types import TINY, Array
from rieszlib.inference.estimate import Estimate
from rieszlib.inference.intervals import interval, p_value
from rieszlib.inference.sample import Sample

COLUMNS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
DRAWS = 40_000  # they place a band's quantile within half a percent


@dataclass(frozen=True, eq=False)
class Estimates:
    labels: Sequence[Hashable]
    entries: Sequence[Estimate]
    sample: Sample

    @classmethod
    def joined(cls, parts: Sequence[Estimates], labels: Sequence[Hashable] | None = None) -> Self:
        """Estimates from several fits, which must have the same rows."""
        for part in parts[1:]:
            parts[0].sample.require_same(part.sample)
        if labels is None:
            labels = [label for part in parts for label in part.labels]
        return cls(labels, [entry for part in parts for entry in part.entries], parts[0].sample)

    def apply(self, function: Callable[..., Estimate], label: Hashable) -> Estimates:
        """One of the functions in `arithmetic`, with these as its arguments."""
        return Estimates([label], [function(*self.entries)], self.sample)

    def tidy(self, level: float) -> pd.DataFrame:
        rows = [[each.value, each.std_error, *interval(each, level), p_value(each)] for each in self.entries]
        return pd.DataFrame(rows, pd.Index(list(self.labels), tupleize_cols=False), COLUMNS)

    def with_band(self, level: float) -> pd.DataFrame:
        """`tidy`, with a band that covers all at once. Each estimate keeps its own degrees of freedom."""
        table = self.tidy(level)
        correlation = self._correlation()
        pointwise = level
        if len(correlation) > 1:
            pointwise = max(level, float(2 * ndtr(np.quantile(_largest_statistics(correlation), level)) - 1))
        low, high = np.transpose([interval(each, pointwise) for each in self.entries])
        return table.assign(band_low=low, band_high=high)

    def joint_p_value(self) -> float:
        """For the test that all have their null values. It is under 0.05 just when the 95% band leaves one out."""
        p_values = [p_value(each) for each in self.entries if each.std_error > 0]
        if len(p_values) < 2:
            return p_values[0] if p_values else np.nan
        statistic = -ndtri(min(p_values) / 2)
        return max(min(p_values), float(np.mean(_largest_statistics(self._correlation()) >= statistic)))

    def _correlation(self) -> Array:
        """Of those that have a standard error."""
        contributions = [each.contributions.mean(0) for each in self.entries if each.std_error > 0]
        if not contributions:
            return np.empty((0, 0))
        covariance = self.sample.sampling.covariance(np.array(contributions))
        spread = np.sqrt(covariance.diagonal())
        correlation = covariance / np.maximum(np.outer(spread, spread), TINY)
        np.fill_diagonal(correlation, 1)
        return correlation


def _largest_statistics(correlation: Array) -> Array:
    """Draws of the largest size among some correlated normal statistics."""
    spectrum, vectors = np.linalg.eigh(correlation)
    root = (vectors * np.sqrt(np.maximum(spectrum, 0))) @ vectors.T
    draws = np.random.default_rng(0).normal(size=(DRAWS, len(correlation))) @ root
    return np.abs(draws).max(axis=1)
