"""The four estimators, as per-row scores from the values of g and α at the sites."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from rieszlib._types import Array
from rieszlib.estimation.absorbing import Absorber
from rieszlib.inference.events import Events
from rieszlib.inference.scores import Scores
from rieszlib.learners.base import Members
from rieszlib.rows import Rows

METHODS = ("plug-in", "weighted", "one-step", "tmle")


def scores(rows: Rows, g: Array, alpha: Array, widening: float, members: Members, absorber: Absorber) -> Scores:
    """``rows`` is the regression problem. The offset belongs to every estimate."""
    assert rows.outcome is not None
    y, n = rows.outcome, rows.n
    share = np.broadcast_to(rows.terms.share / rows.mean_share, n)
    offset, weight = share * rows.terms.offset, alpha[:n] * rows.observed

    def debiased(g: Array) -> Array:
        return offset + rows.m(g) + weight * (y - g[:n])

    disagreement = _disagreement(rows, g, alpha, members)
    g, g_targeted = (absorber.with_effects(rows, each) for each in (g, targeted(rows, g, alpha)))
    numerators = (offset + rows.m(g), offset + weight * y, debiased(g), debiased(g_targeted))
    residual = np.where(rows.observed, y - g[:n], 0.0)
    events = Events.in_outcome(np.where(rows.observed, y, np.nan))
    unseen = (widening - 1) * weight * residual + weight * absorber.shrinkage(residual) + disagreement
    return Scores(dict(zip(METHODS, numerators, strict=True)), share, weight, rows.m(alpha), residual, unseen, events)


def _disagreement(rows: Rows, g: Array, alpha: Array, members: Members) -> Array:
    """Per-row noise whose mean has the variance of the estimate over a stack's members.

    Members that predict about equally well and yet give different estimates show a bias that the residuals cannot.
    Each counts by its share of the stack, as in model averaging (Buckland, Burnham and Augustin 1997). Each gap is
    spread over the rows with fixed random signs, so that it is linear in the estimand and reaches groups and contrasts.
    """
    imbalance = rows.c * rows.weights[rows.sites.unit] - rows.D * alpha
    noise, rng = np.zeros(rows.n), np.random.default_rng(0)
    for share, values in members:
        noise += np.sqrt(share) * (imbalance @ (values - g)) * rng.choice([-1, 1], rows.n)
    return noise / np.linalg.norm(rows.weights)


def targeted(rows: Rows, g: Array, alpha: Array) -> Array:
    """g moved along α until Σ α(Y − g) is zero: on the logit scale if the outcome is binary or within [0, 1]."""
    assert rows.outcome is not None
    n, y, seen = rows.n, rows.outcome, rows.outcome[rows.observed]
    weight = rows.D[:n] * alpha[:n]
    if not weight.any():
        return g
    low, high = (seen.min(), seen.max()) if len(np.unique(seen)) == 2 else (0.0, 1.0)
    if seen.min() < low or seen.max() > high:
        return g + alpha * (weight @ (y - g[:n])) / (weight @ alpha[:n])
    start = logit(np.clip((g - low) / (high - low), 1e-6, 1 - 1e-6))
    direction = alpha / np.abs(alpha[:n][weight != 0]).mean()

    def moved(step: float, sites: slice = slice(None)) -> Array:
        return low + (high - low) * expit(start[sites] + step * direction[sites])

    def correction(step: float) -> float:
        return weight @ (y - moved(step, slice(n)))

    far = 1e3 * np.sign(correction(0.0))
    if correction(far) * far >= 0:  # the outcome never varies where α has weight
        return moved(far)
    return moved(brentq(correction, 0.0, far, xtol=1e-15))
