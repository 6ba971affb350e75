"""Simulated designs that carry their true θ, g₀ and α₀. Each θ is a closed form or a quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which loads its slow stats module only when that is used
from scipy.special import expit, softmax

from rieszlib._types import Array, HoldsFunctions
from rieszlib.data.table import suggest
from rieszlib.estimands import (
    ATE,
    ATT,
    LATE,
    TSM,
    AdditiveShift,
    AverageDerivative,
    Estimand,
    LocalShift,
    PolicyValue,
    StochasticIntervention,
)
from rieszlib.settings import whole

OfTable = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class Design(HoldsFunctions):
    """A sample with the outcome ``y``, and the truth behind it.

    ``g`` and ``alpha`` are functions of a table, so ``Fixed(design.g)`` is an oracle. ``Z`` is the table
    that a learner takes. For the LATE, g and α are those of the instrument's effect on the outcome.
    """

    data: pd.DataFrame
    estimand: Estimand
    covariates: list[str]
    theta: float
    g: OfTable
    alpha: OfTable

    @property
    def Z(self) -> pd.DataFrame:
        return self.data[["z" if "z" in self.data else "a", *self.covariates]]


def _covariates(n: int, count: int, needed: int, random_state: Any) -> tuple[pd.DataFrame, np.random.Generator]:
    if count < needed:
        raise ValueError(f"n_covariates must be at least {needed}, not {count}.")
    rng = np.random.default_rng(whole(random_state))
    return pd.DataFrame(rng.normal(size=whole((n, count)))).add_prefix("x"), rng


def _design(data: pd.DataFrame, rng: np.random.Generator, g: OfTable, target: str, targets: dict[str, Any]) -> Design:
    if target not in targets:
        raise ValueError(f"This design has no target {target!r}. {suggest(target, targets)}")
    estimand, theta, alpha = targets[target]
    covariates = [name for name in data if name.startswith("x")]
    return Design(data.assign(y=g(data) + rng.normal(size=len(data))), estimand, covariates, float(theta), g, alpha)


def _baseline(d: pd.DataFrame) -> Array:
    """The confounded part of every outcome. Its mean is zero."""
    return d.x0 - 0.5 * d.x1 + 0.5 * np.sin(2 * d.x1) + 0.25 * (d.x0**2 - 1)


def _propensity(d: pd.DataFrame) -> Array:
    return 0.03 + 0.94 * expit(0.8 * d.x0 - 0.6 * d.x1 + 0.5 * d.x2 * d.x3 + 0.4 * (np.abs(d.x4) - 0.8))


@cache
def _treated_share_and_mean() -> tuple[float, float]:
    """P(A = 1) and E[X₀ | A = 1], by quasi-Monte Carlo: good to about five digits."""
    draws = scipy.stats.qmc.MultivariateNormalQMC(np.zeros(5), rng=0).random(2**18)
    p = _propensity(pd.DataFrame(draws).add_prefix("x"))
    return float(p.mean()), float(np.average(draws[:, 0], weights=p))


def make_binary(n: int = 2_000, target: str = "ate", n_covariates: int = 10, random_state: Any = 0) -> Design:
    """A binary treatment with P(A = 1 | X) = 0.03 + 0.94 σ(0.8X₀ − 0.6X₁ + 0.5X₂X₃ + 0.4(abs(X₄) − 0.8)).

    X is standard normal, and Y = A(1 + X₀/2) + X₀ − X₁/2 + sin(2X₁)/2 + (X₀² − 1)/4 + X₂X₃/2 + N(0, 1).
    ``target`` is ``"ate"``, ``"att"``, ``"tsm"`` (of level 1), ``"policy"`` (treat where X₀ > 0) or
    ``"stochastic"`` (treat with chance 0.3).
    """
    data, rng = _covariates(n, n_covariates, 5, random_state)
    data.insert(0, "a", (rng.random(len(data)) < _propensity(data)).astype(int))
    share, mean = _treated_share_and_mean()

    def g(d: pd.DataFrame) -> Array:
        return d.a * (1 + 0.5 * d.x0) + _baseline(d) + 0.5 * d.x2 * d.x3

    def own(d: pd.DataFrame) -> Array:
        return np.where(d.a == 1, _propensity(d), 1 - _propensity(d))

    def rule(d: pd.DataFrame) -> Array:
        return d.x0 > 0

    targets = {
        "ate": (ATE("a"), 1, lambda d: (2 * d.a - 1) / own(d)),
        "att": (ATT("a"), 1 + 0.5 * mean, lambda d: (2 * d.a - 1) * _propensity(d) / own(d) / share),
        "tsm": (TSM("a", 1), 1, lambda d: d.a / own(d)),
        "policy": (
            PolicyValue("a", rule),
            0.5 + 0.5 * scipy.stats.norm.pdf(0),
            lambda d: (d.a == rule(d)) / own(d),
        ),
        "stochastic": (
            StochasticIntervention("a", scipy.stats.bernoulli(0.3)),
            0.3,
            lambda d: (0.7 - 0.4 * d.a) / own(d),
        ),
    }
    return _design(data, rng, g, target, targets)


def _mean_dose(d: pd.DataFrame) -> Array:
    return 0.6 * d.x0 + 0.5 * np.sin(2 * d.x1)


@cache
def _low_dose_share_and_mean() -> tuple[float, float]:
    """P(A < 0), a half by symmetry, and E[A + X₀ | A < 0] by Gauss–Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    grid = pd.DataFrame({"x0": np.repeat(nodes, 80), "x1": np.tile(nodes, 80)})
    centre = _mean_dose(grid)
    below = (centre + grid.x0) * scipy.stats.norm.cdf(-centre) - scipy.stats.norm.pdf(centre)
    return 0.5, float(np.average(below, weights=np.outer(weights, weights).ravel())) / 0.5


def make_dose(n: int = 2_000, target: str = "shift", n_covariates: int = 10, random_state: Any = 0) -> Design:
    """A continuous treatment A = c + N(0, 1), with c = 0.6X₀ + 0.5 sin 2X₁.

    X is standard normal, and Y = A + A²/4 + AX₀/2 + X₀ − X₁/2 + sin(2X₁)/2 + (X₀² − 1)/4 + N(0, 1).
    ``target`` is ``"shift"`` (by 0.5), ``"local shift"`` (the same, where A < 0), ``"derivative"`` or
    ``"stochastic"`` (A drawn from N(0.3 + 0.3X₀, 0.7²)).
    """
    data, rng = _covariates(n, n_covariates, 2, random_state)
    data.insert(0, "a", _mean_dose(data) + rng.normal(size=len(data)))
    share, mean = _low_dose_share_and_mean()

    def g(d: pd.DataFrame) -> Array:
        return d.a + 0.25 * d.a**2 + 0.5 * d.a * d.x0 + _baseline(d)

    def ratio(d: pd.DataFrame) -> Array:
        return np.exp(0.5 * (d.a - _mean_dose(d)) - 0.125)

    def policy(d: pd.DataFrame) -> Any:
        return scipy.stats.norm(0.3 + 0.3 * d.x0, 0.7)

    targets = {
        "shift": (AdditiveShift("a", 0.5), 0.5625, lambda d: ratio(d) - 1),
        "local shift": (
            LocalShift("a", 0.5, 0),
            0.5625 + mean / 4,
            lambda d: ((d.a < 0.5) * ratio(d) - (d.a < 0)) / share,
        ),
        "derivative": (AverageDerivative("a"), 1, lambda d: d.a - _mean_dose(d)),
        "stochastic": (
            StochasticIntervention("a", policy),
            0.3 + (0.09 + 0.09 + 0.49) / 4 + 0.15,
            lambda d: policy(d).pdf(d.a) / scipy.stats.norm.pdf(d.a - _mean_dose(d)),
        ),
    }
    return _design(data, rng, g, target, targets)


def make_levels(n: int = 2_000, n_covariates: int = 10, random_state: Any = 0) -> Design:
    """A treatment with the levels "none", "low" and "high", and the contrast of "high" with "none".

    Their chances are proportional to 1, exp(X₁/2) and exp(0.7X₀), and they add 0, 1 and 2 + X₀ to the outcome.
    """
    data, rng = _covariates(n, n_covariates, 2, random_state)

    def chances(d: pd.DataFrame) -> Array:
        return softmax(np.column_stack([0 * d.x0, 0.5 * d.x1, 0.7 * d.x0]), axis=1)

    def g(d: pd.DataFrame) -> Array:
        return (d.a == "low") + (d.a == "high") * (2 + d.x0) + _baseline(d)

    def alpha(d: pd.DataFrame) -> Array:
        return (d.a == "high") / chances(d)[:, 2] - (d.a == "none") / chances(d)[:, 0]

    data.insert(
        0,
        "a",
        np.array(["none", "low", "high"])[(rng.random((len(data), 1)) > chances(data).cumsum(1)[:, :2]).sum(1)],
    )
    return _design(data, rng, g, "ate", {"ate": (ATE("a", "high", "none"), 2, alpha)})


def make_instrument(n: int = 2_000, n_covariates: int = 10, random_state: Any = 0) -> Design:
    """An offer z, made with chance σ(0.7X₀), without which nobody takes the treatment.

    Compliers are those with U + X₁ > 0 for a hidden standard normal U, which also raises the outcome.
    The treatment adds 1 + X₁/2, so the LATE is 1 + 1/(2√π).
    """
    data, rng = _covariates(n, n_covariates, 2, random_state)
    hidden, offered = rng.normal(size=len(data)), rng.random(len(data)) < expit(0.7 * data.x0)
    covariates = list(data.columns)
    data = data.assign(z=offered.astype(int), a=(offered & (hidden + data.x1 > 0)).astype(int))
    data["y"] = data.a * (1 + 0.5 * data.x1) + _baseline(data) + 0.7 * hidden + 0.7 * rng.normal(size=len(data))

    def g(d: pd.DataFrame) -> Array:
        return d.z * scipy.stats.norm.cdf(d.x1) * (1 + 0.5 * d.x1) + _baseline(d)

    def alpha(d: pd.DataFrame) -> Array:
        return d.z / expit(0.7 * d.x0) - (1 - d.z) / expit(-0.7 * d.x0)

    return Design(data, LATE("a", "z"), covariates, 1 + 0.5 / np.sqrt(np.pi), g, alpha)
