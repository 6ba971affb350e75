"""Growing the honest trees of a `MomentForest`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sklearn  # which loads its slow tree module only when that is used
from sklearn import config_context

from rieszlib._types import TINY, Array
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.sampling.splitting import SEEDS
from rieszlib.data.grouping import summing
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.moment_forest.local_moments import (
    BAG,
    Covariates,
    HonestTree,
    LocalBasis,
    LocalMoments,
    SparseIndex,
)
from rieszlib.learners.problem import Problem

MAX_BASIS = 30  # each leaf holds a matrix of its square
MAX_INDEX_TERMS = 40  # more would only add noise to one direction
INDEX_RIDGE = 0.02  # of a standardised term's variance: curves and products are nearly collinear
# Choosing splits is the costly part, so past so many units, a tree gives a growing share of its rows to its leaves.
EVEN_SPLIT_UP_TO, SPLIT_DECAY = 1_000, -0.3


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
        U = basis.covariates(problem.sites.take(first))
        cluster = problem.folds.cluster[units]

        forests, priors = [], []
        for train in problem.folds.train[:, units]:
            prior = moments[train].mean(0) + 1e-9 * np.eye(*moments.shape[1:])  # solvable, even with an empty arm
            forests.append(self._forest(U.take(train), moments[train], prior, cluster[train], problem.folds))
            priors.append(prior)
        return LocalMoments(basis, forests, priors)

    def _forest(self, U: Covariates, moments: Array, prior: Array, cluster: Array, folds: Folds) -> list[HonestTree]:
        pseudo_outcomes = _pseudo_outcomes(moments, prior)
        leaf = self.min_samples_leaf or max(2, round(len(U) ** (1 / 3) / 2))
        clusters, cluster = np.unique(cluster, return_inverse=True)
        split_share = 0.5 if self.min_samples_leaf else 0.5 * min(1, (len(U) / EVEN_SPLIT_UP_TO) ** SPLIT_DECAY)

        def in_clusters(chosen: Array) -> Array:
            is_chosen = np.zeros(len(clusters), bool)
            is_chosen[chosen] = True
            return is_chosen[cluster]

        def honest_tree(half: Array, rng: np.random.Generator) -> HonestTree:
            n_splitting = int(np.ceil(split_share * len(half)))
            splits, fills = map(in_clusters, np.split(rng.permutation(half), [n_splitting]))
            index = _sparse_index(U.terms, pseudo_outcomes, ~fills)
            X = U.with_index(index)
            tree = sklearn.tree.DecisionTreeRegressor(
                min_samples_leaf=leaf, max_features=self.max_features, random_state=rng.integers(SEEDS)
            )
            with config_context(skip_parameter_validation=True):
                tree.fit(X[splits], pseudo_outcomes[splits].astype("f4"), check_input=False)
            leaves = tree.apply(X[fills], check_input=False)
            sizes = np.maximum(np.bincount(leaves, minlength=tree.tree_.node_count), 1)
            return HonestTree(index, tree, _totals(leaves, len(sizes), moments[fills]) / sizes[:, None, None])

        def bag(number: int) -> list[HonestTree]:
            rng = np.random.default_rng([folds.seed, number])
            half = rng.permutation(len(clusters))[: len(clusters) // 2 + 1]
            return [honest_tree(half, rng) for _ in range(BAG)]

        return [tree for trees in folds.map(bag, range(self.bags)) for tree in trees]


def _pseudo_outcomes(moments: Array, prior: Array) -> Array:
    """Each unit's pull on the whole sample's solution, scaled so that a split's gain is its drop in loss."""
    size = len(prior)
    J, M = prior[:, :size], prior[:, size:]
    residuals = moments[..., size:] - moments[..., :size] @ np.linalg.solve(J, M)
    pulls = np.linalg.inv(np.linalg.cholesky(J)) @ residuals
    return (pulls / np.maximum(pulls.std((0, 1)), TINY)).reshape(len(moments), -1)


def _sparse_index(terms: Array, pseudo_outcomes: Array, among: Array) -> SparseIndex:
    """The terms that stand out on some units, and their combination that best predicts the pseudo-outcomes."""
    cross = terms.T @ (pseudo_outcomes * among[:, None])
    z = np.abs(cross / np.linalg.norm(pseudo_outcomes[among] + 1e-12, axis=0)).max(1)
    threshold = np.sqrt(1.5 * np.log(terms.shape[1] + 1))  # a little under the largest z that chance gives
    kept = np.argsort(-z)[: np.clip(np.sum(z > threshold), 1, MAX_INDEX_TERMS)]
    V = terms[:, kept][among]
    slopes = np.linalg.solve(V.T @ V + INDEX_RIDGE * len(V) * np.eye(len(kept)), cross[kept])
    return SparseIndex(kept, np.linalg.svd(slopes, full_matrices=False)[0][:, 0])


def _totals(group: Array, count: int, matrices: Array) -> Array:
    """The sum of the matrices in each group."""
    return (summing(group, count) @ matrices.reshape(len(group), -1)).reshape(count, *matrices.shape[1:])
