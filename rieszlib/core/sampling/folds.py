"""Which units train and which are held out, with the seed and the threads that fitting may use."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.core.workers import Workers

TUNING_FOLDS = 5  # inner folds, for a learner that is not cross-fitted


@dataclass(frozen=True, eq=False)
class Folds:
    """``train`` and ``test`` are boolean arrays, folds by units. A cluster is never split."""

    train: Array
    test: Array
    strata: Array  # each fold holds them in proportion
    cluster: Array  # each unit's; with no clusters, its own number
    seed: int
    workers: Workers

    def __len__(self) -> int:
        return len(self.train)

    @property
    def in_sample(self) -> bool:
        """Whether one fold trains on everyone and predicts for everyone."""
        return bool(self.train[0].all() and self.test[0].all())

    @property
    def clustered(self) -> bool:
        return bool(self.cluster.max() + 1 < len(self.cluster))

    def deal(self, count: int, among: Array | slice = slice(None), salt: int = 0) -> Array:
        """Fold labels for some units: clusters are shuffled, sorted by stratum and dealt like cards."""
        cluster = pd.factorize(self.cluster[among])[0]
        stratum = np.bincount(cluster, self.strata[among]) / np.bincount(cluster)
        shuffled = np.random.default_rng([self.seed, salt]).permutation(len(stratum))
        order = shuffled[np.argsort(stratum[shuffled], kind="stable")]
        labels = np.empty(len(order), int)
        labels[order] = np.arange(len(order)) % count
        return labels[cluster]

    def labelled(self, labels: Array) -> Self:
        """A fold for each label, which holds out the units that have it."""
        test = labels == np.arange(labels.max() + 1)[:, None]
        return replace(self, train=~test, test=test)

    def among(self, units: Array) -> Self:
        """The same folds, for a table of only some units."""
        cluster = pd.factorize(self.cluster[units])[0]
        return replace(
            self, train=self.train[:, units], test=self.test[:, units], strata=self.strata[units], cluster=cluster
        )

    def for_tuning(self, count: int, refit: bool) -> Self:
        """The first ``count`` of the inner folds, then with ``refit`` one that trains on everyone."""
        test = self.labelled(self.deal(TUNING_FOLDS)).test[:count]
        if refit:
            nobody = np.zeros(len(self.cluster), bool)
            test = np.vstack([test, nobody])
        return replace(self, train=~test, test=test)

    def halves(self) -> tuple[Self, Self]:
        """The same held-out units, with each training set cut in two: for double cross-fitting."""
        first = self.train.copy()
        for k, train in enumerate(self.train):
            first[k, train] = self.deal(2, train, salt=1 + k) == 0
        return replace(self, train=first), replace(self, train=self.train & ~first)

    def pick(self, values: Array, unit: Array) -> Array:
        """From values by fold and row, each row's held-out one. With no cross-fitting, the mean of the inner fits."""
        if self.in_sample:
            return values.mean(0)
        held_out_by = self.test.argmax(0)[unit]
        return values[held_out_by, np.arange(len(unit))]

    def draw(self, count: float) -> Array:
        """Whether each unit is in a random sample of about ``count``. A larger sample holds a smaller one."""
        n = len(self.cluster)
        return np.random.default_rng([self.seed, n]).random(n) < count / n

    def map[Value](self, function: Callable[[Any], Value], items: Iterable[Any], heavy: bool = True) -> list[Value]:
        """`Workers.map`."""
        return self.workers.map(function, items, heavy)
