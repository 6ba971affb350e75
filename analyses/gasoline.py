"""The gasoline designs of Chernozhukov, Newey, Quintas-Martínez and Syrgkanis (2022): real households, drawn prices."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import cross_val_predict

import rieszlib as rl
from rieszlib._types import Array
from rieszlib.datasets import Design

COEFFICIENT_DRAWS = 10
NOISE = 5.6  # times the variance of the regression


@cache
def _households() -> tuple[pd.DataFrame, Array, Array]:
    """The 50 covariates, and each household's mean and standard deviation of the log price."""
    data = rl.datasets.load_gasoline()
    data = data[(data.log_p > np.log(1.2)) & (data.log_y > np.log(15_000))].reset_index(drop=True)
    states = pd.get_dummies(data.state_fips, prefix="state", dtype=float)
    W = data.drop(columns=["log_q", "log_p", "distance_oil1000", "share", "state_fips"]).join(states)
    forest = RandomForestRegressor(min_samples_leaf=50, random_state=123)
    squares = (data.log_p - cross_val_predict(forest, W, data.log_p)) ** 2
    mean = forest.fit(W, data.log_p).predict(W)
    return W, mean, np.sqrt(forest.set_params(max_depth=5).fit(W, squares).predict(W))


def make_gasoline(number: int, draw: int, seed: int) -> Design:
    """The regression f₁ to f₆, with one of ten draws of its coefficients. θ is the sample's own mean slope."""
    W, mean, spread = _households()
    legacy, rng, X = np.random.RandomState(draw % COEFFICIENT_DRAWS), np.random.default_rng(seed), W.to_numpy()
    b, c = legacy.uniform(-0.5, 0.5, 20), legacy.uniform(-0.2, 0.2, 8)
    level = X[:, :20] @ b * (number not in (1, 4)) + 1.5 * expit(10 * X[:, [5, 7]]).sum(1) * (number in (3, 6))
    cubic = X[:, 0] ** 2 / 10 + X[:, :8] @ c * (number > 4) + 0.5
    data = W.assign(a=rng.normal(mean, spread), unit=W.index)

    def g(d: pd.DataFrame) -> Any:
        return level[d.unit] - (0.6 * d.a if number <= 3 else cubic[d.unit] * d.a**3 / 6)

    data["y"] = rng.normal(g(data), np.sqrt(NOISE * g(data).var(ddof=0)))
    theta = np.mean(g(data.assign(a=data.a + 0.01)) - g(data.assign(a=data.a - 0.01))) / 0.02
    return Design(
        data, rl.AverageDerivative("a"), list(W), theta, g, lambda d: (d.a - mean[d.unit]) / spread[d.unit] ** 2
    )
