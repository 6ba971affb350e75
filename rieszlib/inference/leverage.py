"""The variance of a regression on few or unequal clusters, and its degrees of freedom.

A fit leans toward a heavy cluster, and so shrinks that cluster's residuals. The CR2 correction undoes this (Bell and
McCaffrey 2002). The degrees of freedom are Satterthwaite's, under random effects for the clusters (Imbens and
Kolesár 2016). An estimate here is a sum of several such regressions on one basis, each with its own weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, orth
from scipy.sparse import csr_array

from rieszlib._types import Array

SMALL_LEVERAGE = 0.01  # below it, (1 − H)^−½ is 1 + H/2 to four decimals
FULL_LEVERAGE = 1 - 1e-7  # above it, the fit passes through the cluster
MAX_UNSEEN_SHARE = 0.05  # of an estimate's variance, in clusters that the fit passes through
MANY_CLUSTERS = 300  # past it, the few degrees of freedom that the fit uses up move no quantile


class ClusteredRegression:
    """Weighted least squares of ``values`` on ``basis``. Rows are held as multiplied by the roots of their weights.

    The estimate's error has the part Σ weights · direction · values, for a direction in the span of the basis.
    The weights have one sign, which may be negative.
    """

    def __init__(self, values: Array, basis: Array, weights: Array, cluster: Array, n_clusters: int) -> None:
        self.rows = np.flatnonzero((weights != 0) & basis.any(axis=1))
        self.root, self.sign = np.sqrt(np.abs(weights[self.rows])), np.sign(weights.sum())
        self.cluster = cluster[self.rows]
        count = len(self.rows)
        self.by_cluster = csr_array((np.ones(count), (self.cluster, np.arange(count))), (n_clusters, count))
        design = self.root[:, None] * basis[self.rows]
        self.span = orth(design / np.maximum(np.linalg.norm(design, axis=0), 1e-300), rcond=1e-9) if count else design
        scaled = self.root * values[self.rows]
        self.residuals = scaled - self.span @ (scaled @ self.span)
        self.sizes = np.bincount(self.cluster, minlength=n_clusters)
        heavy = np.flatnonzero(self.by_cluster @ self._leverages > SMALL_LEVERAGE)
        self.hats = {cluster: self._hat(cluster) for cluster in heavy.tolist()}

    @property
    def _leverages(self) -> Array:
        return np.einsum("ij,ij->i", self.span, self.span)

    def _hat(self, cluster: int) -> tuple[Array, Array, Array]:
        """A cluster's rows, and the eigenvectors and eigenvalues of its block of the hat matrix."""
        rows = self.by_cluster.indices[slice(*self.by_cluster.indptr[cluster : cluster + 2])]
        vectors, singular_values, _ = np.linalg.svd(self.span[rows], full_matrices=False)
        return rows, vectors, singular_values**2

    def loadings(self, direction: Array) -> Array:
        """What multiplies each residual in the estimate's error."""
        return self.sign * self.root * direction[self.rows]

    def inflation(self, values: Array) -> Array:
        """What (I − H)^−½, cluster by cluster, adds to some values."""
        sums = self.by_cluster @ (self.span * values[:, None])
        added = np.einsum("ij,ij->i", self.span, sums[self.cluster]) / 2
        for rows, vectors, leverages in self.hats.values():
            factors = np.where(leverages < FULL_LEVERAGE, 1 - leverages, 1) ** -0.5
            added[rows] = vectors @ ((factors - 1) * (values[rows] @ vectors))
        return added

    def unseen(self, loadings: Array) -> float:
        """The sum of squares of the loadings on noise that the fit absorbs, so that no residual shows it."""
        return sum(
            np.sum((loadings[rows] @ vectors[:, leverages >= FULL_LEVERAGE]) ** 2)
            for rows, vectors, leverages in self.hats.values()
        )

    def cluster_means(self) -> Array:
        """Of the residuals in their own units. Zero for a cluster with no rows here."""
        return self.by_cluster @ (self.residuals / self.root) / np.maximum(self.sizes, 1)


@dataclass(frozen=True)
class Precision:
    """How well a variance is estimated: each cluster's expected part of it, and the fit's toll on them."""

    expected: Array
    retained: float  # the degrees of freedom over the effective number of clusters

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.retained * _effective_number(self.expected), 1.0)


def _effective_number(parts: Array) -> float:
    return float(parts.sum() ** 2 / (parts @ parts)) if parts.any() else np.inf


@dataclass(frozen=True)
class RandomEffects:
    """A working model of several regressions' noise: each row's variance, and shocks that they share by cluster."""

    regressions: Sequence[ClusteredRegression]
    within: Array  # a variance for each regression
    shocks: Array  # independent shocks by regressions: each one's standard deviation there

    @classmethod
    def of(cls, groups: Sequence[Sequence[ClusteredRegression]]) -> RandomEffects:
        """By the method of moments. The regressions in a group have one variance within clusters."""
        regressions = [regression for group in groups for regression in group]
        within = np.repeat([_variance_within(group) for group in groups], [len(group) for group in groups])
        sizes = np.array([regression.sizes for regression in regressions])
        if sizes.max() == 1:
            return cls(regressions, within, np.empty((0, len(regressions))))
        means, present = np.array([regression.cluster_means() for regression in regressions]), (sizes > 0) * 1.0
        noise = within * np.sum(present / np.maximum(sizes, 1), axis=1)
        between = (means @ means.T - np.diag(noise)) / np.maximum(present @ present.T, 1)
        variances, vectors = np.linalg.eigh(between)
        return cls(regressions, within, (vectors * np.sqrt(np.maximum(variances, 0))).T)

    def rests_on_one_cluster(self, direction: Array) -> bool:
        unseen = total = 0.0
        for regression, within, shocks in zip(self.regressions, self.within, self.shocks.T, strict=True):
            loadings = regression.loadings(direction)
            variance = (within + shocks @ shocks + 1e-300) * np.mean(regression.root**2) if len(loadings) else 0.0
            unseen += variance * regression.unseen(loadings)
            total += variance * (loadings @ loadings)
        return bool(unseen > MAX_UNSEEN_SHARE * total)

    def precision(self, direction: Array) -> Precision:
        """Each cluster's corrected contribution is its own noise, less its share of the fitted coefficients' error.

        So their covariance is Γ = diag(own) − shares · cross′ − cross · shares′ + shares · fitted · shares′, and
        the degrees of freedom are tr(Γ)² / tr(Γ²).
        """
        regressions = self.regressions
        loadings = [each.loadings(direction) for each in regressions]
        loadings = [plain + each.inflation(plain) for each, plain in zip(regressions, loadings, strict=True)]
        pairs = list(zip(regressions, loadings, strict=True))
        on_rows = np.array([each.by_cluster @ (each.root * corrected) ** 2 for each, corrected in pairs])
        on_shocks = self.shocks @ np.array([each.by_cluster @ (each.root * corrected) for each, corrected in pairs])
        own = self.within @ on_rows + np.sum(on_shocks**2, axis=0)
        if (count := _effective_number(own)) > MANY_CLUSTERS:
            return Precision(own, 1.0)

        shares = np.hstack([each.by_cluster @ (each.span * corrected[:, None]) for each, corrected in pairs])
        cross = np.hstack(
            [
                within * (each.by_cluster @ (each.span * (each.root**2 * corrected)[:, None]))
                for (each, corrected), within in zip(pairs, self.within, strict=True)
            ]
        )
        spans = [each.span * each.root[:, None] for each in regressions]
        fitted = block_diag(*(within * span.T @ span for within, span in zip(self.within, spans, strict=True)))
        totals = [each.by_cluster @ span for each, span in zip(regressions, spans, strict=True)]
        for shock, on_shock in zip(self.shocks, on_shocks, strict=True):
            moves_fit = np.hstack([size * total for size, total in zip(shock, totals, strict=True)])
            cross += on_shock[:, None] * moves_fit
            fitted += moves_fit.T @ moves_fit

        # Γ = diag(own) + left · right′, whose traces need no matrix of clusters by clusters.
        left, right = np.hstack([shares, -cross]), np.hstack([shares @ fitted - cross, shares])
        diagonal, inner = np.einsum("ij,ij->i", left, right), right.T @ left
        trace_of_square = own @ own + 2 * own @ diagonal + np.sum(inner * inner.T)
        degrees_of_freedom = np.sum(own + diagonal) ** 2 / max(trace_of_square, 1e-300)
        return Precision(own, degrees_of_freedom / count)


def _variance_within(regressions: Sequence[ClusteredRegression]) -> float:
    """Of the residuals about their clusters' means or, where every cluster is one row, about zero."""
    residuals = np.concatenate([each.residuals / each.root for each in regressions])
    means = np.concatenate([each.cluster_means()[each.cluster] for each in regressions])
    spare_rows = len(residuals) - sum(np.count_nonzero(each.sizes) for each in regressions)
    return float(
        np.sum((residuals - means) ** 2) / spare_rows if spare_rows else residuals @ residuals / max(len(residuals), 1)
    )
