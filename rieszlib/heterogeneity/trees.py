"""A shallow tree that says whom to treat. It looks two splits ahead, so a tree of depth two is the best there is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rieszlib._types import Array

MAX_CUTS = 24  # for each column, at its quantiles
MAX_COLUMNS = 30  # the search is quadratic in them, so it keeps those whose single splits part the gains most
MIN_GAIN = 0.01  # of the total size of the gains: a split that adds less is not worth reading


@dataclass(frozen=True)
class Leaf:
    treats: bool

    def __call__(self, X: Array) -> Array:
        return np.full(len(X), self.treats)


@dataclass(frozen=True)
class Split:
    column: int
    cut: float
    below: Tree  # and at the cut
    above: Tree

    def __call__(self, X: Array) -> Array:
        return np.where(X[:, self.column] <= self.cut, self.below(X), self.above(X))


type Tree = Leaf | Split


@dataclass(frozen=True, eq=False)
class Binned:
    columns: Sequence[int]
    cuts: Sequence[Array]
    bins: Array  # columns by rows

    @classmethod
    def of(cls, X: Array, gains: Array) -> Self:
        shares = np.arange(1, MAX_CUTS + 1) / (MAX_CUTS + 1)
        cuts = [np.unique(np.r_[np.quantile(x, shares, method="lower"), x.min()]) for x in X.T]
        bins = np.array([np.searchsorted(each, x) for each, x in zip(cuts, X.T, strict=True)])
        spread = [np.abs(np.cumsum(np.bincount(each, gains - gains.mean()))).max() for each in bins]
        kept = sorted(np.argsort(spread)[-MAX_COLUMNS:].tolist())
        return cls(kept, [cuts[j] for j in kept], bins[kept])

    def tree(self, gains: Array, depth: int) -> Tree:
        """That treats the rows whose gains have the largest sum."""
        return self._grown(gains, np.arange(len(gains)), depth, MIN_GAIN * np.abs(gains).sum())

    def _grown(self, gains: Array, rows: Array, depth: int, min_gain: float) -> Tree:
        own = gains[rows]
        leaf = Leaf(bool(own.sum() > 0))
        if depth == 0 or not len(rows):
            return leaf
        values = [self._values(own, rows, j, min_gain if depth > 1 else np.inf) for j in range(len(self.columns))]
        j = int(np.argmax([each.max() for each in values]))
        if values[j].max() - min_gain <= max(own.sum(), 0):
            return leaf
        position = int(values[j].argmax())
        is_below = self.bins[j, rows] <= position
        below, above = (self._grown(gains, rows[side], depth - 1, min_gain) for side in (is_below, ~is_below))
        return below if below == above else Split(self.columns[j], float(self.cuts[j][position]), below, above)

    def _values(self, gains: Array, rows: Array, j: int, cost_of_split: float) -> Array:
        """For each of a column's cuts: the total gain, if each side may be split once more at some cost."""
        size, first = MAX_CUTS + 2, self.bins[j, rows]
        below = np.cumsum(np.bincount(first, gains, size))
        best = np.maximum([below, below[-1] - below], 0)
        for second in self.bins[:, rows] if np.isfinite(cost_of_split) else ():
            cells = np.bincount(first * size + second, gains, size**2).reshape(size, size).cumsum(0).cumsum(1)
            sides = np.array([cells, cells[-1] - cells])
            split = np.maximum(sides, 0) + np.maximum(sides[:, :, -1:] - sides, 0)
            best = np.maximum(best, split.max(axis=2) - cost_of_split)
        return best.sum(axis=0)[: len(self.cuts[j])]


def lines(tree: Tree, names: Sequence[str], is_indicator: Array) -> Iterator[str]:
    """As nested conditions."""
    if isinstance(tree, Leaf):
        yield "treat" if tree.treats else "do not treat"
        return
    name = names[tree.column]
    if is_indicator[tree.column]:
        branches = [(f"if {name}:", tree.above), ("otherwise:", tree.below)]
    else:
        branches = [(f"if {name} ≤ {tree.cut:.6g}:", tree.below), ("otherwise:", tree.above)]
    for condition, branch in branches:
        yield condition
        yield from (f"    {line}" for line in lines(branch, names, is_indicator))
