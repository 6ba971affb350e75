"""Standardising the columns of a matrix."""

import numpy as np

from rieszlib._types import Array

ROUNDING_ERROR = 1e-11  # of a column's mean: a smaller spread is that of a constant


class Scaler:
    """Standardises the columns that vary among the given rows, and by default drops the others."""

    def __init__(self, X: Array, drop: bool = True) -> None:
        mean, spread = X.mean(0), X.std(0)
        varies = spread > ROUNDING_ERROR * np.abs(mean)
        self.keep = np.flatnonzero(varies) if drop else np.arange(len(mean))
        self.mean = mean[self.keep]
        self.spread = np.where(varies, spread, 1)[self.keep]

    def __call__(self, X: Array) -> Array:
        kept = X if len(self.keep) == X.shape[1] else X[:, self.keep]
        scaled = np.subtract(kept, self.mean, order="F")
        scaled /= self.spread
        return scaled


def standardised(X: Array, drop: bool = True) -> Array:
    """A matrix on its own scale."""
    return Scaler(X, drop)(X)


def has_many_values(X: Array) -> Array:
    """Which columns take more than two values."""
    return np.any((X.min(0) < X) & (X.max(0) > X), axis=0)


def distinct_knots(knots: Array, positions: Array) -> tuple[Array, Array]:
    """For interpolating from the first to the second: knots that are tied become one, at their mean position."""
    distinct, tie = np.unique(knots, return_inverse=True)
    return distinct, np.bincount(tie, positions) / np.bincount(tie)
