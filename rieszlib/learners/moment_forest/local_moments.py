"""Honest trees whose leaves hold moment conditions, and the local equations that a forest of them solves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_ndtr

from rieszlib._types import TINY, Array
from rieszlib.core.rows import StackedRows
from rieszlib.data.scaling import Scaler
from rieszlib.learners.linear.curves import SHAPE_ROWS
from rieszlib.learners.linear.dictionary import Sieve
from rieszlib.learners.problem import Problem

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeRegressor

BAG = 4  # trees that share a half-sample; their disagreement tells simulation noise from variance
PRIOR = 0.003  # the weight of the whole sample's moments in each local equation


class LocalBasis:
    """φ(A): an indicator for each arm, or else powers of the dose. The trees split on the other columns."""

    def __init__(self, problem: Problem, degree: int) -> None:
        self.is_treatment = problem.is_treatment
        self.degree = degree
        self.arms = np.unique(problem.sites.arm) if problem.has_arms else None
        observed = problem.sites.X[problem.D > 0]
        self.dose_scaler = Scaler(observed[:, self.is_treatment])
        self.covariate_scaler = Scaler(observed[:, ~self.is_treatment])

        rows = self._covariates_only(problem.sites)
        no_treatment = np.zeros(rows.X.shape[1], bool)
        self.sieve = Sieve(replace(problem, sites=rows, is_treatment=no_treatment, has_arms=False), degree=2)
        some = rows.take(np.flatnonzero(problem.D > 0)[:SHAPE_ROWS])
        self.term_scaler = Scaler(self.sieve(some), drop=False)

    def __call__(self, rows: StackedRows) -> Array:
        if self.arms is not None:
            return (rows.arm[:, None] == self.arms).astype(float)
        doses = self.dose_scaler(rows.X[:, self.is_treatment])
        return np.column_stack([np.ones(len(rows)), *(doses**power for power in range(1, self.degree + 1))])

    def covariates(self, rows: StackedRows) -> Covariates:
        rows = self._covariates_only(rows)
        return Covariates(self.covariate_scaler(rows.X).astype("f4", order="C"), self.term_scaler(self.sieve(rows)))

    def _covariates_only(self, rows: StackedRows) -> StackedRows:
        return rows.without_treatment(self.is_treatment)


@dataclass(frozen=True, eq=False)
class SparseIndex:
    """A combination of a few terms, offered to a tree's splits beside the covariates."""

    terms: Array
    direction: Array


@dataclass(frozen=True, eq=False)
class Covariates:
    plain: Array
    terms: Array  # with their curves and products

    def __len__(self) -> int:
        return len(self.plain)

    def take(self, rows: Array) -> Covariates:
        return Covariates(self.plain[rows], np.asfortranarray(self.terms[rows]))

    def with_index(self, index: SparseIndex) -> Array:
        values = (self.terms[:, index.terms] @ index.direction).astype("f4")
        return np.ascontiguousarray(np.column_stack([self.plain, values]))


@dataclass(frozen=True, eq=False)
class HonestTree:
    """Splits from some units; each leaf's mean moments [J, M] from others."""

    index: SparseIndex
    tree: "DecisionTreeRegressor"
    moments: Array

    def __call__(self, U: Covariates) -> Array:
        return self.moments[self.tree.apply(U.with_index(self.index), check_input=False)]


@dataclass(frozen=True, eq=False)
class LocalMoments:
    """Solves J(x)β = M(x), where J = E[φφ′ | x] and M = E[m(φ) | x] has a column for each target."""

    basis: LocalBasis
    forests: Sequence[Sequence[HonestTree]]  # one a fold
    priors: Sequence[Array]
    target: int = 0  # the one that it predicts
    offset: float = 0.0

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        # A unit's evaluation points share its covariates, and so its leaves.
        _, first, unit = np.unique(rows.unit, return_index=True, return_inverse=True)
        U, phi = self.basis.covariates(rows.take(first)), self.basis(rows)
        betas = [self._solved(U, k)[1][unit, :, self.target] for k in which]
        return self.offset + np.column_stack([np.sum(phi * beta, axis=1) for beta in betas])

    def _solved(self, U: Covariates, k: int) -> tuple[Array, Array]:
        """J and β, for each unit."""
        forest = self.forests[k]
        moments = sum(tree(U) for tree in forest) / len(forest) + PRIOR * self.priors[k]
        J, M = np.split(moments, [moments.shape[1]], axis=2)
        return J, np.linalg.solve(J, M)

    def std_error(self, rows: StackedRows) -> Array:
        """The bootstrap of little bags (Athey, Tibshirani and Wager 2019)."""
        U = self.basis.covariates(rows)
        J, beta = self._solved(U, 0)
        left = np.linalg.solve(J, self.basis(rows)[..., None])[..., 0]
        right = np.column_stack([-beta[..., 0], np.ones(len(U))])
        errors = np.array([np.einsum("ni,nij,nj->n", left, tree(U), right) for tree in self.forests[0]])
        bags = errors.reshape(-1, BAG, len(U))
        between = bags.mean(1).var(0, ddof=1)
        noise = bags.var(1, ddof=1).mean(0) / BAG

        # The difference can be negative by chance: take its posterior mean under a flat prior on (0, ∞).
        spread = np.maximum(between, noise) * np.sqrt(2 / len(bags)) + TINY
        z = (between - noise) / spread
        mills_ratio = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        return np.sqrt(spread * (z + mills_ratio))
