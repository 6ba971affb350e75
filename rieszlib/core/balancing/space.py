"""A few hundred features that span a fitted kernel's space, so that balancing is linear in the number of rows."""

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.linalg.lapack import dpstrf
from scipy.special import ndtri

from rieszlib._types import TINY, Array
from rieszlib.core.balancing.cosines import Cosines
from rieszlib.core.balancing.evidence import likeliest_variance
from rieszlib.core.balancing.kernel import JITTER, Kernel, Observations, matern
from rieszlib.data.outliers import Outliers
from rieszlib.data.scaling import Scaler, distinct_knots, has_many_values

FITTING_ROWS = 8_000  # enough to place the kernel's settings
CANDIDATES, LANDMARKS = 600, 300  # of so many rows, those are taken that the earlier ones span least
SPANNED = 1e-3  # of the noise's variance: what is left of a row that adds nothing
ROWS_A_COLUMN = 20  # with fewer, the linear fit holds too much of its own rows' noise to serve as a column
LINEAR_WEIGHT = 8  # times the variance that predicts best: many weak slopes are what learners shrink most
COSINE_WEIGHT = 40  # times the variance that shows in the residuals, since the kernel's fit has taken up much of it
KNOTS = np.linspace(0.005, 0.995, 67)  # quantiles at which an amount is mapped to its normal score
NORMAL_KURTOSIS = 3
ROUNDING_ERROR = 1e-10


class KernelSpace:
    """``X`` holds all the rows that will be balanced, and ``outcomes`` and ``clusters`` each that ``is_known``.

    Its first ``n_free`` features, a constant and the treatment, have no penalty. The others times ``root`` have inner
    products that are about the kernel's, for an outcome with variance 1. Its random draws are always the same, so that
    it adds nothing to the spread over seeds.
    """

    def __init__(self, X: Array, is_treatment: Array, is_known: Array, outcomes: Array, clusters: Array) -> None:
        rng = np.random.default_rng(0)
        drawn = rng.permutation(len(outcomes))[:FITTING_ROWS]
        self.outliers = Outliers.of(X, ~is_treatment, is_known, outcomes)
        known = self.outliers(X[np.flatnonzero(is_known)[drawn]])
        self.scaler = Scaler(known)
        self.is_treatment = is_treatment[self.scaler.keep]
        self.n_free = 1 + int(self.is_treatment.sum())
        U = self.scaler(known)
        self.even = EvenScales(U, self.is_treatment)

        free, covariates = self._free(U), U[:, ~self.is_treatment]
        y = _beyond(free, outcomes[drawn] - outcomes[drawn].mean(axis=0))
        y = y / y.std() if y.std() > ROUNDING_ERROR * outcomes[drawn].std() else 0 * y
        self.components, slopes, linear_variance = _ridge(_beyond(free, covariates), y)
        index = covariates @ slopes
        has_index = len(U) >= ROWS_A_COLUMN * U.shape[1] and index.any()
        self.index = slopes[:, None] / index.std() if has_index else np.empty((len(slopes), 0))

        importance = np.r_[np.ones(U.shape[1]), np.full(self.index.shape[1], 1 + U.shape[1] / 4)]
        observations = Observations(self._smooth(U), covariates, free, clusters[drawn], y)
        self.kernel = Kernel.fitted(observations, importance, rng)
        self.landmarks, whiten = self._landmarks(X[rng.permutation(len(X))[:CANDIDATES]])
        on_linear = np.sqrt(LINEAR_WEIGHT * linear_variance) * np.eye(self.components.shape[1])
        root = block_diag(np.sqrt(self.kernel.variance) * whiten, on_linear)

        has_amounts = has_many_values(covariates).any()
        self.cosines = Cosines.fitted(covariates, self._residuals(U, y.sum(axis=1), root)) if has_amounts else Cosines()
        self.root = block_diag(root, np.sqrt(COSINE_WEIGHT * self.cosines.variance) * np.eye(len(self.cosines)))

    def __call__(self, X: Array) -> Array:
        """Rows by features."""
        U = self.scaler(self.outliers(X))
        return np.hstack([self._free(U), *self._of_kernel(U), self.cosines(U[:, ~self.is_treatment])])

    def _of_kernel(self, U: Array) -> tuple[Array, Array]:
        """The correlations with the landmarks, in 32 bits since those are thrice as fast, and the linear terms."""
        embedded = self.kernel.embed(self._smooth(U)).astype("f4")
        return matern(embedded, self.landmarks.astype("f4"))[0], U[:, ~self.is_treatment] @ self.components

    def _residuals(self, U: Array, y: Array, root: Array) -> Array:
        """From the kernel's own fit."""
        free, rest = self._free(U), np.hstack(self._of_kernel(U))
        on_free = np.linalg.pinv(free, rtol=ROUNDING_ERROR) @ rest
        gram = root.T @ (rest.T @ rest - on_free.T @ (free.T @ free) @ on_free) @ root
        gram.flat[:: len(gram) + 1] += self.kernel.noise + JITTER
        coefs = root @ np.linalg.solve(gram, y @ rest @ root)
        return y - rest @ coefs + free @ (on_free @ coefs)

    def _free(self, U: Array) -> Array:
        return np.column_stack([np.ones(len(U)), U[:, self.is_treatment]])

    def _smooth(self, U: Array) -> Array:
        return np.hstack([self.even(U), U[:, ~self.is_treatment] @ self.index])

    def _landmarks(self, X: Array) -> tuple[Array, Array]:
        """Embedded, with the matrix that turns the correlations with them into orthonormal features."""
        candidates = self.kernel.embed(self._smooth(self.scaler(self.outliers(X))))
        tolerance = np.clip(SPANNED * self.kernel.noise / self.kernel.variance, 1e-7, 1e-2)
        correlations = matern(candidates, candidates)[0]
        np.fill_diagonal(correlations, 1 + np.linspace(1e-9, 0, len(X)))  # so that rounding breaks no tie
        root, order, rank, _ = dpstrf(correlations.T, lower=1, tol=tolerance)
        count = min(rank, LANDMARKS)
        return candidates[order[:count] - 1], solve_triangular(root[:count, :count], np.eye(count), lower=True).T


class EvenScales:
    """Scales that one length fits: indicators two apart, and a covariate with long tails as its normal scores."""

    def __init__(self, standardised: Array, is_treatment: Array) -> None:
        is_amount = has_many_values(standardised)
        self.factors = np.where(is_amount, 1, 2 / np.ptp(standardised, axis=0))
        squares = standardised**2
        has_long_tails = np.mean(squares**2, axis=0) > NORMAL_KURTOSIS
        self.scores = {}
        for j in np.flatnonzero(is_amount & has_long_tails & ~is_treatment):
            ordered = np.sort(standardised[:, j])
            knots = np.r_[ordered[0], ordered[(KNOTS * len(ordered)).astype(int)], ordered[-1]]
            self.scores[j] = distinct_knots(knots, np.r_[-3, ndtri(KNOTS), 3])

    def __call__(self, standardised: Array) -> Array:
        even = standardised * self.factors
        for j, (knots, scores) in self.scores.items():
            even[:, j] = np.interp(standardised[:, j], knots, scores)
        return even


def _beyond(free: Array, columns: Array) -> Array:
    """Their residuals on the free terms."""
    return columns - free @ (np.linalg.pinv(free, rtol=ROUNDING_ERROR) @ columns)


def _ridge(covariates: Array, outcomes: Array) -> tuple[Array, Array, float]:
    """For the outcomes' sum: the directions in which the covariates vary, the slopes, and each slope's variance."""
    n, width = covariates.shape
    spectrum, vectors = np.linalg.eigh(covariates.T @ covariates if width <= n else covariates @ covariates.T)
    varies = spectrum > ROUNDING_ERROR * n
    spectrum, vectors = spectrum[varies], vectors[:, varies]
    components = vectors if width <= n else covariates.T @ vectors / np.sqrt(spectrum)

    y = outcomes.sum(axis=1)
    y = y / max(y.std(), TINY)
    projections = y @ covariates @ components
    variance = likeliest_variance(spectrum, projections, y @ y, n)
    return components, components @ (projections / (spectrum + width)), variance
