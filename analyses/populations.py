"""Samples that stand for another population: a study with a target, a stratified survey, and crossed clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import rieszlib as rl
from rieszlib._types import Array


@dataclass(frozen=True)
class Case:
    data: pd.DataFrame
    theta: float
    arguments: dict[str, Any]

    def fit(self, seed: int, **changes: Any) -> rl.Result:
        covariates = [name for name in self.data if name.startswith("x")]
        roles: dict[str, Any] = {"outcome": "y", "estimand": rl.ATE("a"), "covariates": covariates}
        return rl.dml(self.data, **roles | self.arguments | changes, random_state=seed, n_jobs=1)


def _treated(X: Array, effect: Array | float, shock: Array | float, rng: np.random.Generator) -> pd.DataFrame:
    a = rng.binomial(1, expit(0.6 * X[:, 0] - 0.5 * np.sin(2 * X[:, 1])))
    y = a * effect + np.abs(X[:, 0]) + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] + shock + rng.normal(size=len(X))
    return pd.DataFrame(X).add_prefix("x").assign(a=a, y=y)


def _two_samples(rng: np.random.Generator) -> tuple[Array, Array]:
    """1,000 rows of a study, then 600 of a target in which X₀ is N(0.6, 0.8²) and X₁ is N(−0.4, 1)."""
    in_target = np.arange(1_600) >= 1_000
    X = rng.normal(size=(len(in_target), 4))
    X[in_target] = X[in_target] * [0.8, 1, 1, 1] + [0.6, -0.4, 0, 0]
    return X, in_target


def transported_effect(rng: np.random.Generator) -> Case:
    """The effect is X₀ + X₁²/2, whose mean is 0.5 in the study."""
    X, in_target = _two_samples(rng)
    data = _treated(X, X[:, 0] + X[:, 1] ** 2 / 2, 0.0, rng).assign(in_target=in_target)
    data.loc[in_target, ["a", "y"]] = np.nan
    return Case(data, 0.6 + (1 + 0.4**2) / 2, {"population": "in_target"})


def transported_shift(rng: np.random.Generator) -> Case:
    """The target has no doses, so this has two stages. The slope is 1 + X₀ + A/2, and the mean dose X₀/2."""
    X, in_target = _two_samples(rng)
    a = rng.normal(X[:, 0] / 2)
    y = a * (1 + X[:, 0]) + a**2 / 4 + np.sin(2 * X[:, 1]) + np.abs(X[:, 0]) + rng.normal(size=len(X))
    data = pd.DataFrame(X).add_prefix("x").assign(a=a, y=y, in_target=in_target)
    data.loc[in_target, ["a", "y"]] = np.nan
    theta = 0.5 * (1 + 0.6) + 0.5 * 0.3 / 2 + 0.5**2 / 4
    return Case(data, theta, {"population": "in_target", "estimand": rl.AdditiveShift("a", 0.5)})


def survey(rng: np.random.Generator, lonely: int = 0) -> Case:
    """Fifteen strata of unequal weight and effect, with two to four clusters of 25 rows; the first few have one."""
    clusters = np.r_[np.ones(lonely, int), (2 + np.arange(15) % 3)[lonely:]]
    sizes, effects = 1 + np.arange(15) % 4, np.linspace(0, 3, 15)[np.arange(15) * 7 % 15]
    cluster = np.repeat(np.arange(clusters.sum()), 25)
    stratum = np.repeat(np.arange(15), clusters)[cluster]
    own_effect, own_level = rng.normal(0, 0.5, (2, clusters.sum()))[:, cluster]
    X = rng.normal(size=(len(cluster), 4))
    data = _treated(X, effects[stratum] + own_effect + X[:, 0] / 2, own_level, rng)
    data = data.assign(cluster=cluster, stratum=stratum, w=(sizes / clusters)[stratum])
    return Case(data, np.average(effects, weights=sizes), {"cluster": "cluster", "strata": "stratum", "weights": "w"})


def two_way(rng: np.random.Generator, firms: int = 40, years: int = 25) -> Case:
    """Each firm and each year has its own level, its own effect, and its own part of the first covariate."""
    firm, year = np.divmod(np.arange(firms * years), years)
    level, effect, x0 = rng.normal(0, 0.5, (3, firms))[:, firm] + rng.normal(0, 0.5, (3, years))[:, year]
    X = rng.normal(size=(len(firm), 4))
    X[:, 0] = 0.7 * X[:, 0] + x0
    data = _treated(X, 1 + effect, level, rng).assign(firm=firm, year=year)
    return Case(data, 1.0, {"cluster": ["firm", "year"]})


CASES: dict[str, Callable[[np.random.Generator], Case]] = {
    "transport of an effect": transported_effect,
    "transport of a shift": transported_shift,
    "a stratified survey": survey,
    "the same, with lonely clusters": lambda rng: survey(rng, lonely=3),
    "two-way clusters, 40 by 25": two_way,
    "two-way clusters, 100 by 8": lambda rng: two_way(rng, 100, 8),
}
