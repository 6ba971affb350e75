"""The targeting step of TMLE: g is moved along α until the score's correction has mean zero."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from rieszlib._types import Array
from rieszlib.core.losses import INSIDE
from rieszlib.core.nuisances import OutcomeRegression

LONGEST_STEP = 1e3  # in log odds, for a row of average weight: it takes every chance to 0 or 1


def targeted(regression: OutcomeRegression, g: Array, alpha: Array) -> Array:
    """On the logit scale if the outcome is binary or within [0, 1], and otherwise by least squares."""
    is_observed = regression.rows.is_observed
    weighted_alpha = (regression.D * alpha)[is_observed]
    if not weighted_alpha.any():
        return g
    known = regression.known_outcomes
    low, high = (known.min(), known.max()) if regression.is_binary else (0.0, 1.0)
    if low <= known.min() and known.max() <= high:
        return _logistic_fluctuation(regression, g, alpha, weighted_alpha, low, high)
    residual = regression.stage.residual(regression.outcome, g)
    epsilon = (weighted_alpha @ residual) / (weighted_alpha @ alpha[is_observed])
    return g + epsilon * alpha


def _logistic_fluctuation(
    regression: OutcomeRegression, g: Array, alpha: Array, weighted_alpha: Array, low: float, high: float
) -> Array:
    is_observed = regression.rows.is_observed
    log_odds = logit(np.clip((g - low) / (high - low), INSIDE, 1 - INSIDE))
    direction = alpha / np.abs(alpha[is_observed][weighted_alpha != 0]).mean()
    observed_log_odds, observed_direction = log_odds[is_observed], direction[is_observed]

    def as_outcome(log_odds: Array) -> Array:
        return low + (high - low) * expit(log_odds)

    def correction(epsilon: float) -> float:
        return weighted_alpha @ (regression.outcome - as_outcome(observed_log_odds + epsilon * observed_direction))

    epsilon = LONGEST_STEP * np.sign(correction(0.0))
    if correction(epsilon) * epsilon < 0:  # or else the outcome never varies where α has weight
        epsilon = brentq(correction, 0.0, epsilon, xtol=1e-15)
    return as_outcome(log_odds + epsilon * direction)
