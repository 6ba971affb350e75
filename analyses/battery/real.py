"""Simulated treatments and outcomes on real covariates, which are skewed, heaped and related to each other."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import rieszlib as rl
from analyses.battery.building import on_rows_of
from rieszlib.datasets import Design

_nhefs, _pension = cache(rl.datasets.load_nhefs), cache(rl.datasets.load_401k)
_lalonde = cache(rl.datasets.load_lalonde)


def smokers(rng: Generator) -> Design:
    """Nine covariates of NHEFS, with a bend, a step and a product."""
    columns = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]

    def h(d: pd.DataFrame) -> Any:
        heavy, is_idle = d.x_smokeintensity >= 20, d.x_exercise.astype(int) == 2
        return np.maximum(d.x_age - 45, 0) / 12 - 0.8 * heavy + 0.7 * is_idle * (d.x_wt71 > 75) - 0.1

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + (d.x_age - 44) / 30) + 1.5 * h(d) - np.log(d.x_wt71) + np.sqrt(d.x_smokeyrs) / 3

    return on_rows_of(_nhefs()[columns], 1_000, rng, lambda d: expit(h(d) - 0.7), g)


def earnings(rng: Generator) -> Design:
    """The effect on the treated in the CPS, where those with no earnings enrol most, and noise grows with pay."""
    columns = ["age", "education", "black", "hispanic", "married", "nodegree", "re74", "re75"]

    def h(d: pd.DataFrame) -> Any:
        return 1.0 * (d.x_re75 == 0) + 1.2 * d.x_black - d.x_re74 / 12_000 - 0.6 * d.x_married * (d.x_age > 30)

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + 0.5 * d.x_nodegree) + 4 - h(d) + np.sqrt(d.x_re75) / 60 - ((d.x_age - 40) / 15) ** 2

    def draw(mean: Any) -> Any:
        return rng.normal(mean, 0.5 + np.abs(mean) / 8)

    return on_rows_of(_lalonde("cps")[columns], 3_000, rng, lambda d: expit(h(d) - 1), g, draw, treated=True)


def savers(rng: Generator) -> Design:
    """The 401(k) households, with an outcome that grows faster than income, and skewed noise."""
    columns = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]

    def p(d: pd.DataFrame) -> Any:
        return expit(1.2 * np.tanh(d.x_inc / 30_000 - 1.2) + 0.8 * d.x_db + 0.4 * d.x_pira * (d.x_age > 45) - 0.7)

    def g(d: pd.DataFrame) -> Any:
        wealth = (d.x_inc / 50_000) ** 2 + d.x_pira * (0.5 + np.maximum(d.x_age - 45, 0) / 8) + 0.4 * d.x_db
        return d.a * (0.4 + d.x_inc / 100_000) + wealth

    return on_rows_of(_pension()[columns], 2_500, rng, p, g, lambda mean: mean + rng.exponential(size=len(mean)) - 1)
