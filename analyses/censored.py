"""Designs with censored times: two of grf's, after Cui and others (2023), and that of survtmle's README."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr

import rieszlib as rl
from analyses.cases import Case
from rieszlib._types import Array

ORACLE_STEPS = 200

# The chance of lasting past some times, which are a column, for each unit at some treatment.
type Lasting = Callable[[Array, Any], Array]


def case(
    X: Array,
    a: Array,
    times: tuple[Array, Array],
    laws: tuple[Array, Lasting, Lasting],
    grid: Array,
    measure: str,
    theta: float,
) -> Case:
    """``times`` are to the event and to censoring, and ``laws`` the propensity and theirs. The grid ends the study."""
    time, event = np.minimum(*times), times[0] <= times[1]
    data = pd.DataFrame(X).add_prefix("x").assign(a=a, time=time, event=event.astype(int))
    arguments = {"time": "time", "event": "event", "estimand": rl.ATE("a"), "covariates": list(data)[:-3]}
    arguments |= {"horizon": grid[-1], "measure": measure}
    return Case(data, rl.survival, arguments, {"": theta}, {"": _oracle(a, time, event, *laws, grid, measure)})


def _oracle(
    a: Array, time: Array, event: Array, propensity: Array, S: Lasting, G: Lasting, grid: Array, measure: str
) -> float:
    """The sum of the efficient score's martingale over the grid."""
    steps = np.r_[1e-12, grid][:, None]

    def remaining(lasts: Array) -> Array:
        """From each step on: the chance of lasting to the horizon, or the area under the curve."""
        if measure == "risk":
            return np.broadcast_to(lasts[-1], lasts[1:].shape)
        return np.cumsum((np.diff(steps, axis=0) * (lasts[1:] + lasts[:-1]) / 2)[::-1], axis=0)[::-1]

    lasts = np.maximum(S(steps, a), 1e-300)
    ends = event & (time > steps[:-1]) & (time <= steps[1:])
    at_risk = ends | (time >= steps[1:])
    martingale = ends - at_risk * (1 - lasts[1:] / lasts[:-1])
    residual = -np.sum(remaining(lasts) / lasts[1:] * martingale / np.maximum(G(steps[:-1], a), 1e-300), axis=0)
    scores = (
        remaining(S(steps, 1))[0] - remaining(S(steps, 0))[0] + (a / propensity - (1 - a) / (1 - propensity)) * residual
    )
    return float(scores.mean()) * (-1 if measure == "risk" else 1)


def _grf_baseline(n: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    X = rng.random((n, 5))
    propensity = (1 + stats.beta.pdf(X[:, 0], 2, 4)) / 4
    return X, propensity, rng.binomial(1, propensity)


def _fine(horizon: float) -> Array:
    return horizon * np.linspace(0, 1, ORACLE_STEPS + 1)[1:] ** 2


def type_1(measure: str, n: int, rng: np.random.Generator) -> Case:
    X, propensity, a = _grf_baseline(n, rng)
    low, root = X[:, 0] < 0.5, np.sqrt(X[:, 1])

    def centre(a: Any) -> Array:
        return -1.85 - 0.8 * low + 0.7 * root + 0.2 * X[:, 2] + (0.7 - 0.4 * low - 0.4 * root) * a

    def rate(a: Any) -> Array:
        return np.exp(-1.75 - 0.5 * root + 0.2 * X[:, 2] + (1.15 + 0.5 * low - 0.3 * root) * a)

    times = np.exp(rng.normal(centre(a))), np.sqrt(rng.exponential(1 / rate(a)))
    laws = propensity, lambda t, a: ndtr(centre(a) - np.log(t)), lambda t, a: np.exp(-rate(a) * t**2)
    horizon, theta = (0.8, 0.09077 - 0.15033) if measure == "risk" else (1.5, 0.39453 - 0.30979)
    return case(X, a, times, laws, _fine(horizon), measure, theta)


def type_2(measure: str, n: int, rng: np.random.Generator) -> Case:
    X, propensity, a = _grf_baseline(n, rng)

    def rate(a: Any) -> Array:
        return np.exp(X[:, 0] + (X[:, 1] - 0.5) * a)

    times = rng.exponential(1 / rate(a)) ** 2, rng.uniform(0, 3, n)
    laws = propensity, lambda t, a: np.exp(-rate(a) * np.sqrt(t)), lambda t, a: 1 - t / 3
    horizon, theta = (1.2, 0.17395 - 0.18262) if measure == "risk" else (2.0, 0.52148 - 0.51012)
    return case(X, a, times, laws, _fine(horizon), measure, theta)


def on_a_grid(n: int, rng: np.random.Generator) -> Case:
    X, a = np.column_stack([rng.random(n), rng.integers(2, size=n)]), rng.integers(2, size=n)
    dropout = expit(X[:, 0] - 6)

    def hazard(a: Any) -> Array:
        return expit(X.prod(axis=1) - a - 4)

    times = rng.geometric(hazard(a)), rng.geometric(dropout)
    laws = np.full(n, 0.5), lambda t, a: (1 - hazard(a)) ** t, lambda t, a: (1 - dropout) ** t
    return case(X, a, times, laws, np.arange(1.0, 11), "risk", 0.08658 - 0.21469)


def held_out(n: int, rng: np.random.Generator) -> Case:
    """A wave and a step drive the treatment, the event and the censoring, and the arms' hazards cross."""
    X = rng.normal(size=(n, 4))
    curve = np.sin(2 * X[:, 0]) + (X[:, 1] > 0.5) - 0.3
    a = rng.binomial(1, propensity := expit(0.8 * curve))
    dropout = np.exp(0.6 * curve) / 2

    def rate(a: Any, curve: Array = curve) -> Array:
        return np.exp(0.7 * curve - 0.4 * a)

    times = rng.exponential(1 / rate(a)) ** (1 / (1 + a / 2)), rng.exponential(1 / dropout)
    laws = propensity, lambda t, a: np.exp(-rate(a) * t ** (1 + a / 2)), lambda t, a: np.exp(-dropout * t)
    x0 = np.linspace(-7, 7, 1401)
    curves, mass = np.add.outer([-0.3, 0.7], np.sin(2 * x0)), np.outer(ndtr([0.5, -0.5]), stats.norm.pdf(x0))
    theta = np.average(np.exp(-rate(0, curves)) - np.exp(-rate(1, curves)), weights=mass)
    return case(X, a, times, laws, _fine(1.0), "risk", float(theta))


CASES: dict[str, Callable[[int, np.random.Generator], Case]] = {
    "type 1, risk": partial(type_1, "risk"),
    "type 2, RMST": partial(type_2, "rmst"),
    "on a grid": on_a_grid,
    "held out": held_out,
}
