"""Local polynomials in the dose.

The curve is a local parabola. At the bandwidth that predicts best, its bias would be about as large as its noise, and
an interval would be for a smoothed curve. So the bandwidth is a fraction of that one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rieszlib._types import TINY, Array
from rieszlib.data.doses import DoseScale

DEGREE = 2
BANDWIDTHS = np.geomspace(0.35, 5, 9)  # times sd · n^(−1/5). Past the last, a weak bend would go unseen.
UNDERSMOOTHING = 0.35  # in standard errors, it leaves a hundredth of a smooth curve's bias, and a fifth of a corner's
BINS, FOLDS = 200, 10  # in which the bandwidth is chosen
TRIMMED = 0.025  # of the doses at each end, whose few rows would decide it
GRID_STEPS = 0.45  # on a grid of doses, the parabola then all but passes through three of them
RIDGE = 1e-9  # keeps a polynomial solvable on few distinct doses


@dataclass(frozen=True)
class Smoother:
    scale: DoseScale | None
    bandwidth: float  # on that scale

    @classmethod
    def best(
        cls, doses: Array, weights: Array, values: Array, cluster: Array, scales: Sequence[DoseScale | None]
    ) -> Self:
        """By the error on held-out clusters."""
        low, high = np.quantile(doses, [TRIMMED, 1 - TRIMMED], method="nearest")
        is_judged = (doses >= low) & (doses <= high)
        centred = values - np.average(values, weights=weights)
        losses = {}
        for scale in scales:
            scaled = scale(doses) if scale else doses
            binned = _Binned.of(scaled, is_judged, weights, centred, cluster % FOLDS)
            narrowest = GRID_STEPS * np.median(np.diff(np.unique(scaled[is_judged])))
            for bandwidth in np.maximum(BANDWIDTHS * scaled.std() * len(doses) ** -0.2, narrowest):
                losses[cls(scale, float(max(UNDERSMOOTHING * bandwidth, narrowest)))] = binned.held_out_loss(bandwidth)
        return min(losses, key=losses.__getitem__)

    def offsets(self, doses: Array, dose: float) -> Array:
        """In bandwidths."""
        return (self.scale(doses) - self.scale(np.asarray(dose)) if self.scale else doses - dose) / self.bandwidth

    def width_at(self, dose: float) -> float:
        """The bandwidth in the dose's own units."""
        if self.scale is None:
            return self.bandwidth
        return float(self.bandwidth * self.scale.spread * np.hypot(dose - self.scale.centre, self.scale.width))

    def times(self, factor: float) -> Smoother:
        return Smoother(self.scale, factor * self.bandwidth)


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
        gram += np.diag(RIDGE * gram.diagonal() + TINY)
        solution = np.linalg.solve(gram, powers.T * kernel)
        leverage = np.minimum(np.einsum("ij,ji->i", powers, solution), 0.99)
        return cls(solution[term], (values - powers @ (solution @ values)) / np.sqrt(1 - leverage))


@dataclass(frozen=True, eq=False)
class _Binned:
    """Sums of the weights and of the weighted values, by fold and bin."""

    centres: Array
    training: Array
    judged: Array

    @classmethod
    def of(cls, doses: Array, is_judged: Array, weights: Array, values: Array, fold: Array) -> Self:
        low, high = doses[is_judged].min(), doses[is_judged].max()
        centres = np.linspace(1.25 * low - high / 4, 1.25 * high - low / 4, BINS)
        position = np.rint((doses - centres[0]) / (centres[1] - centres[0]))

        def sums(among: Array) -> Array:
            cell = (fold * BINS + position)[among].astype(int)
            totals = [np.bincount(cell, each[among], FOLDS * BINS) for each in (weights, weights * values)]
            return np.reshape(totals, (2, FOLDS, BINS))

        own = sums((position >= 0) & (position < BINS))
        return cls(centres, own.sum(axis=1, keepdims=True) - own, sums(is_judged))

    def held_out_loss(self, bandwidth: float) -> float:
        offsets = np.clip((self.centres[:, None] - self.centres) / bandwidth, -8, 8)
        kernel = np.exp(-(offsets**2) / 2)
        masses, totals = np.stack([self.training @ (kernel * offsets**power) for power in range(2 * DEGREE + 1)], -1)
        terms = np.arange(DEGREE + 1)
        gram = masses[..., terms[:, None] + terms] + (RIDGE * masses[..., :1, None] + TINY) * np.eye(DEGREE + 1)
        fitted = np.linalg.solve(gram, totals[..., terms, None])[..., 0, 0]
        mass, total = self.judged
        return float(np.sum(mass * fitted**2 - 2 * total * fitted))
