"""One confounded design in six outcome families, after the benchmark of the deep-inference package.

X is five standard normals, P(A = 1 | X) = σ(X₀ + X₁), and the outcome's mean is a link of a(X) + b(X)·A.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import rieszlib as rl
from rieszlib.datasets import Design

# The inverse link, and the outcome's draw given its mean.
FAMILIES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "linear": (np.positive, lambda rng, mean: rng.normal(mean)),
    "logit": (expit, lambda rng, mean: rng.binomial(1, mean)),
    "probit": (ndtr, lambda rng, mean: rng.binomial(1, mean)),
    "poisson": (np.exp, lambda rng, mean: rng.poisson(mean)),
    "gamma": (np.exp, lambda rng, mean: rng.gamma(2, mean / 2)),
    "negative binomial": (np.exp, lambda rng, mean: rng.negative_binomial(3, 3 / (3 + mean))),
}


def propensity(d: pd.DataFrame) -> Any:
    return expit(d.x0 + d.x1)


def make_family(family: str, n: int, seed: int) -> Design:
    link, draw = FAMILIES[family]
    rng = np.random.default_rng(seed)

    def g(d: pd.DataFrame) -> Any:
        if link is np.exp:
            return link(0.2 + 0.4 * d.x0 - 0.3 * d.x1 + (0.4 + 0.2 * d.x0) * d.a)
        return link(0.5 + 0.8 * d.x0 - 0.6 * d.x1 + (1 + 0.5 * d.x0) * d.a)

    data = pd.DataFrame(rng.normal(size=(n, 5))).add_prefix("x")
    covariates = list(data)
    data["a"] = rng.binomial(1, propensity(data))
    data["y"] = draw(rng, g(data))
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    grid = pd.DataFrame({"x0": np.repeat(nodes, 40), "x1": np.tile(nodes, 40)})
    theta = np.average(g(grid.assign(a=1)) - g(grid.assign(a=0)), weights=np.outer(weights, weights).ravel())
    return Design(
        data, rl.ATE("a"), covariates, theta, g, lambda d: d.a / propensity(d) - (1 - d.a) / (1 - propensity(d))
    )
