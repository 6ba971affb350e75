"""How the rows were sampled, and so how they may be split, and how far a mean of them may err."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.sampling.leverage import ClusteredRegression, Leverage, WeightedMean
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.core.workers import Workers


@dataclass(frozen=True, eq=False)
class Sampling:
    weights: Array  # with mean 1
    cluster: Array | None = None

    @classmethod
    def of(cls, n: int, weights: Array | None = None, cluster: Array | None = None) -> Self:
        return cls(np.ones(n) if weights is None else weights / weights.mean(), cluster)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_clusters(self) -> int | None:
        return None if self.cluster is None else int(self.cluster.max()) + 1

    @cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))

    @property
    def is_simple(self) -> bool:
        """Whether the rows are independent and weigh the same."""
        return self.cluster is None and not self.is_weighted

    @cached_property
    def units(self) -> Array:
        """Each row's independent unit: its cluster, or itself."""
        return np.arange(len(self)) if self.cluster is None else self.cluster

    def matches(self, other: Sampling) -> bool:
        same_clusters = self.n_clusters == other.n_clusters and np.array_equal(self.units, other.units)
        return same_clusters and np.allclose(self.weights, other.weights)

    def describe(self) -> list[str]:
        """For a result's line on how it was made."""
        facts = [f"{len(self):,} rows" + (f" in {self.n_clusters:,} clusters" if self.n_clusters else "")]
        if self.is_weighted:
            facts.append("sampling weights")
        return facts

    def one_fold(self, fold_strata: Array, seed: int, workers: Workers | None = None) -> Folds:
        """It trains on everyone and predicts for everyone. Other folds are cut from it."""
        everyone = np.ones((1, len(self)), bool)
        return Folds(everyone, everyone, pd.factorize(fold_strata)[0], self.units, seed, workers or Workers())

    def splits(self, cross_fitting: CrossFitting, fold_strata: Array, data: pd.DataFrame) -> list[Split]:
        """Each repeat's folds."""
        return cross_fitting.splits(self.one_fold(fold_strata, cross_fitting.seed, cross_fitting.workers), data)

    def mean(self, values: Array) -> float:
        return float(self.weights @ values / len(self))

    def contributions(self, influence: Array) -> Array:
        """Each independent unit's part of an estimate's error, from the rows' influence values."""
        parts = self.weights / len(self) * influence
        return parts if self.cluster is None else np.bincount(self.cluster, parts)

    def covariance(self, contributions: Array) -> Array:
        """Of some estimates, from a row of contributions for each."""
        return contributions @ contributions.T

    def leverage(self, groups: Sequence[Sequence[WeightedMean]], basis: Array) -> Leverage:
        """The small-sample corrections, and the degrees of freedom, of a sum of weighted means given a basis.

        The means in a group are taken to have one variance within clusters.
        """
        n_units = self.n_clusters or len(self)
        weights = self.weights / len(self)

        def regression(mean: WeightedMean) -> ClusteredRegression:
            return ClusteredRegression(mean.values, basis, weights * mean.weights, self.units, n_units)

        return Leverage([[regression(mean) for mean in group] for group in groups])
