"""Weighing learners by their held-out values, which are an array of learners by rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Nuisance, OutcomeRegression
from rieszlib.learners.linear.solving import nonnegative_minimum
from rieszlib.learners.stack.chances import PRIOR_ROWS, blend_chances

STIFFNESS = 100  # of the penalty that holds the weights' sum at one, over the size of the loss


class Blend(Protocol):
    @property
    def weights(self) -> Array: ...

    def __call__(self, values: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Sum:
    weights: Array
    intercept: float = 0.0

    def __call__(self, values: Array) -> Array:
        return self.intercept + np.tensordot(self.weights, values, 1)


def blend(nuisance: Nuisance, values: Array, convex: bool) -> Blend:
    """A representer is averaged, which keeps its signs and zeros. A regression may also be stretched."""
    if convex or not isinstance(nuisance, OutcomeRegression):
        return _average(nuisance, values)
    on_units = values.compress(nuisance.rows.is_observed, axis=1)
    return blend_chances(nuisance, on_units) if nuisance.is_binary else _sum(nuisance, on_units)


def _average(nuisance: Nuisance, values: Array) -> Sum:
    mean = values.mean(0)
    spread = values - mean
    imbalance = nuisance.imbalance(mean)
    hessian = (spread * nuisance.D) @ spread.T
    linear = spread @ imbalance
    # Where held-out loss cannot tell learners apart, the first is favoured: a prior worth about a standard error.
    variances = [np.sum(np.bincount(nuisance.rows.unit, each * imbalance) ** 2) for each in spread]
    linear[0] += np.sqrt(np.mean(variances))
    penalty = STIFFNESS * (np.trace(hessian) + np.abs(linear).sum()) or 1.0
    weights = nonnegative_minimum(hessian + penalty, linear + penalty)
    return Sum(weights / weights.sum())


def _sum(regression: OutcomeRegression, values: Array) -> Sum:
    y = regression.outcome
    share = regression.D[regression.rows.is_observed] / regression.D.sum()
    means, mean_outcome = values @ share, y @ share
    centred = values - means[:, None]
    hessian = (centred * share) @ centred.T
    linear = centred @ (share * (y - mean_outcome))
    noise = np.average((y - values.mean(0)) ** 2, weights=share)
    prior = noise * PRIOR_ROWS / np.count_nonzero(regression.weights)
    weights = nonnegative_minimum(hessian + prior, linear + prior)
    return Sum(weights, mean_outcome - weights @ means)
