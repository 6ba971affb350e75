"""A random forest on the observed rows and the evaluation points, grown by xgboost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.learners.base import Model, require
from rieszlib.learners.parts import LossLearner, Problem
from rieszlib.learners.trees import Trees
from rieszlib.losses import Loss
from rieszlib.rows import Sites


@dataclass(frozen=True)
class ForestScores:
    trees: Model
    means: Array
    loss: Loss

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        value = self.means[which] + self.trees(sites, which)
        return self.loss.eta(value / np.maximum(1 - value, 1e-3) if self.loss.for_ratios else value)


class RieszForest(LossLearner):
    """A forest that serves every estimand with no configuration. Each tree sees half of the units.

    Every Bregman loss has the same best constant for a leaf, ΣC / ΣD. So the loss sets only the range
    of α and, for a density ratio, that splits are scored on the steadier scale ΣC / Σ(C + D).

    Parameters
    ----------
    min_samples_leaf
        By default it grows with the number of rows.
    max_features
        The share of the columns that each split may choose from. By default a half, or 0.8 for a dose.

    Examples
    --------
    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.RieszForest(rl.ATE("a")).fit(design.Z)
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
    True
    """

    _tuning_folds = 0

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        n_estimators: int = 100,
        min_samples_leaf: int | None = None,
        max_features: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state

    def _solve(self, problem: Problem) -> Model:
        share = (0.8 if problem.paired else 0.5) if self.max_features is None else self.max_features
        require(self, n_estimators=self.n_estimators >= 1, max_features=0 < share <= 1)
        require(self, min_samples_leaf=self.min_samples_leaf is None or self.min_samples_leaf >= 1)
        mass = problem.D + problem.C if problem.loss.for_ratios else problem.D
        scale = np.count_nonzero(mass) / mass.sum()
        mass, C = scale * mass, scale * problem.C
        means = problem.train @ C / (problem.train @ mass)
        count = np.count_nonzero(mass)
        # A point beside its own row says little, and less if the weights cancel, as for a slope.
        cancelling = np.abs(C).sum() / max(np.abs(problem.by_unit @ C).sum(), 0.5 * np.abs(C).sum(), 1e-300)
        leaf = self.min_samples_leaf or np.sqrt(count) * (
            cancelling if problem.paired else 0.4 if problem.loss.for_ratios else 0.15
        )
        trees = Trees(
            problem,
            max_bin=64,
            eta=1 / self.n_estimators,
            max_depth=16,
            min_child_weight=leaf,
            reg_lambda=0,
            colsample_bynode=max(share, min(1, 3 / problem.sites.X.shape[1])),
        )

        def grow(k: int) -> None:
            rng = np.random.default_rng([problem.folds.seed, k])
            for tree in range(self.n_estimators):
                drawn = problem.train[k] & (rng.random(len(problem.folds.cluster)) < 0.5)[problem.sites.unit]
                trees.grow(k, tree, drawn * (means[k] * mass - C), drawn * mass)

        problem.folds.map(grow, range(len(problem.folds)))
        return ForestScores(trees.finish(self.n_estimators), means, problem.loss)
