"""The direct and the indirect effect, each as two stages.

θ(a, b) is the mean outcome at treatment a, with the mediators that treatment b would bring. One arm is the reference,
whose mediators the direct effect holds fixed. With the control arm as the reference:

    direct   = θ(1, 0) − θ(0, 0)       stage 1 sets A = 0, and stage 2 contrasts the arms
    indirect = θ(1, 1) − θ(1, 0)       stage 1 contrasts the arms, and stage 2 sets A = 1

Each regresses its own contrast, which is steadier than a difference of regressions. The representer of θ(1, 0) is
1 / P(A = 0 | X) times the odds P(A = 0 | M, X) / P(A = 1 | M, X), so no density is fitted. Only stage 1 is
balanced: in simulations, balancing stage 2 as well added both noise and bias to the indirect effect.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import call
from typing import Self

import numpy as np

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.balancing.stages import Balancer
from rieszlib.core.diagnostics import THIN_SHARE, spread_of_weights
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.passes import forward_pass
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.stages import Target, mean_share
from rieszlib.estimation.analysis import Repeat
from rieszlib.estimation.estimators import scores
from rieszlib.estimation.mechanisms.donors import Intermediates
from rieszlib.estimation.mechanisms.stages import SIGNS, Mechanism, in_arm, one_arm, signs
from rieszlib.estimation.routes import Separate
from rieszlib.inference.stage_fit import StageFit
from rieszlib.learners.inverse_propensity.selection import floor_for_chance

PARTS = ("direct", "indirect", "total")


def fit_parts(mechanism: Mechanism, learners: Separate, split: Split) -> dict[str, Repeat]:
    shared = SharedFits.of(mechanism, learners, split)
    direct, indirect = split.for_g.map(shared.part, (True, False))
    total = replace(direct, scores=direct.scores.plus(indirect.scores), stages=[])
    return dict(zip(PARTS, (direct, indirect, total), strict=True))


@dataclass(frozen=True, eq=False)
class SharedFits:
    """Those that both parts need, on one split into folds."""

    mechanism: Mechanism
    learners: Separate
    split: Split
    g: Fitted  # of the outcome
    alpha: Fitted  # of the contrast, given the covariates
    odds: Fitted  # of the reference arm, given the mediators too
    chance_of_outcome: Array  # on stage 2's stacked rows
    intermediates: Intermediates | None

    @classmethod
    def of(cls, mechanism: Mechanism, learners: Separate, split: Split) -> Self:
        second, weights = mechanism.of_outcome, mechanism.inputs.sampling.weights
        tasks = [
            partial(
                learners.regression.cross_fit, OutcomeRegression.of(second, weights, mechanism.inputs.y), split.for_g
            ),
            partial(learners.riesz.cross_fit, Representer.first(mechanism.of_covariates, weights), split.for_alpha),
            partial(
                learners.riesz.cross_fit,
                Representer.first(mechanism.of_mediators, mechanism.weights_with_mediators),
                split.for_alpha,
            ),
        ]
        g, alpha, odds = split.for_g.map(call, tasks)

        chance = np.ones(len(second.rows))
        if not (has_outcome := second.has_outcome[mechanism.has_mediators]).all():
            given_mediators = replace(second, has_outcome=mechanism.has_mediators)
            response = OutcomeRegression.of(given_mediators, weights, second.has_outcome.astype(float))
            learned = learners.regression.cross_fit(response, split.for_alpha).held_out
            chance = np.maximum(learned, floor_for_chance(has_outcome.mean(), len(has_outcome)))
        intermediates = Intermediates.fitted(mechanism, learners, split) if mechanism.intermediates else None
        return cls(mechanism, learners, split, g, alpha, odds, chance, intermediates)

    @cached_property
    def own(self) -> dict[int, Array]:
        """By an arm's sign: the weight that each unit would have in that arm."""
        return {sign: sign * in_arm(self.mechanism.of_covariates, self.alpha.held_out, sign) for sign in SIGNS}

    @cached_property
    def crossed(self) -> Array:
        """The weight that each unit would have in the other arm, to stand for the reference arm's mediators."""
        stage, weights = self.mechanism.of_mediators, self.mechanism.weights_with_mediators
        odds = -mean_share(stage, weights) * in_arm(stage, self.odds.held_out, -1)
        return self.own[self.mechanism.reference] * odds

    def part(self, is_direct: bool) -> Repeat:
        mechanism, sampling = self.mechanism, self.mechanism.inputs.sampling
        first, second, reference = mechanism.of_covariates, mechanism.of_outcome, mechanism.reference
        stages = [one_arm(first, reference), second] if is_direct else [first, one_arm(second, -reference)]
        if self.intermediates:
            stages[1] = self.intermediates.averaged(stages[1], self.g)
        pseudo_outcome = stages[1].pseudo_outcome(self.g.held_out)
        regression = OutcomeRegression.of(first, sampling.weights, pseudo_outcome)
        regressions = [self.learners.regression.cross_fit(regression, self.split.for_g), self.g]

        def fit_representer(representer: Representer) -> Fitted:
            if not representer.is_first:  # in simulations, balancing these too raised the error
                return Fitted.of_values(representer, self._second_alpha(is_direct))
            factor = reference * (signs(first) == reference) if is_direct else 1
            alpha = Fitted.of_values(representer, factor * self.alpha.held_out)
            if not self.learners.balances:
                return alpha
            return alpha.balanced(Balancer(regressions[0], sampling)(representer, alpha.held_out))

        target = Target(stages, mechanism.inputs.y, sampling.weights)
        representers = forward_pass(target, fit_representer)
        absorbers = {stage: Absorber(stage, sampling) for stage in stages}
        found = scores(target, regressions, representers, absorbers)
        if self.intermediates:
            found = found.corrected(self.intermediates.correction(is_direct, self.own, self.g))
        fits = [
            StageFit.of_values(stage, g.held_out, alpha.held_out)
            for stage, g, alpha in zip(stages, regressions, representers, strict=True)
        ]
        return Repeat(found, fits, self.alpha, [*self.alpha.notes, *self.g.notes, *self._on_overlap()])

    def _second_alpha(self, is_direct: bool) -> Array:
        stage, reference = self.mechanism.of_outcome, self.mechanism.reference
        other = -reference
        if is_direct:
            by_sign = {reference: reference * self.own[reference], other: other * self.crossed}
        else:
            by_sign = {other: other * (self.own[other] - self.crossed)}
        alpha = sum((signs(stage) == sign) * weights[stage.rows.unit] for sign, weights in by_sign.items())
        return alpha * (self.intermediates.ratio if self.intermediates else 1) / self.chance_of_outcome

    def _on_overlap(self) -> list[str]:
        inside = self.mechanism.members(-self.mechanism.reference)
        size = spread_of_weights(self.crossed[inside], self.mechanism.inputs.sampling.weights[inside])["effective size"]
        if size >= THIN_SHARE * inside.sum():
            return []
        return [
            f"The arms' mediators overlap little: the {inside.sum():,} rows that stand for the other arm's have an "
            f"effective sample size of {size:,.0f}. So the split into parts rests mostly on the outcome's regression."
        ]
