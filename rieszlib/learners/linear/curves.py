"""Smooth functions of single columns, which an outlier cannot carry far."""

import numpy as np
from scipy.special import ndtr

from rieszlib._types import Array
from rieszlib.data.scaling import distinct_knots, has_many_values

SHAPE_ROWS = 20_000  # rows from which curves take their knots
TRIM = 3.5  # standard deviations; beyond them, squares and products stop growing
QUANTILES = ndtr(np.linspace(-2.6, 2.6, 15))  # of the knots: evenly spaced, for a normal column


class Curves:
    """For each standardised column, its square and cosines of its rank, each less its linear trend.

    ``evenness`` mixes the value into the rank, which moves resolution from the middle to the tails.
    """

    def __init__(self, observed: Array, count: int, evenness: float = 0.0) -> None:
        self.columns = np.flatnonzero(has_many_values(observed))
        self.count = count
        observed = observed[:: 1 + len(observed) // SHAPE_ROWS]
        self.knots = [_knots(each, evenness) for each in np.quantile(observed[:, self.columns], QUANTILES, axis=0).T]
        self.trend = np.zeros((count, len(self.columns), 1))
        with_trend = self(observed).T.reshape(count, len(self.columns), len(observed))
        self.trend = np.mean(with_trend * observed.T[self.columns], axis=2, keepdims=True)

    def __call__(self, U: Array) -> Array:
        u = U.T[self.columns]
        terms = np.empty((self.count, *u.shape))
        terms[0] = 1
        if self.count > 1:
            for j, (knots, positions) in enumerate(self.knots):
                terms[1, j] = np.cos(np.pi * np.interp(u[j], knots, positions), dtype="f4")  # six times as fast
        for k in range(2, self.count):  # Chebyshev's recurrence gives cos(kπ · position)
            np.subtract(2 * terms[1] * terms[k - 1], terms[k - 2], out=terms[k])
        terms[0] = np.clip(u, -TRIM, TRIM) ** 2
        for term, trend in zip(terms, self.trend, strict=True):
            term -= trend * u
        return terms.reshape(self.count * len(u), len(U)).T


def _knots(quantiles: Array, evenness: float) -> tuple[Array, Array]:
    """The distinct ones, and their positions between 0 and 1."""
    knots, rank = distinct_knots(quantiles, QUANTILES)
    value = (knots - knots[0]) / (np.ptp(knots) or 1)
    return knots, (1 - evenness) * rank + evenness * value
