"""From the cross-fitting that a user asks for to the folds of each repeat."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from rieszlib._types import Array
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.workers import Workers
from rieszlib.settings import whole as whole_number

MAX_FOLDS = 200  # these two limits are far past any gain, so a larger number is a slip
MAX_REPEATS = 1_000
SEEDS = 2**31  # what scikit-learn and xgboost take


class Split(NamedTuple):
    """One repeat's folds for each nuisance. They differ only under double cross-fitting."""

    for_g: Folds
    for_alpha: Folds


@dataclass(frozen=True, eq=False)
class CrossFitting:
    folds: Any  # a number, a label for each row, or a scikit-learn splitter
    repeats: int
    double: bool
    seed: int
    workers: Workers

    @classmethod
    def of(cls, folds: Any, repeats: Any, double: Any, random_state: Any, n_jobs: Any) -> Self:
        if repeats not in range(1, MAX_REPEATS + 1):
            raise ValueError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats!r}.")
        if repeats > 1 and (not isinstance(folds, Real) or folds == 1):
            raise ValueError(
                "repeats needs folds to be a number above 1: fixed folds would give the same split each time."
            )
        workers = Workers(effective_n_jobs(-1 if n_jobs is None else int(n_jobs)))
        return cls(folds, int(repeats), bool(double), seed_from(random_state), workers)

    @property
    def deals_its_own_folds(self) -> bool:
        return isinstance(self.folds, Real)

    def splits(self, whole: Folds, data: pd.DataFrame, crossing: Array | None) -> list[Split]:
        """``crossing`` is a second way of clustering."""
        splits = []
        for repeat in range(self.repeats):
            folds = self._folds(replace(whole, seed=whole.seed ^ repeat), data, crossing)
            if self.double and folds.in_sample:
                raise ValueError("double=True needs at least 2 folds.")
            splits.append(Split(*folds.halves()) if self.double else Split(folds, folds))
        return splits

    def describe(self, splits: Sequence[Split]) -> list[str]:
        """For a result's line on how it was made."""
        n_folds = len(splits[0].for_g)
        facts = ["no cross-fitting" if n_folds == 1 else f"{n_folds} folds"]
        if self.double:
            facts.append("double cross-fitting")
        if self.repeats > 1:
            facts.append(f"{self.repeats} repeats")
        return facts

    def _folds(self, whole: Folds, data: pd.DataFrame, crossing: Array | None) -> Folds:
        if self.deals_its_own_folds:
            folds = _dealt(whole, self.folds)
            return folds if crossing is None or folds.in_sample else _in_blocks(folds, crossing)
        if crossing is not None:
            raise ValueError("With two-way clusters, folds must be a number, so that the folds can respect both.")
        if isinstance(self.folds, str) or not hasattr(self.folds, "split"):
            return _checked(whole.labelled(_labels(self.folds, len(data))))
        return _checked(_from_splitter(whole, self.folds, data))


def _dealt(whole: Folds, count: Any) -> Folds:
    if count not in range(1, MAX_FOLDS + 1):
        raise ValueError(f"folds must be a whole number from 1 to {MAX_FOLDS}, not {count!r}.")
    if (units := whole.cluster.max() + 1) < max(count, 2):
        raise ValueError(f"{units} clusters or rows are too few for {count} folds.")
    return whole if count == 1 else whole.labelled(whole.deal(int(count)))


def _in_blocks(folds: Folds, crossing: Array) -> Folds:
    """Both ways are dealt. Each block is held out from the rows that share no cluster with it (Chiang et al. 2022)."""
    count = min(len(folds), crossing.max() + 1)
    if len(folds) * count > MAX_FOLDS:
        raise ValueError(f"Two-way clusters would make {len(folds)} × {count} folds; the limit is {MAX_FOLDS}.")
    other_way = folds.labelled(replace(folds, cluster=crossing).deal(count, salt=MAX_FOLDS + 1))
    test = (folds.test[:, None] & other_way.test).reshape(-1, len(crossing))
    train = (folds.train[:, None] & other_way.train).reshape(-1, len(crossing))
    has_rows = test.any(axis=1)
    return replace(folds, train=train[has_rows], test=test[has_rows])


def _labels(given: Any, n: int) -> Array:
    if np.shape(given) != (n,):
        raise ValueError(f"folds must be a number, a splitter, or a label for each of the {n} rows.")
    labels, distinct = pd.factorize(np.asarray(given), sort=True)
    if labels.min() < 0 or not 2 <= len(distinct) <= MAX_FOLDS:
        raise ValueError(f"folds needs 2 to {MAX_FOLDS} different labels, none missing; it has {len(distinct)}.")
    return labels


def _from_splitter(whole: Folds, splitter: Any, data: pd.DataFrame) -> Folds:
    splitter = seeded_splitter(splitter, whole.seed)
    arguments = (data.copy(deep=False), whole.strata, whole.cluster if whole.clustered else None)
    if (count := splitter.get_n_splits(*arguments)) > MAX_FOLDS:
        raise ValueError(f"folds gives {count} folds; the limit is {MAX_FOLDS}.")
    train, test = np.zeros((2, count, len(data)), bool)
    for k, (trains_on, holds_out) in enumerate(splitter.split(*arguments)):
        train[k, trains_on] = True
        test[k, holds_out] = True
    return replace(whole, train=train, test=test)


def _checked(folds: Folds) -> Folds:
    if np.any(folds.test.sum(0) != 1):
        raise ValueError("folds must hold out every row exactly once, as KFold does.")
    for train, test in zip(folds.train, folds.test, strict=True):
        if shared := len(np.intersect1d(folds.cluster[train], folds.cluster[test])):
            raise ValueError(
                f"folds puts {shared} clusters on both sides of a split. Pass a number of folds, "
                "a splitter such as GroupKFold, or labels that are constant within a cluster."
            )
    return folds


def seeded_splitter(splitter: Any, seed: int) -> Any:
    """A copy of a scikit-learn splitter that gives the same folds each time."""
    splitter = deepcopy(splitter)
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    return splitter


def seed_from(random_state: Any) -> int:
    """One integer from a user's ``random_state``. None draws a fresh one from the operating system."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(SEEDS))
    try:
        return int(np.random.default_rng(whole_number(random_state)).integers(SEEDS))
    except (TypeError, ValueError) as error:
        raise ValueError(f"random_state must be a non-negative whole number, not {random_state!r}.") from error
