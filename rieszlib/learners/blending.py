"""Weighing learners by their held-out values, which are an array of learners by sites."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from rieszlib._types import Array
from rieszlib.learners.parts import is_binary, outcome_units
from rieszlib.learners.penalised import nonnegative_minimum
from rieszlib.rows import Rows

MAX_ROWS_A_SIDE = 30_000
MAX_FLOOR = 0.2  # times the share of the outcome whose chance it bounds
FLOOR_EVIDENCE = 1.5  # the gain in log likelihood that a floor and a ceiling must bring


@dataclass(frozen=True)
class Sum:
    weights: Array
    intercept: float = 0.0

    def __call__(self, values: Array) -> Array:
        return self.intercept + np.tensordot(self.weights, values, 1)


@dataclass(frozen=True)
class Chance:
    """A weighted sum of log odds, squeezed between a floor and a ceiling, in the outcome's two values."""

    low: float
    span: float
    limits: Array  # for each learner's chances
    parameters: Array  # the weights, the intercept, the floor, and one less the ceiling

    @property
    def weights(self) -> Array:
        return self.parameters[:-3]

    def log_odds(self, values: Array) -> Array:
        return logit(np.clip((values.T - self.low) / self.span, *self.limits)).T

    def __call__(self, values: Array) -> Array:
        intercept, floor, gap = self.parameters[-3:]
        chance = expit(Sum(self.weights, intercept)(self.log_odds(values)))
        return self.low + self.span * (floor + (1 - floor - gap) * chance)


type Blend = Sum | Chance


def blend(rows: Rows, values: Array, convex: bool) -> Blend:
    """A representer is averaged, which keeps its signs and zeros. A regression may also be stretched."""
    if rows.outcome is None or convex:
        return _average(rows, values)
    return _chance(rows, values[:, : rows.n]) if is_binary(rows) else _sum(rows, values[:, : rows.n])


def _average(rows: Rows, values: Array) -> Sum:
    mean = values.mean(0)
    spread = values - mean
    hessian, linear = (spread * rows.D) @ spread.T, spread @ (rows.C - rows.D * mean)
    # Where held-out loss cannot tell learners apart, the first is favoured: a prior worth about a standard error.
    noise = np.mean([np.sum(np.bincount(rows.sites.unit, row * (rows.C - rows.D * mean)) ** 2) for row in spread])
    linear[0] += np.sqrt(noise)
    stiff = 100 * (np.trace(hessian) + np.abs(linear).sum()) or 1.0  # holds the weights' sum at one
    weights = nonnegative_minimum(hessian + stiff, linear + stiff)
    return Sum(weights / weights.sum())


def _sum(rows: Rows, values: Array) -> Sum:
    assert rows.outcome is not None
    D = rows.D[: rows.n] / rows.D.sum()
    centred, mean = values - (values @ D)[:, None], rows.outcome @ D
    hessian, linear = (centred * D) @ centred.T, centred @ (D * (rows.outcome - mean))
    # A few rows' worth of prior that the weights add up to one steadies a small sample.
    prior = np.average((rows.outcome - values.mean(0)) ** 2, weights=D) * 10 / np.count_nonzero(rows.weights)
    weights = nonnegative_minimum(hessian + prior, linear + prior)
    return Sum(weights, mean - weights @ (values @ D))


def _chance(rows: Rows, values: Array) -> Chance:
    assert rows.outcome is not None
    low, span = outcome_units(rows, to_unit_range=True)
    y, D, count = (rows.outcome - low) / span, rows.D[: rows.n], len(values)
    # Of many rows, each outcome keeps an even spread along the first learner's values, weighted to stand for all.
    order = np.flatnonzero(D)[np.argsort(values[0, D > 0], kind="stable")]
    sides = [order[(y[order] > 0.5) == side] for side in (False, True)]
    strides = [1 + len(side) // MAX_ROWS_A_SIDE for side in sides]
    kept = [side[stride // 2 :: stride] for side, stride in zip(sides, strides, strict=True)]
    D = np.concatenate([D[few] * (D[side].sum() / (D[few].sum() or 1)) for few, side in zip(kept, sides, strict=True)])
    y, values = y[np.concatenate(kept)], values[:, np.concatenate(kept)]
    shares = np.average([y, 1 - y], axis=1, weights=D)
    # A learner that strays outside (0, 1) fits on the scale of chances, and knows little of the tails.
    strays = (values.min(1) <= low) | (values.max(1) >= low + span)
    margin = np.where(strays, 0.25, 1e-4)
    limits = np.array([margin * shares[0], 1 - margin * shares[1]])
    odds = Chance(low, span, limits, np.empty(0)).log_odds(values)
    centres = odds @ D / D.sum()
    design = np.vstack([odds - centres[:, None], np.ones(len(y))])

    def loss(parameters: Array) -> tuple[float, Array]:
        floor, gap = parameters[-2:] * MAX_FLOOR * shares
        inner = expit(parameters[:-2] @ design)
        p = np.clip(floor + (1 - floor - gap) * inner, 1e-12, 1 - 1e-12)
        slope, excess = D * (p - y) / (p * (1 - p)), parameters[:count].sum() - 1
        in_weights = design @ (slope * (1 - floor - gap) * inner * (1 - inner))
        in_weights[:count] += 10 * excess  # the same prior as for a sum
        in_bounds = np.array([slope @ (1 - inner), -slope @ inner]) * MAX_FLOOR * shares
        value = 5 * excess**2 - D @ np.log(np.where(y > 0.5, p, 1 - p))
        return value / rows.n, np.r_[in_weights, in_bounds] / rows.n

    def fit(start: Array, most: float) -> tuple[float, Array]:
        bounds = [(0, 3)] * count + [(None, None)] + [(0, most)] * 2
        best = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-15, "gtol": 1e-10})
        return best.fun * rows.n, best.x

    plain, parameters = fit(np.r_[np.full(count, 1 / count), centres.mean(), 0, 0], 0)
    squeezed, with_bounds = fit(parameters, 1)
    weights, (intercept, *bounds) = np.split(with_bounds if plain - squeezed > FLOOR_EVIDENCE else parameters, [count])
    return Chance(low, span, limits, np.r_[weights, intercept - weights @ centres, MAX_FLOOR * shares * bounds])
