"""Kernel ridge for every fold, along a path of strengths that costs one factorisation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgtsv, dormqr, dsytrd

from rieszlib._types import Array
from rieszlib.learners.kernel.basis import KernelBasis, KernelFit, Trend
from rieszlib.learners.problem import NO_WEIGHT, Problem

STRENGTHS = np.geomspace(10, 1e-8, 19)  # each about a third of the last


class Tried(NamedTuple):
    held_out_loss: float
    fits: list[KernelFit]


class _Path(NamedTuple):
    """One fold's candidates."""

    basis: KernelBasis
    coefs: Array  # terms by candidates
    intercepts: Array
    losses: Array


@dataclass(frozen=True, eq=False)
class KernelRidge:
    problem: Problem
    U: Array  # the problem's rows, scaled
    landmarks: Array
    trend: Trend
    has_intercept: bool
    strengths: Array
    solve: Callable[[Array, Array, Array], Array]  # as `ridge_path`; it may give several paths, side by side

    def fit(self, metrics: Sequence[Array], undersmooth: bool = False) -> Tried:
        """Each fold's fit under its metric, at the strength with the lowest held-out loss or else the next weaker."""
        paths = self._paths(metrics)
        losses = np.sum([path.losses for path in paths], axis=0)
        losses = self.problem.judge.along_paths(losses.reshape(-1, len(self.strengths))).ravel()
        best = losses.argmin()
        if undersmooth and best % len(self.strengths) < len(self.strengths) - 1:
            best += 1
        fits = []
        for basis, coefs, intercepts, _ in paths:
            on_kernel, on_trend = np.split(coefs[:, best], [len(basis)])
            fits.append(KernelFit(basis, basis.whiten @ on_kernel, intercepts[best], self.trend, on_trend))
        return Tried(losses[best], fits)

    def _paths(self, metrics: Sequence[Array]) -> list[_Path]:
        problem, additive = self.problem, self.trend(self.U).T

        def with_own_metric(k: int) -> _Path:
            basis, B = self._terms(metrics[k], additive)
            return self._path(k, basis, B, self._gram(B, problem.train[k]))

        if any(metric is not metrics[0] for metric in metrics):
            return problem.folds.map(with_own_metric, problem.every_fold)

        # Folds with one metric share their terms, and each takes its held-out rows from one Gram matrix.
        basis, B = self._terms(metrics[0], additive)
        whole = self._gram(B, np.ones(len(B), bool))

        def with_shared_metric(k: int) -> _Path:
            return self._path(k, basis, B, whole - self._gram(B, ~problem.train[k]))

        return problem.folds.map(with_shared_metric, problem.every_fold)

    def _terms(self, metric: Array, additive: Array) -> tuple[KernelBasis, Array]:
        basis = KernelBasis(metric, self.landmarks)
        terms = np.empty((len(basis) + len(additive), len(self.U)))
        np.matmul(basis.whiten.T, basis.kernel(self.U).T, out=terms[: len(basis)])
        terms[len(basis) :] = additive
        return basis, terms.T

    def _gram(self, B: Array, among: Array) -> Array:
        index = np.flatnonzero(among & (self.problem.D > 0))
        weighted = B.T.take(index, axis=1)
        weighted *= np.sqrt(self.problem.D[index])
        return weighted @ weighted.T

    def _path(self, k: int, basis: KernelBasis, B: Array, gram: Array) -> _Path:
        problem = self.problem
        D, C, train = problem.D, problem.C, problem.train[k]
        n = problem.folds.train[k].sum()
        G = gram / n  # E[bb′]
        M = (C * train) @ B / n  # E[m(b)]
        constant, mean = 0.0, np.zeros(len(M))
        if self.has_intercept:  # it has no penalty, and is profiled out
            mass = max(D @ train / n, NO_WEIGHT)
            constant = C @ train / n / mass
            mean = (D * train) @ B / n / mass
            G = G - mass * np.outer(mean, mean)
            M = M - mass * constant * mean
        coefs = self.solve(G, M, self.strengths)
        intercepts = constant - mean @ coefs
        held_out = B.T.take(problem.test[k], axis=1).T @ coefs + intercepts
        return _Path(basis, coefs, intercepts, problem.judge.held_out_loss(held_out, k))


def ridge_path(G: Array, M: Array, strengths: Array) -> Array:
    """(G + λI)⁻¹M, in a column for each λ. G is made tridiagonal, at a fifth of the cost of its eigenvectors."""
    if len(G) == 1:
        return M[:, None] / (G + strengths)
    reflectors, diagonal, beside, factors, _ = dsytrd(G.T, lower=1)

    def rotated(columns: Array, transposed: str) -> Array:
        below = dormqr("L", transposed, reflectors[1:, :-1], factors, columns[1:], lwork=columns.size)[0]
        return np.vstack([columns[:1], below])

    right = rotated(M[:, None], "T")
    return rotated(np.hstack([dgtsv(beside, diagonal + each, beside, right)[3] for each in strengths]), "N")
