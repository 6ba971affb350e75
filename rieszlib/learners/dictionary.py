"""Dictionaries of terms for the linear learner. They look at X only, never at the target."""

import numpy as np
from scipy.special import ndtr

from rieszlib._types import Array
from rieszlib.learners.parts import Problem
from rieszlib.rows import Sites

MAX_WIDTH = 500
SHAPE_ROWS = 20_000  # rows from which curves take their knots
MAX_PAIRED_COLUMNS = 24
TRIM = 3.5  # standard deviations; beyond them, squares and products stop growing
QUANTILES = ndtr(np.linspace(-2.6, 2.6, 15))
HIGHER_ORDER_PENALTY = 1.4


class Scaler:
    """Standardises the columns that vary among the given rows, and by default drops the others."""

    def __init__(self, X: Array, drop: bool = True) -> None:
        mean, spread = X.mean(0), X.std(0)
        varies = spread > 1e-11 * np.abs(mean)
        self.keep = np.flatnonzero(varies | (not drop))
        self.mean, self.spread = mean[self.keep], np.where(varies, spread, 1)[self.keep]

    def __call__(self, X: Array) -> Array:
        scaled = np.subtract(X if len(self.keep) == X.shape[1] else X[:, self.keep], self.mean, order="F")
        scaled /= self.spread
        return scaled


def has_many_values(X: Array) -> Array:
    """Which columns take more than two values."""
    return np.any((X.min(0) < X) & (X.max(0) > X), axis=0)


class Curves:
    """For each column, its square and cosines of its rank, each less its linear trend.

    ``evenness`` mixes the value into the rank, which moves resolution from the middle to the tails.
    """

    def __init__(self, observed: Array, count: int, evenness: float = 0.0) -> None:
        self.columns, self.count = np.flatnonzero(has_many_values(observed)), count
        self.knots, observed = [], observed[:: 1 + len(observed) // SHAPE_ROWS]
        for values in np.quantile(observed[:, self.columns], QUANTILES, axis=0).T:
            knots, tie = np.unique(values, return_inverse=True)
            rank, value = np.bincount(tie, QUANTILES) / np.bincount(tie), (knots - knots[0]) / (np.ptp(knots) or 1)
            self.knots.append((knots, (1 - evenness) * rank + evenness * value))
        self.trend = np.zeros((count, len(self.columns), 1))
        raw = self(observed).T.reshape(count, len(self.columns), len(observed))
        self.trend = np.mean(raw * observed.T[self.columns], axis=2, keepdims=True)

    def __call__(self, U: Array) -> Array:
        u = U.T[self.columns]
        terms = np.empty((self.count + 1, *u.shape))
        terms[0] = 1
        for j, knots in enumerate(self.knots if self.count > 1 else ()):
            terms[1, j] = np.cos(np.pi * np.interp(u[j], *knots))
        for k in range(2, self.count):
            np.subtract(2 * terms[1] * terms[k - 1], terms[k - 2], out=terms[k])
        terms[0] = np.clip(u, -TRIM, TRIM) ** 2
        for term, trend in zip(terms, self.trend, strict=False):
            term -= trend * u
        return terms[:-1].reshape(self.count * len(u), len(U)).T


class Dictionary:
    """An intercept and the columns of X. ``penalty`` is each term's relative penalty; 0 leaves it free."""

    def __init__(self, problem: Problem) -> None:
        observed = problem.sites.take(np.flatnonzero(problem.D > 0))
        self.scaler = Scaler(observed.X)
        dose = Scaler(observed.dose[:, None] * 1.0, drop=False)(observed.dose[:, None])[:, 0]
        is_dose = np.abs(dose @ self.scaler(observed.X)) > (1 - 1e-9) * len(dose)
        self.penalty = np.r_[0.0, ~is_dose]  # the treatment itself is never penalised

    def __call__(self, sites: Sites) -> Array:
        return np.vstack([np.ones(len(sites)), self.scaler(sites.X).T]).T


class Sieve(Dictionary):
    """Linear terms, curves and pairwise products, and those times the treatment, as far as size allows."""

    def __init__(self, problem: Problem, degree: int) -> None:
        observed, self.moved = problem.sites.take(np.flatnonzero(problem.D > 0)), problem.moved
        self.arms = np.unique(observed.arm)[1:] if problem.has_arms else None
        X, treatment = self._covariates(observed), self._treatment(observed)
        self.covariates, self.treatments = Scaler(X), Scaler(treatment)
        U, T = self.covariates(X), self.treatments(treatment)

        n, smooth = len(U), has_many_values(U)
        count = 4 if n < 1_000 else 5 if n < 8_000 else 8
        self.dose_curves = Curves(T, count + 1)
        # A dose's effect has a small standard error, beside which a coarse curve's error would show as bias.
        count, evenness = (min(count + 3, 9), 0.6) if len(self.dose_curves.columns) else (count, 0.0)
        count = int(np.clip(MAX_WIDTH * 0.6 // max(smooth.sum(), 1), 1, count))
        self.curves = Curves(U, count, evenness) if degree > 1 else None
        # Products go to amounts first, then to the most even indicators.
        by_merit = np.argsort(np.where(smooth, 0, np.abs(U).max(0, initial=0).round(9)), kind="stable")
        pairs_fit = degree > 1 and smooth.sum() <= MAX_PAIRED_COLUMNS
        self.paired = by_merit[: max(smooth.sum(), 16) * pairs_fit]
        left, right, penalty, univariate = zip(*self._blocks(observed.take(np.arange(1))), strict=True)
        widths = [len(one) * len(other) for one, other in zip(left, right, strict=True)]
        self.penalty, self.univariate = np.repeat(penalty, widths), np.repeat(univariate, widths)

    def _covariates(self, sites: Sites) -> Array:
        return sites.X[:, ~self.moved] if self.moved.any() else sites.X

    def _treatment(self, sites: Sites) -> Array:
        return sites.X[:, self.moved] if self.arms is None else (sites.arm[:, None] == self.arms) * 1.0

    def __call__(self, sites: Sites) -> Array:
        terms, start = np.empty((len(self.penalty), len(sites))), 0
        for left, right, *_ in self._blocks(sites):
            for row in left:
                np.multiply(row, right, out=terms[start : (start := start + len(right))])
        return terms.T

    def _blocks(self, sites: Sites) -> list[tuple[Array, Array, float, bool]]:
        """Two sets of terms whose products make a block, its penalty, and whether each is of one column alone."""
        U, T = self.covariates(self._covariates(sites)), self.treatments(self._treatment(sites))
        one, dose_curves, high = np.ones((1, len(sites))), self.dose_curves(T).T, HIGHER_ORDER_PENALTY
        blocks = [(one, one, 0.0, False), (one, T.T, 0.0, True), (one, U.T, 1.0, True), (one, dose_curves, 1.0, True)]

        def add(left: Array, right: Array, penalty: float, univariate: bool = False) -> None:
            if len(left) * len(right) + sum(len(a) * len(b) for a, b, *_ in blocks[3:]) <= MAX_WIDTH:
                blocks.append((left, right, penalty, univariate))

        add(T.T, U.T, 1.0)
        if self.curves is not None:
            trimmed, curves = np.clip(U.T[self.paired], -TRIM, TRIM), self.curves(U).T
            pairs = np.vstack([trimmed[:0], *(row * trimmed[j + 1 :] for j, row in enumerate(trimmed))])
            add(one, curves, high, univariate=True)
            add(one, pairs, high)
            add(T.T, curves, high)
            add(dose_curves[: len(self.dose_curves.columns)], trimmed, high)
            add(T.T, pairs, high)
        return blocks
