"""The direct and the indirect effect, each as two stages.

θ(a, b) is the mean outcome at treatment a, with the mediators that treatment b would bring. One arm is the reference,
whose mediators the direct effect holds fixed. With the control arm as the reference:

    direct   = θ(1, 0) − θ(0, 0)       stage 1 sets A = 0, and stage 2 contrasts the arms
    indirect = θ(1, 1) − θ(1, 0)       stage 1 contrasts the arms, and stage 2 sets A = 1

Each regresses its own contrast, which is steadier than a difference of regressions. The representer of θ(1, 0) is
1 / P(A = 0 | X) times the odds P(A = 0 | M, X) / P(A = 1 | M, X), so no density is fitted. Only stage 1 is
balanced: in simulations, balancing stage 2 as well added both noise and bias to the indirect effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import call
from typing import Any

import numpy as np

from rieszlib._types import Array, Column
from rieszlib.core.absorbing import Absorber
from rieszlib.core.balancing.stages import Balancer
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.passes import forward_pass
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.stages import Stage, Target, mean_share
from rieszlib.estimands import ATE, ATT, Estimand
from rieszlib.estimation.analysis import Repeat
from rieszlib.estimation.estimators import scores
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.mechanisms.donors import Intermediates
from rieszlib.estimation.routes import Separate
from rieszlib.estimation.stages import terms_of
from rieszlib.estimation.thin_overlap import Inflation
from rieszlib.inference.stage_fit import StageFit
from rieszlib.learners.inverse_propensity.selection import floor_for_chance

PARTS = ("direct", "indirect", "total")


@dataclass(frozen=True, eq=False)
class Mechanism:
    inputs: Inputs
    contrast: ATE  # bound
    mediators: Sequence[Column]
    intermediates: Sequence[Column]  # confounders of the mediators that the treatment affects
    reference_sign: int  # of the reference arm in the contrast

    def _stage(self, estimand: Estimand, also: Sequence[Column], has_outcome: Array | None = None) -> Stage:
        data = self.inputs.data
        known = np.ones(len(data), bool) if has_outcome is None else has_outcome
        return Stage.build(data, [*also, *self.inputs.covariates], terms_of(estimand, data, 0), known, estimand)

    @cached_property
    def of_covariates(self) -> Stage:
        return self._stage(self.contrast, [])

    @cached_property
    def of_outcome(self) -> Stage:
        return self._stage(self.contrast, [*self.intermediates, *self.mediators], self.inputs.has_outcome)

    @cached_property
    def of_mediators(self) -> Stage:
        """Its representer, on the other arm, is the odds of the reference arm."""
        reference, other = (self.contrast.treated, self.contrast.control)[:: self.reference_sign]
        return self._stage(ATT(self.contrast.treatment, reference, other), self.mediators)

    def level(self, sign: int) -> Any:
        return self.contrast.treated if sign > 0 else self.contrast.control


def fit_parts(mechanism: Mechanism, learners: Separate, split: Split) -> dict[str, Repeat]:
    first, second, sampling = mechanism.of_covariates, mechanism.of_outcome, mechanism.inputs.sampling
    weights, y, reference = sampling.weights, mechanism.inputs.y, mechanism.reference_sign

    def regress(stage: Stage, outcome: Array) -> Fitted:
        return learners.regression.cross_fit(OutcomeRegression.of(stage, weights, outcome), split.for_g)

    def represent(stage: Stage) -> Fitted:
        return learners.riesz.cross_fit(Representer.first(stage, weights), split.for_alpha)

    tasks = [partial(regress, second, y), partial(represent, first), partial(represent, mechanism.of_mediators)]
    g, alpha, odds = split.for_g.map(call, tasks)

    # For each unit, the weight that it would have in each arm; and in the other arm, with the reference's mediators.
    own = {sign: sign * _in_arm(first, alpha.held_out, sign) for sign in (1, -1)}
    crossed = (
        -own[reference] * mean_share(odds.nuisance.stage, weights) * _in_arm(mechanism.of_mediators, odds.held_out, -1)
    )
    in_stage_two = {  # by part, and by the arm's sign
        "direct": {reference: reference * own[reference], -reference: -reference * crossed},
        "indirect": {reference: 0 * crossed, -reference: reference * (crossed - own[-reference])},
    }
    factor = np.ones(len(second.rows))
    if not second.has_outcome.all():
        seen = regress(replace(second, has_outcome=np.ones(second.n, bool)), second.has_outcome.astype(float)).held_out
        factor /= np.maximum(seen, floor_for_chance(second.has_outcome.mean(), second.n))
    intermediates = None
    if mechanism.intermediates:
        roles = mechanism.intermediates, mechanism.mediators, {sign: mechanism.level(sign) for sign in (1, -1)}
        intermediates = Intermediates.fitted(first, second, *roles, weights, learners, split)
        factor *= intermediates.ratio

    def fit_part(part: str) -> Repeat:
        stages = [_one_arm(first, reference), second] if part == "direct" else [first, _one_arm(second, -reference)]
        if intermediates:  # stage 2's functional is then an average over donors, which stands in its offset
            stages[1] = intermediates.averaged(stages[1], g)
        pseudo_outcome = stages[1].pseudo_outcome(g.held_out)
        regressions = [regress(first, pseudo_outcome), g]

        def fit_representer(representer: Representer) -> Fitted:
            if representer.is_first:
                values = alpha.held_out * (reference * (_signs(first) == reference) if part == "direct" else 1)
                if learners.is_default_riesz:
                    values = Balancer(first, pseudo_outcome, split.for_g.seed)(representer, values)
                return Fitted.of_values(representer, values)
            by_sign = in_stage_two[part]
            values = factor * sum((_signs(second) == sign) * by_sign[sign][second.rows.unit] for sign in by_sign)
            return Fitted.of_values(representer, values)

        target = Target(stages, y, weights)
        representers = forward_pass(target, fit_representer)
        absorbers = {stage: Absorber(stage, sampling) for stage in stages}
        found = scores(target, regressions, representers, absorbers, [Inflation(), Inflation()])
        if intermediates:
            found = found.corrected(intermediates.correction(part, reference, own, g))
        fits = [
            StageFit.of_values(*each)
            for each in zip(stages, (f.held_out for f in regressions), (f.held_out for f in representers), strict=True)
        ]
        return Repeat(found, fits, alpha.held_out, [*alpha.notes, *odds.notes, *g.notes])

    direct, indirect = split.for_g.map(fit_part, PARTS[:2])
    total = replace(direct, scores=direct.scores.plus(indirect.scores), stages=[])
    return dict(zip(PARTS, (direct, indirect, total), strict=True))


def _signs(stage: Stage) -> Array:
    """For each stacked row of a contrast: 1 in the treated arm, −1 in the control arm, and 0 in any other."""
    return np.sign(np.bincount(stage.arm, stage.point_weights))[stage.arm]


def _in_arm(stage: Stage, values: Array, sign: int) -> Array:
    """For each unit, its stacked row's value in one arm of a contrast."""
    return np.bincount(stage.rows.unit, values * (_signs(stage) == sign), stage.n)


def _one_arm(stage: Stage, sign: int) -> Stage:
    """From a contrast to the mean in one of its arms."""
    return replace(stage, point_weights=np.maximum(sign * stage.point_weights, 0), estimand=None)
