"""Kernel ridge, as a learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.losses import Loss
from rieszlib.core.nuisances import Model, Nuisance, Representer
from rieszlib.core.rows import StackedRows
from rieszlib.data.scaling import Scaler, has_many_values
from rieszlib.estimands import Estimand
from rieszlib.learners.kernel.basis import KernelFit, Trend
from rieszlib.learners.kernel.metric import search_metrics
from rieszlib.learners.kernel.ridge import STRENGTHS, KernelRidge, ridge_path
from rieszlib.learners.parts import LossLearner
from rieszlib.learners.problem import Problem
from rieszlib.learners.unbounded import KeptInRange, Range
from rieszlib.settings import require

MAX_LANDMARKS = 5_000  # the fit is cubic in them
ROWS_A_LANDMARK = 200  # more would hardly sharpen the fit, so a larger table is sampled
MIN_SAMPLED_SHARE = 0.2  # of a larger table, so that its error still falls as it grows
MAX_CELLS = 30_000_000  # rows times landmarks
MANY_ROWS = 20_000  # so many are always kept, and they show a fit's range
SEARCH_ROWS, SEARCH_LANDMARKS = 4_000, 100  # the bandwidth and the metric are chosen at this size
SEARCH_POINTS_A_ROW = 3  # with more stacked rows for each observed one, the search takes fewer units
REPRESENTER_ROWS_A_LANDMARK = 16  # its loss is too noisy to resolve more detail
STEADY_FROM = 1_000  # rows, from which one inner fold can tune a dose's representer


@dataclass(frozen=True, eq=False)
class KernelIndex:
    scaler: Scaler
    fits: Sequence[KernelFit]  # one a fold

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        U = self.scaler(rows.X)
        return np.column_stack([self.fits[k](U) for k in which])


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
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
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

    def _inner_folds(self, nuisance: Nuisance) -> int:
        # A dose's points lie beside their rows, which steadies the loss. An arm's can lie far from any.
        is_of_dose = isinstance(nuisance, Representer) and not nuisance.stage.regressors.arm_codings
        return 1 if is_of_dose and nuisance.stage.n >= STEADY_FROM else self._tuning_folds

    def _splits(self, nuisance: Nuisance) -> bool:
        return self.by_arm

    def _candidates(self, G: Array, M: Array, strengths: Array) -> Array:
        """The coefficients of the features b, in a column for each candidate fit. G is E[bb′], and M is E[m(b)]."""
        return ridge_path(G, M, strengths)

    def _solve(self, problem: Problem) -> Model:
        require(self, n_landmarks=1 <= self.n_landmarks <= MAX_LANDMARKS)
        require(self, bandwidth=self.bandwidth is None or self.bandwidth > 0)
        require(self, strength=self.strength is None or self.strength > 0)
        problem = self._sampled(problem)
        is_observed = problem.D > 0
        scaler = _scaler(problem.sites.X[is_observed])
        U = scaler(problem.sites.X)

        # A dose's representer is mostly the dose less an additive function of the covariates.
        is_curved = ~problem.is_treatment[scaler.keep] & problem.sites.is_paired
        ridge = KernelRidge(
            problem,
            U,
            landmarks=self._landmarks(problem, U),
            trend=Trend(U[is_observed], is_curved, wanted=self.trend),
            has_intercept=self.trend,
            strengths=STRENGTHS if self.strength is None else np.array([self.strength]),
            solve=self._candidates,
        )
        fits = ridge.fit(self._metrics(ridge, scaler), self.undersmooth).fits
        if self.strength or problem.has_floor:
            return KernelIndex(scaler, fits)
        on_observed = fits[-1](U[problem.train[-1] & is_observed][:MANY_ROWS])
        return KeptInRange(KernelIndex(scaler, fits), Range.spanning(on_observed, len(fits)))

    def _sampled(self, problem: Problem) -> Problem:
        rows = len(problem.D)
        useful = max(ROWS_A_LANDMARK * self.n_landmarks, MIN_SAMPLED_SHARE * rows)
        affordable = max(MAX_CELLS / self.n_landmarks, MANY_ROWS)
        return problem.thinned(min(useful, affordable) / rows * np.count_nonzero(problem.D))

    def _landmarks(self, problem: Problem, U: Array) -> Array:
        count = self.n_landmarks
        if problem.is_representer and not self.bandwidth:
            count = min(count, max(SEARCH_LANDMARKS, int(np.count_nonzero(problem.D)) // REPRESENTER_ROWS_A_LANDMARK))
        return U[np.random.default_rng(problem.folds.seed).permutation(len(U))[:count]]

    def _metrics(self, ridge: KernelRidge, scaler: Scaler) -> list[Array]:
        """For each fold: the bandwidth that was given, or else the best metric for a smaller problem."""
        problem = ridge.problem
        if self.bandwidth:
            even = np.full(ridge.U.shape[1], 1 / self.bandwidth)
            return [even for _ in problem.every_fold]
        sample = problem.thinned(SEARCH_ROWS * min(1, SEARCH_POINTS_A_ROW * np.count_nonzero(problem.D) / len(ridge.U)))
        n_landmarks = SEARCH_LANDMARKS // 2 if problem.is_representer else SEARCH_LANDMARKS
        smaller = replace(ridge, problem=sample, U=scaler(sample.sites.X), landmarks=ridge.landmarks[:n_landmarks])
        return search_metrics(smaller, self.metric_rounds)


def _scaler(observed: Array) -> Scaler:
    """Amounts are standardised, and indicators stay one apart."""
    scaler = Scaler(observed)
    scaler.spread = np.where(has_many_values(observed), observed.std(0), np.ptp(observed, axis=0))[scaler.keep]
    return scaler
