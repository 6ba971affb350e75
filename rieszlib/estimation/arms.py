"""Each arm's mean, from the fit of their difference.

The representer of a contrast is the treated arm's on its rows, and minus the control arm's on those. So one g and one
α serve both means, and their difference is the effect exactly.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.nuisances import Fitted, Representer
from rieszlib.core.stages import Stage, Target
from rieszlib.estimands import ATE, Estimand, OddsRatio, RiskRatio
from rieszlib.estimation.estimators import scores
from rieszlib.inference.risks import Measure
from rieszlib.inference.scores import Arms, Scores


def measure_of(estimand: Estimand) -> Measure:
    if isinstance(estimand, RiskRatio):
        return Measure.ODDS_RATIO if isinstance(estimand, OddsRatio) else Measure.RISK_RATIO
    return Measure.DIFFERENCE


def is_zero_or_one(outcome: Array) -> bool:
    return bool(np.isin(outcome[~np.isnan(outcome)], (0, 1)).all())


@dataclass(frozen=True, eq=False)
class ArmFits:
    """Of a target with one stage, whose points lie in several arms."""

    target: Target
    g: Fitted
    alpha: Fitted
    absorber: Absorber

    def restricted(self, factors: Mapping[int, int]) -> tuple[Stage, Fitted]:
        """The stage and its α, with the points of some arms multiplied by a factor, and the others left out."""
        (stage,) = self.target.stages
        factor = sum(value * (stage.arm == arm) for arm, value in factors.items())
        own = replace(stage, point_weights=factor * stage.point_weights)
        alpha = Fitted.of_values(Representer.first(own, self.target.weights), factor * self.alpha.unbalanced)
        return own, alpha.balanced(factor * self.alpha.held_out) if self.alpha.is_balanced else alpha

    def scores(self, factors: Mapping[int, int]) -> Scores:
        stage, alpha = self.restricted(factors)
        return scores(replace(self.target, stages=[stage]), [self.g], [alpha], {stage: self.absorber})

    def of_contrast(self, are_risks: bool) -> Arms | None:
        """None, unless the target is a difference between two arms."""
        (stage,) = self.target.stages
        if not isinstance(stage.estimand, ATE):
            return None
        treated, control = (int(stage.arm[np.argmax(sign * stage.point_weights)]) for sign in (1, -1))
        return Arms(self.scores({treated: 1}), self.scores({control: -1}), are_risks)
