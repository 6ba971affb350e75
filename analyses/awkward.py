"""Samples whose size misleads: few or unequal clusters, unit effects, rare events and skewed doses."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit
from scipy.stats import lognorm, norm

import rieszlib as rl
from rieszlib._types import Array


@dataclass(frozen=True)
class Case:
    """A table with the outcome y, the arguments of `dml` for it, and the truth."""

    data: pd.DataFrame
    theta: float
    arguments: dict[str, Any] = field(default_factory=dict)
    group: tuple[str, str] | None = None  # a covariate and one of its levels, if the target is that group's

    def line(self, seed: int) -> pd.Series:
        """The default call's line of results."""
        arguments: dict[str, Any] = {"estimand": rl.ATE("a"), "covariates": ["x0", "x1"]} | self.arguments
        fit = rl.dml(self.data, outcome="y", **arguments, random_state=seed, n_jobs=1)
        return fit.by(self.group[0]).loc[self.group[1]] if self.group else fit.tidy().iloc[0]


def _covariates(n: int, rng: Generator) -> pd.DataFrame:
    return pd.DataFrame({"x0": rng.normal(size=n), "x1": rng.uniform(-1, 1, n)})


def _baseline(data: pd.DataFrame) -> pd.Series:
    return 0.8 * data["x0"] + np.cos(2 * data["x1"])


def _sites(sizes: Array, rng: Generator, treated_whole: bool) -> pd.DataFrame:
    """Each site has its own level and its own effect, whose mean is 1."""
    site = np.repeat(np.arange(len(sizes)), sizes)
    data = _covariates(len(site), rng).assign(site=site)
    data["a"] = rng.permutation(len(sizes))[site] % 2 if treated_whole else rng.binomial(1, expit(0.7 * data["x0"]))
    level, effect = rng.normal([[0], [1]], [[0.6], [0.4]], (2, len(sizes)))[:, site]
    return data.assign(y=effect * data["a"] + level + _baseline(data) + rng.normal(size=len(site)))


def few_clusters(rng: Generator, count: int, treated_whole: bool) -> Case:
    return Case(_sites(np.full(count, 600 // count), rng, treated_whole), 1, {"cluster": "site"})


def unequal_clusters(rng: Generator) -> Case:
    sizes = np.ceil(240 / np.arange(1, 31) ** 1.1).astype(int)
    return Case(_sites(sizes, rng, treated_whole=True), 1, {"cluster": "site"})


def dominant_weights(rng: Generator) -> Case:
    data = _sites(np.full(40, 15), rng, treated_whole=False)
    weights = rng.lognormal(0, 1.5, 40)[data["site"]]
    return Case(data.assign(w=weights), 1, {"cluster": "site", "weights": "w"})


def small_group(rng: Generator) -> Case:
    data = _sites(np.full(24, 25), rng, treated_whole=False)
    data["region"] = np.repeat(["coast", "hills", "plain"], [4, 8, 12])[data["site"]]
    data["y"] += 0.5 * data["a"] * (data["region"] == "coast")
    return Case(data, 1.5, {"cluster": "site", "covariates": ["x0", "x1", "region"]}, ("region", "coast"))


def unit_effects(rng: Generator, units: int, is_dose: bool) -> Case:
    """A unit's level moves both its treatment and its outcome, and its noise is a random walk."""
    periods = 600 // units
    unit = np.repeat(np.arange(units), periods)
    data, level = _covariates(len(unit), rng).assign(unit=pd.Categorical(unit)), rng.normal(size=units)[unit]
    index = 0.8 * level + 0.5 * data["x0"]
    data["a"] = rng.normal(index) if is_dose else rng.binomial(1, expit(index))
    noise = rng.normal(0, 0.5, (units, periods)).cumsum(axis=1).ravel()
    data["y"] = (1 + 0.5 * data["x1"]) * data["a"] + 1.5 * level + _baseline(data) + noise
    estimand = rl.AverageDerivative("a") if is_dose else rl.ATE("a")
    return Case(data, 1, {"estimand": estimand, "covariates": ["x0", "x1", "unit"], "cluster": "unit"})


def rare_events(rng: Generator, treated_share: float, risks: tuple[float, float]) -> Case:
    """``risks`` are the untreated and the treated arm's, over everyone."""
    data = _covariates(800, rng)
    data["a"] = rng.binomial(1, treated_share * (1 + 0.5 * data["x1"]))
    data["y"] = rng.binomial(1, np.take(risks, data["a"]) * (1 + 0.7 * data["x1"]))
    return Case(data, risks[1] - risks[0])


def lognormal_dose(rng: Generator) -> Case:
    data = _covariates(800, rng)
    data["a"] = np.exp(1.3 * (0.28 * data["x0"] + 0.96 * rng.normal(size=800)))
    data["y"] = 3 * data["a"] / (1 + data["a"]) + _baseline(data) + rng.normal(0, 0.5, 800)
    return Case(data, lognorm(1.3).expect(lambda a: 3 / (1 + a) ** 2), {"estimand": rl.AverageDerivative("a")})


def gamma_dose(rng: Generator) -> Case:
    data = _covariates(800, rng)
    data["a"] = rng.gamma(2.5, np.exp(0.5 * data["x0"]))
    data["y"] = -4 * np.exp(-data["a"] / 2) + _baseline(data) + rng.normal(0, 0.5, 800)
    theta = norm.expect(lambda x: 2 * (1 + np.exp(0.5 * x) / 2) ** -2.5, lb=-10, ub=10)
    return Case(data, theta, {"estimand": rl.AverageDerivative("a")})


CASES: dict[str, Callable[[Generator], Case]] = {
    "12 clusters, treated whole": partial(few_clusters, count=12, treated_whole=True),
    "6 clusters, treated within": partial(few_clusters, count=6, treated_whole=False),
    "unequal clusters": unequal_clusters,
    "dominant weights": dominant_weights,
    "a group of 4 clusters": small_group,
    "unit effects, two arms": partial(unit_effects, units=100, is_dose=False),
    "unit effects, a dose": partial(unit_effects, units=150, is_dose=True),
    "rare events, no effect": partial(rare_events, treated_share=0.15, risks=(0.012, 0.012)),
    "rare events, a vaccine": partial(rare_events, treated_share=0.5, risks=(0.02, 0.004)),
    "a lognormal dose": lognormal_dose,
    "a gamma dose": gamma_dose,
}
