"""Kernel ridge, and the adversarial estimator, whose critic has a closed form in the same space."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.learners.base import require
from rieszlib.learners.dictionary import Curves, Scaler, has_many_values
from rieszlib.learners.parts import LossLearner, Problem
from rieszlib.losses import Loss
from rieszlib.rows import Rows, Sites

WIDTHS = (1.4, 0.7, 0.35, 0.18, 0.09)  # times the typical distance between two rows, tried in turn
STRENGTHS = np.geomspace(10, 1e-8, 19)
MAX_LANDMARKS = 5_000
ROWS_A_LANDMARK = 200  # more would hardly sharpen the fit, so a larger table is sampled
MAX_CELLS = 30_000_000  # rows times landmarks
SEARCH_ROWS, SEARCH_LANDMARKS = 4_000, 100  # the bandwidth and the metric are chosen at this size
MAX_METRIC_COLUMNS = 200
EVEN_SHARE = 0.005  # of a learned metric, so that a direction can come back


class KernelBasis:
    """Features whose inner products are the Gaussian kernel of U·metric: exactly so at the landmarks."""

    def __init__(self, metric: Array, landmarks: Array) -> None:
        self.metric = metric  # a matrix, or a vector for its diagonal
        self.landmarks = self.project(landmarks)
        # Pivoting leaves out the landmarks that the others already span.
        root, order, rank, _ = dpstrf(self.kernel(landmarks), lower=1, tol=1e-11)
        self.landmarks = self.landmarks[order[:rank] - 1]
        self.whiten = dtrtri(np.tril(root[:rank, :rank]), lower=1)[0].T

    def project(self, U: Array) -> Array:
        return (self.metric.T @ U.T).T if self.metric.ndim == 2 else U * self.metric

    def kernel(self, U: Array) -> Array:
        """Rows by landmarks, stored by column. One product gives all the squared distances."""
        V = self.project(U)
        rows = np.vstack([V.T, -0.5 * np.einsum("ij,ij->i", V, V), np.ones(len(V))])
        marks = np.column_stack([self.landmarks, np.ones(len(self.landmarks)), -0.5 * (self.landmarks**2).sum(1)])
        exponent = marks @ rows
        return np.exp(exponent, out=exponent).T

    def slopes(self, U: Array, weights: Array) -> Array:
        """The gradient of kernel(U) @ weights in U."""
        terms = self.kernel(U) * weights
        inner = terms @ self.landmarks - terms.sum(1)[:, None] * self.project(U)
        return inner @ self.metric.T if self.metric.ndim == 2 else inner * self.metric


class Trend:
    """The features of an additive kernel: each column, and curves in the ``curved`` ones."""

    def __init__(self, observed: Array, curved: Array, wanted: bool) -> None:
        width = observed.shape[1]
        self.weight = (wanted and width <= MAX_METRIC_COLUMNS) / np.sqrt(max(width, 1))
        self.curved = np.flatnonzero(curved & (width <= 30))
        self.curves, self.width = Curves(observed[:, self.curved], 4), width

    def __call__(self, U: Array) -> Array:
        return self.weight * np.hstack([U, 0.7 * self.curves(U[:, self.curved])]) if self.weight else U[:, :0]

    def slopes(self, coefs: Array) -> Array | float:
        return self.weight * coefs[: self.width] if self.weight else 0.0


@dataclass(frozen=True)
class KernelFit:
    basis: KernelBasis
    weights: Array
    intercept: float
    trend: Trend
    coefs: Array  # of the trend's terms

    def __call__(self, U: Array) -> Array:
        return self.basis.kernel(U) @ self.weights + self.intercept + self.trend(U) @ self.coefs

    def learned_metric(self, U: Array, power: float) -> Array:
        """Stretches each direction by how much the fit varies along it (Radhakrishnan et al. 2024)."""
        slopes = self.basis.slopes(U, self.weights) + self.trend.slopes(self.coefs)
        spectrum, vectors = np.linalg.eigh(slopes.T @ slopes)
        metric = vectors * (np.maximum(spectrum, 0) + EVEN_SHARE * spectrum.mean() + 1e-300) ** (power / 2)
        return metric / np.sqrt((U @ metric).var(0).sum() or 1.0)


@dataclass(frozen=True)
class KernelScores:
    scaler: Scaler
    fits: list[KernelFit]
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        U = self.scaler(sites.X)
        return np.clip(np.column_stack([self.fits[k](U) for k in which]), *self.limits)


class RieszKernel(LossLearner):
    """Kernel ridge: minimises E[α² − 2m(α)] + λ‖α‖² over a Gaussian kernel's space (Singh 2021).

    It takes the squared loss only.

    Parameters
    ----------
    bandwidth
        h in exp(−‖z − z′‖² / 2h²), with amounts standardised and indicators as 0 or 1. By default it is
        chosen on held-out loss.
    strength
        λ, for a loss averaged over all rows. By default the best on a path from one factorisation.
    n_landmarks
        The fit is exact up to this many rows and points an arm, and Nyström's approximation beyond. With no
        ``bandwidth``, a representer takes fewer on a small table. Past 200 rows a landmark, the rows are sampled.
    metric_rounds
        With no ``bandwidth`` given: how often to refit, stretching the directions along which the last fit
        varied, as a recursive feature machine does. Held-out loss decides whether that is kept.
    trend
        Whether to add a linear kernel and an unpenalised constant.
    by_arm
        Whether to fit each arm of a discrete treatment apart.
    undersmooth
        Whether to end at a third of the λ that predicts best. That leaves less bias in a debiased estimate.

    Examples
    --------
    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.RieszKernel(rl.ATE("a")).fit(design.Z)
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
    True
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
        metric_rounds: int = 5,
        trend: bool = True,
        by_arm: bool = True,
        undersmooth: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.bandwidth = bandwidth
        self.strength = strength
        self.n_landmarks = n_landmarks
        self.metric_rounds = metric_rounds
        self.trend = trend
        self.by_arm = by_arm
        self.undersmooth = undersmooth
        self.random_state = random_state

    def _inner_folds(self, rows: Rows) -> int:
        # A dose's points lie beside their rows, which steadies the loss. An arm's can lie far from any.
        return 1 if rows.outcome is None and rows.layout.n_arms == 1 and rows.n >= 1_000 else 5

    def _splits(self, rows: Rows) -> bool:
        return self.by_arm

    def _gains(self, spectrum: Array, strengths: Array) -> Array:
        """What multiplies E[m(b)] along each eigenvector b of the Gram matrix, for each candidate fit."""
        return 1 / (spectrum[:, None] + strengths)

    def _solve(self, problem: Problem) -> KernelScores:
        require(self, n_landmarks=1 <= self.n_landmarks <= MAX_LANDMARKS)
        require(self, bandwidth=self.bandwidth is None or self.bandwidth > 0)
        require(self, strength=self.strength is None or self.strength > 0)
        size = len(problem.D)
        wanted = min(max(ROWS_A_LANDMARK * self.n_landmarks, size / 5), max(MAX_CELLS / self.n_landmarks, 20_000))
        problem = problem.thinned(wanted / size * np.count_nonzero(problem.D))
        observed, count = problem.sites.X[problem.D > 0], len(problem.folds)
        scaler = Scaler(observed)
        scaler.spread = np.where(has_many_values(observed), observed.std(0), np.ptp(observed, axis=0))[scaler.keep]
        U, rng = scaler(problem.sites.X), np.random.default_rng(problem.folds.seed)
        landmarks, coarse = U[rng.permutation(len(U))[: self.n_landmarks]], SEARCH_LANDMARKS
        if problem.is_representer and not self.bandwidth:  # its loss is too noisy to resolve much detail
            landmarks, coarse = landmarks[: max(SEARCH_LANDMARKS, len(observed) // 16)], SEARCH_LANDMARKS // 2
        # A dose's representer is mostly the dose less an additive function of the covariates.
        trend = Trend(U[problem.D > 0], ~problem.moved[scaler.keep] & problem.paired, self.trend)
        if self.bandwidth:
            metrics = [np.full(U.shape[1], 1 / self.bandwidth)] * count
        else:
            sample = problem.thinned(SEARCH_ROWS * min(1, 3 * len(observed) / len(U)))
            metrics = self._search(sample, scaler(sample.sites.X), trend, landmarks[:coarse])
        fits = self._ridge(problem, U, trend, landmarks, metrics, self.undersmooth)[1]
        if self.strength or not problem.is_representer:
            return KernelScores(scaler, fits)
        # The loss rewards a spike where there are points and no rows: keep to the range on the rows of training.
        seen = fits[-1](U[problem.train[-1] & (problem.D > 0)][:20_000])
        return KernelScores(scaler, fits, (seen.min(), seen.max()))

    def _search(self, problem: Problem, U: Array, trend: Trend, landmarks: Array) -> list[Array]:
        """Each fold's metric: the best even one or, while that improves held-out loss, one learned from its fit."""
        typical, observed = np.sqrt(2 * U.var(0).sum()) or 1.0, problem.D > 0
        tried: list[tuple[float, list[KernelFit]]] = []
        for width in WIDTHS:
            even = np.full(U.shape[1], 1 / (width * typical))
            tried.append(self._ridge(problem, U, trend, landmarks, [even] * len(problem.folds)))
            if len(tried) > 1 and tried[-1][0] >= tried[-2][0]:
                break
        fits, waited = tried[1][1], 0
        # An arm's Riesz loss is noisy. If it likes the widest kernel, it cannot judge a metric either.
        blind = not (problem.has_floor or problem.paired) and len(tried) == 2
        for _ in range(self.metric_rounds if 1 < U.shape[1] <= MAX_METRIC_COLUMNS and not blind else 0):
            metrics = [
                fit.learned_metric(U[train & observed], 0.5 if problem.paired else 1.0)
                for fit, train in zip(fits, problem.train, strict=True)
            ]
            loss, fits = self._ridge(problem, U, trend, landmarks, metrics)
            waited = 0 if loss < min(loss for loss, _ in tried) else waited + 1
            tried.append((loss, fits))
            if waited == 2 - problem.is_representer:
                break
        return [fit.basis.metric for fit in min(tried, key=itemgetter(0))[1]]

    def _ridge(
        self,
        problem: Problem,
        U: Array,
        trend: Trend,
        landmarks: Array,
        metrics: list[Array],
        undersmooth: bool = False,
    ) -> tuple[float, list[KernelFit]]:
        """Each fold's fit at the strength with the lowest held-out loss, and that loss."""
        strengths = STRENGTHS if self.strength is None else np.array([self.strength])
        D, C = problem.D, problem.C
        additive = trend(U).T

        def prepare(metric: Array) -> tuple[KernelBasis, Array]:
            basis = KernelBasis(metric, landmarks)
            terms = np.empty((len(basis.whiten) + len(additive), len(U)))
            np.matmul(basis.whiten.T, basis.kernel(U).T, out=terms[: len(basis.whiten)])
            terms[len(basis.whiten) :] = additive
            return basis, terms.T

        def gram(B: Array, rows: Array) -> Array:
            index = np.flatnonzero(rows & (D > 0))
            weighted = B.T.take(index, axis=1)
            weighted *= np.sqrt(D[index])
            return weighted @ weighted.T

        shared = prepare(metrics[0]) if metrics[0] is metrics[-1] else None
        whole = gram(shared[1], D >= 0) if shared else None

        def path(k: int) -> tuple[KernelBasis, Array, Array, Array]:
            basis, B = shared or prepare(metrics[k])
            train, n = problem.train[k], problem.folds.train[k].sum()
            G, M = (gram(B, train) if whole is None else whole - gram(B, ~train)) / n, (C * train) @ B / n
            mass, level, mean = max(D @ train / n, 1e-12), 0.0, np.zeros(len(M))
            if self.trend:
                level, mean = C @ train / n / mass, (D * train) @ B / n / mass
                G, M = G - mass * np.outer(mean, mean), M - mass * level * mean
            spectrum, vectors = np.linalg.eigh(G)
            coefs = vectors @ (self._gains(np.maximum(spectrum, 0), strengths) * (M @ vectors)[:, None])
            intercepts = level - mean @ coefs
            return (
                basis,
                coefs,
                intercepts,
                problem.held_out_loss(B.T.take(problem.test[k], axis=1).T @ coefs + intercepts, k),
            )

        paths = problem.folds.map(path, range(len(problem.folds)))
        losses = np.sum([losses for *_, losses in paths], axis=0)
        if not problem.has_floor:  # a fall after the first rise comes from a few wild values
            each = losses.reshape(-1, len(strengths))
            lowest = np.minimum.accumulate(each, axis=1)
            rising = (each > lowest) & (lowest < each[:, :1])
            losses[np.cumsum(rising, axis=1).ravel() > 0] = np.inf
        best, fits = losses.argmin(), []
        best += undersmooth and (best + 1) % len(strengths) > 0
        for basis, coefs, intercepts, _ in paths:
            on_kernel, on_columns = np.split(coefs[:, best], [len(basis.whiten)])
            fits.append(KernelFit(basis, basis.whiten @ on_kernel, intercepts[best], trend, on_columns))
        return losses[best], fits


class AdversarialRiesz(RieszKernel):
    """min over α, max over f, of E[m(f) − αf − f²] − λ‖f‖² + μ‖α‖² (Chernozhukov, Newey, Singh, Syrgkanis 2020).

    α and the critic f range over `RieszKernel`'s space, where the best critic has a closed form and
    then so has α. ``strength`` is μ and ``critic_strength`` is λ; by default both are chosen on held-out
    Riesz loss. The other parameters are `RieszKernel`'s.

    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.AdversarialRiesz(rl.ATE("a")).fit(design.Z)
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
    True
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
        metric_rounds: int = 5,
        trend: bool = True,
        by_arm: bool = True,
        undersmooth: bool = False,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimand,
            loss=loss,
            features=features,
            bandwidth=bandwidth,
            strength=strength,
            n_landmarks=n_landmarks,
            metric_rounds=metric_rounds,
            trend=trend,
            by_arm=by_arm,
            undersmooth=undersmooth,
            random_state=random_state,
        )
        self.critic_strength = critic_strength

    def _gains(self, spectrum: Array, strengths: Array) -> Array:
        # Along an eigenvector with eigenvalue s, the best critic is (M − sα) / 2(s + λ), which leaves
        # (M − sα)² / 4(s + λ) + μα² to minimise.
        require(self, critic_strength=self.critic_strength is None or self.critic_strength > 0)
        ratios = (0.1, 1.0, 10.0)
        critic = [self.critic_strength] if self.critic_strength else [ratio * strengths for ratio in ratios]
        s = spectrum[:, None]
        return np.hstack([s / (s**2 + 4 * strengths * (s + penalty)) for penalty in critic])
