"""A random forest on the observed rows and the evaluation points, grown by xgboost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import TINY, Array
from rieszlib.core.losses import Loss
from rieszlib.core.nuisances import Model
from rieszlib.core.rows import StackedRows
from rieszlib.estimands import Estimand
from rieszlib.learners.parts import LossLearner
from rieszlib.learners.problem import Problem
from rieszlib.learners.trees.growing import Trees
from rieszlib.settings import require

BINS, MAX_DEPTH = 64, 16  # the mean of many trees smooths coarse bins, and the least leaf ends a tree before its depth
COLUMN_SHARE, COLUMN_SHARE_OF_DOSE = 0.5, 0.8  # a dose's splits gain only beside the right covariate
MIN_COLUMNS = 3  # on offer at each split
LEAF, LEAF_OF_RATIO = 0.15, 0.4  # times the root of the rows; a ratio's leaf needs both rows and points
MAX_RATIO = 1e3  # for a leaf with points and no rows


@dataclass(frozen=True, eq=False)
class ForestIndex:
    trees: Model
    means: Array  # for each fold
    loss: Loss

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        value = self.means[which] + self.trees(rows, which)
        if self.loss.for_ratios:  # from ΣC / Σ(C + D)
            value = value / np.maximum(1 - value, 1 / MAX_RATIO)
        return self.loss.eta(value)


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
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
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
        share = self.max_features
        if share is None:
            share = COLUMN_SHARE_OF_DOSE if problem.sites.is_paired else COLUMN_SHARE
        require(self, n_estimators=self.n_estimators >= 1, max_features=0 < share <= 1)
        require(self, min_samples_leaf=self.min_samples_leaf is None or self.min_samples_leaf >= 1)

        # Scaled so that an average row has mass 1.
        mass = problem.D + problem.C if problem.loss.for_ratios else problem.D
        scale = np.count_nonzero(mass) / mass.sum()
        mass, C = scale * mass, scale * problem.C
        means = problem.train @ C / (problem.train @ mass)
        trees = Trees(
            problem,
            max_bin=BINS,
            eta=1 / self.n_estimators,
            max_depth=MAX_DEPTH,
            min_child_weight=self.min_samples_leaf or np.sqrt(np.count_nonzero(mass)) * _leaf_factor(problem, C),
            reg_lambda=0,
            colsample_bynode=max(share, min(1, MIN_COLUMNS / problem.sites.X.shape[1])),
        )

        def grow(k: int) -> None:
            rng = np.random.default_rng([problem.folds.seed, k])
            for tree in range(self.n_estimators):
                in_half = rng.random(len(problem.folds.cluster)) < 0.5
                drawn = problem.train[k] & in_half[problem.sites.unit]
                trees.grow(k, tree, drawn * (means[k] * mass - C), drawn * mass)

        problem.folds.map(grow, problem.every_fold)
        return ForestIndex(trees.finish(self.n_estimators), means, problem.loss)


def _leaf_factor(problem: Problem, C: Array) -> float:
    if not problem.sites.is_paired:
        return LEAF_OF_RATIO if problem.loss.for_ratios else LEAF
    # A point beside its own row says little, and down to half as much if the weights cancel, as for a slope.
    gross, net = np.abs(C).sum(), np.abs(problem.sites.by_unit @ C).sum()
    return gross / max(net, gross / 2, TINY)
