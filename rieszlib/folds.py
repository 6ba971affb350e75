"""Which units train and which are held out, with the seed and the threads that fitting may use."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.workers import Workers

MAX_FOLDS = 200
TUNING_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """``train`` and ``test`` are boolean arrays, folds by units. A cluster is never split."""

    train: Array
    test: Array
    strata: Array
    cluster: Array
    seed: int
    workers: Workers

    @classmethod
    def whole(cls, strata: Array, cluster: Array | None, seed: int) -> Self:
        """One fold that trains on everyone and predicts for everyone."""
        everyone = np.ones((1, len(strata)), bool)
        cluster = np.arange(len(strata)) if cluster is None else cluster
        return cls(everyone, everyone, pd.factorize(strata)[0], cluster, seed, Workers())

    def __len__(self) -> int:
        return len(self.train)

    @property
    def in_sample(self) -> bool:
        return bool(self.train[0].all() and self.test[0].all())

    @property
    def clustered(self) -> bool:
        return bool(self.cluster.max() + 1 < len(self.cluster))

    def deal(self, count: int, among: Array | slice = slice(None), salt: int = 0) -> Array:
        """Fold labels for some units: clusters are shuffled, sorted by stratum and dealt like cards."""
        member = pd.factorize(self.cluster[among])[0]
        stratum = np.bincount(member, self.strata[among]) / np.bincount(member)
        order = np.random.default_rng([self.seed, salt]).permutation(len(stratum))
        labels = np.empty(len(stratum), int)
        labels[order[np.argsort(stratum[order], kind="stable")]] = np.arange(len(stratum)) % count
        return labels[member]

    def split(self, folds: Any, data: pd.DataFrame) -> Self:
        """The folds that a user asked for: a number, a label for each row, or a scikit-learn splitter."""
        if isinstance(folds, Real):
            if folds not in range(1, MAX_FOLDS + 1):
                raise ValueError(f"folds must be a whole number from 1 to {MAX_FOLDS}, not {folds!r}.")
            if (units := self.cluster.max() + 1) < max(folds, 2):
                raise ValueError(f"{units} clusters or rows are too few for {folds} folds.")
            return self if folds == 1 else self._labelled(self.deal(int(float(folds))))
        if isinstance(folds, str) or not hasattr(folds, "split"):
            return self._checked(self._labelled(_labels(folds, data)))
        groups = self.cluster if self.clustered else None
        folds, data = seeded_splitter(folds, self.seed), data.copy(deep=False)
        if (count := folds.get_n_splits(data, self.strata, groups)) > MAX_FOLDS:
            raise ValueError(f"folds gives {count} folds; the limit is {MAX_FOLDS}.")
        train, test = np.zeros((2, count, len(data)), bool)
        for k, (fit_on, held_out) in enumerate(folds.split(data, self.strata, groups)):
            train[k, fit_on] = test[k, held_out] = True
        return self._checked(replace(self, train=train, test=test))

    def for_tuning(self, count: int, refit: bool) -> Self:
        """The first ``count`` of five inner folds, then with ``refit`` one that trains on everyone."""
        test = np.vstack([self._labelled(self.deal(TUNING_FOLDS)).test[:count], ~self.train[: int(refit)]])
        return replace(self, train=~test, test=test)

    def halves(self) -> tuple[Self, Self]:
        """The same held-out units, with each training set cut in two: for double cross-fitting."""
        first = self.train.copy()
        for k, train in enumerate(self.train):
            first[k, train] = self.deal(2, train, salt=1 + k) == 0
        return replace(self, train=first), replace(self, train=self.train & ~first)

    def pick(self, values: Array, unit: Array) -> Array:
        """From values by fold and row, each row's held-out one. With no cross-fitting, the mean of the inner fits."""
        return values.mean(0) if self.in_sample else values[self.test.argmax(0)[unit], np.arange(len(unit))]

    def map[Value](self, function: Callable[[Any], Value], items: Iterable[Any], heavy: bool = True) -> list[Value]:
        """`Workers.map`."""
        return self.workers.map(function, items, heavy)

    def draw(self, count: float) -> Array:
        """Whether each unit is in a random sample of about ``count``. A larger sample holds a smaller one."""
        return np.random.default_rng([self.seed, len(self.cluster)]).random(len(self.cluster)) < count / len(
            self.cluster
        )

    def _labelled(self, labels: Array) -> Self:
        test = labels == np.arange(labels.max() + 1)[:, None]
        return replace(self, train=~test, test=test)

    def _checked(self, folds: Self) -> Self:
        if np.any(folds.test.sum(0) != 1):
            raise ValueError("folds must hold out every row exactly once, as KFold does.")
        for train, test in zip(folds.train, folds.test, strict=True):
            if shared := len(np.intersect1d(self.cluster[train], self.cluster[test])):
                raise ValueError(
                    f"folds puts {shared} clusters on both sides of a split. Pass a number of folds, "
                    "a splitter such as GroupKFold, or labels that are constant within a cluster."
                )
        return folds


def _labels(folds: Any, data: pd.DataFrame) -> Array:
    if np.shape(folds) != (len(data),):
        raise ValueError(f"folds must be a number, a splitter, or a label for each of the {len(data)} rows.")
    labels, distinct = pd.factorize(np.asarray(folds), sort=True)
    if labels.min() < 0 or not 2 <= len(distinct) <= MAX_FOLDS:
        raise ValueError(f"folds needs 2 to {MAX_FOLDS} different labels, none missing; it has {len(distinct)}.")
    return labels


def seeded_splitter(splitter: Any, seed: int) -> Any:
    """A copy of a scikit-learn splitter that gives the same folds each time."""
    splitter = deepcopy(splitter)
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    return splitter


def seed_from(random_state: Any) -> int:
    """One integer from a user's ``random_state``. None draws a fresh one from the operating system."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, float) and random_state.is_integer():
        random_state = int(random_state)
    try:
        return int(np.random.default_rng(random_state).integers(2**31))
    except (TypeError, ValueError) as error:
        raise ValueError(f"random_state must be a non-negative whole number, not {random_state!r}.") from error
