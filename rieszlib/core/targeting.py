"""The targeting step of TMLE: g is moved along α until the score's correction has mean zero."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from rieszlib._types import Array
from rieszlib.core.losses import INSIDE
from rieszlib.core.nuisances import Fitted, OutcomeRegression
from rieszlib.core.stages import Treatment

LONGEST_STEP = 1e3  # in log odds, for a row of average weight: it takes every chance to 0 or 1


def direction_of(alpha: Fitted) -> Array:
    """Along which to move g: α itself, unless it is balanced, and so is no longer a function at the evaluation points.

    Then α serves as weights. The direction is its sign, which is balanced exactly, or for a dose α as it was learned.
    """
    if not alpha.is_balanced or alpha.nuisance.stage.treatment is Treatment.DOSE:
        return alpha.unbalanced
    return np.sign(alpha.unbalanced)


def targeted(regression: OutcomeRegression, g: Array, alpha: Array, along: Array) -> Array:
    """On the logit scale if the outcome is binary or within [0, 1]. Otherwise by least squares."""
    is_observed = regression.rows.is_observed
    weighted_alpha = (regression.D * alpha)[is_observed]
    if weighted_alpha @ along[is_observed] <= 0:
        return g
    known = regression.known_outcomes
    low, high = (known.min(), known.max()) if regression.is_binary else (0.0, 1.0)
    if low <= known.min() and known.max() <= high:
        return _logistic_fluctuation(regression, g, along, weighted_alpha, low, high)
    residual = regression.stage.residual(regression.outcome, g)
    epsilon = (weighted_alpha @ residual) / (weighted_alpha @ along[is_observed])
    return g + epsilon * along


def _logistic_fluctuation(
    regression: OutcomeRegression, g: Array, along: Array, weighted_alpha: Array, low: float, high: float
) -> Array:
    is_observed = regression.rows.is_observed
    log_odds = logit(np.clip((g - low) / (high - low), INSIDE, 1 - INSIDE))
    direction = along / np.abs(along[is_observed][weighted_alpha != 0]).mean()
    observed_log_odds, observed_direction = log_odds[is_observed], direction[is_observed]

    def as_outcome(log_odds: Array) -> Array:
        return low + (high - low) * expit(log_odds)

    def correction(epsilon: float) -> float:
        return weighted_alpha @ (regression.outcome - as_outcome(observed_log_odds + epsilon * observed_direction))

    epsilon = LONGEST_STEP * np.sign(correction(0.0))
    if correction(epsilon) * epsilon < 0:  # or else the outcome never varies where α has weight
        epsilon = brentq(correction, 0.0, epsilon, xtol=1e-15)
    return as_outcome(log_odds + epsilon * direction)
