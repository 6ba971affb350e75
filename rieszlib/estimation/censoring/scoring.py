"""The scores of a risk or a restricted mean, at any time up to the horizon, from one set of fits."""

from dataclasses import dataclass, replace
from typing import Self

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.balancing.stages import Balancer
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.stages import Stage, Target
from rieszlib.estimation.arms import ArmFits
from rieszlib.estimation.censoring.follow_up import FollowUp
from rieszlib.estimation.censoring.outcomes import Hazards
from rieszlib.estimation.checks.separation import refuse_separation
from rieszlib.estimation.estimators import scores
from rieszlib.estimation.routes import Separate
from rieszlib.inference.scores import Arms, Scores

MEASURES = ("risk", "survival", "rmst")


@dataclass(frozen=True, eq=False)
class SurvivalFit:
    """That of one split into folds. One α and one model of each hazard serve every time."""

    stage: Stage
    sampling: Sampling
    hazards: Hazards
    alpha: Fitted
    notes: list[str]

    @classmethod
    def of(
        cls, follow_up: FollowUp, stage: Stage, sampling: Sampling, learners: Separate, split: Split, measure: str
    ) -> Self:
        representer = Representer.first(stage, sampling.weights)
        hazards = Hazards.fitted(follow_up, stage, sampling.weights, learners.regression, split)
        alpha = learners.riesz.cross_fit(representer, split.for_alpha)
        if learners.balances:
            refuse_separation(representer, alpha.held_out)
            outcome, g, _ = hazards.uncensored(follow_up.horizon, measure == "rmst")
            regression = Fitted.of_values(OutcomeRegression.of(stage, sampling.weights, outcome), g)
            alpha = alpha.balanced(Balancer(regression, sampling)(representer, alpha.held_out))
        return cls(stage, sampling, hazards, alpha, [*alpha.notes, *hazards.notes()])

    def at(self, time: float, measure: str) -> tuple[Scores, Array]:
        """With g on the stacked rows."""
        outcome, g, events = self.hazards.uncensored(time, counts_time=measure == "rmst")
        if measure != "risk":
            whole = time if measure == "rmst" else 1.0
            outcome, g, events = whole - outcome, whole - g, events and events.times(-1)

        stage, weights = self.stage, self.sampling.weights
        target, absorber = Target([stage], outcome, weights), Absorber(stage, self.sampling)
        regression = Fitted.of_values(OutcomeRegression.of(stage, weights, outcome), g)
        found = scores(target, [regression], [self.alpha], {stage: absorber})
        if arms := ArmFits(target, regression, self.alpha, absorber).of_contrast(measure == "risk"):
            arms = Arms(replace(arms.treated, events=events), replace(arms.control, events=events), arms.are_risks)
        return replace(found, events=events, arms=arms), g
