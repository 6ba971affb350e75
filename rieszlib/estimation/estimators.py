"""The four estimators, each as the score at its own g and α."""

from collections.abc import Mapping, Sequence

import numpy as np

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.nuisances import Fitted, OutcomeRegression
from rieszlib.core.passes import backward_pass
from rieszlib.core.score import Correction, score
from rieszlib.core.stages import Stage, Target
from rieszlib.core.targeting import targeted
from rieszlib.data.table import suggest
from rieszlib.estimation.thin_overlap import Inflation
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
    inflations: Sequence[Inflation],
) -> Scores:
    g = [each.held_out for each in regressions]
    alpha = [each.held_out for each in representers]
    no_g = [np.zeros_like(each) for each in g]
    targeted_g = [each.held_out for each in _targeting_pass(target, regressions, alpha, absorbers)]

    one_step = score(target, g, alpha)
    by_method = {
        "plug-in": one_step.plug_in,
        "weighted": score(target, no_g, alpha).value,
        "one-step": one_step.value,
        "tmle": score(target, targeted_g, alpha).value,
    }

    added_error = _disagreement(regressions, representers, target.weights)
    for stage, correction, inflation in zip(target.stages, one_step.corrections, inflations, strict=True):
        added_error += error_beyond_residuals(correction, inflation, absorbers[stage])
    squares = None
    if len(target.stages) == 1:
        squares = Squares.of(one_step.corrections[0], target.share * target.stages[0].m(alpha[0]))
    is_stacked = any(len(each.members) > 1 for each in regressions)
    return Scores(
        by_method,
        target.share,
        one_step.corrections,
        squares,
        added_error,
        events_in(target),
        has_disagreement=is_stacked,
    )


def events_in(target: Target) -> Events | None:
    return Events.in_outcome(np.where(target.stages[-1].has_outcome, target.outcome, np.nan))


def error_beyond_residuals(correction: Correction, inflation: Inflation, absorber: Absorber | None) -> Array:
    """What thin overlap hides, and what fitting fixed effects takes from the residuals."""
    error = (inflation.factor - 1) * correction.value
    if absorber is None:
        return error
    return error + correction.clever_covariate * absorber.shrinkage(correction.residual)


def _targeting_pass(
    target: Target, regressions: Sequence[Fitted], alpha: Sequence[Array], absorbers: Mapping[Stage, Absorber]
) -> list[Fitted]:
    """TMLE: the backward pass again, in which each g is only moved along its α."""

    def fluctuate(regression: OutcomeRegression) -> Fitted:
        t = target.stages.index(regression.stage)
        moved = targeted(regression, regressions[t].as_learned, alpha[t])
        return regressions[t].adjusted(absorbers[regression.stage].with_effects(regression, moved))

    return backward_pass(target, fluctuate)


def _disagreement(regressions: Sequence[Fitted], representers: Sequence[Fitted], weights: Array) -> Array:
    """Per-row noise whose mean has the variance of the estimate over a stack's members.

    Members that predict about equally well and yet give different estimates show a bias that the residuals cannot.
    Each counts by its share of the stack, as in model averaging (Buckland, Burnham and Augustin 1997). Each gap is
    spread over the rows with fixed random signs, so that it is linear in the estimand and reaches groups and contrasts.
    """
    noise, rng = np.zeros(len(weights)), np.random.default_rng(0)
    for g, alpha in zip(regressions, representers, strict=True):
        imbalance = alpha.nuisance.imbalance(alpha.held_out)
        for member in g.members:
            gap = imbalance @ (member.held_out - g.as_learned)
            noise += np.sqrt(member.share) * gap * rng.choice([-1, 1], len(weights))
    return noise / np.linalg.norm(weights)
