"""The variance of a regression on few or unequal clusters, and its degrees of freedom.

A fit leans toward a heavy cluster, and so shrinks that cluster's residuals. The CR2 correction undoes this (Bell and
McCaffrey 2002). The degrees of freedom are Satterthwaite's, under random effects for the clusters (Imbens and
Kolesár 2016). An estimate here is a sum of several such regressions on one basis, each with its own weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, orth

from rieszlib._types import TINY, Array
from rieszlib.data.grouping import summing

SMALL_LEVERAGE = 0.01  # below it, (1 − H)^−½ is 1 + H/2 to four decimals
FULL_LEVERAGE = 1 - 1e-7  # above it, the fit passes through the cluster
COLLINEAR = 1e-9  # of the basis's largest singular value
MAX_HIDDEN_SHARE = 0.05  # of an estimate's variance, in clusters that the fit passes through
MANY_CLUSTERS = 300  # past it, the few degrees of freedom that the fit uses up move no quantile


class WeightedMean(NamedTuple):
    """One part of an estimate. The weights have one sign, which may be negative."""

    values: Array
    weights: Array


class HatBlock(NamedTuple):
    """A cluster's rows, and the eigenvectors and eigenvalues of its block of the hat matrix."""

    rows: Array
    vectors: Array
    leverages: Array


class ClusteredRegression:
    """Weighted least squares of ``values`` on ``basis``. Rows are held as multiplied by the roots of their weights.

    The estimate's error has the part Σ weights · direction · values, for a direction in the span of the basis.
    """

    def __init__(self, values: Array, basis: Array, weights: Array, cluster: Array, n_clusters: int) -> None:
        self.rows = np.flatnonzero((weights != 0) & basis.any(axis=1))
        self.root = np.sqrt(np.abs(weights[self.rows]))
        self.sign = np.sign(weights.sum())
        self.cluster = cluster[self.rows]
        self.by_cluster = summing(self.cluster, n_clusters)
        self.sizes = np.bincount(self.cluster, minlength=n_clusters)

        self.span = _orthonormal(self.root[:, None] * basis[self.rows])
        scaled = self.root * values[self.rows]
        self.residuals = scaled - self.span @ (scaled @ self.span)
        leverages = np.einsum("ij,ij->i", self.span, self.span)
        heavy = np.flatnonzero(self.by_cluster @ leverages > SMALL_LEVERAGE)
        self.heavy_blocks = [self._hat_block(cluster) for cluster in heavy.tolist()]

    def _hat_block(self, cluster: int) -> HatBlock:
        start, stop = self.by_cluster.indptr[cluster : cluster + 2]
        rows = self.by_cluster.indices[start:stop]
        vectors, singular_values, _ = np.linalg.svd(self.span[rows], full_matrices=False)
        return HatBlock(rows, vectors, singular_values**2)

    def loadings(self, direction: Array) -> Array:
        """What multiplies each residual in the estimate's error."""
        return self.sign * self.root * direction[self.rows]

    def inflation(self, values: Array) -> Array:
        """What (I − H)^−½, cluster by cluster, adds to some values."""
        sums = self.by_cluster @ (self.span * values[:, None])
        added = np.einsum("ij,ij->i", self.span, sums[self.cluster]) / 2
        for rows, vectors, leverages in self.heavy_blocks:
            factors = np.where(leverages < FULL_LEVERAGE, 1 - leverages, 1) ** -0.5
            added[rows] = vectors @ ((factors - 1) * (values[rows] @ vectors))
        return added

    @cached_property
    def residual_inflation(self) -> Array:
        return self.inflation(self.residuals)

    def hidden(self, loadings: Array) -> float:
        """The sum of squares of the loadings on noise that the fit absorbs, so that no residual shows it."""
        total = 0.0
        for rows, vectors, leverages in self.heavy_blocks:
            total += np.sum((loadings[rows] @ vectors[:, leverages >= FULL_LEVERAGE]) ** 2)
        return total

    def cluster_means(self) -> Array:
        """Of the residuals in their own units. Zero for a cluster with no rows here."""
        return self.by_cluster @ (self.residuals / self.root) / np.maximum(self.sizes, 1)

    def span_by_cluster(self, values: Array) -> Array:
        """Each cluster's sum of the orthonormal basis times some values."""
        return self.by_cluster @ (self.span * values[:, None])


def _orthonormal(design: Array) -> Array:
    if not len(design):
        return design
    return orth(design / np.maximum(np.linalg.norm(design, axis=0), TINY), rcond=COLLINEAR)


@dataclass(frozen=True, eq=False)
class Precision:
    """How well a variance is estimated: each cluster's expected part of it, and the fit's toll on them."""

    expected: Array
    retained: float  # the degrees of freedom over the effective number of clusters

    @classmethod
    def of_sum(cls, slopes: Sequence[float], precisions: Sequence[Precision]) -> Precision:
        """That of Σ slope · estimate."""
        expected = np.sum([slope**2 * each.expected for slope, each in zip(slopes, precisions, strict=True)], axis=0)
        return cls(expected, min(each.retained for each in precisions))

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.retained * _effective_number(self.expected), 1.0)


def _effective_number(parts: Array) -> float:
    return float(parts.sum() ** 2 / (parts @ parts)) if parts.any() else np.inf


class Leverage:
    """Several regressions, with a working model of their noise: each row's variance, and shocks by cluster.

    With ``pools_shocks``, none has smaller shocks than all have on average: two clusters may agree by chance.
    """

    def __init__(self, groups: Sequence[Sequence[ClusteredRegression]], pools_shocks: bool) -> None:
        self.pools_shocks = pools_shocks
        self.groups = groups
        self.regressions = [regression for group in groups for regression in group]

    @cached_property
    def within(self) -> Array:
        """Each regression's variance within clusters, which is one for each group."""
        variances = [_variance_within(group) for group in self.groups]
        return np.repeat(variances, [len(group) for group in self.groups])

    @cached_property
    def shocks(self) -> Array:
        """Independent shocks by regressions: each one's standard deviation there, by the method of moments."""
        sizes = np.array([regression.sizes for regression in self.regressions])
        if sizes.max() == 1:
            return np.empty((0, len(self.regressions)))
        means = np.array([regression.cluster_means() for regression in self.regressions])
        is_present = (sizes > 0).astype(float)
        noise = self.within * np.sum(is_present / np.maximum(sizes, 1), axis=1)
        between = (means @ means.T - np.diag(noise)) / np.maximum(is_present @ is_present.T, 1)
        if self.pools_shocks:
            pooled = np.average(between.diagonal(), weights=is_present.sum(axis=1))
            np.fill_diagonal(between, np.maximum(between.diagonal(), pooled))
        variances, vectors = np.linalg.eigh(between)
        return (vectors * np.sqrt(np.maximum(variances, 0))).T

    def correction(self, direction: Array) -> Array:
        """What CR2 adds to each cluster's contribution to the error."""
        parts = [each.by_cluster @ (each.loadings(direction) * each.residual_inflation) for each in self.regressions]
        return np.sum(parts, axis=0)

    def rests_on_one_cluster(self, direction: Array) -> bool:
        hidden = total = 0.0
        for regression, within, shocks in zip(self.regressions, self.within, self.shocks.T, strict=True):
            loadings = regression.loadings(direction)
            if len(loadings):
                variance = (within + shocks @ shocks + TINY) * np.mean(regression.root**2)
                hidden += variance * regression.hidden(loadings)
                total += variance * (loadings @ loadings)
        return bool(hidden > MAX_HIDDEN_SHARE * total)

    def precision(self, direction: Array) -> Precision:
        """Each cluster's corrected contribution is its own noise, less its share of the fitted coefficients' error.

        So their covariance is Γ = diag(own) − shares · cross′ − cross · shares′ + shares · fitted · shares′, and
        the degrees of freedom are tr(Γ)² / tr(Γ²).
        """
        loadings, on_rows, on_clusters = [], [], []
        for each in self.regressions:
            plain = each.loadings(direction)
            loadings.append(plain + each.inflation(plain))
            on_rows.append(each.by_cluster @ (each.root * loadings[-1]) ** 2)
            on_clusters.append(each.by_cluster @ (each.root * loadings[-1]))
        on_shocks = self.shocks @ np.array(on_clusters)
        own = self.within @ np.array(on_rows) + np.sum(on_shocks**2, axis=0)
        if (count := _effective_number(own)) > MANY_CLUSTERS:
            return Precision(own, 1.0)

        # Γ = diag(own) + left · right′, whose traces need no matrix of clusters by clusters.
        shares, cross, fitted = self._moments_of_fit(loadings, on_shocks)
        left = np.hstack([shares, -cross])
        right = np.hstack([shares @ fitted - cross, shares])
        diagonal = np.einsum("ij,ij->i", left, right)
        inner = right.T @ left
        trace = np.sum(own + diagonal)
        trace_of_square = own @ own + 2 * own @ diagonal + np.sum(inner * inner.T)
        degrees_of_freedom = trace**2 / max(trace_of_square, TINY)
        return Precision(own, degrees_of_freedom / count)

    def _moments_of_fit(self, loadings: Sequence[Array], on_shocks: Array) -> tuple[Array, Array, Array]:
        """Each cluster's share of the coefficients' error, its covariance with that error, and the error's own."""
        shares, crosses, blocks, totals = [], [], [], []
        for each, corrected, within in zip(self.regressions, loadings, self.within, strict=True):
            span = each.span * each.root[:, None]
            shares.append(each.span_by_cluster(corrected))
            crosses.append(within * each.span_by_cluster(each.root**2 * corrected))
            blocks.append(within * span.T @ span)
            totals.append(each.by_cluster @ span)
        cross, fitted = np.hstack(crosses), block_diag(*blocks)
        for shock, on_shock in zip(self.shocks, on_shocks, strict=True):
            moves_fit = np.hstack([size * total for size, total in zip(shock, totals, strict=True)])
            cross += on_shock[:, None] * moves_fit
            fitted += moves_fit.T @ moves_fit
        return np.hstack(shares), cross, fitted


def _variance_within(regressions: Sequence[ClusteredRegression]) -> float:
    """Of the residuals about their clusters' means or, where every cluster is one row, about zero."""
    residuals = np.concatenate([each.residuals / each.root for each in regressions])
    spare_rows = len(residuals) - sum(np.count_nonzero(each.sizes) for each in regressions)
    if not spare_rows:
        return float(residuals @ residuals / max(len(residuals), 1))
    means = np.concatenate([each.cluster_means()[each.cluster] for each in regressions])
    return float(np.sum((residuals - means) ** 2) / spare_rows)
