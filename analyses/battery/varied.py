"""Other shapes of data: bumps, factors, rules among flags, gaps in records, seasons, three arms and skewed costs."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, softmax

import rieszlib as rl
from analyses.battery.building import binary_design, covariates, index, on_rows_of, table
from rieszlib.datasets import Design

_job_corps = cache(rl.datasets.load_job_corps)


def hot_spots(rng: Generator) -> Design:
    """Three bumps in three of ten correlated covariates."""
    centres = np.array([[1, 1, 0], [-1, 0, 1], [0, -1, -1]])

    def h(d: pd.DataFrame) -> Any:
        squares = np.sum((d[["x0", "x1", "x2"]].to_numpy()[:, None] - centres) ** 2, axis=2)
        return np.exp(-squares / 1.2) @ [2.5, -2, 2.5] - 0.3

    data = table(0.9 * rng.normal(size=(1_500, 10)) + 0.45 * rng.normal(size=(1_500, 1)))
    return binary_design(data, rng, lambda d: expit(h(d)), lambda d: d.a * (1 + d.x4 / 3) + 1.5 * h(d) + d.x3 / 2, 1)


def factors(rng: Generator) -> Design:
    """Eighty measurements of four hidden factors, and a count for an outcome."""
    fixed = np.random.default_rng(1)
    loadings = fixed.normal(size=(4, 80)) / 2
    slopes = np.linalg.pinv(loadings) @ [0.5, -0.3, 0.2, 0] + 0.015 * fixed.normal(size=80)
    variance = np.sum((loadings @ slopes) ** 2) + slopes @ slopes

    def g(d: pd.DataFrame) -> Any:
        return np.exp(0.5 + 0.3 * d.a + 0.8 * index(d, slopes))

    data = table(rng.normal(size=(1_000, 4)) @ loadings + rng.normal(size=(1_000, 80)))
    theta = np.expm1(0.3) * np.exp(0.5 + 0.32 * variance)
    return binary_design(data, rng, lambda d: expit(1.2 * index(d, slopes) - 0.3), g, theta, rng.poisson)


def rules(rng: Generator) -> Design:
    """Twenty flags, of which pairs and triples decide a binary outcome and the treatment."""

    def h(d: pd.DataFrame) -> Any:
        return 1.4 * d.x0 * d.x1 * (1 - d.x2) - 1.1 * d.x3 * d.x4 + 0.9 * (d.x5 != d.x6) + 0.8 * d.x7 * d.x8 * d.x0

    def g(d: pd.DataFrame) -> Any:
        return 0.1 * d.a + 0.85 * expit(1.3 * h(d) - 0.8)

    data = table((rng.random((2_000, 20)) < 0.45).astype(int))
    return binary_design(data, rng, lambda d: expit(h(d) - 0.4), g, 0.1, lambda p: rng.binomial(1, p))


def records(rng: Generator) -> Design:
    """Tests that are often not ordered, which itself tells of risk; a clinic's name, and counts of visits."""
    n, clinics = 1_200, dict(zip("ABCDEFGHIJKL", np.linspace(-0.8, 0.8, 12) * np.resize([1, -1, 1], 12), strict=True))
    tests = np.where(rng.random((n, 5)) < 0.35, np.nan, rng.gamma(3, size=(n, 5)))
    data = table(tests).assign(x_clinic=rng.choice(list(clinics), n), x_visits=rng.negative_binomial(1, 0.25, n))

    def h(d: pd.DataFrame) -> Any:
        of_tests = (0.9 * (d.x0 > 4) + 0.25 * (d.x1 - 3).fillna(-2)) - 0.5 * d.x2.isna()
        return of_tests + d.x_clinic.map(clinics).astype(float) + 0.5 * np.log1p(d.x_visits) - 0.3

    return binary_design(data, rng, lambda d: expit(h(d)), lambda d: d.a + 1.4 * h(d) + 0.2 * d.x3.fillna(3), 1)


def seasons(rng: Generator) -> Design:
    """A shift of a dose that follows the seasons and a trend over three years, as the outcome does."""
    data = table(rng.normal(size=(1_500, 4))).assign(x_years=rng.uniform(0, 3, 1_500))

    def centre(d: pd.DataFrame) -> Any:
        return 0.8 * np.cos(2 * np.pi * d.x_years) + 0.3 * d.x_years + 0.4 * d.x0

    def g(d: pd.DataFrame) -> Any:
        return d.a * (0.8 + 0.3 * d.x1) + 1.2 * np.cos(2 * np.pi * d.x_years - 0.5) + 0.3 * d.x_years**2 + d.x0

    def alpha(d: pd.DataFrame) -> Any:
        return stats.t.pdf(d.a - 0.5 - centre(d), 8) / stats.t.pdf(d.a - centre(d), 8) - 1

    data["a"] = centre(data) + rng.standard_t(8, 1_500)
    data["y"] = rng.normal(g(data))
    return Design(data, rl.AdditiveShift("a", 0.5), covariates(data), 0.4, g, alpha)


def three_arms(rng: Generator) -> Design:
    """Two of three arms, whose noise differs, confounded by the largest of three covariates."""
    data = table(rng.normal(size=(1_500, 7)))

    def h(d: pd.DataFrame) -> Any:
        return d[["x0", "x1", "x2"]].max(axis=1) - 0.85 + 0.4 * d.x3

    def chances(d: pd.DataFrame) -> Any:
        return softmax(np.column_stack([-0.5 * h(d), 0.4 * d.x4, 0.5 * h(d)]), axis=1).T

    def g(d: pd.DataFrame) -> Any:
        return d.a * (0.5 + 0.25 * d.x5) + 1.6 * h(d) + 0.5 * d.x4

    def alpha(d: pd.DataFrame) -> Any:
        return (d.a == 2) / chances(d)[2] - (d.a == 0) / chances(d)[0]

    data["a"] = np.sum(rng.random(1_500) > chances(data).cumsum(axis=0)[:2], axis=0)
    data["y"] = rng.normal(g(data), 0.6 + 0.4 * data.a)
    return Design(data, rl.ATE("a", 2, 0), covariates(data), 1, g, alpha)


def many_curves(rng: Generator) -> Design:
    """Twenty-five covariates, each with a weak curve of its own."""
    fixed = np.random.default_rng(2)
    frequencies, phases = fixed.uniform(0.8, 2.5, 25), fixed.uniform(0, 2 * np.pi, 25)

    def h(d: pd.DataFrame) -> Any:
        return 0.25 * np.sin(d[covariates(d)].to_numpy() * frequencies + phases).sum(axis=1)

    data = table(rng.uniform(-1.7, 1.7, (1_200, 25)))
    return binary_design(data, rng, lambda d: expit(0.8 * h(d)), lambda d: d.a + 1.2 * h(d), 1)


def trainees(rng: Generator) -> Design:
    """The effect on the treated among the Job Corps' applicants, on earnings that are often zero."""

    def h(d: pd.DataFrame) -> Any:
        is_qualified = np.maximum(d.x_hsdegree, d.x_geddegree)
        by_age = np.tanh((d.x_age - 18) / 2) * (0.3 + 0.5 * d.x_everwkd)
        return (
            by_age + 0.7 * is_qualified - 0.8 * d.x_female * d.x_haschild + 0.4 * (d.x_mwearn > 100) - 0.3 * d.x_black
        )

    def g(d: pd.DataFrame) -> Any:
        return np.exp(0.5 * h(d)) + 0.25 * d.a * (1 + d.x_female)

    def draw(mean: Any) -> Any:
        return mean * (rng.random(len(mean)) < 0.75) * rng.gamma(5, 1 / (5 * 0.75), len(mean))

    pool = _job_corps().loc[:, "female":"alcoholmis"]
    return on_rows_of(pool, 1_500, rng, lambda d: expit(h(d) - 0.8), g, draw, treated=True)
