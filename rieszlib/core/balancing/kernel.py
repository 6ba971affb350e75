"""A Gaussian process prior for a regression: a Matérn kernel with a learned metric, beside a linear term.

It is fitted by marginal likelihood, on a new batch of rows at each step (Chen, Zheng, Al Kontar and Raskutti 2020).
So the cost does not grow with the table, and no row's noise weighs much in the metric.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import spotrf, spotri

from rieszlib._types import TINY, Array

BATCH = 256  # rows: a step's cost is cubic in them
ROWS_A_STEP, FEWEST_STEPS, MOST_STEPS = 40, 40, 100
RATE, MOMENTUM, MEMORY = 0.35, 0.7, 0.8  # of Adam: a short memory lets an idle column's scale fall all the way
DIRECTIONS, ROWS_A_SLOPE = 2, 50  # oblique ones, as far as the rows can pay for their slopes
FIRST_SLOPES = 0.3  # their size at the start
FIRST_VARIANCES = (0.5, 0.2, 0.2, 0.3)  # of the Matérn term, the linear term, the clusters' shocks and the noise
JITTER = 1e-4  # of the signal's variance, which keeps a 32-bit factorisation sound


class Observations(NamedTuple):
    """Each is a matrix with a row for each."""

    smooth: Array
    linear: Array  # whose slopes share a variance
    free: Array  # whose slopes have a wide one
    clusters: Array  # a column of labels for each way of clustering
    outcomes: Array  # centred, with variance 1


@dataclass(frozen=True, eq=False)
class Kernel:
    """Matérn 3/2 in some columns, each with its own scale, and in a few combinations of them."""

    scales: Array
    directions: Array  # columns by directions
    variance: float
    noise: float

    @classmethod
    def fitted(cls, rows: Observations, importance: Array, rng: np.random.Generator) -> Self:
        """``importance`` is each smooth column's squared scale at the start, relative to the others'."""
        (n, width), spread = rows.smooth.shape, np.sqrt(rows.smooth.var(axis=0).sum()) or 1.0
        slopes = FIRST_SLOPES * rng.normal(size=(width, min(DIRECTIONS, n // (ROWS_A_SLOPE * max(width, 1)))))
        parameters = np.r_[np.log(importance / 2), np.log(FIRST_VARIANCES), slopes.ravel()]
        is_slope = np.arange(len(parameters)) >= width + len(FIRST_VARIANCES)
        tables = [each.astype("f4", order="C") for each in rows._replace(smooth=rows.smooth / spread)]

        mean, square = np.zeros((2, len(parameters)))
        steps = int(np.clip(n // ROWS_A_STEP, FEWEST_STEPS, MOST_STEPS))
        for step in range(1, steps + 1):
            batch = rng.choice(n, min(n, BATCH), replace=False)
            gradient = _gradient(parameters, Observations(*(table[batch] for table in tables)))
            mean += (1 - MOMENTUM) * (gradient - mean)
            square += (1 - MEMORY) * (gradient**2 - square)
            # The slopes share one step size, so that those with no evidence stay small.
            size = np.where(is_slope, square @ is_slope / max(is_slope.sum(), 1), square) / (1 - MEMORY**step)
            rate = RATE * min(1, 2 * (1 - (step - 1) / steps))
            parameters -= rate * mean / (1 - MOMENTUM**step) / (np.sqrt(size) + 1e-6)
        scales, (variance, *_, noise), slopes = _unpacked(parameters, width)
        return cls(scales / spread, slopes / spread, variance, noise)

    def embed(self, smooth: Array) -> Array:
        """Coordinates in which the kernel depends on the distance alone."""
        return np.hstack([smooth * self.scales, smooth @ self.directions])


def matern(first: Array, second: Array) -> tuple[Array, Array]:
    """Between embedded rows: the correlation (1 + s)·exp(−s) at s = √3 times the distance, and exp(−s)."""
    ours = np.column_stack([first, np.sum(first**2, axis=1), np.ones(len(first), first.dtype)])
    theirs = np.column_stack([-2 * second, np.ones(len(second), second.dtype), np.sum(second**2, axis=1)])
    s = ours @ (3 * theirs.T)
    np.sqrt(np.abs(s, out=s), out=s)
    decay = np.negative(s)
    np.exp(decay, out=decay)
    s += 1
    s *= decay
    return s, decay


def _unpacked(parameters: Array, width: int) -> tuple[Array, list[float], Array]:
    """The scales, the variances and the slopes."""
    log_squared_scales, log_variances, slopes = np.split(parameters, [width, width + len(FIRST_VARIANCES)])
    shape = width, len(slopes) // max(width, 1)
    return np.exp(log_squared_scales / 2), np.exp(log_variances).tolist(), slopes.reshape(shape)


def _gradient(parameters: Array, batch: Observations) -> Array:
    """Of a batch's negative log likelihood, for each outcome."""
    smooth, linear, free, clusters, outcomes = batch
    (n, n_outcomes), width = outcomes.shape, smooth.shape[1]
    scales, (variance, linear_variance, shock_variance, noise), slopes = _unpacked(parameters, width)
    embedded = np.hstack([smooth * scales, smooth @ slopes], dtype="f4")
    correlation, decay = matern(embedded, embedded)
    linear = linear * (linear_variance / max(linear.shape[1], 1)) ** 0.5
    terms = np.hstack([linear, free])
    covariance = terms @ terms.T
    covariance += variance * correlation
    together = [labels[:, None] == labels for labels in clusters.T]
    for is_together in together:
        covariance[is_together] += shock_variance
    covariance.flat[:: n + 1] += noise + JITTER * (covariance.trace() / n + TINY)

    upper = spotri(spotrf(covariance.T, overwrite_a=True)[0], overwrite_c=True)[0].T
    in_covariance = upper + upper.T
    in_covariance.flat[:: n + 1] /= 2
    solved = in_covariance @ outcomes / n_outcomes**0.5
    in_covariance -= solved.dot(solved.T.copy())  # twice the derivative; for one outcome, @ is far slower

    in_variances = [
        variance * np.vdot(in_covariance, correlation),
        np.vdot(in_covariance @ linear, linear),
        shock_variance * sum(in_covariance[is_together].sum() for is_together in together),
        noise * in_covariance.trace(),
    ]
    decay *= in_covariance
    in_embedded = 3 * variance * (decay @ embedded - decay.sum(axis=1)[:, None] * embedded)
    in_scales = np.sum(in_embedded[:, :width] * embedded[:, :width], axis=0)
    return np.r_[in_scales / 2, np.divide(in_variances, 2), (smooth.T @ in_embedded[:, width:]).ravel()]
