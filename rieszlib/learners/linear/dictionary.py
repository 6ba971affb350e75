"""Dictionaries of terms for the linear learner. They look at X only, never at the target."""

from typing import NamedTuple

import numpy as np

from rieszlib._types import Array
from rieszlib.core.rows import StackedRows
from rieszlib.data.scaling import Scaler, has_many_values, standardised
from rieszlib.learners.linear.curves import TRIM, Curves
from rieszlib.learners.problem import Problem

MAX_WIDTH = 500  # terms beyond the linear ones: the solver's cost is cubic in those that it keeps
SHARE_FOR_CURVES = 0.6  # of that width, so that products have room too
MAX_PAIRED_COLUMNS = 24  # amounts: more have too many products for that width
MIN_PAIRED_COLUMNS = 16  # indicators fill up the columns that are multiplied to so many
HIGHER_ORDER_PENALTY = 1.4  # against 1 for a linear term: there are more of them, so more stand out by chance
# A dose's effect has a small standard error, beside which a coarse curve's error would show as bias.
EXTRA_CURVES_WITH_DOSE, MAX_CURVES, EVENNESS_WITH_DOSE = 3, 9, 0.6


class Dictionary:
    """An intercept and the columns of X. ``penalty`` is each term's relative penalty; 0 leaves it free."""

    def __init__(self, problem: Problem) -> None:
        observed = problem.observed
        self.scaler = Scaler(observed.X)
        dose = standardised(observed.dose[:, None].astype(float), drop=False)[:, 0]
        correlation = dose @ self.scaler(observed.X) / len(dose)
        is_dose = np.abs(correlation) > 1 - 1e-9
        self.penalty = np.r_[0.0, np.where(is_dose, 0.0, 1.0)]  # the treatment itself is never penalised

    def __call__(self, rows: StackedRows) -> Array:
        return np.vstack([np.ones(len(rows)), self.scaler(rows.X).T]).T


class Block(NamedTuple):
    """The products of two sets of terms, each of which is terms by rows."""

    left: Array
    right: Array
    penalty: float
    is_univariate: bool = False  # whether each product is a function of one column

    @property
    def width(self) -> int:
        return len(self.left) * len(self.right)


class Sieve(Dictionary):
    """Linear terms, curves and pairwise products, and those times the treatment, as far as size allows."""

    def __init__(self, problem: Problem, degree: int) -> None:
        observed = problem.observed
        self.is_treatment = problem.is_treatment
        self.arms = np.unique(observed.arm)[1:] if problem.has_arms else None
        covariates, treatment = self._covariates(observed), self._treatment(observed)
        self.covariate_scaler, self.treatment_scaler = Scaler(covariates), Scaler(treatment)
        U, T = self.covariate_scaler(covariates), self.treatment_scaler(treatment)
        is_amount = has_many_values(U)

        count, evenness = _curves_a_column(len(U)), 0.0
        self.dose_curves = Curves(T, count + 1)
        if len(self.dose_curves.columns):
            count, evenness = min(count + EXTRA_CURVES_WITH_DOSE, MAX_CURVES), EVENNESS_WITH_DOSE
        room = MAX_WIDTH * SHARE_FOR_CURVES // max(is_amount.sum(), 1)
        self.curves = Curves(U, int(np.clip(room, 1, count)), evenness) if degree > 1 else None
        self.paired = _columns_to_pair(U, is_amount)

        blocks = self._blocks(observed.take(np.arange(1)))
        widths = [block.width for block in blocks]
        self.penalty = np.repeat([block.penalty for block in blocks], widths)
        self.is_univariate = np.repeat([block.is_univariate for block in blocks], widths)

    def __call__(self, rows: StackedRows) -> Array:
        terms, start = np.empty((len(self.penalty), len(rows))), 0
        for block in self._blocks(rows):
            for term in block.left:
                stop = start + len(block.right)
                np.multiply(term, block.right, out=terms[start:stop])
                start = stop
        return terms.T

    def _covariates(self, rows: StackedRows) -> Array:
        return rows.X[:, ~self.is_treatment] if self.is_treatment.any() else rows.X

    def _treatment(self, rows: StackedRows) -> Array:
        return rows.X[:, self.is_treatment] if self.arms is None else (rows.arm[:, None] == self.arms).astype(float)

    def _blocks(self, rows: StackedRows) -> list[Block]:
        U, T = self.covariate_scaler(self._covariates(rows)), self.treatment_scaler(self._treatment(rows))
        one, dose_curves = np.ones((1, len(rows))), self.dose_curves(T).T
        linear = [Block(one, one, 0.0), Block(one, T.T, 0.0, True), Block(one, U.T, 1.0, True)]

        wanted = [Block(T.T, U.T, 1.0)]
        if self.curves is not None:
            curves = self.curves(U).T
            trimmed = np.clip(U.T[self.paired], -TRIM, TRIM)
            pairs = np.vstack([trimmed[:0], *(row * trimmed[j + 1 :] for j, row in enumerate(trimmed))])
            dose_squares = dose_curves[: len(self.dose_curves.columns)]
            wanted += [
                Block(one, curves, HIGHER_ORDER_PENALTY, True),
                Block(one, pairs, HIGHER_ORDER_PENALTY),
                Block(T.T, curves, HIGHER_ORDER_PENALTY),
                Block(dose_squares, trimmed, HIGHER_ORDER_PENALTY),
                Block(T.T, pairs, HIGHER_ORDER_PENALTY),
            ]
        further = [Block(one, dose_curves, 1.0, True)]
        for block in wanted:
            if block.width + sum(each.width for each in further) <= MAX_WIDTH:
                further.append(block)
        return linear + further


def _curves_a_column(n: int) -> int:
    """More rows can place more bends."""
    if n < 1_000:
        return 4
    return 5 if n < 8_000 else 8


def _columns_to_pair(U: Array, is_amount: Array) -> Array:
    """Amounts first, then the most even indicators."""
    if is_amount.sum() > MAX_PAIRED_COLUMNS:
        return np.empty(0, int)
    unevenness = np.where(is_amount, 0, np.abs(U).max(0, initial=0).round(9))
    return np.argsort(unevenness, kind="stable")[: max(is_amount.sum(), MIN_PAIRED_COLUMNS)]
