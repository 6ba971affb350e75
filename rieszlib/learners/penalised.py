"""Newton's method for a loss that is linear in a dictionary, under an ℓ₁ or an ℓ₂ penalty."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dposv
from scipy.optimize import nnls

from rieszlib._types import Array
from rieszlib.learners.parts import Problem
from rieszlib.losses import LogisticLoss, Loss, SquaredLoss

JITTER = 1e-7  # of the mean curvature: keeps collinear terms solvable
PATIENCE = 2  # strengths tried past the best one
RELAXATIONS = np.array([0.0, 0.5, 1.0])
MAX_PIVOTS = 8


def nonnegative_minimum(hessian: Array, linear: Array) -> Array:
    """The x ≥ 0 that minimises x′Hx / 2 − linear′x."""
    if not len(linear):
        return linear
    hessian = hessian + JITTER * (np.trace(hessian) / len(linear) or 1.0) * np.eye(len(linear))
    # Swapping all the wrong signs at once usually ends in a few solves, where nnls takes one a term.
    support = np.ones(len(linear), bool)
    for _ in range(MAX_PIVOTS * (len(linear) > 60)):
        x = np.zeros(len(linear))
        x[support] = _solve(hessian[support][:, support], linear[support], jitter=0)
        wrong = np.where(support, x < 0, hessian @ x < linear)
        if not wrong.any():
            return x
        support ^= wrong
    root = np.linalg.cholesky(hessian)
    target = solve_triangular(root, linear, lower=True, check_finite=False)
    return nnls(root.T, target, maxiter=100 * len(linear))[0]


class PenalisedFit(ABC):
    """One fold's coefficients, carried from each penalty strength to the next. Term 0 is the intercept."""

    coef: Array
    gradient: Array
    mean_curvature: float
    terms: Array  # those of the last step
    hessian: Array  # in those terms

    def __init__(self, penalty: Array, sparse: bool) -> None:
        self.penalty, self.sparse, self.coef = penalty, sparse, np.zeros(len(penalty))

    @abstractmethod
    def solve(self, strength: float, steps: int, tolerance: float) -> None:
        """Take Newton steps until one gains less than ``tolerance`` useless terms would."""

    def _working_terms(self, strength: float) -> Array:
        if not (self.sparse and strength):
            return np.arange(len(self.coef))
        active = (self.coef != 0) | (self.penalty == 0)
        pull = np.where(active, 0, np.abs(self.gradient) / np.maximum(self.penalty, 1e-9))
        strongest = np.argsort(-pull)[: max(20, active.sum())]
        active[strongest[pull[strongest] > strength]] = True
        return np.flatnonzero(active)

    def _step(self, strength: float) -> Array:
        return self._lasso_step(strength) if self.sparse and strength else self._ridge_step(strength)

    def _ridge_step(self, strength: float) -> Array:
        ridge = 2 * strength * self.penalty**2
        hessian, gradient = self.hessian + np.diag(ridge), self.gradient + ridge * self.coef
        return -_solve(hessian, gradient) if strength else -np.linalg.lstsq(hessian, gradient, rcond=1e-12)[0]

    def _lasso_step(self, strength: float) -> Array:
        """With each term's sign fixed, the lasso is a non-negative least-squares problem."""
        H, coef, gradient = self.hessian, self.coef[self.terms], self.gradient[self.terms]
        penalty = self.penalty[self.terms]
        free, held = np.flatnonzero(penalty == 0), np.flatnonzero(penalty)
        linear, cross = H @ coef - gradient, H[free][:, held]
        profile = _solve(H[free][:, free], np.column_stack([linear[free], cross]))
        sign = np.sign(np.where(coef != 0, coef, -gradient))[held]
        reduced = H[held][:, held] - cross.T @ profile[:, 1:]
        pull = sign * (linear[held] - cross.T @ profile[:, 0]) - strength * penalty[held]
        new = np.empty_like(coef)
        new[held] = sign * nonnegative_minimum(reduced * np.outer(sign, sign), pull)
        new[free] = profile[:, 0] - profile[:, 1:] @ new[held]
        return new - coef

    def unshrunk(self) -> Array:
        """The coefficients after one Newton step, without the penalty, on the terms that the lasso kept."""
        kept = (self.coef[self.terms] != 0) | (self.penalty[self.terms] == 0)
        coef = self.coef.copy()
        coef[self.terms[kept]] -= _solve(self.hessian[kept][:, kept], self.gradient[self.terms[kept]])
        return coef


class RowFit(PenalisedFit):
    """Any loss, on terms B that are held for every row."""

    def __init__(self, B: Array, D: Array, C: Array, loss: Loss, penalty: Array, sparse: bool) -> None:
        super().__init__(penalty, sparse)
        self.B, self.D, self.C, self.loss = B, D / D.sum(), C / D.sum(), loss
        self.coef[0] = loss.eta(self.C.sum())
        self._moved_to(np.full(len(B), self.coef[0]))
        self._gram: Array | None = None

    def _moved_to(self, eta: Array, value: float | None = None) -> None:
        self.eta = eta
        self.value = self.loss.value(eta, self.D, self.C).sum() if value is None else value
        gradient, self.curvature = self.loss.derivatives(eta, self.D, self.C)
        self.gradient, self.mean_curvature = gradient @ self.B, self.curvature.sum()
        self.noise = noise(gradient, self.curvature)

    def load_by_noise(self, by_unit: Any) -> None:
        """Penalise each term in proportion to its gradient's noise, as Chernozhukov, Newey and Singh do.

        A unit's row and its points cancel for some terms and not for others, so the noise varies widely.
        """
        self.solve(1e30, 5, 0.1)
        gradient = self.loss.derivatives(self.eta, self.D, self.C)[0]
        size = np.linalg.norm(by_unit.multiply(gradient) @ self.B, axis=0)
        self.penalty = self.penalty * np.maximum(size / (max(np.median(size), 0.3 * size.mean()) or np.inf), 0.2)

    def unshrunk(self) -> Array:
        step = super().unshrunk() - self.coef
        if self.loss.for_ratios and self.loss != LogisticLoss():  # such a loss can grow as exp η, far past its model
            step /= max(1, np.abs(self.B @ step).max())
        return self.coef + step

    def _cost(self, coef: Array, strength: float) -> float:
        weighted = self.penalty * np.abs(coef)
        return strength * weighted.sum() if self.sparse else strength * weighted @ weighted

    def _hessian(self, terms: Array, columns: Array) -> Array:
        """The squared loss has one Hessian. With few terms in all, it pays to keep it whole."""
        if self._gram is None and self.loss == SquaredLoss() and len(terms) > self.B.shape[1] / 4:
            self._gram = gram(self.B, self.curvature)
        return gram(columns, self.curvature) if self._gram is None else self._gram[np.ix_(terms, terms)]

    def solve(self, strength: float, steps: int, tolerance: float) -> None:
        for _ in range(steps):
            terms = self._working_terms(strength)
            columns = self.B if len(terms) == len(self.coef) else self.B[:, terms]
            self.terms, self.hessian = terms, self._hessian(terms, columns)
            step = np.zeros_like(self.coef)
            step[terms] = self._step(strength)
            if not step.any():
                return
            before, direction = self.value + self._cost(self.coef, strength), columns @ step[terms]
            longest = 1.0 if self.loss.unbounded else min(1.0, 5 / max(np.abs(direction).max(), 1e-300))
            for length in longest * 0.5 ** np.arange(12):
                coef, eta = self.coef + length * step, self.eta + length * direction
                value = self.loss.value(eta, self.D, self.C).sum()
                if (gain := before - value - self._cost(coef, strength)) >= -1e-9 * self.noise:
                    break
            else:
                return
            self.coef = coef
            self._moved_to(eta, value)
            if gain <= tolerance * self.noise:
                return


class GramFit(PenalisedFit):
    """The loss c′Hc / 2 − linear′c. Its cost does not depend on the number of rows."""

    def __init__(self, H: Array, linear: Array, noise: float, penalty: Array, sparse: bool) -> None:
        super().__init__(penalty, sparse)
        self.H, self.linear, self.noise = H, linear, noise
        self.gradient, self.mean_curvature = -linear, H[0, 0]

    def solve(self, strength: float, steps: int, tolerance: float) -> None:
        for _ in range(steps):
            self.terms = self._working_terms(strength)
            self.hessian = self.H if len(self.terms) == len(self.H) else self.H[np.ix_(self.terms, self.terms)]
            step, self.coef = self._step(strength), self.coef.copy()
            self.coef[self.terms] += step
            self.gradient = self.H @ self.coef - self.linear
            if not self.sparse or step @ self.hessian @ step / 2 <= tolerance * self.noise:
                return


def solve_path(
    fits: Sequence[PenalisedFit],
    held_out_loss: Callable[[Array, int], Array],
    problem: Problem,
    strength: float | None,
) -> list[Array]:
    """Each fold's coefficients. With no strength given, weaken it for all in step until held-out loss stops falling."""
    first, heavy = fits[0], len(fits[0].coef) > 600 or (problem.heavy and isinstance(fits[0], RowFit))
    if strength is not None:
        problem.folds.map(lambda fit: fit.solve(strength, 200, 1e-10), fits, heavy)
        return [fit.coef for fit in fits]
    if first.sparse:
        for fit in fits:
            fit.solve(1e30, 5, 0.1)
        pull = np.abs(first.gradient)[first.penalty > 0] / first.penalty[first.penalty > 0]
        strengths = max(pull.max(initial=0), 1e-12) * 1.2 * 0.7 ** np.arange(32)
    else:
        strengths = first.mean_curvature * 30 * 0.3 ** np.arange(16)

    def advance(strength: float, k: int) -> tuple[Array, Array]:
        fit = fits[k]
        fit.solve(strength, 4, 30.0)
        coefs = fit.coef[:, None]
        if fit.sparse:
            coefs = coefs + np.outer(fit.unshrunk() - fit.coef, RELAXATIONS)
        return coefs, held_out_loss(coefs, k)

    def terms() -> int:
        return sum(int(np.count_nonzero(fit.coef)) for fit in fits)

    best, best_coefs, waited = np.inf, [fit.coef for fit in fits], 0
    for each in strengths:
        size = terms()
        steps = problem.folds.map(partial(advance, each), range(len(fits)), heavy)
        total = np.nan_to_num(sum(losses for _, losses in steps), nan=np.inf)
        if np.min(total) < best:
            best, best_coefs, waited = np.min(total), [coefs[:, np.argmin(total)] for coefs, _ in steps], 0
        else:
            # A step that lets no terms in says nothing about the weaker ones still to come.
            waited += not first.sparse or terms() > size + len(fits)
        if waited == PATIENCE:
            break
    return best_coefs


def noise(gradient: Array, curvature: Array) -> float:
    """About what one useless term takes off the loss: the scale of a gain that matters."""
    return gradient @ gradient / max(curvature.sum(), 1e-300)


def gram(columns: Array, weights: Array) -> Array:
    weighted = columns * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


def _solve(hessian: Array, right: Array, jitter: float = JITTER) -> Array:
    if not len(hessian):
        return right
    steadied = hessian.copy()
    steadied.flat[:: len(hessian) + 1] += jitter * max(np.trace(hessian) / len(hessian), 1e-9)
    _, solution, failed = dposv(steadied.T, right, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("The Hessian is not positive definite.")
    return solution
