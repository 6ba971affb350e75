"""Curves of single columns. A kernel in many columns cannot afford a weak curve in each, and a sum of them can."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rieszlib._types import Array
from rieszlib.core.balancing.evidence import signal_variance
from rieszlib.data.scaling import distinct_knots, has_many_values

HALF_WAVES = range(1, 6)  # of the cosines of a column's rank
LEVELS = np.linspace(0, 1, 41)  # quantiles, between which ranks are interpolated
MOST_COLUMNS = 60  # that get curves: the step's cost is cubic in them


@dataclass(frozen=True, eq=False)
class Cosines:
    """Cosines of the ranks of some covariates. The faster a cosine, the smaller."""

    knots: dict[int, tuple[Array, Array]] = field(default_factory=dict)  # by column: some values, and their ranks
    variance: float = 0.0  # of a cosine's coefficient

    @classmethod
    def fitted(cls, covariates: Array, residuals: Array) -> Self:
        """As strong as the residuals show them to be, and none at all if they show nothing."""
        every = cls({int(j): _knots(covariates[:, j]) for j in np.flatnonzero(has_many_values(covariates))})
        moments = []
        for cosines in every._waves(covariates):
            cosines -= cosines.mean(axis=0)
            squares = cosines**2
            moments.append([squares.sum(axis=0), residuals @ cosines, residuals**2 @ squares])
        sizes, projections, by_chance = np.swapaxes(moments, 0, 1)
        variance = signal_variance(sizes.ravel(), projections.ravel(), by_chance.ravel())
        kept = np.argsort(-np.sum(projections**2, axis=0), kind="stable")[: MOST_COLUMNS if variance else 0]
        return cls({j: every.knots[j] for j in np.take(list(every.knots), kept).tolist()}, variance)

    def __len__(self) -> int:
        return len(HALF_WAVES) * len(self.knots)

    def __call__(self, covariates: Array) -> Array:
        """Rows by cosines."""
        return np.hstack(list(self._waves(covariates)))

    def _waves(self, covariates: Array) -> Iterator[Array]:
        angles = np.empty((len(covariates), len(self.knots)), "f4")
        for position, (j, knots) in enumerate(self.knots.items()):
            angles[:, position] = np.pi * np.interp(covariates[:, j], *knots)
        return (np.cos(count * angles).astype(float) / count for count in HALF_WAVES)


def _knots(column: Array) -> tuple[Array, Array]:
    return distinct_knots(np.sort(column)[(LEVELS * (len(column) - 1)).astype(int)], LEVELS)
