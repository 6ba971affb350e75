"""How the rows were sampled, and so how they may be split, and how far a mean of them may err."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.sampling.leverage import ClusteredRegression, Leverage, Precision, WeightedMean
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.core.sampling.strata import Strata
from rieszlib.core.workers import Workers
from rieszlib.data.grouping import crossed


@dataclass(frozen=True, eq=False)
class Sampling:
    """Rows may depend on each other within a ``cluster``, and for two-way clustering also within a ``crossing`` one."""

    weights: Array  # with mean 1
    cluster: Array | None = None
    crossing: Array | None = None
    strata: Strata | None = None

    @classmethod
    def of(cls, n: int, weights: Array | None = None, cluster: Array | None = None) -> Self:
        return cls(np.ones(n) if weights is None else weights / weights.mean(), cluster)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))

    @property
    def is_simple(self) -> bool:
        """Whether the rows are independent draws that weigh the same."""
        return self.cluster is None and self.strata is None and not self.is_weighted

    @cached_property
    def units(self) -> Array:
        """Each row's independent unit: its cluster, or itself."""
        return np.arange(len(self)) if self.cluster is None else self.cluster

    @property
    def clusterings(self) -> list[Array]:
        """None, one or two."""
        return [each for each in (self.cluster, self.crossing) if each is not None]

    @cached_property
    def cluster_labels(self) -> Array:
        """Rows by ways of clustering."""
        return np.reshape(self.clusterings, (-1, len(self))).T.astype(int)

    @cached_property
    def _groupings(self) -> list[Array]:
        """Those whose totals make the variance: the units, or each way of clustering and then their cells."""
        if self.crossing is None:
            return [self.units]
        return [self.units, self.crossing, crossed(self.units, self.crossing)]

    @property
    def n_clusters(self) -> list[int]:
        """For each way of clustering in which some cluster holds several rows."""
        return [each.max() + 1 for each in self.clusterings if each.max() + 1 < len(self)]

    def among(self, units: Array) -> Sampling:
        """Some units' weights and clusters, for fitting and checking on them."""
        cluster = None if self.cluster is None else pd.factorize(self.cluster[units])[0]
        return Sampling.of(int(np.sum(units)), self.weights[units], cluster)

    def matches(self, other: Sampling) -> bool:
        def labels(sampling: Sampling) -> list[Array]:
            return [*sampling.clusterings, *([sampling.strata.of_unit] if sampling.strata else [])]

        ours, theirs = labels(self), labels(other)
        same_labels = len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs, strict=True))
        return same_labels and np.allclose(self.weights, other.weights)

    def describe(self, rows: str = "rows") -> list[str]:
        """For a result's line on how it was made."""
        counts = " by ".join(f"{count:,}" for count in self.n_clusters)
        facts = [f"{len(self):,} {rows}" + (f" in {counts} clusters" if counts else "")]
        if self.strata:
            facts.append(f"{len(self.strata.sizes):,} strata")
        if self.is_weighted:
            facts.append("sampling weights")
        return facts

    def one_fold(self, fold_strata: Array, seed: int, workers: Workers | None = None) -> Folds:
        """It trains on everyone and predicts for everyone. Other folds are cut from it."""
        everyone = np.ones((1, len(self)), bool)
        return Folds(everyone, everyone, pd.factorize(fold_strata)[0], self.units, seed, workers or Workers())

    def splits(self, cross_fitting: CrossFitting, fold_strata: Array, data: pd.DataFrame) -> list[Split]:
        """Each repeat's folds."""
        whole = self.one_fold(fold_strata, cross_fitting.seed, cross_fitting.workers)
        return cross_fitting.splits(whole, data, self.crossing)

    def mean(self, values: Array) -> float:
        return float(self.weights @ values / len(self))

    def contributions(self, influence: Array) -> Array:
        """Each group's part of an estimate's error, from the rows' influence values. Only `covariance` reads them."""
        parts = self.weights / len(self) * influence
        if self.cluster is None:
            return parts
        return np.concatenate([np.bincount(group, parts) for group in self._groupings])

    def covariance(self, contributions: Array) -> Array:
        """Of some estimates, from a row of contributions for each."""
        if self.strata:
            return self.strata.covariance(contributions)
        if self.crossing is None:
            return contributions @ contributions.T
        ends = np.cumsum([group.max() + 1 for group in self._groupings])
        first, second, cells = (part @ part.T for part in np.split(contributions, ends[:-1], axis=1))
        # Cameron, Gelbach and Miller (2011). By chance that can fall below either way alone, which no variance should
        # (MacKinnon, Nielsen and Webb 2024).
        covariance = first + second - cells
        np.fill_diagonal(covariance, np.max([each.diagonal() for each in (covariance, first, second)], axis=0))
        return covariance

    def small_sample(
        self, groups: Sequence[Sequence[WeightedMean]], basis: Array, pools_shocks: bool = False
    ) -> SmallSample:
        """For a sum of weighted means given a basis. Those in a group have one variance within clusters."""

        def leverage(groups: Sequence[Sequence[WeightedMean]], units: Array) -> Leverage:
            def regression(mean: WeightedMean) -> ClusteredRegression:
                weights = self.weights / len(self) * mean.weights
                return ClusteredRegression(mean.values, basis, weights, units, units.max() + 1)

            return Leverage([[regression(mean) for mean in group] for group in groups], pools_shocks)

        by_grouping = [leverage(groups, units) for units in self._groupings]
        if self.strata is None:
            return SmallSample(by_grouping)
        total = np.sum([mean.values * mean.weights for group in groups for mean in group], axis=0)
        of_total = leverage([[WeightedMean(total, np.ones(len(self)))]], self.units)
        return SmallSample(by_grouping, of_total, self.strata.share_of_freedom)


@dataclass(frozen=True, eq=False)
class SmallSample:
    """What few or unequal units do to a variance. Each method takes what multiplies the rows' scores in an estimate."""

    by_grouping: Sequence[Leverage]
    # A stratified variance already allows for the score's own mean, so only the leverage beyond that is corrected.
    of_total: Leverage | None = None
    share_of_freedom: float = 1.0

    def correction(self, direction: Array) -> Array:
        """To add to the contributions."""
        correction = np.concatenate([each.correction(direction) for each in self.by_grouping])
        return correction - self.of_total.correction(direction) if self.of_total else correction

    def precisions(self, direction: Array) -> list[Precision]:
        """One for each way of clustering."""
        found = [each.precision(direction) for each in self.by_grouping[:2]]
        return [replace(each, retained=each.retained * self.share_of_freedom) for each in found]

    def rests_on_one_cluster(self, direction: Array) -> bool:
        return any(each.rests_on_one_cluster(direction) for each in self.by_grouping[:2])
