"""The four estimators, each as the score at its own g and α."""

from collections.abc import Mapping, Sequence

import numpy as np

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.nuisances import Fitted, OutcomeRegression
from rieszlib.core.passes import backward_pass
from rieszlib.core.score import Correction, score
from rieszlib.core.stages import Stage, Target
from rieszlib.core.targeting import direction_of, targeted
from rieszlib.data.table import suggest
from rieszlib.inference.events import Events
from rieszlib.inference.scores import Scores, Squares

METHODS = ("plug-in", "weighted", "one-step", "tmle")


def require_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. {suggest(method, METHODS)}")


def scores(
    target: Target,
    regressions: Sequence[Fitted],
    representers: Sequence[Fitted],
    absorbers: Mapping[Stage, Absorber],
) -> Scores:
    g = [each.held_out for each in regressions]
    alpha = [each.held_out for each in representers]
    no_g = [np.zeros_like(each) for each in g]
    targeted_g = [each.held_out for each in _targeting_pass(target, regressions, representers, absorbers)]

    one_step = score(target, g, alpha)
    by_method = {
        "plug-in": one_step.plug_in,
        "weighted": score(target, no_g, alpha).value,
        "one-step": one_step.value,
        "tmle": score(target, targeted_g, alpha).value,
    }

    shrinkage = sum(
        shrinkage_of(correction, absorbers[stage])
        for stage, correction in zip(target.stages, one_step.corrections, strict=True)
    )
    squares = None
    if len(target.stages) == 1:
        (stage,), function = target.stages, representers[0].unbalanced
        correction = Correction(stage.clever_covariate(function), one_step.corrections[0].residual)
        squares = Squares.of(correction, target.share * stage.m(function))
    return Scores(by_method, target.share, one_step.corrections, squares, events_in(target), shrinkage)


def events_in(target: Target) -> Events | None:
    return Events.in_outcome(np.where(target.stages[-1].has_outcome, target.outcome, np.nan))


def shrinkage_of(correction: Correction, absorber: Absorber) -> Array:
    """What fitting fixed effects takes from a correction's residuals."""
    return correction.clever_covariate * absorber.shrinkage(correction.residual)


def _targeting_pass(
    target: Target, regressions: Sequence[Fitted], representers: Sequence[Fitted], absorbers: Mapping[Stage, Absorber]
) -> list[Fitted]:
    """TMLE: the backward pass again, in which each g is only moved along its α."""

    def fluctuate(regression: OutcomeRegression) -> Fitted:
        t = target.stages.index(regression.stage)
        moved = targeted(regression, regressions[t].as_learned, representers[t].held_out, direction_of(representers[t]))
        return regressions[t].adjusted(absorbers[regression.stage].with_effects(regression, moved))

    return backward_pass(target, fluctuate)
