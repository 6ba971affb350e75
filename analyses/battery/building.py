"""What the designs share. A covariate's name starts with x."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import rieszlib as rl
from rieszlib.datasets import Design

OfTable = Callable[[pd.DataFrame], Any]
Sampler = Callable[[Generator, int], Design]


def table(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def covariates(data: pd.DataFrame) -> list[str]:
    return [name for name in data if name.startswith("x")]


def binary_design(data: pd.DataFrame, rng: Generator, p: OfTable, g: OfTable, theta: float, draw: Any = None) -> Design:
    """The ATE with the propensity p. ``draw`` turns the outcome's mean into the outcome."""
    if "a" not in data:
        data = data.assign(a=(rng.random(len(data)) < p(data)).astype(int))
    data = data.assign(y=(draw or rng.normal)(np.asarray(g(data))))
    return Design(data, rl.ATE("a"), covariates(data), theta, g, lambda d: d.a / p(d) - (1 - d.a) / (1 - p(d)))


def on_the_treated(design: Design, p: OfTable, theta: float) -> Design:
    """The ATT, in place of a design's ATE."""
    share = design.data.a.mean()
    return replace(
        design, estimand=rl.ATT("a"), theta=theta, alpha=lambda d: (d.a - (1 - d.a) * p(d) / (1 - p(d))) / share
    )


def index(data: pd.DataFrame, slopes: Any) -> Any:
    """A sum of the first covariates, each with its slope."""
    return data[covariates(data)[: len(slopes)]].to_numpy(float) @ slopes


def on_rows_of(
    pool: pd.DataFrame, n: int, rng: Generator, p: OfTable, g: OfTable, draw: Any = None, treated: bool = False
) -> Design:
    """The ATE, or the effect on the ``treated``, in a pool of real rows from which n are drawn."""
    pool = pool.add_prefix("x_")
    effect = np.average(g(pool.assign(a=1)) - g(pool.assign(a=0)), weights=p(pool) if treated else None)
    design = binary_design(pool.sample(n, random_state=rng, ignore_index=True), rng, p, g, effect, draw)
    return on_the_treated(design, p, effect) if treated else design


def with_rows(n: int) -> Callable[[Sampler], Callable[[Generator], Design]]:
    """Draw n rows. A sampler's theta is the effect in its own rows, so the truth is its mean over 300,000 others."""

    def decorate(sampler: Sampler) -> Callable[[Generator], Design]:
        @cache
        def truth() -> float:
            fixed = np.random.default_rng(300_000)
            return float(np.mean([sampler(fixed, 50_000).theta for _ in range(6)]))

        @wraps(sampler)
        def design(rng: Generator) -> Design:
            return replace(sampler(rng, n), theta=truth())

        return design

    return decorate


def two_arms(data: pd.DataFrame, rng: Generator, p: OfTable, g: OfTable, draw: Any, treated: bool = False) -> Design:
    """The ATE in these rows, or the effect on the ``treated``."""
    effect = np.average(g(data.assign(a=1)) - g(data.assign(a=0)), weights=p(data) if treated else None)
    design = binary_design(data, rng, p, g, effect, draw)
    return on_the_treated(design, p, effect) if treated else design


def category(rng: Generator, n: int, levels: int) -> pd.Categorical:
    """Levels of uneven size, the commonest first."""
    sizes = 1 / np.arange(3, levels + 3)
    return pd.Categorical(rng.choice(levels, n, p=sizes / sizes.sum()), categories=range(levels))
