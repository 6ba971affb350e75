"""The features of a Gaussian kernel and of an additive trend, and a function fitted on them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from rieszlib._types import TINY, Array
from rieszlib.learners.linear.curves import Curves

MAX_METRIC_COLUMNS = 200  # with more, neither a metric nor a trend is learned: each is cubic in the columns
MAX_CURVED_COLUMNS = 30  # with more, the trend's curves would outnumber the landmarks
TREND_CURVES, CURVE_SIZE = 4, 0.7  # for each column; they are smaller than its linear term, and so penalised more
SPANNED = 1e-11  # what is left of a landmark's variance when the others all but span it
EVEN_SHARE = 0.005  # of a learned metric, so that a direction can come back


class KernelBasis:
    """Features whose inner products are the Gaussian kernel of U·metric: exactly so at the landmarks."""

    def __init__(self, metric: Array, landmarks: Array) -> None:
        self.metric = metric  # a matrix, or a vector for its diagonal
        self.landmarks = self.project(landmarks)
        # Pivoting leaves out the landmarks that the others already span.
        root, order, rank, _ = dpstrf(self.kernel(landmarks), lower=1, tol=SPANNED)
        self.landmarks = self.landmarks[order[:rank] - 1]
        self.whiten = dtrtri(np.tril(root[:rank, :rank]), lower=1)[0].T

    def __len__(self) -> int:
        return len(self.landmarks)

    def project(self, U: Array) -> Array:
        return (self.metric.T @ U.T).T if self.metric.ndim == 2 else U * self.metric

    def kernel(self, U: Array) -> Array:
        """Rows by landmarks, stored by column. One product gives all the squared distances."""
        V = self.project(U)
        rows = np.vstack([V.T, -0.5 * np.einsum("ij,ij->i", V, V), np.ones(len(V))])
        marks = np.column_stack([self.landmarks, np.ones(len(self)), -0.5 * (self.landmarks**2).sum(1)])
        exponent = marks @ rows
        return np.exp(exponent, out=exponent).T

    def slopes(self, U: Array, weights: Array) -> Array:
        """The gradient of kernel(U) @ weights in U."""
        terms = self.kernel(U) * weights
        inner = terms @ self.landmarks - terms.sum(1)[:, None] * self.project(U)
        return inner @ self.metric.T if self.metric.ndim == 2 else inner * self.metric


class Trend:
    """The features of an additive kernel: each column, and curves in some. If not ``wanted``, it has none."""

    def __init__(self, observed: Array, is_curved: Array, wanted: bool) -> None:
        self.width = observed.shape[1]
        self.weight = 1 / np.sqrt(max(self.width, 1)) if wanted and self.width <= MAX_METRIC_COLUMNS else 0.0
        self.curved = np.flatnonzero(is_curved) if self.width <= MAX_CURVED_COLUMNS else np.empty(0, int)
        self.curves = Curves(observed[:, self.curved], TREND_CURVES)

    def __call__(self, U: Array) -> Array:
        if not self.weight:
            return U[:, :0]
        return self.weight * np.hstack([U, CURVE_SIZE * self.curves(U[:, self.curved])])

    def slopes(self, coefs: Array) -> Array | float:
        return self.weight * coefs[: self.width] if self.weight else 0.0


@dataclass(frozen=True, eq=False)
class KernelFit:
    basis: KernelBasis
    weights: Array  # of the landmarks
    intercept: float
    trend: Trend
    coefs: Array  # of the trend's terms

    def __call__(self, U: Array) -> Array:
        return self.basis.kernel(U) @ self.weights + self.intercept + self.trend(U) @ self.coefs

    def learned_metric(self, U: Array, power: float) -> Array:
        """Stretches each direction by how much the fit varies along it (Radhakrishnan et al. 2024)."""
        slopes = self.basis.slopes(U, self.weights) + self.trend.slopes(self.coefs)
        spectrum, vectors = np.linalg.eigh(slopes.T @ slopes)
        stretch = np.maximum(spectrum, 0) + EVEN_SHARE * spectrum.mean() + TINY
        metric = vectors * stretch ** (power / 2)
        return metric / np.sqrt((U @ metric).var(0).sum() or 1.0)
