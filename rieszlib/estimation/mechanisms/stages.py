"""The regressors that a mediation needs, each as the stage of a contrast between the two arms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rieszlib._types import Array, Column
from rieszlib.core.stages import Stage
from rieszlib.estimands import ATE, ATT, Estimand
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.stages import terms_of

SIGNS = (1, -1)  # of the treated arm and the control arm


@dataclass(frozen=True, eq=False)
class Mechanism:
    inputs: Inputs
    contrast: ATE  # bound
    mediators: Sequence[Column]
    intermediates: Sequence[Column]  # confounders of the mediators that the treatment affects
    has_mediators: Array  # whether a row has them all, and the intermediates. The others' are filled in, and unused.
    reference: int  # the sign of the arm whose mediators the direct effect holds fixed

    def _stage(self, estimand: Estimand, also: Sequence[Column], has_outcome: Array) -> Stage:
        data = self.inputs.data
        return Stage.build(data, [*also, *self.inputs.covariates], terms_of(estimand, data, 0), has_outcome, estimand)

    @cached_property
    def of_covariates(self) -> Stage:
        return self._stage(self.contrast, [], self.has_mediators)

    @cached_property
    def of_outcome(self) -> Stage:
        return self._stage(self.contrast, [*self.intermediates, *self.mediators], self.inputs.has_outcome)

    @cached_property
    def of_mediators(self) -> Stage:
        """Its representer, on the other arm, is the odds of the reference arm."""
        on_reference = ATT(self.contrast.treatment, self.level(self.reference), self.level(-self.reference))
        return self._stage(on_reference, self.mediators, np.ones_like(self.has_mediators))

    @cached_property
    def weights_with_mediators(self) -> Array:
        weights = self.inputs.sampling.weights * self.has_mediators
        return weights / weights.mean()

    def level(self, sign: int) -> Any:
        return self.contrast.treated if sign > 0 else self.contrast.control

    def members(self, sign: int) -> Array:
        """An arm's units that have their mediators."""
        return self.has_mediators & (self.inputs.data[self.contrast.treatment] == self.level(sign)).to_numpy(bool)


def signs(stage: Stage) -> Array:
    """For each stacked row of a contrast: 1 in the treated arm, −1 in the control arm, and 0 in any other."""
    return np.sign(np.bincount(stage.arm, stage.point_weights))[stage.arm]


def in_arm(stage: Stage, values: Array, sign: int) -> Array:
    """For each unit, its stacked row's value in one arm of a contrast."""
    return np.bincount(stage.rows.unit, values * (signs(stage) == sign), stage.n)


def one_arm(stage: Stage, sign: int) -> Stage:
    """From a contrast to the mean in one of its arms."""
    return replace(stage, point_weights=np.maximum(sign * stage.point_weights, 0), estimand=None)
