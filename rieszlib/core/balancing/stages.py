"""The balancing step on a stage's stacked rows."""

import numpy as np

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.balancing.space import KernelSpace
from rieszlib.core.balancing.step import Features, balanced
from rieszlib.core.masses import Masses
from rieszlib.core.nuisances import Fitted, Nuisance, OutcomeRegression
from rieszlib.core.sampling.design import Sampling

ROUNDING_ERROR = 1e-9


class Balancer:
    """It fits its kernel to the outcome of a stage's regression g, less any fixed effects."""

    def __init__(self, g: Fitted, sampling: Sampling) -> None:
        regression, stage, rows = g.nuisance, g.nuisance.stage, g.nuisance.rows
        assert isinstance(regression, OutcomeRegression)
        self.residual = rows.on_observed(stage.residual(regression.outcome, g.held_out))
        regression = Absorber(stage, sampling).without_effects(regression)
        self.outcome = rows.on_observed(regression.outcome)
        marked = Masses.of(stage).marked_in(stage)
        X, is_treatment = marked.rows.X, marked.regressors.is_treatment
        if stage.dose_scale and not stage.has_arms:
            X = X.copy("F")
            X[:, is_treatment.argmax()] = stage.dose_scale(rows.X[:, is_treatment.argmax()])
        is_known, clusters = rows.on_observed(stage.has_outcome) > 0, sampling.cluster_labels
        space = KernelSpace(X, is_treatment, is_known, self.outcome[is_known, None], clusters[stage.has_outcome])
        self.features = Features(space, clusters, lambda index: space(X[index]))

    def __call__(self, representer: Nuisance, alpha: Array, support: Array | bool = True) -> Array:
        """α moves only on the stacked rows in its ``support``."""
        may_move = support & _is_uncertain(representer, alpha)
        return balanced(self.features, representer, alpha, self.outcome, self.residual, may_move)


def _is_uncertain(representer: Nuisance, alpha: Array) -> Array:
    """All rows but those outside the target, and those of an arm with known weights, as the treated in an ATT."""
    stage = representer.stage
    if not stage.has_arms:
        return np.ones(len(alpha), bool)
    is_off = np.abs(representer.imbalance(alpha)) > ROUNDING_ERROR * np.abs(representer.C)
    return np.isin(stage.arm, stage.arm[is_off]) & ((alpha != 0) | (representer.C != 0))
