"""Designs with treatment histories. L1 and L2 are lmtp's, L3 is NestedRiesz's, and L4 is RieszCML's."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr

import rieszlib as rl
from analyses.cases import Case
from rieszlib._types import Array

DOSES = np.arange(6)
LOWERED = np.where(DOSES >= 2, DOSES - 1, DOSES)


def case(periods: list[dict[str, Any]], y: Array, policy: Any, theta: float, oracle: Array) -> Case:
    """From each period's columns, the last outcome, and the oracle's scores."""
    tables = [pd.DataFrame(columns).assign(time=time) for time, columns in enumerate(periods, 1)]
    tables[-1]["y"] = y
    data = pd.concat(tables).reset_index(names="unit")
    covariates = [name for name in periods[0] if name != "a"]
    roles = {"outcome": "y", "treatment": "a", "unit": "unit", "time": "time", "covariates": covariates}
    return Case(data, rl.longitudinal, roles | {"policy": policy}, {"": theta}, {"": float(oracle.mean())})


def lower_by_one(table: pd.DataFrame) -> pd.Series:
    return table["a"] - (table["a"] >= 2)


def _dose_chances(design: str, time: int, level: Array, earlier: Array) -> Array:
    """Of each dose, along a last axis."""
    if time == 1:
        chance = np.array([0, 0, 0.5, 0.6])[level]
    elif design == "L1":
        chance = expit(1 / (1 + 2 * level + earlier))
    else:
        chance = expit(1 + level - 3 * earlier if time == 4 else -2 + 1 / (1 + 2 * level + earlier))
    return stats.binom.pmf(DOSES, 5, np.asarray(chance)[..., None])


def _next_level(dose: Array, level: Array) -> Array:
    return expit(0.5 * dose - 0.3 * level)


@cache
def _regressions(design: str) -> list[Array]:
    """Each period's g, by the covariate's level and the dose."""
    level, dose = np.meshgrid(np.arange(4), DOSES, indexing="ij")
    g = [expit(-2 + 1 / (1 - 1.2 * dose + (0.3 if design == "L1" else -0.3) * level))]
    for time in (4, 3, 2):
        after = [_dose_chances(design, time, np.full_like(dose, new), dose) @ g[0][new, LOWERED] for new in (0, 1)]
        g.insert(0, after[0] + _next_level(dose, level) * (after[1] - after[0]))
    return g


def doses(design: str, n: int, rng: np.random.Generator) -> Case:
    """Four periods of a dose from 0 to 5, which the policy lowers by one if it is 2 or more."""
    g, periods, unit = _regressions(design), [], np.arange(n)
    level, dose = rng.choice([1, 2, 3], n, p=[0.5, 0.25, 0.25]), np.zeros(n, int)
    score, alpha, earlier_g = np.zeros(n), np.ones(n), np.zeros(n)
    for time in range(1, 5):
        level = rng.binomial(1, _next_level(dose, level)) if time > 1 else level
        chances = _dose_chances(design, time, level, dose)
        dose = rng.multinomial(1, chances).argmax(axis=1)
        periods.append({"l": level, "a": dose})
        score += alpha * (g[time - 1][level, LOWERED[dose]] - earlier_g)
        alpha = alpha * (chances @ (LOWERED[:, None] == DOSES))[unit, dose] / chances[unit, dose]
        earlier_g = g[time - 1][level, dose]
    y = rng.binomial(1, earlier_g)
    theta = {"L1": 0.305976, "L2": 0.112119}[design]
    return case(periods, y, lower_by_one, theta, score + alpha * (y - earlier_g))


def _always_treated(g: list[Array], y: Array, treatments: list[Array], chances: list[Array]) -> Array:
    """The oracle's scores, from each period's g and chance of treatment along the path of always treating."""
    alpha = np.cumprod(np.divide(treatments, chances), axis=0)
    return g[0] + np.sum(alpha * np.diff([*g, y], axis=0), axis=0)


def _two_periods(S: Array, a1: Array, R: Array, a2: Array) -> list[dict[str, Any]]:
    return [{f"s{j}": column for j, column in enumerate(X.T)} | {"a": a} for X, a in ((S, a1), (R, a2))]


def _later_state(S: Array, a1: Array, rng: np.random.Generator) -> Array:
    return S + (a1 * rng.normal(1, 1, len(S)))[:, None] + rng.normal(size=S.shape)


def nested_linear(n: int, rng: np.random.Generator) -> Case:
    S = rng.normal(size=(n, 5))
    a1 = rng.binomial(1, first := 0.1 + 0.8 * expit(S[:, :3].sum(axis=1)))
    R = _later_state(S, a1, rng)
    index = np.where(a1, S[:, 0] + S[:, 1] + R[:, 0] - R[:, 1], (S[:, 0] - S[:, 2] + R[:, 0] + R[:, 2]) / 2)
    a2 = rng.binomial(1, second := 0.1 + 0.8 * expit(index))
    always = -1 + S[:, :3] @ [-1, 1, -1] + R[:, :3] @ [-1, -1, 1]
    never = 1 + S[:, :3] @ [1, 1, -1] + R[:, :3].sum(axis=1)
    y = a1 * a2 * always + (1 - a1) * (1 - a2) * never + rng.normal(size=n)
    oracle = _always_treated([-2 - 2 * S[:, 0], always], y, [a1, a2], [first, second])
    return case(_two_periods(S, a1, R, a2), y, 1, -2, oracle)


def nested_nonlinear(n: int, rng: np.random.Generator) -> Case:
    S = rng.normal(size=(n, 2))
    a1 = rng.binomial(1, first := 0.3 + 0.4 * ((s := S[:, 0]) > 0))
    R = _later_state(S, a1, rng)
    a2 = rng.binomial(1, second := 0.3 + 0.4 * ((r := R[:, 0]) > 0))

    def mean(a1: Any, a2: Any) -> Array:
        return s + 2.2 * a1 + 1.2 * a2 + 1.2 * (s > 0) + 0.8 * (r > 0) + a1 * s + a2 * r + 0.5 * a1 * a2 * (1 + r)

    y = mean(a1, a2) + rng.normal(size=n)
    g1 = 2 * s + 3.9 + 1.2 * (s > 0) + 0.8 * ndtr((s + 1) / np.sqrt(2)) + 1.5 * (s + 1)
    return case(
        _two_periods(S, a1, R, a2), y, 1, 6.574519, _always_treated([g1, mean(1, 1)], y, [a1, a2], [first, second])
    )


def feedback(n: int, rng: np.random.Generator) -> Case:
    l1 = rng.normal(size=n)
    a1 = rng.binomial(1, first := expit(l1 - 0.2))
    l2 = rng.normal(0.5 + 0.7 * l1 + 2 * a1)
    a2 = rng.binomial(1, second := expit(0.6 * a1 + 1.2 * l2 - 0.3))
    y = rng.normal(1 + 1.5 * l2 + 3 * a2)
    oracle = _always_treated([7.75 + 1.05 * l1, 4 + 1.5 * l2], y, [a1, a2], [first, second])
    return case([{"l": l1, "a": a1}, {"l": l2, "a": a2}], y, 1, 7.75, oracle)


def held_out(n: int, rng: np.random.Generator) -> Case:
    """Waves in a covariate that treatment moves, a bowl in one that is fixed, and dropout."""
    x, l1 = rng.uniform(-2, 2, n), rng.normal(size=n)
    a1 = rng.binomial(1, first := expit(0.8 + np.cos(1.5 * l1) - 0.4 * x**2))
    stays = rng.binomial(1, staying := expit(2 + np.cos(1.5 * l1)))
    l2 = rng.normal(l1 / 2 + a1 / 2)
    a2 = rng.binomial(1, second := expit(0.3 + a1 + np.cos(1.5 * l2) - 0.4 * x**2))
    settled = 0.8 * np.cos(1.5 * l1) + x**2 / 2
    y = rng.normal(settled + 0.8 * np.cos(1.5 * l2) + a1 / 2 + a2)
    g = [settled + 1.5 + 0.8 * np.exp(-1.125) * np.cos(0.75 * l1 + 0.75), settled + 1.5 + 0.8 * np.cos(1.5 * l2)]
    theta = 0.8 * np.exp(-1.125) + 2 / 3 + 1.5 + 0.8 * np.exp(-1.125 * 1.25) * np.cos(0.75)
    oracle = _always_treated(g, y, [a1 * stays, a2], [first * staying, second])
    whole = case([{"x": x, "l": l1, "a": a1}, {"x": x, "l": l2, "a": a2}], y, 1, theta, oracle)
    return replace(whole, data=whole.data[np.r_[np.ones(n), stays] == 1])


CASES: dict[str, Callable[[int, np.random.Generator], Case]] = {
    "L1": partial(doses, "L1"),
    "L2": partial(doses, "L2"),
    "L3, linear": nested_linear,
    "L3, nonlinear": nested_nonlinear,
    "L4": feedback,
    "held out": held_out,
}
