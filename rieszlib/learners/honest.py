"""Honest trees whose leaves hold moment conditions: the forest behind `MomentForest`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from rieszlib._types import Array
from rieszlib.folds import Folds
from rieszlib.learners.base import Unsuitable
from rieszlib.learners.dictionary import SHAPE_ROWS, Scaler, Sieve
from rieszlib.learners.parts import Problem, summing
from rieszlib.rows import Sites

BAG = 4  # trees that share a half-sample; their disagreement tells simulation noise from variance
PRIOR = 0.003  # the weight of the whole sample's moments in each local equation
MAX_BASIS = 30


class LocalBasis:
    """φ(A): an indicator for each arm, or else powers of the dose. The trees split on the other columns."""

    def __init__(self, problem: Problem, degree: int) -> None:
        observed, self.moved, self.degree = problem.sites.X[problem.D > 0], problem.moved, degree
        self.arms = np.unique(problem.sites.arm) if problem.has_arms else None
        self.doses, self.others = Scaler(observed[:, self.moved]), Scaler(observed[:, ~self.moved])
        sites = replace(problem.sites, X=problem.sites.X[:, ~self.moved])
        self.sieve = Sieve(replace(problem, sites=sites, moved=self.moved[~self.moved], has_arms=False), degree=2)
        self.term_scaler = Scaler(self.sieve(sites.take(np.flatnonzero(problem.D > 0)[:SHAPE_ROWS])), drop=False)

    def __call__(self, sites: Sites) -> Array:
        if self.arms is not None:
            return (sites.arm[:, None] == self.arms) * 1.0
        doses = self.doses(sites.X[:, self.moved])
        return np.column_stack([np.ones(len(sites)), *(doses**power for power in range(1, self.degree + 1))])

    def covariates(self, sites: Sites) -> Covariates:
        terms = self.term_scaler(self.sieve(replace(sites, X=sites.X[:, ~self.moved])))
        return Covariates(self.others(sites.X[:, ~self.moved]).astype("f4", order="C"), terms)


@dataclass(frozen=True)
class Covariates:
    plain: Array
    terms: Array  # with their curves and products

    def __len__(self) -> int:
        return len(self.plain)

    def take(self, rows: Array) -> Covariates:
        return Covariates(self.plain[rows], np.asfortranarray(self.terms[rows]))

    def with_index(self, kept: Array, direction: Array, rows: Array | slice = slice(None)) -> Array:
        index = (self.terms[:, kept] @ direction).astype("f4")
        return np.ascontiguousarray(np.column_stack([self.plain[rows], index[rows]]))


@dataclass(frozen=True)
class HonestTree:
    """Splits from some units; each leaf's mean moments [J, M] from others."""

    kept: Array
    direction: Array  # with ``kept``, a sparse index of the covariates, offered to the splits beside them
    tree: DecisionTreeRegressor
    moments: Array

    def __call__(self, U: Covariates) -> Array:
        return self.moments[self.tree.apply(U.with_index(self.kept, self.direction), check_input=False)]


@dataclass(frozen=True)
class LocalMoments:
    basis: LocalBasis
    forests: list[list[HonestTree]]
    priors: list[Array]

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return self.of_target(0, sites, which)

    def of_target(self, target: int, sites: Sites, which: Sequence[int]) -> Array:
        # A unit's evaluation points share its covariates, and so its leaves.
        _, first, unit = np.unique(sites.unit, return_index=True, return_inverse=True)
        U, phi = self.basis.covariates(sites.take(first)), self.basis(sites)
        return np.column_stack([np.sum(phi * self._local(U, k)[1][unit, :, target], axis=1) for k in which])

    def _local(self, U: Covariates, k: int) -> tuple[Array, Array]:
        moments = sum(tree(U) for tree in self.forests[k]) / len(self.forests[k]) + PRIOR * self.priors[k]
        J, M = np.split(moments, [moments.shape[1]], axis=2)
        return J, np.linalg.solve(J, M)

    def std_error(self, sites: Sites) -> Array:
        """The bootstrap of little bags (Athey, Tibshirani and Wager 2019)."""
        U = self.basis.covariates(sites)
        J, beta = self._local(U, 0)
        left = np.linalg.solve(J, self.basis(sites)[..., None])[..., 0]
        right = np.column_stack([-beta[..., 0], np.ones(len(U))])
        errors = np.array([np.einsum("ni,nij,nj->n", left, tree(U), right) for tree in self.forests[0]])
        bags = errors.reshape(-1, BAG, len(U))
        between, noise = bags.mean(1).var(0, ddof=1), bags.var(1, ddof=1).mean(0) / BAG
        # The difference can be negative by chance: take its posterior mean under a flat prior on (0, ∞).
        spread = np.maximum(between, noise) * np.sqrt(2 / len(bags)) + 1e-300
        z = (between - noise) / spread
        return np.sqrt(spread * (z + np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)))


@dataclass(frozen=True)
class Grower:
    bags: int
    min_samples_leaf: int | None
    max_features: float
    degree: int

    def grow(self, problem: Problem, targets: Sequence[Array]) -> LocalMoments:
        """One forest a fold, which solves the moment conditions of every vector of weights C in ``targets``."""
        basis = LocalBasis(problem, self.degree)
        phi = basis(problem.sites)
        if phi.shape[1] > MAX_BASIS:
            raise Unsuitable(f"MomentForest takes at most {MAX_BASIS} arms or terms in the dose, not {phi.shape[1]}.")
        units, first, unit = np.unique(problem.sites.unit, return_index=True, return_inverse=True)
        right = np.column_stack([problem.D[:, None] * phi, *targets])
        moments = _totals(unit, len(units), phi[:, :, None] * right[:, None, :])
        U, cluster = basis.covariates(problem.sites.take(first)), problem.folds.cluster[units]
        forests, priors = [], []
        for train in problem.folds.train[:, units]:
            priors.append(moments[train].mean(0) + 1e-9 * np.eye(*moments.shape[1:]))
            forests.append(self._forest(U.take(train), moments[train], priors[-1], cluster[train], problem.folds))
        return LocalMoments(basis, forests, priors)

    def _forest(self, U: Covariates, moments: Array, root: Array, cluster: Array, folds: Folds) -> list[HonestTree]:
        # Each unit's pull on the whole sample's solution, scaled so that a split's gain is its drop in loss.
        size = len(root)
        residuals = moments[..., size:] - moments[..., :size] @ np.linalg.solve(root[:, :size], root[:, size:])
        pulls = np.linalg.inv(np.linalg.cholesky(root[:, :size])) @ residuals
        pulls = (pulls / np.maximum(pulls.std((0, 1)), 1e-300)).reshape(len(U), -1)
        leaf = self.min_samples_leaf or max(2, round(len(U) ** (1 / 3) / 2))
        member = np.unique(cluster, return_inverse=True)[1]
        threshold = np.sqrt(1.5 * np.log(U.terms.shape[1] + 1))
        # Choosing splits is the costly part, so by default a large table gives more of its rows to the leaves.
        split_share = 0.5 if self.min_samples_leaf else 0.5 * min(1, (len(U) / 1_000) ** -0.3)

        def honest_tree(half: Array, rng: np.random.Generator) -> HonestTree:
            role = np.zeros(member.max() + 1, int)
            role[rng.permutation(half)] = 1 + (np.arange(len(half)) >= np.ceil(split_share * len(half)))
            splits, fills = np.flatnonzero(role[member] == 1), np.flatnonzero(role[member] == 2)
            kept, direction = _index(U.terms, pulls, role[member] != 2, threshold)
            tree = DecisionTreeRegressor(
                min_samples_leaf=leaf, max_features=self.max_features, random_state=rng.integers(2**31)
            )
            with config_context(skip_parameter_validation=True):
                tree.fit(U.with_index(kept, direction, splits), pulls[splits].astype("f4"), check_input=False)
            leaves = tree.apply(U.with_index(kept, direction, fills), check_input=False)
            sizes = np.maximum(np.bincount(leaves, minlength=tree.tree_.node_count), 1)
            return HonestTree(kept, direction, tree, _totals(leaves, len(sizes), moments[fills]) / sizes[:, None, None])

        def bag(number: int) -> list[HonestTree]:
            rng = np.random.default_rng([folds.seed, number])
            half = rng.permutation(member.max() + 1)[: (member.max() + 3) // 2]
            return [honest_tree(half, rng) for _ in range(BAG)]

        return [tree for trees in folds.map(bag, range(self.bags)) for tree in trees]


def _index(terms: Array, pulls: Array, rows: Array, threshold: float) -> tuple[Array, Array]:
    """The terms that stand out on these rows, and their combination that best predicts the pulls."""
    cross = terms.T @ (pulls * rows[:, None])
    strength = np.abs(cross / np.linalg.norm(pulls[rows] + 1e-12, axis=0)).max(1)
    kept = np.argsort(-strength)[: np.clip(np.sum(strength > threshold), 1, 40)]
    V = terms[:, kept][rows]
    slopes = np.linalg.solve(V.T @ V + 0.02 * len(V) * np.eye(len(kept)), cross[kept])
    return kept, np.linalg.svd(slopes, full_matrices=False)[0][:, 0]


def _totals(group: Array, count: int, matrices: Array) -> Array:
    """The sum of the matrices in each group."""
    return (summing(group, count) @ matrices.reshape(len(group), -1)).reshape(count, *matrices.shape[1:])
