"""The balancing step on a stage's stacked rows."""

import numpy as np

from rieszlib._types import Array
from rieszlib.core.balancing.space import KernelSpace
from rieszlib.core.balancing.step import balanced
from rieszlib.core.nuisances import Nuisance
from rieszlib.core.stages import Stage
from rieszlib.data.grouping import group_means

MIN_ROWS = 20  # with fewer, an arm's weights are only scaled


class Balancer:
    """It fits its kernel to the ``outcome`` that the stage regresses. Each arm is balanced apart, in the covariates."""

    def __init__(self, stage: Stage, outcome: Array, seed: int) -> None:
        self.stage, rows = stage, stage.rows
        self.outcome = rows.on_observed(np.where(stage.has_outcome, outcome, 0.0))
        self.columns = ~stage.regressors.is_treatment if stage.has_arms else slice(None)
        X, known = rows.observed.X[:, self.columns], stage.has_outcome
        arm = np.unique(stage.arm[rows.is_observed][known], return_inverse=True)[1]
        within_arms = outcome[known] - group_means(outcome[known], arm)[arm, 0]
        can_learn = known.sum() >= MIN_ROWS and np.ptp(X, axis=0).any() and within_arms.any()
        self.space = KernelSpace(X, known, within_arms[:, None], seed) if can_learn else None

    def __call__(self, representer: Nuisance, alpha: Array, support: Array | bool = True) -> Array:
        """α stays zero on the stacked rows outside its ``support``."""
        alpha, rows = alpha.copy(), self.stage.rows
        for arm in np.unique(self.stage.arm[representer.C != 0]):
            inside = np.flatnonzero((self.stage.arm == arm) & support)
            D, C = representer.D[inside], representer.C[inside]
            if self.space and np.count_nonzero(D) >= MIN_ROWS:
                features = self.space(rows.X[inside][:, self.columns])
                alpha[inside] = balanced(features, D, C, alpha[inside], self.outcome[inside])
            elif D.any():
                alpha[inside] += (C.sum() - D @ alpha[inside]) / D.sum()
        return alpha
