"""Confounding that is spread so thin that both nuisances are apt to miss the same part."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import rieszlib as rl
from analyses.battery.building import binary_design, covariates, index, table
from rieszlib.datasets import Design


def many_weak(rng: Generator) -> Design:
    """300 covariates for 600 rows, each with the same small effect."""

    def h(d: pd.DataFrame) -> Any:
        return index(d, np.resize([1, -1], 300) / np.sqrt(300))

    return binary_design(table(rng.normal(size=(600, 300))), rng, lambda d: expit(0.6 * h(d)), lambda d: d.a + h(d), 1)


def rough_map(rng: Generator) -> Design:
    """Sixty waves across two coordinates, beside four other covariates."""
    fixed = np.random.default_rng(0)
    frequencies, phases = 9 * fixed.standard_t(5, (2, 60)), fixed.uniform(0, 2 * np.pi, 60)

    def h(d: pd.DataFrame) -> Any:
        return np.cos(d[["x0", "x1"]].to_numpy() @ frequencies + phases).sum(axis=1) / np.sqrt(30)

    def g(d: pd.DataFrame) -> Any:
        return d.a * (0.5 + d.x2) + 1.5 * h(d) + d.x3

    return binary_design(table(rng.random((2_000, 6))), rng, lambda d: 0.04 + 0.92 * expit(h(d)), g, 1)


def small_levels(rng: Generator) -> Design:
    """A category of 200 levels, with about eight rows in each."""
    effects = np.random.default_rng(0).normal(size=200)
    data = table(rng.normal(size=(1_500, 4))).assign(x_site=pd.Categorical(rng.integers(200, size=1_500)))

    def h(d: pd.DataFrame) -> Any:
        return 0.7 * effects[d.x_site.astype(int)] + 0.5 * d.x0

    return binary_design(data, rng, lambda d: expit(h(d)), lambda d: d.a * (1 + d.x1 / 2) + h(d) + np.abs(d.x2), 1)


def noisy_items(rng: Generator) -> Design:
    """Sixty five-point items, which act through the three scales that they make up."""
    traits = np.repeat(rng.normal(size=(1_000, 3)), 20, axis=1)
    items = np.clip(np.round(0.6 * traits + rng.normal(size=traits.shape)), -2, 2)

    def h(d: pd.DataFrame) -> Any:
        first, second, third = d[covariates(d)].to_numpy().reshape(len(d), 3, 20).mean(axis=2).T / 0.6
        return 0.7 * first - 0.6 * np.tanh(second) + 0.3 * (third**2 - 1)

    return binary_design(table(items), rng, lambda d: 0.03 + 0.94 * expit(h(d)), lambda d: d.a + 1.5 * h(d), 1)


def ratio_threshold(rng: Generator) -> Design:
    """A step where the ratio of two skewed covariates passes a limit."""

    def h(d: pd.DataFrame) -> Any:
        return 1.5 * (d.x0 / d.x1 > 1.3) + 0.4 * np.log(d.x2) - 0.6

    data = table(rng.lognormal(sigma=0.6, size=(2_000, 8)))
    return binary_design(data, rng, lambda d: expit(h(d)), lambda d: d.a + 1.3 * h(d) + 0.5 * d.x3, 1)


def sparse(rng: Generator) -> Design:
    """Four covariates that matter, among 150."""

    def h(d: pd.DataFrame) -> Any:
        return 0.7 * d.x0 - 0.5 * d.x1 + 0.6 * (np.abs(d.x2) - 0.8) + 0.3 * d.x3

    data = table(rng.normal(size=(800, 150)))
    return binary_design(data, rng, lambda d: expit(h(d)), lambda d: d.a * (1 + d.x1 / 2) + 2 * h(d), 1)


def rare_flags(rng: Generator) -> Design:
    """150 rare flags, each of which raises the chance of treatment and that of an uncommon event."""
    fixed = np.random.default_rng(0)
    rates, slopes = fixed.uniform(0.01, 0.05, 150), fixed.exponential(0.25, 150)

    def h(d: pd.DataFrame) -> Any:
        return index(d, slopes) - rates @ slopes

    def g(d: pd.DataFrame) -> Any:
        return 0.03 * d.a + 0.9 * expit(h(d) - 2.6)

    data = table((rng.random((2_000, 150)) < rates).astype(int))
    return binary_design(data, rng, lambda d: expit(0.8 * h(d) - 0.5), g, 0.03, lambda p: rng.binomial(1, p))


def weak_dose(rng: Generator) -> Design:
    """The average slope in a dose that 100 weak covariates confound."""
    data = table(rng.normal(size=(800, 100)))

    def centre(d: pd.DataFrame) -> Any:
        return index(d, np.full(100, 0.07))

    def g(d: pd.DataFrame) -> Any:
        return 0.5 * d.a + 1.5 * centre(d) + np.sin(d.x0)

    data["a"] = rng.normal(centre(data))
    data["y"] = rng.normal(g(data))
    return Design(data, rl.AverageDerivative("a"), covariates(data), 0.5, g, lambda d: d.a - centre(d))
