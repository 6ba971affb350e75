"""Simulated censored times, treatment histories and mediators, each with its true effect."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from rieszlib._types import Array
from rieszlib.settings import whole

COVARIATES = ["x0", "x1", "x2"]


@dataclass(frozen=True)
class Simulated:
    """A table, the names of its covariates, and the true value ``theta`` of the effect that its maker names."""

    data: pd.DataFrame
    covariates: list[str]
    theta: float


def _baseline(n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """With their curve, c = abs(X₀) − 0.8 + X₁/2."""
    X = rng.normal(size=(whole(n), len(COVARIATES)))
    return pd.DataFrame(X, columns=COVARIATES), np.abs(X[:, 0]) - 0.8 + X[:, 1] / 2


def make_censored(n: int = 2_000, random_state: Any = 0) -> Simulated:
    """A ``time``, an ``event`` and a treatment ``a`` that halves the hazard. ``theta`` is its ATE on the risk by 1.

    A curve in the covariates raises the chance of treatment, the hazard of the event and that of censoring.
    """
    rng = np.random.default_rng(whole(random_state))
    data, curve = _baseline(n, rng)
    a = rng.binomial(1, expit(curve))
    to_event = rng.exponential(2.0**a * np.exp(-curve))
    to_censoring = rng.exponential(2 * np.exp(-curve / 2 - a / 4))
    data = data.assign(a=a, time=np.minimum(to_event, to_censoring), event=(to_event <= to_censoring).astype(int))

    x0, x1 = np.meshgrid(*2 * [np.linspace(-6, 6, 481)])
    hazard = np.exp(np.abs(x0) - 0.8 + x1 / 2)
    theta = np.average(np.exp(-hazard) - np.exp(-hazard / 2), weights=np.exp(-(x0**2 + x1**2) / 2))
    return Simulated(data, COVARIATES, float(theta))


def make_histories(n: int = 2_000, n_periods: int = 3, random_state: Any = 0) -> Simulated:
    """A long table of ``unit``, ``time``, a treatment ``a``, the ``health`` before it and the outcome ``y`` after.

    Treatment improves later health, and poor health brings treatment and dropout, so no single regression is right.
    ``theta`` is the effect on the last outcome of treating always against never.
    """
    rng, n_periods = np.random.default_rng(whole(random_state)), whole(n_periods)
    units, curve = _baseline(n, rng)
    health, a, is_followed, rows = -curve, np.zeros(len(units)), np.ones(len(units), bool), []
    for time in range(1, n_periods + 1):
        health = health / 2 + a / 2 + rng.normal(size=len(units))
        a = rng.binomial(1, expit(2 * a - 1 + (time == 1) - 0.6 * health))
        y = health + a - curve + rng.normal(size=len(units))
        rows.append(units.assign(time=time, health=health, a=a, y=y)[is_followed])
        is_followed = is_followed & (rng.random(len(units)) > expit(-3 - health / 2))
    data = pd.concat(rows).reset_index(names="unit").sort_values(["unit", "time"], ignore_index=True)
    return Simulated(data, ["health", *COVARIATES], 2 - 0.5 ** (n_periods - 1))


def make_mediated(n: int = 2_000, random_state: Any = 0) -> Simulated:
    """A treatment ``a``, a mediator ``m`` and an outcome ``y``, all confounded by a curve in the covariates.

    ``theta`` is the natural indirect effect, 0.75. The pure direct effect is 1.
    """
    rng = np.random.default_rng(whole(random_state))
    data, curve = _baseline(n, rng)
    a = rng.binomial(1, expit(curve))
    m = a / 2 + curve - (np.sqrt(2 / np.pi) - 0.8) + rng.normal(size=len(data))
    y = a + m + a * m / 2 + curve + rng.normal(size=len(data))
    return Simulated(data.assign(a=a, m=m, y=y), COVARIATES, 0.75)
