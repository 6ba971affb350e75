"""Dictionaries of standardised terms for the linear learner. They look at X only, never at the target."""

import numpy as np
from scipy.special import ndtr

from rieszlib._types import Array
from rieszlib.learners.parts import Problem
from rieszlib.rows import Sites

MAX_WIDTH = 500
MAX_CELLS = 150_000_000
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
        scaled = np.asfortranarray(X)[:, self.keep]
        scaled -= self.mean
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
        self.knots = []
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
        for j, knots in enumerate(self.knots):
            terms[1, j] = np.cos(np.pi * np.interp(u[j], *knots))
        for k in range(2, self.count):
            terms[k] = 2 * terms[1] * terms[k - 1] - terms[k - 2]
        terms[0] = np.clip(u, -TRIM, TRIM) ** 2
        return (terms[:-1] - self.trend * u).reshape(self.count * len(u), len(U)).T


class Dictionary:
    """An intercept and the columns of X. ``penalty`` is each term's relative penalty; 0 leaves it free."""

    def __init__(self, problem: Problem) -> None:
        self.rows = problem.D > 0

    def build(self, sites: Sites) -> Array:
        """Fit the scaling to these sites' observed rows, and return their terms."""
        terms, penalty, univariate = self._terms(sites)
        self.scaler = Scaler(terms if self.rows.all() else terms[self.rows])
        B, self.penalty = self._scaled(terms), np.r_[0.0, penalty[self.scaler.keep]]
        if spread := sites.dose[self.rows].std():  # the treatment itself is never penalised
            dose = self.rows * (sites.dose - sites.dose[self.rows].mean()) / spread
            self.penalty[np.abs(dose @ B) > (1 - 1e-9) * self.rows.sum()] = 0
        self.univariate = np.r_[False, univariate[self.scaler.keep]]
        del self.rows
        return B

    def __call__(self, sites: Sites) -> Array:
        return self._scaled(self._terms(sites)[0])

    def _terms(self, sites: Sites) -> tuple[Array, Array, Array]:
        return sites.X, np.ones(sites.X.shape[1]), np.ones(sites.X.shape[1], bool)

    def _scaled(self, terms: Array) -> Array:
        return np.vstack([np.ones(len(terms)), self.scaler(terms).T]).T


class Sieve(Dictionary):
    """Linear terms, curves and pairwise products, and those times the treatment, as far as size allows."""

    def __init__(self, problem: Problem, degree: int) -> None:
        super().__init__(problem)
        X, self.moved = problem.sites.X[self.rows], problem.moved
        self.arms = np.unique(problem.sites.arm[self.rows])[1:] if problem.has_arms else None
        self.covariates = Scaler(X[:, ~self.moved])
        treatment = self._treatment(problem.sites)[self.rows]
        self.treatments = Scaler(treatment)
        U, T = self.covariates(X[:, ~self.moved]), self.treatments(treatment)

        n, smooth = len(U), has_many_values(U)
        self.width = min(MAX_WIDTH, MAX_CELLS // len(problem.D))
        count = 4 if n < 1_000 else 5 if n < 8_000 else 8
        self.dose_curves = Curves(T, count + 1)
        # A dose's effect has a small standard error, beside which a coarse curve's error would show as bias.
        count, evenness = (min(count + 3, 9), 0.6) if len(self.dose_curves.columns) else (count, 0.0)
        count = int(np.clip(self.width * 0.6 // max(smooth.sum(), 1), 1, count))
        self.curves = Curves(U, count, evenness) if degree > 1 else None
        # Products go to amounts first, then to the most even indicators.
        by_merit = np.argsort(np.where(smooth, 0, np.abs(U).max(0, initial=0).round(9)), kind="stable")
        pairs_fit = degree > 1 and smooth.sum() <= MAX_PAIRED_COLUMNS
        self.paired = by_merit[: max(smooth.sum(), 16) * pairs_fit]

    def _treatment(self, sites: Sites) -> Array:
        return sites.X[:, self.moved] if self.arms is None else (sites.arm[:, None] == self.arms) * 1.0

    def _terms(self, sites: Sites) -> tuple[Array, Array, Array]:
        U, T = self.covariates(sites.X[:, ~self.moved]), self.treatments(self._treatment(sites))
        dose_curves, high = self.dose_curves(T), HIGHER_ORDER_PENALTY
        blocks = [(T, 0.0, True), (U, 1.0, True), (dose_curves, 1.0, True)]

        def add(left: Array, right: Array, penalty: float, univariate: bool = False) -> None:
            if left.shape[1] * right.shape[1] + sum(b.shape[1] for b, *_ in blocks[2:]) <= self.width:
                blocks.append(((left.T[:, None] * right.T).reshape(-1, len(U)).T, penalty, univariate))

        add(T, U, 1.0)
        if self.curves is not None:
            trimmed, one = np.clip(U.T[self.paired], -TRIM, TRIM), np.ones((len(U), 1))
            first, second = np.triu_indices(len(trimmed), 1)
            curves, pairs = self.curves(U), (trimmed[first] * trimmed[second]).T
            add(one, curves, high, univariate=True)
            add(one, pairs, high)
            add(T, curves, high)
            add(dose_curves[:, : len(self.dose_curves.columns)], trimmed.T, high)
            add(T, pairs, high)
        terms, penalty, univariate = zip(*blocks, strict=True)
        widths = [block.shape[1] for block in terms]
        return np.vstack([block.T for block in terms]).T, np.repeat(penalty, widths), np.repeat(univariate, widths)
