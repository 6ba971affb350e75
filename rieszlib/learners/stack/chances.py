"""Blending the learners of a binary outcome, on the scale of log odds."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from rieszlib._types import Array
from rieszlib.core.nuisances import OutcomeRegression

PRIOR_ROWS = 10  # the worth of a prior that the weights add up to one, which steadies a small sample
MAX_WEIGHT = 3  # of one learner: enough to undo any shrinkage
MAX_ROWS_A_SIDE = 30_000  # enough to place a few weights
MAX_FLOOR = 0.2  # times the share of the outcome whose chance it bounds
FLOOR_EVIDENCE = 1.5  # the gain in log likelihood that a floor and a ceiling must bring
# How near to 0 or 1 a learner's chances count, in shares of that outcome. One that strays outside (0, 1) fits on the
# scale of chances, and knows little of the tails.
MARGIN, MARGIN_OF_STRAY = 1e-4, 0.25


@dataclass(frozen=True, eq=False)
class LogOdds:
    """Of each learner's values, which lie between the outcome's two."""

    low: float
    span: float
    least: Array  # for each learner's chances
    most: Array

    def __call__(self, values: Array) -> Array:
        chances = (values.T - self.low) / self.span
        return logit(np.clip(chances, self.least, self.most)).T


@dataclass(frozen=True, eq=False)
class Chance:
    """A weighted sum of log odds, squeezed between a floor and a ceiling, in the outcome's two values."""

    log_odds: LogOdds
    weights: Array
    intercept: float
    floor: float
    headroom: float  # one less the ceiling

    def __call__(self, values: Array) -> Array:
        chance = expit(self.intercept + np.tensordot(self.weights, self.log_odds(values), 1))
        squeezed = self.floor + (1 - self.floor - self.headroom) * chance
        return self.log_odds.low + self.log_odds.span * squeezed


def blend_chances(regression: OutcomeRegression, values: Array) -> Chance:
    """By maximum likelihood. ``values`` is learners by units."""
    low, span = regression.lowest_and_span()
    y = (regression.outcome - low) / span
    units, D = _thinned(y, regression.D[regression.rows.is_observed], along=values[0])
    y, values = y[units], values[:, units]
    shares = np.average([y, 1 - y], axis=1, weights=D)

    strays = (values.min(1) <= low) | (values.max(1) >= low + span)
    margin = np.where(strays, MARGIN_OF_STRAY, MARGIN)
    log_odds = LogOdds(low, span, least=margin * shares[0], most=1 - margin * shares[1])
    odds = log_odds(values)
    centres = odds @ D / D.sum()
    design = np.vstack([odds - centres[:, None], np.ones(len(y))])

    likelihood = _Likelihood(design, y, D, shares, regression.stage.n)
    even = np.r_[np.full(len(values), 1 / len(values)), centres.mean(), 0, 0]
    plain_loss, plain = likelihood.fit(even, squeezes=False)
    squeezed_loss, squeezed = likelihood.fit(plain, squeezes=True)
    best = squeezed if plain_loss - squeezed_loss > FLOOR_EVIDENCE else plain
    weights, intercept = best[:-3], best[-3]
    floor, headroom = MAX_FLOOR * shares * best[-2:]
    return Chance(log_odds, weights, intercept - weights @ centres, floor, headroom)


def _thinned(y: Array, D: Array, along: Array) -> tuple[Array, Array]:
    """Of many units, each outcome keeps an even spread along some values, with weights that stand for all."""
    order = np.flatnonzero(D)[np.argsort(along[D > 0], kind="stable")]
    is_event = y[order] > 0.5
    units, weights = [], []
    for side in (order[~is_event], order[is_event]):
        stride = 1 + len(side) // MAX_ROWS_A_SIDE
        kept = side[stride // 2 :: stride]
        units.append(kept)
        weights.append(D[kept] * (D[side].sum() / (D[kept].sum() or 1)))
    return np.concatenate(units), np.concatenate(weights)


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """Its parameters are the weights, the intercept, and the floor and the headroom as parts of their limits."""

    design: Array  # the centred log odds, and a row of ones
    y: Array
    D: Array
    shares: Array  # of the events, and of the rest
    n: int

    def fit(self, start: Array, squeezes: bool) -> tuple[float, Array]:
        most = 1 if squeezes else 0
        on_weights = [(0, MAX_WEIGHT) for _ in self.design[:-1]]
        bounds = [*on_weights, (None, None), (0, most), (0, most)]
        best = minimize(self._mean_loss, start, jac=True, bounds=bounds, options={"ftol": 1e-15, "gtol": 1e-10})
        return best.fun * self.n, best.x

    def _mean_loss(self, parameters: Array) -> tuple[float, Array]:
        """With its gradient."""
        floor, headroom = parameters[-2:] * MAX_FLOOR * self.shares
        width = 1 - floor - headroom
        inner = expit(parameters[:-2] @ self.design)
        p = np.clip(floor + width * inner, 1e-12, 1 - 1e-12)
        excess = parameters[:-3].sum() - 1
        loss = PRIOR_ROWS / 2 * excess**2 - self.D @ np.log(np.where(self.y > 0.5, p, 1 - p))

        in_p = self.D * (p - self.y) / (p * (1 - p))
        in_weights = self.design @ (in_p * width * inner * (1 - inner))
        in_weights[:-1] += PRIOR_ROWS * excess
        in_bounds = np.array([in_p @ (1 - inner), -in_p @ inner]) * MAX_FLOOR * self.shares
        return loss / self.n, np.r_[in_weights, in_bounds] / self.n
