"""Each arm's mean, from the fit of their difference.

The representer of a contrast is the treated arm's on its rows, and minus the control arm's on those. So one g and one
α serve both means, and their difference is the effect exactly.
"""

from dataclasses import replace

import numpy as np

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.nuisances import Fitted, Representer
from rieszlib.core.stages import Target
from rieszlib.estimands import ATE, Estimand, OddsRatio, RiskRatio
from rieszlib.estimation.estimators import scores
from rieszlib.estimation.thin_overlap import Inflation
from rieszlib.inference.risks import Measure
from rieszlib.inference.scores import Arms, Scores


def measure_of(estimand: Estimand) -> Measure:
    if isinstance(estimand, RiskRatio):
        return Measure.ODDS_RATIO if isinstance(estimand, OddsRatio) else Measure.RISK_RATIO
    return Measure.DIFFERENCE


def contrasts_risks(target: Target) -> bool:
    """Whether the target is a difference between two arms, in an outcome of 0 and 1."""
    if len(target.stages) > 1 or not isinstance(target.stages[0].estimand, ATE):
        return False
    return is_zero_or_one(target.outcome)


def is_zero_or_one(outcome: Array) -> bool:
    return bool(np.isin(outcome[~np.isnan(outcome)], (0, 1)).all())


def arm_scores(target: Target, g: Fitted, alpha: Fitted, absorber: Absorber, inflation: Inflation) -> Arms:
    (stage,) = target.stages

    def of_arm(sign: int) -> Scores:
        factor = sign * (stage.arm == stage.arm[np.argmax(sign * stage.point_weights)])
        own_stage = replace(stage, point_weights=factor * stage.point_weights)
        own_alpha = Fitted.of_values(Representer.first(own_stage, target.weights), factor * alpha.held_out)
        return scores(replace(target, stages=[own_stage]), [g], [own_alpha], {own_stage: absorber}, [inflation])

    return Arms(treated=of_arm(1), control=of_arm(-1))
