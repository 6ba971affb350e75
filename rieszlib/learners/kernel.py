"""Kernel ridge, and the adversarial estimator, whose critic has a closed form in the same space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.learners.dictionary import MAX_CELLS, Scaler, has_many_values
from rieszlib.learners.parts import LossLearner, Problem
from rieszlib.losses import Loss
from rieszlib.rows import Rows, Sites

WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125)  # times the typical distance between two rows, tried in turn
STRENGTHS = np.geomspace(10, 1e-8, 28)
MAX_LANDMARKS = 5_000


class KernelBasis:
    """Features whose inner products are the Gaussian kernel: exactly so at the landmarks."""

    def __init__(self, scaler: Scaler, stretch: Array, landmarks: Array, bandwidth: float) -> None:
        self.scaler, self.stretch = scaler, stretch / bandwidth
        self.landmarks = scaler(landmarks) * self.stretch
        # Pivoting leaves out the landmarks that the others already span.
        root, order, rank, _ = dpstrf(self.kernel(landmarks), lower=1, tol=1e-11)
        self.landmarks, self.root = self.landmarks[order[:rank] - 1], np.tril(root[:rank, :rank])

    def kernel(self, X: Array) -> Array:
        U = self.scaler(X) * self.stretch
        exponent = U @ self.landmarks.T
        exponent -= 0.5 * (U**2).sum(1)[:, None]
        exponent -= 0.5 * (self.landmarks**2).sum(1)
        return np.exp(exponent, out=exponent)

    def __call__(self, X: Array) -> Array:
        return solve_triangular(self.root, self.kernel(X).T, lower=True, overwrite_b=True, check_finite=False).T

    def on_landmarks(self, coefs: Array) -> Array:
        """The weights of `kernel`'s columns that give the same function as ``coefs`` on the features."""
        return solve_triangular(self.root, coefs, lower=True, trans="T", check_finite=False)


@dataclass(frozen=True)
class KernelScores:
    basis: KernelBasis
    weights: Array  # landmarks by folds
    intercepts: Array

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        chunks = np.array_split(sites.X, 1 + len(sites) // 20_000)
        return np.vstack([self.basis.kernel(X) @ self.weights[:, which] for X in chunks]) + self.intercepts[which]


class RieszKernel(LossLearner):
    """Kernel ridge: minimises E[α² − 2m(α)] + λ‖α‖² over a Gaussian kernel's space (Singh 2021).

    Each arm of a discrete treatment is fitted apart. It takes the squared loss only.

    Parameters
    ----------
    bandwidth
        h in exp(−‖z − z′‖² / 2h²), with amounts standardised and indicators as 0 or 1. By default it is
        chosen on held-out loss.
    strength
        λ, for a loss averaged over all rows. By default the best on a path from one factorisation.
    n_landmarks
        The fit is exact up to this many rows and points an arm, and Nyström's approximation beyond.
    intercept
        Whether to add an unpenalised constant.
    """

    _squared_only = True

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        bandwidth: float | None = None,
        strength: float | None = None,
        n_landmarks: int = 300,
        intercept: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.bandwidth = bandwidth
        self.strength = strength
        self.n_landmarks = n_landmarks
        self.intercept = intercept
        self.random_state = random_state

    def _splits(self, rows: Rows) -> bool:
        return True

    def _gains(self, spectrum: Array, strengths: Array) -> Array:
        """What multiplies E[m(b)] along each eigenvector b of the Gram matrix, for each candidate fit."""
        return 1 / (spectrum[:, None] + strengths)

    def _solve(self, problem: Problem) -> KernelScores:
        self._require(n_landmarks=1 <= self.n_landmarks <= MAX_LANDMARKS)
        self._require(bandwidth=self.bandwidth is None or self.bandwidth > 0)
        self._require(strength=self.strength is None or self.strength > 0)
        X = problem.sites.X
        observed = X[problem.D > 0]
        scaler = Scaler(observed)
        stretch = np.where(has_many_values(observed), observed.std(0), np.ptp(observed, axis=0))[scaler.keep]
        stretch = scaler.spread / stretch
        count = min(self.n_landmarks, MAX_CELLS // len(X))
        landmarks = X[np.random.default_rng(problem.folds.seed).permutation(len(X))[:count]]
        typical = np.sqrt(2 * stretch @ stretch) or 1.0
        best, best_scores = np.inf, None
        for bandwidth in [self.bandwidth] if self.bandwidth else typical * np.array(WIDTHS):
            loss, scores = self._best_on_path(problem, KernelBasis(scaler, stretch, landmarks, bandwidth))
            if best_scores is not None and not loss < best:
                break
            best, best_scores = loss, scores
        assert best_scores is not None
        return best_scores

    def _best_on_path(self, problem: Problem, basis: KernelBasis) -> tuple[float, KernelScores]:
        B, D, C = basis(problem.sites.X), problem.D, problem.C
        strengths = STRENGTHS if self.strength is None else np.array([self.strength])

        def gram(rows: Array) -> Array:
            weighted = B[rows] * np.sqrt(D[rows, None])
            return weighted.T @ weighted

        whole = gram(D > 0)

        def path(k: int) -> tuple[Array, Array, Array]:
            train, n = problem.train[k], problem.folds.train[k].sum()
            G, M = (whole - gram(~train & (D > 0))) / n, (C * train) @ B / n
            mass, level, mean = D @ train / n, 0.0, np.zeros(len(M))
            if self.intercept:
                level, mean = C @ train / n / mass, (D * train) @ B / n / mass
                G, M = G - mass * np.outer(mean, mean), M - mass * level * mean
            spectrum, vectors = np.linalg.eigh(G)
            coefs = vectors @ (self._gains(np.maximum(spectrum, 0), strengths) * (M @ vectors)[:, None])
            intercepts = level - mean @ coefs
            return coefs, intercepts, problem.held_out_loss(B[problem.test[k]] @ coefs + intercepts, k)

        coefs, intercepts, losses = map(np.array, zip(*problem.folds.map(path, range(len(problem.folds))), strict=True))
        best = losses.sum(0).argmin()
        return losses.sum(0)[best], KernelScores(basis, basis.on_landmarks(coefs[:, :, best].T), intercepts[:, best])


class AdversarialRiesz(RieszKernel):
    """min over α, max over f, of E[m(f) − αf − f²] − λ‖f‖² + μ‖α‖² (Chernozhukov, Newey, Singh, Syrgkanis 2020).

    α and the critic f range over `RieszKernel`'s space, where the best critic has a closed form and
    then so has α. ``strength`` is μ and ``critic_strength`` is λ; by default both are chosen on held-out
    Riesz loss. The other parameters are `RieszKernel`'s.
    """

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        bandwidth: float | None = None,
        strength: float | None = None,
        critic_strength: float | None = None,
        n_landmarks: int = 300,
        intercept: bool = True,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimand,
            loss=loss,
            features=features,
            bandwidth=bandwidth,
            strength=strength,
            n_landmarks=n_landmarks,
            intercept=intercept,
            random_state=random_state,
        )
        self.critic_strength = critic_strength

    def _gains(self, spectrum: Array, strengths: Array) -> Array:
        # Along an eigenvector with eigenvalue s, the best critic is (M − sα) / 2(s + λ), which leaves
        # (M − sα)² / 4(s + λ) + μα² to minimise.
        self._require(critic_strength=self.critic_strength is None or self.critic_strength > 0)
        ratios = (0.1, 1.0, 10.0)
        critic = [self.critic_strength] if self.critic_strength else [ratio * strengths for ratio in ratios]
        s = spectrum[:, None]
        return np.hstack([s / (s**2 + 4 * strengths * (s + penalty)) for penalty in critic])
