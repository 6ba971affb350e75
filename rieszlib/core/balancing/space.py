"""A few hundred features that span a fitted kernel's space, so that balancing is linear in the number of rows."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf
from scipy.special import ndtri

from rieszlib._types import TINY, Array
from rieszlib.core.balancing.kernel import Kernel
from rieszlib.core.rows import CHUNK
from rieszlib.data.scaling import Scaler, has_many_values

FITTING_ROWS = 400  # on which the kernel is fitted, at a cubic cost
CANDIDATES, LANDMARKS = 800, 300  # of so many rows, those are taken that the earlier ones span least
SPANNED = 1e-7  # of the kernel's variance: what is left of a row that adds nothing
KNOTS = np.linspace(0.005, 0.995, 67)  # quantiles at which an amount is mapped to its normal score


class KernelSpace:
    """``X`` holds all the rows that will be balanced, and ``outcomes`` has a row for each that ``is_known``."""

    def __init__(self, X: Array, is_known: Array, outcomes: Array, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.scaler = Scaler(X)
        U = self.scaler(X)
        self.quantiles = {j: np.quantile(U[:, j], KNOTS) for j in np.flatnonzero(has_many_values(U))}
        self.spans = np.ptp(U, axis=0)

        drawn = rng.permutation(len(outcomes))[:FITTING_ROWS]
        centred = outcomes[drawn] - outcomes[drawn].mean(axis=0)
        known = U[is_known][drawn]
        self.kernel = Kernel.fitted(self._smooth(known), known, centred / max(centred.std(), TINY))

        candidates = self._smooth(U[rng.permutation(len(U))[:CANDIDATES]])
        gram = self.kernel.matern(candidates, candidates)
        root, order, rank, _ = dpstrf(gram, lower=1, tol=SPANNED * self.kernel.smooth_variance)
        count = min(rank, LANDMARKS)
        self.landmarks = candidates[order[:count] - 1]
        self.whiten = solve_triangular(np.tril(root[:count, :count]), np.eye(count), lower=True).T

    def __call__(self, X: Array) -> Array:
        """Rows by features, whose inner products are about the kernel's."""
        return np.vstack([self._features(self.scaler(X[start : start + CHUNK])) for start in range(0, len(X), CHUNK)])

    def _features(self, U: Array) -> Array:
        smooth = self.kernel.matern(self._smooth(U), self.landmarks) @ self.whiten
        return np.hstack([smooth, np.sqrt(self.kernel.linear_variance) * U])

    def _smooth(self, U: Array) -> Array:
        """Amounts as normal scores, which one length scale fits however skewed they are; indicators two apart."""
        smooth = 2 * U / self.spans
        for j, quantiles in self.quantiles.items():
            knots, tie = np.unique(quantiles, return_inverse=True)
            smooth[:, j] = np.interp(U[:, j], knots, np.bincount(tie, ndtri(KNOTS)) / np.bincount(tie))
        return smooth
