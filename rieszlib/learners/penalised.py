"""Newton's method for a loss that is linear in a dictionary, under an ℓ₁ or an ℓ₂ penalty."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import nnls

from rieszlib._types import Array
from rieszlib.losses import Loss, SquaredLoss

JITTER = 1e-7  # of the mean curvature: keeps collinear terms solvable


def nonnegative_minimum(hessian: Array, linear: Array) -> Array:
    """The x ≥ 0 that minimises x′Hx / 2 − linear′x."""
    if not len(linear):
        return linear
    jitter = JITTER * (np.trace(hessian) / len(linear) or 1.0)
    root = np.linalg.cholesky(hessian + jitter * np.eye(len(linear)))
    target = solve_triangular(root, linear, lower=True, check_finite=False)
    return nnls(root.T, target, maxiter=100 * len(linear))[0]


class PenalisedFit:
    """One fold's coefficients, carried from each penalty strength to the next."""

    def __init__(self, B: Array, D: Array, C: Array, loss: Loss, penalty: Array, sparse: bool) -> None:
        self.B, self.D, self.C, self.loss = B, D / D.sum(), C / D.sum(), loss
        self.penalty, self.sparse = penalty, sparse
        self.coef = np.zeros(B.shape[1])
        self.coef[0] = loss.eta(self.C.sum())
        self._moved_to(np.full(len(B), self.coef[0]))
        self._gram: Array | None = None

    def _moved_to(self, eta: Array, value: float | None = None) -> None:
        self.eta = eta
        self.value = self.loss.value(eta, self.D, self.C).sum() if value is None else value
        gradient, self.curvature = self.loss.derivatives(eta, self.D, self.C)
        self.gradient = gradient @ self.B
        # About what one useless term takes off the loss: the scale of a gain that matters.
        self.noise = gradient @ gradient / max(self.curvature.sum(), 1e-300)

    def load_by_noise(self, by_unit: Any) -> None:
        """Penalise each term in proportion to its gradient's noise, as Chernozhukov, Newey and Singh do.

        A unit's row and its points cancel for some terms and not for others, so the noise varies widely.
        """
        gradient = self.loss.derivatives(self.eta, self.D, self.C)[0]
        noise = np.linalg.norm(by_unit.multiply(gradient) @ self.B, axis=0)
        self.penalty = self.penalty * np.maximum(noise / (max(np.median(noise), 0.3 * noise.mean()) or np.inf), 0.2)

    def _cost(self, coef: Array, strength: float) -> float:
        weighted = self.penalty * np.abs(coef)
        return strength * weighted.sum() if self.sparse else strength * weighted @ weighted

    def _hessian(self, terms: Array, columns: Array) -> Array:
        """The squared loss has one Hessian. With few terms in all, it pays to keep it whole."""
        if self._gram is None and self.loss == SquaredLoss() and len(terms) > self.B.shape[1] / 4:
            self._gram = _gram(self.B, self.curvature)
        return _gram(columns, self.curvature) if self._gram is None else self._gram[np.ix_(terms, terms)]

    def solve(self, strength: float, steps: int, tolerance: float) -> None:
        for _ in range(steps):
            terms = self._working_terms(strength)
            columns = self.B if len(terms) == len(self.coef) else self.B[:, terms]
            self.terms, self.hessian = terms, self._hessian(terms, columns)
            step = np.zeros_like(self.coef)
            step[terms] = self._lasso_step(strength) if self.sparse and strength else self._ridge_step(strength)
            before, direction = self.value + self._cost(self.coef, strength), columns @ step[terms]
            longest = 1.0 if self.loss.unbounded else min(1.0, 5 / max(np.abs(direction).max(), 1e-300))
            for length in longest * 0.5 ** np.arange(12):
                coef, eta = self.coef + length * step, self.eta + length * direction
                value = self.loss.value(eta, self.D, self.C).sum()
                if (gain := before - value - self._cost(coef, strength)) >= 0:
                    break
            else:
                return
            self.coef = coef
            self._moved_to(eta, value)
            if gain <= tolerance * self.noise:
                return

    def _working_terms(self, strength: float) -> Array:
        if not (self.sparse and strength):
            return np.arange(len(self.coef))
        active = (self.coef != 0) | (self.penalty == 0)
        pull = np.where(active, 0, np.abs(self.gradient) / np.maximum(self.penalty, 1e-9))
        strongest = np.argsort(-pull)[: max(20, active.sum())]
        active[strongest[pull[strongest] > strength]] = True
        return np.flatnonzero(active)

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


def _gram(columns: Array, weights: Array) -> Array:
    weighted = columns * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


def _solve(hessian: Array, right: Array) -> Array:
    jitter = JITTER * max(np.trace(hessian) / len(hessian), 1e-9) * np.eye(len(hessian))
    return cho_solve(cho_factor(hessian + jitter, check_finite=False), right, check_finite=False)
