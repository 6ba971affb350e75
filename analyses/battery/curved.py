"""Confounding that a few covariates carry, through curves, steps and products; and awkward samples."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, ndtr

import rieszlib as rl
from analyses.battery.building import binary_design, covariates, on_the_treated, table
from rieszlib.datasets import Design


def smooth(rng: Generator) -> Design:
    """Waves and a bump in five uniform covariates."""

    def h(d: pd.DataFrame) -> Any:
        return np.sin(2 * d.x0) + 0.5 * (d.x1**2 - 4 / 3) + 1.5 * np.exp(-2 * d.x2**2) - 0.5

    data = table(rng.uniform(-2, 2, (1_000, 5)))
    return binary_design(
        data, rng, lambda d: expit(0.9 * h(d)), lambda d: d.a * (1 + np.sin(d.x0)) + 2 * h(d) + d.x3, 1
    )


def steps(rng: Generator) -> Design:
    """Thresholds, one of them in two covariates at once."""

    def h(d: pd.DataFrame) -> Any:
        return 1.0 * (d.x0 > 0.3) - 1.0 * (d.x1 < -0.5) + 1.2 * ((d.x2 > 0) & (d.x3 > 0)) - 0.8 * (d.x4.abs() > 1)

    data = table(rng.normal(size=(2_000, 10)))
    return binary_design(data, rng, lambda d: expit(h(d)), lambda d: d.a * (0.5 + (d.x2 > 0)) + 2 * h(d), 1)


def interactions(rng: Generator) -> Design:
    """Products with no main effects, one of them curved."""

    def h(d: pd.DataFrame) -> Any:
        return d.x0 * d.x1 + 1.5 * np.tanh(2 * d.x2) * np.cos(d.x3) + 0.5 * d.x4 * d.x5

    data = table(rng.normal(size=(2_000, 8)))
    return binary_design(data, rng, lambda d: 0.04 + 0.92 * expit(h(d)), lambda d: d.a * (1 + d.x0) + 1.5 * h(d), 1)


def directions(rng: Generator) -> Design:
    """Curves along two oblique directions among twelve covariates."""

    def h(d: pd.DataFrame) -> Any:
        u, v = (d.x0 + d.x1 - d.x2 + d.x3) / 2, (d.x2 + d.x3 + d.x4 - d.x5 + d.x6) / np.sqrt(5)
        return 1.2 * np.sin(1.5 * u) + 1.5 * (np.abs(v) - 0.8)

    data = table(rng.normal(size=(2_000, 12)))
    return binary_design(data, rng, lambda d: 0.04 + 0.92 * expit(h(d)), lambda d: d.a + 1.5 * h(d), 1)


def hundred(rng: Generator) -> Design:
    """A hundred correlated covariates whose effects fade slowly."""
    X = rng.normal(size=(1_000, 100)) @ np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(*[range(100)] * 2))).T

    def h(d: pd.DataFrame) -> Any:
        return d.filter(like="x").to_numpy() @ (1 / np.arange(1, 101))

    return binary_design(table(X), rng, lambda d: expit(0.55 * h(d)), lambda d: d.a + h(d) + 0.5 * np.abs(d.x1), 1)


def categories(rng: Generator) -> Design:
    """Forty regions of uneven size, and five sectors with their own slopes."""
    n, sizes = 2_000, 1 / np.arange(5, 45)
    region, sector = rng.choice(40, n, p=sizes / sizes.sum()), rng.integers(5, size=n)
    data = table(rng.normal(size=(n, 3))).assign(x_region=pd.Categorical(region), x_sector=pd.Categorical(sector))

    def h(d: pd.DataFrame) -> Any:
        return np.sin(7.0 * d.x_region.astype(int)) + 0.3 * (d.x_sector.astype(int) - 2) * (1 + d.x0) + 0.4 * d.x1

    return binary_design(data, rng, lambda d: 0.03 + 0.94 * expit(h(d)), lambda d: d.a * (1 + d.x1 / 2) + 1.5 * h(d), 1)


def thin_overlap(rng: Generator) -> Design:
    """One row in eight has a propensity outside [0.05, 0.95]."""

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + d.x0 / 2) + 2 * d.x0 + d.x1 + 0.5 * d.x0**2

    return binary_design(table(rng.normal(size=(2_000, 6))), rng, lambda d: expit(1.6 * d.x0 + d.x1), g, 1)


def small_binary(rng: Generator) -> Design:
    """300 rows with a binary outcome."""

    def g(d: pd.DataFrame) -> Any:
        return ndtr(0.6 * d.a - 0.3 + 0.8 * d.x0 - 0.6 * d.x1)

    theta, data = 2 * ndtr(0.3 / np.sqrt(2)) - 1, table(rng.normal(size=(300, 6)))
    return binary_design(data, rng, lambda d: expit(0.7 * d.x0 - 0.5 * d.x1), g, theta, lambda p: rng.binomial(1, p))


def clusters(rng: Generator) -> Design:
    """A hundred clusters of twenty, each treated as a whole, with a shock of its own."""
    cluster = np.repeat(np.arange(100), 20)
    data = table(np.c_[rng.normal(size=(100, 2))[cluster], rng.normal(size=(2_000, 4))]).assign(cluster=cluster)

    def p(d: pd.DataFrame) -> Any:
        return expit(0.8 * d.x0 - 0.4 * d.x1)

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + d.x2 / 2) + d.x0 - 0.7 * d.x1 + np.sin(2 * d.x2) + d.x3

    data["a"] = (rng.random(100)[cluster] < p(data)).astype(int)
    return binary_design(data, rng, p, g, 1, lambda mean: rng.normal(mean + 0.6 * rng.normal(size=100)[cluster]))


def skewed_shift(rng: Generator) -> Design:
    """A shift of a gamma dose whose scale depends on the covariates."""
    data = table(rng.uniform(-1, 1, (2_000, 8)))

    def dose(d: pd.DataFrame) -> Any:
        return stats.gamma(5, scale=0.4 * np.exp(0.4 * d.x0 + 0.3 * np.cos(3 * d.x1) + 0.3 * d.x2 * d.x3))

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + d.x0 / 2) + 2 * d.x0 + 1.5 * np.cos(3 * d.x1) + 1.5 * d.x2 * d.x3

    data["a"] = dose(data).rvs(random_state=rng)
    data["y"] = rng.normal(g(data))
    estimand = rl.AdditiveShift("a", 0.4)
    return Design(data, estimand, covariates(data), 0.4, g, lambda d: dose(d).pdf(d.a - 0.4) / dose(d).pdf(d.a) - 1)


def kang_schafer(rng: Generator, n: int = 1_000) -> Design:
    """Kang and Schafer (2007): a mean under non-response, with only distorted covariates in sight."""
    z = rng.normal(size=(4, n))
    seen = [np.exp(z[0] / 2), 10 + z[1] / (1 + np.exp(z[0])), (0.6 + z[0] * z[2] / 25) ** 3, (20 + z[1] + z[3]) ** 2]
    data = table(np.column_stack(seen))
    data["p"], data["g"] = expit([-1, 0.5, -0.25, -0.1] @ z), 210 + [27.4, 13.7, 13.7, 13.7] @ z
    design = binary_design(data, rng, lambda d: d.p, lambda d: d.a * d.g, 210)
    return replace(design, estimand=rl.TSM("a", 1), alpha=lambda d: d.a / d.p)


def skewed_heavy(rng: Generator) -> Design:
    """Log-normal covariates that act through their logs, and Student's t noise with three degrees of freedom."""

    def h(d: pd.DataFrame) -> Any:
        return 0.7 * np.log(d.x0) - 0.5 * np.log(d.x1) + 0.6 * (np.sqrt(d.x2) - 1.1)

    def draw(mean: Any) -> Any:
        return mean + rng.standard_t(3, len(mean))

    data = table(rng.lognormal(size=(1_000, 8)))
    return binary_design(data, rng, lambda d: expit(h(d)), lambda d: d.a + 2 * h(d) + 0.3 * d.x3, 1, draw)


def rare_treatment(rng: Generator) -> Design:
    """The effect on the 4% who are treated."""

    def p(d: pd.DataFrame) -> Any:
        return expit(-3.7 + 0.8 * d.x0 + 0.8 * (d.x1 > 0.5) + 0.5 * np.sin(2 * d.x2))

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + d.x5 / 2) + np.exp(d.x0 / 2) + 1.5 * (d.x1 > 0.5) + np.sin(2 * d.x2)

    return on_the_treated(binary_design(table(rng.normal(size=(5_000, 10))), rng, p, g, 1), p, 1)


def counts(rng: Generator) -> Design:
    """An overdispersed count with a multiplicative effect."""

    def g(d: pd.DataFrame) -> Any:
        return np.exp(0.2 + 0.4 * d.a + 0.5 * d.x0 - 0.3 * d.x1 + 0.5 * (d.x2 > 0))

    def draw(mean: Any) -> Any:
        return rng.negative_binomial(3, 3 / (3 + mean))

    theta = (np.exp(0.4) - 1) * np.exp(0.2 + 0.17) * (1 + np.exp(0.5)) / 2
    data = table(rng.normal(size=(2_000, 8)))
    return binary_design(data, rng, lambda d: expit(0.7 * d.x0 - 0.4 * d.x1 + 0.8 * (d.x2 > 0) - 0.4), g, theta, draw)


def heavy_derivative(rng: Generator) -> Design:
    """The average slope in a dose with logistic noise whose spread varies."""
    data = table(rng.normal(size=(2_000, 8)))

    def centre(d: pd.DataFrame) -> Any:
        return 0.7 * d.x0 + 0.7 * np.sin(2 * d.x1) + 0.4 * d.x2 * d.x3

    def spread(d: pd.DataFrame) -> Any:
        return 0.5 * np.exp(0.3 * np.tanh(d.x4))

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + d.x4 / 2) + 0.15 * d.a**2 + 2 * centre(d) + 0.5 * d.x5

    def alpha(d: pd.DataFrame) -> Any:
        return np.tanh((d.a - centre(d)) / (2 * spread(d))) / spread(d)

    data["a"] = rng.logistic(centre(data), spread(data))
    data["y"] = rng.normal(g(data))
    return Design(data, rl.AverageDerivative("a"), covariates(data), 1, g, alpha)


def skewed_derivative(rng: Generator) -> Design:
    """The average slope in a dose with Gumbel noise, confounded by a kink, a bump and a product."""
    data = table(rng.normal(size=(1_000, 6)))

    def centre(d: pd.DataFrame) -> Any:
        return 0.8 * np.maximum(d.x0, 0) + np.exp(-(d.x1**2)) - 0.3 * d.x2 * d.x3

    def g(d: pd.DataFrame) -> Any:
        return d.a * (0.5 + 0.3 * d.x4) + 1.5 * centre(d) + np.tanh(d.x5)

    data["a"] = rng.gumbel(centre(data), 0.8)
    data["y"] = rng.normal(g(data))
    slope = rl.AverageDerivative("a")
    return Design(data, slope, covariates(data), 0.5, g, lambda d: -np.expm1((centre(d) - d.a) / 0.8) / 0.8)


def missing_outcomes(rng: Generator) -> Design:
    """500 rows, of which a quarter lack the outcome, depending on the treatment and the covariates."""

    def response(d: pd.DataFrame) -> Any:
        return expit(1 + 0.6 * d.a - 0.6 * d.x0 + 0.3 * d.x2)

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + d.x0) + 1.5 * d.x0 + np.abs(d.x1) + d.x2

    design = binary_design(
        table(rng.normal(size=(500, 5))), rng, lambda d: expit(0.5 * d.x0 + 0.8 * (d.x1.abs() - 0.8)), g, 1
    )
    data = design.data.assign(y=design.data.y.where(rng.random(500) < response(design.data)))
    return replace(design, data=data, alpha=lambda d: design.alpha(d) / response(d))


def large(rng: Generator) -> Design:
    """20,000 rows, where even a small bias shows: a step, a kink, a wave and a curved product."""

    def h(d: pd.DataFrame) -> Any:
        return (
            0.8 * (d.x0 > 0.5)
            + 0.7 * np.maximum(d.x1, d.x2)
            + 0.5 * np.sin(3 * d.x3)
            + 0.6 * d.x4 * np.tanh(d.x5)
            - 0.6
        )

    data = table(rng.normal(size=(20_000, 10)))
    return binary_design(data, rng, lambda d: 0.03 + 0.94 * expit(h(d)), lambda d: d.a * (1 + d.x1 / 2) + 2 * h(d), 1)
