"""Local polynomials in the dose.

The bandwidth is the one at which a local line predicts best. The curve is then a local parabola, which takes out that
line's bias and counts the noise of doing so. So its intervals are for the true curve, and not for a smoothed one
(Calonico, Cattaneo and Farrell 2018; Takatsu and Westling 2025).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rieszlib._types import TINY, Array

BANDWIDTHS = np.geomspace(0.2, 2, 11)  # times sd · n^(−1/5). Past twice that, a weak bend would go unseen.
BINS = 400  # in which the bandwidth is chosen
TRIMMED = 0.025  # of the doses at each end, whose few rows would decide it
RIDGE = 1e-9  # keeps a polynomial solvable on few distinct doses


@dataclass(frozen=True, eq=False)
class LocalFit:
    loadings: Array  # what multiplies each unit's value in the estimate
    residuals: Array  # from the local polynomial

    @classmethod
    def of(cls, offsets: Array, weights: Array, values: Array, degree: int, term: int) -> Self:
        """One coefficient of a polynomial in the ``offsets`` from some dose, which are in bandwidths."""
        kernel = weights * np.exp(-(offsets**2) / 2)
        powers = np.vander(np.clip(offsets, -8, 8), degree + 1, increasing=True)
        gram = (powers.T * kernel) @ powers
        gram[1:, 1:] += RIDGE * gram[0, 0] * np.eye(degree)
        solution = np.linalg.solve(gram, powers.T * kernel)
        leverage = np.minimum(np.einsum("ij,ji->i", powers, solution), 0.99)
        return cls(solution[term], (values - powers @ (solution @ values)) / np.sqrt(1 - leverage))


def best_bandwidth(doses: Array, weights: Array, values: Array, cluster: Array) -> float:
    """By the error of a local line on held-out clusters, which are dealt into ten folds."""
    low, high = np.quantile(doses[weights > 0], [TRIMMED, 1 - TRIMMED])
    reference = np.sqrt(np.cov(doses, aweights=weights > 0)) * np.count_nonzero(weights) ** -0.2
    edges = np.linspace(low - 4 * reference, high + 4 * reference, BINS + 1)
    centres, position = (edges[1:] + edges[:-1]) / 2, np.searchsorted(edges, doses) - 1
    inside = (position >= 0) & (position < BINS)
    cell = (cluster % 10 * BINS + position)[inside]
    mass, total = (np.bincount(cell, each[inside], 10 * BINS).reshape(10, BINS) for each in (weights, weights * values))
    other_mass, other_total = mass.sum(0) - mass, total.sum(0) - total
    is_judged = (centres >= low - reference / 10) & (centres <= high + reference / 10)

    def held_out_loss(bandwidth: float) -> float:
        offsets = (centres[:, None] - centres) / bandwidth
        kernel = np.exp(-(offsets**2) / 2)
        s0, s1, s2 = (other_mass @ (kernel * offsets**power) for power in range(3))
        t0, t1 = (other_total @ (kernel * offsets**power) for power in range(2))
        s2 = s2 + RIDGE * s0
        line = (s2 * t0 - s1 * t1) / np.maximum(s0 * s2 - s1**2, TINY)
        return float(np.sum(is_judged * (mass * line**2 - 2 * total * line)))

    # On a grid of doses, a narrower kernel would see only one of them.
    distinct = np.unique(doses[(doses >= low) & (doses <= high)])
    candidates = np.maximum(reference * BANDWIDTHS, 0.7 * np.median(np.diff(distinct)))
    return float(min(candidates, key=held_out_loss))
