"""Fitting every fold's coefficients on a dictionary: from its rows when they are few, else from its moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rieszlib._types import Array
from rieszlib.core.losses import SquaredLoss
from rieszlib.core.rows import StackedRows
from rieszlib.learners.linear.moments import FoldTerms, TermScaler, fold_moments
from rieszlib.learners.linear.path import solve_path
from rieszlib.learners.linear.penalised import STEP_LENGTHS, GramFit, RowFit, noise
from rieszlib.learners.problem import Problem
from rieszlib.learners.unbounded import Range

MANY_ROWS = 6_000  # past them, the moments are the faster
MANY_CELLS = 12_000_000  # rows times terms: up to here, a judge that needs each row gets them
MAX_GRAM_WIDTH = 2_600  # terms: each fold holds two matrices of their square
LOADING_UNITS = 2_500  # enough to tell each term's noise
MAX_EXPANSIONS = 15  # quadratic models of a loss; a logit of rare events needs about ten
MAX_BEND = 0.75  # of the loss along a step, where its quadratic model has 0.5


class Coefficients(NamedTuple):
    by_fold: list[Array]
    range: Range
    eta: Array  # folds by the problem's rows


@dataclass(frozen=True, eq=False)
class Regularised:
    terms: FoldTerms
    penalties: Sequence[Array]  # for standardised terms
    sparse: bool
    strength: float | None = None

    def fit(self, problem: Problem, around: Array | None = None) -> Coefficients:
        """``around`` holds indices that are already close, about which one quadratic model of the loss will do."""
        coefs, eta = self._from_moments(problem, around) if self._is_large(problem) else self._from_rows(problem)
        if not problem.loss.for_ratios:
            return Coefficients(coefs, Range.unlimited(len(coefs)), eta)
        seen = Range.up_to_largest(eta, among=problem.train)
        return Coefficients(coefs, seen, np.minimum(eta, seen.high[:, None], out=eta))

    def _is_large(self, problem: Problem) -> bool:
        rows, width = len(problem.D), max(map(len, self.penalties))
        if rows <= MANY_ROWS or (problem.judge.needs_each_row and rows * width <= MANY_CELLS):
            return False
        return width <= min(MAX_GRAM_WIDTH, rows / len(problem.folds))

    def _loads_by_noise(self, problem: Problem) -> bool:
        return self.sparse and self.strength is None and problem.sites.is_paired

    def _row_fits(self, problem: Problem) -> tuple[list[RowFit], list[TermScaler]]:
        matrices = self.terms(problem.sites)
        distinct = {id(B): B for B in matrices}
        scalers = {key: TermScaler.applied_in_place(B, problem.D > 0) for key, B in distinct.items()}
        fits = [
            RowFit(B, problem.D * train, problem.C * train, problem.loss, penalty, self.sparse)
            for B, penalty, train in zip(matrices, self.penalties, problem.train, strict=True)
        ]
        if self._loads_by_noise(problem):
            for fit in fits:
                fit.load_by_noise(problem.sites.by_unit)
        return fits, [scalers[id(B)] for B in matrices]

    def _from_rows(self, problem: Problem) -> tuple[list[Array], Array]:
        fits, scalers = self._row_fits(problem)

        def held_out_loss(candidates: Array, k: int) -> Array:
            used = np.flatnonzero(candidates.any(axis=1))
            return problem.judge.held_out_loss(fits[k].B[:, used][problem.test[k]] @ candidates[used], k)

        coefs = solve_path(fits, held_out_loss, problem, self.strength)
        eta = np.array([fit.B @ coef for fit, coef in zip(fits, coefs, strict=True)])
        return [scaler.raw(coef) for scaler, coef in zip(scalers, coefs, strict=True)], eta

    def _from_moments(self, problem: Problem, around: Array | None) -> tuple[list[Array], Array]:
        """Newton's method, with a whole penalty path at each step. All folds expand about their mean index."""
        penalties = self.penalties
        if self._loads_by_noise(problem):
            penalties = [fit.penalty for fit in self._row_fits(problem.thinned(LOADING_UNITS))[0]]
        intercept = problem.loss.eta(problem.C.sum() / problem.D.sum())
        coefs = [np.r_[intercept, np.zeros(len(penalty) - 1)] for penalty in penalties]
        eta = np.full((len(coefs), len(problem.D)), intercept)
        for _ in range(MAX_EXPANSIONS):
            centre = eta.mean(0, keepdims=True) if around is None else around
            new_coefs = self._on_quadratic_model(problem, centre, penalties)
            new_eta = self._indices(problem, new_coefs)
            if around is not None or problem.loss == SquaredLoss():
                return new_coefs, new_eta
            length, converged = _safe_step(problem, centre[0], new_eta.mean(0) - centre[0])
            coefs = [old + length * (new - old) for old, new in zip(coefs, new_coefs, strict=True)]
            eta += length * (new_eta - eta)
            if converged:
                break
        return coefs, eta

    def _indices(self, problem: Problem, coefs: Sequence[Array]) -> Array:
        def of_chunk(rows: StackedRows) -> Array:
            return np.array([B @ coef for B, coef in zip(self.terms(rows), coefs, strict=True)])

        return np.hstack(problem.folds.map(of_chunk, problem.sites.chunks()))

    def _on_quadratic_model(self, problem: Problem, centre: Array, penalties: Sequence[Array]) -> list[Array]:
        training, held_out = fold_moments(problem, self.terms, [len(penalty) for penalty in penalties], centre)
        total_noise = noise(*problem.loss.derivatives(centre[0], problem.D, problem.C))
        scalers = [TermScaler.of_moments(moments) for moments in training]
        fits = []
        for moments, scaler, penalty, mass in zip(training, scalers, penalties, problem.train @ problem.D, strict=True):
            hessian, linear = scaler.moments(moments / mass)
            fits.append(GramFit(hessian, linear, total_noise / mass, penalty, self.sparse))

        def held_out_loss(candidates: Array, k: int) -> Array:
            raw = scalers[k].raw(candidates)
            hessian, linear = held_out[k][:-1], held_out[k][-1]
            return problem.judge.from_sums(on_rows=np.sum(raw * (hessian @ raw), axis=0), on_points=linear @ raw)

        coefs = solve_path(fits, held_out_loss, problem, self.strength)
        return [scaler.raw(coef) for scaler, coef in zip(scalers, coefs, strict=True)]


def _safe_step(problem: Problem, eta: Array, step: Array) -> tuple[float, bool]:
    """How far the quadratic model holds along a step, and whether what it misses is lost in the noise."""
    loss, D, C = problem.loss, problem.D, problem.C
    gradient, curvature = loss.derivatives(eta, D, C)
    before = loss.value(eta, D, C).sum()
    for length in STEP_LENGTHS:
        bend = loss.value(eta + length * step, D, C).sum() - before - length * gradient @ step
        if bend <= MAX_BEND * length**2 * curvature @ step**2 + 1e-9 * abs(before):
            break
    missed = loss.derivatives(eta + step, D, C)[0] - gradient - curvature * step
    return length, length == 1 and missed @ missed <= np.mean(gradient**2)
