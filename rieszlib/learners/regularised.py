"""Fitting every fold's coefficients on a dictionary: from its rows when they are few, else from its moments.

The moments are summed over chunks of rows, so the terms of a large table are never held whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rieszlib._types import Array
from rieszlib.learners.parts import ESCAPED, RULED_OUT, Problem
from rieszlib.learners.penalised import GramFit, RowFit, gram, noise, solve_path
from rieszlib.losses import SquaredLoss
from rieszlib.rows import CHUNK, Sites

# Each fold's terms at some sites, the first of them 1. Folds with the same terms share one array.
type FoldTerms = Callable[[Sites], list[Array]]

MANY_ROWS = 6_000
MANY_CELLS = 12_000_000  # a loss with no floor is judged on its rows up to here
MAX_GRAM_WIDTH = 2_600
LOADING_UNITS = 2_500
MAX_EXPANSIONS = 15
CHUNKS_AT_ONCE = 8


@dataclass(frozen=True)
class Regularised:
    terms: FoldTerms
    penalties: Sequence[Array]  # for standardised terms
    sparse: bool
    strength: float | None = None

    def fit(self, problem: Problem, around: Array | None = None) -> tuple[list[Array], Array, Array]:
        """For each fold: its coefficients, the largest score to allow, and its scores at the sites.

        ``around`` holds scores that are already close, about which one quadratic model of the loss will do.
        """
        rows, width = len(problem.D), max(map(len, self.penalties))
        large = rows > MANY_ROWS and (problem.has_floor or rows * width > MANY_CELLS)
        if large and width <= min(MAX_GRAM_WIDTH, rows / len(problem.folds)):
            coefs, eta = self._from_moments(problem, around)
        else:
            coefs, eta = self._from_rows(problem)
        limits = np.full(len(coefs), np.inf)
        if problem.loss.for_ratios:  # an outlier must not get a weight far past any that training saw
            limits = np.max(eta, axis=1, where=problem.train, initial=-np.inf)
        return coefs, limits, np.minimum(eta, limits[:, None], out=eta)

    def _row_fits(self, problem: Problem) -> tuple[list[RowFit], list[_Units]]:
        matrices = self.terms(problem.sites)
        units = {key: _Units.applied(B, problem.D > 0) for key, B in {id(B): B for B in matrices}.items()}
        fits = [
            RowFit(B, problem.D * train, problem.C * train, problem.loss, penalty, self.sparse)
            for B, penalty, train in zip(matrices, self.penalties, problem.train, strict=True)
        ]
        for fit in fits if self._loads(problem) else ():
            fit.load_by_noise(problem.by_unit)
        return fits, [units[id(B)] for B in matrices]

    def _loads(self, problem: Problem) -> bool:
        return self.sparse and self.strength is None and problem.paired

    def _from_rows(self, problem: Problem) -> tuple[list[Array], Array]:
        fits, units = self._row_fits(problem)

        def held_out_loss(coefs: Array, k: int) -> Array:
            used = np.flatnonzero(coefs.any(axis=1))
            return problem.held_out_loss(fits[k].B[:, used][problem.test[k]] @ coefs[used], k)

        coefs = solve_path(fits, held_out_loss, problem, self.strength)
        eta = np.array([fit.B @ coef for fit, coef in zip(fits, coefs, strict=True)])
        return [unit.raw(coef) for unit, coef in zip(units, coefs, strict=True)], eta

    def _from_moments(self, problem: Problem, around: Array | None) -> tuple[list[Array], Array]:
        """Newton's method, with a whole penalty path at each step. All folds expand about their mean score."""
        penalties = self.penalties
        if self._loads(problem):
            penalties = [fit.penalty for fit in self._row_fits(problem.thinned(LOADING_UNITS))[0]]
        level = problem.loss.eta(problem.C.sum() / problem.D.sum())
        coefs = [level * (np.arange(len(penalty)) == 0) for penalty in penalties]
        eta = np.full((len(coefs), len(problem.D)), level)
        for _ in range(MAX_EXPANSIONS):
            centre = eta.mean(0, keepdims=True) if around is None else around
            new = self._on_quadratic(problem, centre, penalties)
            scores = self._scores(problem, new)
            if around is not None or problem.loss == SquaredLoss():
                return new, scores
            length, converged = _safe_step(problem, centre[0], scores.mean(0) - centre[0])
            coefs = [old + length * (coef - old) for old, coef in zip(coefs, new, strict=True)]
            eta += length * (scores - eta)
            if converged:
                break
        return coefs, eta

    def _scores(self, problem: Problem, coefs: Sequence[Array]) -> Array:
        def of(sites: Sites) -> Array:
            return np.array([B @ coef for B, coef in zip(self.terms(sites), coefs, strict=True)])

        return np.hstack(problem.folds.map(of, problem.sites.chunks()))

    def _on_quadratic(self, problem: Problem, centre: Array, penalties: Sequence[Array]) -> list[Array]:
        train, test = self._moments(problem, centre)
        size, fits = noise(*problem.loss.derivatives(centre[0], problem.D, problem.C)), []
        units = [_Units.of_moments(moments) for moments in train]
        for moments, unit, penalty, mass in zip(train, units, penalties, problem.train @ problem.D, strict=True):
            fits.append(GramFit(*unit.moments(moments / mass), size / mass, penalty, self.sparse))

        def held_out_loss(coefs: Array, k: int) -> Array:
            raw = units[k].raw(coefs)
            on_rows, on_points = np.sum(raw * (test[k][:-1] @ raw), axis=0), test[k][-1] @ raw
            escaped = (on_points > 3 * ESCAPED * on_rows) & (not problem.has_floor)  # as in `Problem.held_out_loss`
            return np.where(escaped, RULED_OUT, on_rows / 2 - on_points)

        coefs = solve_path(fits, held_out_loss, problem, self.strength)
        return [unit.raw(coef) for unit, coef in zip(units, coefs, strict=True)]

    def _moments(self, problem: Problem, centre: Array) -> tuple[list[Array], list[Array]]:
        """For each fold's training and held-out rows: the quadratic model's Hessian, then a row of its linear term."""
        held_by = np.full(len(problem.D), -1)
        for k, index in enumerate(problem.test):
            held_by[index] = k
        # Each chunk is held out by one fold, so the folds that train on it share its moments.
        groups = [np.flatnonzero(held_by == k) for k in range(-1, len(problem.folds))]
        chunks = [group[start : start + CHUNK] for group in groups for start in range(0, len(group), CHUNK)]

        def of(index: Array) -> list[tuple[Array, Array | None]]:
            matrices, found = self.terms(problem.sites.take(index)), []
            for k, (B, train) in enumerate(zip(matrices, problem.train[:, index], strict=True)):
                if k == 0 or B is not matrices[0]:
                    eta = centre[k % len(centre), index]
                    gradient, curvature = problem.loss.derivatives(eta, problem.D[index], problem.C[index])
                    target = curvature * eta - gradient
                    whole = _sums(B, curvature, target)
                part = whole if train.all() else _sums(B, curvature * train, target * train) if train.any() else None
                found.append((whole, part))
            return found

        train, test = ([np.zeros((len(p) + 1, len(p))) for p in self.penalties] for _ in range(2))
        for start in range(0, len(chunks), CHUNKS_AT_ONCE):
            batch = chunks[start : start + CHUNKS_AT_ONCE]
            for index, found in zip(batch, problem.folds.map(of, batch), strict=True):
                for k, (whole, part) in enumerate(found):
                    if held_by[index[0]] == k:
                        test[k] += whole
                    if part is not None:
                        train[k] += part
        return train, test


def _sums(B: Array, curvature: Array, target: Array) -> Array:
    return np.vstack([gram(B, curvature) if curvature.any() else np.zeros((B.shape[1],) * 2), target @ B])


def _safe_step(problem: Problem, eta: Array, step: Array) -> tuple[float, bool]:
    """How far the quadratic model holds along a step, and whether what it misses is lost in the noise."""
    loss, D, C = problem.loss, problem.D, problem.C
    (gradient, curvature), before = loss.derivatives(eta, D, C), loss.value(eta, D, C).sum()
    for length in 0.5 ** np.arange(12):
        bend = loss.value(eta + length * step, D, C).sum() - before - length * gradient @ step
        if bend <= 0.75 * length**2 * curvature @ step**2 + 1e-9 * abs(before):
            break
    missed = loss.derivatives(eta + step, D, C)[0] - gradient - curvature * step
    return length, length == 1 and missed @ missed <= np.mean(gradient**2)


@dataclass(frozen=True)
class _Units:
    """Standardises terms as (term − mean) · factor. The intercept stays, and another constant term becomes 0."""

    mean: Array
    factor: Array

    @classmethod
    def of(cls, mean: Array, mean_square: Array) -> Self:
        variance = mean_square - mean**2
        factor = np.where(variance > 1e-11 * mean_square + 1e-20, np.maximum(variance, 1e-300) ** -0.5, 0)
        return cls(np.r_[0, mean[1:]], np.r_[1, factor[1:]])

    @classmethod
    def of_moments(cls, moments: Array) -> Self:
        return cls.of(moments[0] / moments[0, 0], moments.diagonal() / moments[0, 0])

    @classmethod
    def applied(cls, B: Array, observed: Array) -> Self:
        """Standardise B in place, on its observed rows."""
        share = observed / observed.sum()
        units = cls.of(share @ B, share @ B**2)
        B -= units.mean
        B *= units.factor
        return units

    def moments(self, raw: Array) -> tuple[Array, Array]:
        scaled = (raw - np.outer(raw[:, 0], self.mean)) * self.factor
        return (scaled[:-1] - np.outer(self.mean, scaled[0])) * self.factor[:, None], scaled[-1]

    def raw(self, coefs: Array) -> Array:
        """The coefficients of the unscaled terms."""
        raw = (coefs.T * self.factor).T
        raw[0] -= self.mean @ raw
        return raw
