"""Simulated designs from papers, each with its true θ, g and α."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import rieszlib as rl
from rieszlib.datasets import Design

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(200)
_UNIFORM = pd.DataFrame({"x": (_NODES + 1) / 2})  # quadrature on (0, 1)


def make_lee_schuler(target: str, n: int, seed: int) -> Design:
    """Lee and Schuler (2025): one covariate. ``target`` is "ATE", "ATT", "shift" or "local shift"."""
    rng = np.random.default_rng(seed)
    data, g, targets = (_binary if target in ("ATE", "ATT") else _continuous)(rng, n)
    estimand, theta, alpha = targets[target]
    return Design(data.assign(y=rng.normal(g(data))), estimand, ["x"], float(theta), g, alpha)


def _binary(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, Any, dict[str, Any]]:
    def p(d: pd.DataFrame) -> Any:
        return expit(1.5 - 0.02 * d.x - d.x**2 + 4 * np.log(d.x + 0.3))

    def g(d: pd.DataFrame) -> Any:
        return 5 * d.x + 9 * d.x * d.a + 5 * np.sin(np.pi * d.x) + 25 * (d.a - 2)

    data, treated = pd.DataFrame({"x": rng.random(n)}), _WEIGHTS / 2 * p(_UNIFORM)
    data["a"] = rng.binomial(1, p(data))
    on_treated = np.average(25 + 9 * _UNIFORM.x, weights=treated)
    targets = {
        "ATE": (rl.ATE("a"), 29.5, lambda d: d.a / p(d) - (1 - d.a) / (1 - p(d))),
        "ATT": (rl.ATT("a"), on_treated, lambda d: (d.a - (1 - d.a) * p(d) / (1 - p(d))) / treated.sum()),
    }
    return data, g, targets


def _continuous(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, Any, dict[str, Any]]:
    def g(d: pd.DataFrame) -> Any:
        return 5 * d.x + 9 * d.a * (d.x + 2) ** 2 + 5 * np.sin(np.pi * d.x) + 25 * d.a

    def ratio(d: pd.DataFrame) -> Any:
        return np.exp((2 * (d.a - d.x**2) + 1) / 8)

    data, x = pd.DataFrame({"x": 2 * rng.random(n)}), 2 * _UNIFORM.x
    data["a"] = rng.normal(data.x**2 - 1, 2)
    low = _WEIGHTS / 2 * stats.norm.cdf(0, x**2 - 1, 2)
    local = np.average(9 * (x + 2) ** 2 + 25, weights=low)
    targets = {
        "shift": (rl.AdditiveShift("a", 1), 109, lambda d: ratio(d) - 1),
        "local shift": (rl.LocalShift("a", 1, 0), local, lambda d: ((d.a < 1) * ratio(d) - (d.a < 0)) / low.sum()),
    }
    return data, g, targets


def make_density_ratio(target: str, n: int, seed: Any) -> Design:
    """Hines and Miles (2025): twenty covariates. ``target`` is "binary", "shift" or "stabilised weight"."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x")
    covariates = list(data)

    def g(d: pd.DataFrame) -> Any:
        return d.a * (1 + d.x0) + d.x0 * d.x1 + d.x2

    def p(d: pd.DataFrame) -> Any:
        return expit(d.x0.abs() + (1 - 0.5 * d.x1) * d.x2)

    def dose(d: pd.DataFrame) -> Any:
        return stats.norm(0.5 * d.x0)

    marginal = stats.norm(0, np.sqrt(1.25))
    data["a"] = rng.binomial(1, p(data)) if target == "binary" else rng.normal(0.5 * data.x0)
    targets: dict[str, Any] = {
        "binary": (rl.TSM("a", 1), 1.0, lambda d: d.a / p(d)),
        "shift": (_SHIFTED, 0.6, lambda d: dose(d).pdf(d.a - 0.1) / dose(d).pdf(d.a)),
        "stabilised weight": (
            rl.StochasticIntervention("a", marginal, 2),
            0.0,
            lambda d: marginal.pdf(d.a) / dose(d).pdf(d.a),
        ),
    }
    estimand, theta, alpha = targets[target]
    return Design(data.assign(y=rng.normal(g(data))), estimand, covariates, theta, g, alpha)


_SHIFTED = rl.Functional(lambda g, d: g(d.assign(a=d.a + 0.1)))
