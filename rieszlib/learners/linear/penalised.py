"""Newton's method for a loss that is linear in a dictionary, under an ℓ₁ or an ℓ₂ penalty.

scikit-learn's lasso needs an outcome for each row. An evaluation point has none, and its Gram matrix is not that of
its linear term, so that solver cannot fit a representer; nor does it take our other losses. Where it does apply, as a
regression on our dictionary, a LassoCV with a short path was as fast at 1,000 rows and 3.5 times slower at 30,000,
with a slightly higher held-out error.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rieszlib._types import TINY, Array
from rieszlib.core.losses import LogisticLoss, Loss, SquaredLoss
from rieszlib.learners.linear.solving import gram, nonnegative_minimum, solve

MIN_NEW_TERMS = 20  # that a lasso step may let in; or as many as it has, if those are more
LONGEST_STEP = 5.0  # in η under a link: the quadratic model holds no further
STEP_LENGTHS = 0.5 ** np.arange(12)  # of the line search
MIN_LOADING = 0.2  # of a typical term's penalty: a term with little noise at the start may have more later
EXCLUDES_ALL = 1e30  # a strength that leaves only the terms with no penalty


class Effort(NamedTuple):
    steps: int
    tolerance: float  # the fit ends when a step gains less than so many useless terms would


UNPENALISED_TERMS = Effort(steps=5, tolerance=0.1)


class PenalisedFit(ABC):
    """One fold's coefficients, carried from each penalty strength to the next. Term 0 is the intercept."""

    gradient: Array
    mean_curvature: float
    terms: Array  # those of the last step
    hessian: Array  # in those terms

    def __init__(self, penalty: Array, sparse: bool) -> None:
        self.penalty = penalty
        self.sparse = sparse
        self.coef = np.zeros(len(penalty))

    @abstractmethod
    def solve(self, strength: float, effort: Effort) -> None:
        """Take Newton steps."""

    def unshrunk(self) -> Array:
        """The coefficients after one Newton step, without the penalty, on the terms that the lasso kept."""
        kept = (self.coef[self.terms] != 0) | (self.penalty[self.terms] == 0)
        coef = self.coef.copy()
        coef[self.terms[kept]] -= solve(self.hessian[kept][:, kept], self.gradient[self.terms[kept]])
        return coef

    def _working_terms(self, strength: float) -> Array:
        """For a lasso: the terms that it has, and those that pull hardest to enter."""
        if not (self.sparse and strength):
            return np.arange(len(self.coef))
        active = (self.coef != 0) | (self.penalty == 0)
        pull = np.where(active, 0, np.abs(self.gradient) / np.maximum(self.penalty, 1e-9))
        strongest = np.argsort(-pull)[: max(MIN_NEW_TERMS, active.sum())]
        active[strongest[pull[strongest] > strength]] = True
        return np.flatnonzero(active)

    def _step(self, strength: float) -> Array:
        if not strength:
            return -np.linalg.lstsq(self.hessian, self.gradient, rcond=1e-12)[0]
        return self._lasso_step(strength) if self.sparse else self._ridge_step(strength)

    def _ridge_step(self, strength: float) -> Array:
        ridge = 2 * strength * self.penalty**2
        return -solve(self.hessian + np.diag(ridge), self.gradient + ridge * self.coef)

    def _lasso_step(self, strength: float) -> Array:
        """With each term's sign fixed, the lasso is a non-negative least-squares problem."""
        H = self.hessian
        coef, gradient, penalty = self.coef[self.terms], self.gradient[self.terms], self.penalty[self.terms]
        linear = H @ coef - gradient

        # The terms with no penalty are profiled out.
        free, held = np.flatnonzero(penalty == 0), np.flatnonzero(penalty)
        cross = H[free][:, held]
        profile = solve(H[free][:, free], np.column_stack([linear[free], cross]))
        alone, per_held = profile[:, 0], profile[:, 1:]
        reduced_hessian = H[held][:, held] - cross.T @ per_held
        reduced_linear = linear[held] - cross.T @ alone

        sign = np.sign(np.where(coef != 0, coef, -gradient))[held]
        pull = sign * reduced_linear - strength * penalty[held]
        new = np.empty_like(coef)
        new[held] = sign * nonnegative_minimum(reduced_hessian * np.outer(sign, sign), pull)
        new[free] = alone - per_held @ new[held]
        return new - coef


class RowFit(PenalisedFit):
    """Any loss, on terms B that are held for every row."""

    def __init__(self, B: Array, D: Array, C: Array, loss: Loss, penalty: Array, sparse: bool) -> None:
        super().__init__(penalty, sparse)
        self.B = B
        self.D, self.C = D / D.sum(), C / D.sum()
        self.loss = loss
        self._gram: Array | None = None
        self.coef[0] = loss.eta(self.C.sum())
        eta = np.full(len(B), self.coef[0])
        self._move_to(eta, self._value(eta))

    def load_by_noise(self, by_unit: csr_array) -> None:
        """Penalise each term in proportion to its gradient's noise, as Chernozhukov, Newey and Singh do.

        A unit's row and its points cancel for some terms and not for others, so the noise varies widely.
        """
        self.solve(EXCLUDES_ALL, UNPENALISED_TERMS)
        gradient = self.loss.derivatives(self.eta, self.D, self.C)[0]
        size = np.linalg.norm(by_unit.multiply(gradient) @ self.B, axis=0)
        typical = max(np.median(size), 0.3 * size.mean()) or np.inf  # the median is zero if most terms cancel
        self.penalty = self.penalty * np.maximum(size / typical, MIN_LOADING)

    def unshrunk(self) -> Array:
        step = super().unshrunk() - self.coef
        if self.loss.for_ratios and self.loss != LogisticLoss():  # such a loss can grow as exp η, far past its model
            step /= max(1, np.abs(self.B @ step).max())
        return self.coef + step

    def solve(self, strength: float, effort: Effort) -> None:
        for _ in range(effort.steps):
            self.terms = self._working_terms(strength)
            columns = self.B if len(self.terms) == len(self.coef) else self.B[:, self.terms]
            self.hessian = self._hessian(columns)
            step = np.zeros_like(self.coef)
            step[self.terms] = self._step(strength)
            if not step.any():
                return
            gain = self._line_search(step, columns @ step[self.terms], strength)
            if gain <= effort.tolerance * self.noise:
                return

    def _line_search(self, step: Array, change_in_eta: Array, strength: float) -> float:
        """Take the longest part of a step that does no harm, and give its gain."""
        before = self.value + self._cost(self.coef, strength)
        longest = 1.0 if self.loss.unbounded else min(1.0, LONGEST_STEP / max(np.abs(change_in_eta).max(), TINY))
        for length in longest * STEP_LENGTHS:
            coef = self.coef + length * step
            eta = self.eta + length * change_in_eta
            value = self._value(eta)
            gain = before - value - self._cost(coef, strength)
            if gain >= -1e-9 * self.noise:
                self.coef = coef
                self._move_to(eta, value)
                return gain
        return 0.0

    def _value(self, eta: Array) -> float:
        return self.loss.value(eta, self.D, self.C).sum()

    def _cost(self, coef: Array, strength: float) -> float:
        weighted = self.penalty * np.abs(coef)
        return strength * weighted.sum() if self.sparse else strength * weighted @ weighted

    def _move_to(self, eta: Array, value: float) -> None:
        self.eta, self.value = eta, value
        gradient, self.curvature = self.loss.derivatives(eta, self.D, self.C)
        self.gradient = gradient @ self.B
        self.mean_curvature = self.curvature.sum()
        self.noise = noise(gradient, self.curvature)

    def _hessian(self, columns: Array) -> Array:
        """The squared loss has one Hessian. Once a quarter of the terms are in use, it pays to keep it whole."""
        if self._gram is None and self.loss == SquaredLoss() and len(self.terms) > self.B.shape[1] / 4:
            self._gram = gram(self.B, self.curvature)
        return gram(columns, self.curvature) if self._gram is None else self._gram[np.ix_(self.terms, self.terms)]


class GramFit(PenalisedFit):
    """The loss c′Hc / 2 − linear′c. Its cost does not depend on the number of rows."""

    def __init__(self, H: Array, linear: Array, noise: float, penalty: Array, sparse: bool) -> None:
        super().__init__(penalty, sparse)
        self.H, self.linear, self.noise = H, linear, noise
        self.gradient = -linear
        self.mean_curvature = H[0, 0]

    def solve(self, strength: float, effort: Effort) -> None:
        for _ in range(effort.steps):
            self.terms = self._working_terms(strength)
            self.hessian = self.H if len(self.terms) == len(self.H) else self.H[np.ix_(self.terms, self.terms)]
            step = self._step(strength)
            self.coef = self.coef.copy()
            self.coef[self.terms] += step
            self.gradient = self.H @ self.coef - self.linear
            if not self.sparse or step @ self.hessian @ step / 2 <= effort.tolerance * self.noise:
                return


def noise(gradient: Array, curvature: Array) -> float:
    """About what one useless term takes off the loss: the scale of a gain that matters."""
    return gradient @ gradient / max(curvature.sum(), TINY)
