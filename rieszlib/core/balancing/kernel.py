"""A Gaussian process prior for a regression: a Matérn kernel with a scale for each column, plus a linear term."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from rieszlib._types import Array

STEPS = 20  # of L-BFGS: the scales need only be about right
PRIOR_SPREAD = 3.0  # of each log parameter about its start: it keeps those that the data leave free from running off
LOG_RANGE = 12.0  # beyond which a parameter has no further effect, and the kernel matrix would lose its precision
ROOT_5 = np.sqrt(5)


@dataclass(frozen=True, eq=False)
class Kernel:
    """``smooth`` columns enter the Matérn 5/2 term, and ``linear`` ones the linear term."""

    precisions: Array  # one over each squared length scale
    smooth_variance: float
    linear_variance: float

    @classmethod
    def fitted(cls, smooth: Array, linear: Array, outcomes: Array) -> Self:
        """By the marginal likelihood of some centred outcomes with variance 1, which are rows by outcomes."""
        width = smooth.shape[1]
        start = np.log(np.r_[np.full(width, 0.5 / width), 0.5, 0.2 / width, 0.3])
        linear_gram = linear @ linear.T

        def loss(parameters: Array) -> tuple[float, Array]:
            value, gradient = _negative_log_likelihood(np.exp(parameters), smooth, linear_gram, outcomes)
            deviation = (parameters - start) / PRIOR_SPREAD
            return value + deviation @ deviation / 2, gradient + deviation / PRIOR_SPREAD

        bounds = np.column_stack([start - LOG_RANGE, start + LOG_RANGE])
        best = np.exp(minimize(loss, start, jac=True, bounds=bounds, options={"maxfun": STEPS}).x)
        return cls(best[:width], best[width], best[width + 1])

    def matern(self, first: Array, second: Array) -> Array:
        return self.smooth_variance * _matern(_distances(first, second, self.precisions))[0]


def _distances(first: Array, second: Array, precisions: Array) -> Array:
    first, second = first * np.sqrt(precisions), second * np.sqrt(precisions)
    squares = np.sum(first**2, axis=1)[:, None] + np.sum(second**2, axis=1) - 2 * first @ second.T
    return np.sqrt(np.maximum(squares, 0))


def _matern(distances: Array) -> tuple[Array, Array]:
    """The correlation, and its derivative in the squared distance."""
    scaled = ROOT_5 * distances
    decay = np.exp(-scaled)
    return (1 + scaled + scaled**2 / 3) * decay, -5 / 6 * (1 + scaled) * decay


def _negative_log_likelihood(
    parameters: Array, smooth: Array, linear_gram: Array, outcomes: Array
) -> tuple[float, Array]:
    """With its gradient in the parameters' logarithms: the precisions, then the three variances."""
    precisions, (smooth_variance, linear_variance, noise) = parameters[:-3], parameters[-3:]
    n, n_outcomes = outcomes.shape
    correlation, slope = _matern(_distances(smooth, smooth, precisions))
    covariance = smooth_variance * correlation + linear_variance * linear_gram + noise * np.eye(n)

    root = dpotrf(covariance, lower=1)[0]
    log_determinant = 2 * np.log(root.diagonal()).sum()
    lower = dpotri(root, lower=1)[0]
    inverse = lower + np.tril(lower, -1).T
    solved = inverse @ outcomes
    value = (n_outcomes * log_determinant + np.sum(outcomes * solved)) / 2

    in_covariance = (n_outcomes * inverse - solved @ solved.T) / 2
    in_squares = smooth_variance * in_covariance * slope
    in_precisions = 2 * (in_squares.sum(axis=1) @ smooth**2 - np.sum(smooth * (in_squares @ smooth), axis=0))
    in_variances = [np.vdot(in_covariance, correlation), np.vdot(in_covariance, linear_gram), np.trace(in_covariance)]
    return value, parameters * np.r_[in_precisions, in_variances]
