"""Designs with a dose-response curve. The first is Colangelo and Lee's, and the second is after Kennedy and others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from rieszlib._types import Array

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


@dataclass(frozen=True)
class Curved:
    data: pd.DataFrame
    curve: Callable[[Array], Array]
    middle: float  # a dose at which the error is kept

    @property
    def covariates(self) -> list[str]:
        return [name for name in self.data if name.startswith("x")]

    def slope(self, doses: Array) -> Array:
        return (self.curve(doses + 1e-5) - self.curve(doses - 1e-5)) / 2e-5


def _table(X: Array, a: Array, y: Array) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x").assign(a=a, y=y)


def colangelo_lee(n: int, rng: np.random.Generator) -> Curved:
    noise = rng.normal(size=(n, 101))
    X = (noise[:, 1:] + noise[:, :-1]) / np.sqrt(2)
    index = X @ np.arange(1, 101) ** -2.0
    a = rng.normal(ndtr(3 * index) - 0.5, 0.75)
    y = rng.normal(1.2 * a + a**2 + a * X[:, 0] + 1.2 * index, 0.5 + ndtr(X[:, 0]))
    return Curved(_table(X, a, y), lambda a: 1.2 * a + a**2, 0.0)


def kennedy(n: int, rng: np.random.Generator) -> Curved:
    """A dose that piles up at both ends, and a binary outcome."""
    X = rng.normal(size=(n, 4))
    mean = expit(-0.8 + X @ [0.1, 0.1, -0.1, 0.2])
    a = 20 * rng.beta(mean, 1 - mean)

    def centre(a: Array) -> Array:
        return 1 + a * (0.1 - 0.13**3 * a**2)

    def slopes(a: Array) -> Array:
        return np.array([0.2, 0.2, 0.3, -0.1]) + np.outer(a, [-0.1, 0, 0.1, 0])

    def curve(a: Array) -> Array:
        return np.average(expit(centre(a) + np.outer(NODES, np.linalg.norm(slopes(a), axis=1))), 0, NODE_WEIGHTS)

    return Curved(_table(X, a, rng.binomial(1, expit(centre(a) + np.sum(slopes(a) * X, axis=1)))), curve, 5.0)


def skewed(n: int, rng: np.random.Generator) -> Curved:
    """A log-normal dose, whose effect stops dead at 1.5."""
    X = rng.normal(size=(n, 5))
    confounder = np.abs(X[:, 0]) - np.sqrt(2 / np.pi) + X[:, 1] / 2
    a = rng.lognormal(0.4 * confounder, 0.7)
    y = rng.normal(1.5 * np.minimum(a, 1.5) + confounder + 0.3 * X[:, 2] * np.minimum(a, 3))
    return Curved(_table(X, a, y), lambda a: 1.5 * np.minimum(a, 1.5), 1.5)


def held_out(n: int, rng: np.random.Generator) -> Curved:
    """A gamma dose that a fifth of the units never get, and a curve that jumps from zero and then rises and falls."""
    X = rng.normal(size=(n, 6))
    confounder = np.sin(1.5 * X[:, 0]) + X[:, 1] * X[:, 2] / 3
    a = np.round(rng.gamma(3, np.exp(0.3 * confounder)), 1) * (rng.normal(confounder / 2) > -0.9)

    def curve(a: Array) -> Array:
        return (a > 0) / 2 + 1.5 * a * np.exp(-a / 3)

    return Curved(_table(X, a, rng.normal(curve(a) + confounder, 0.7 + a / 10)), curve, 3.0)


CASES: dict[str, Callable[[int, np.random.Generator], Curved]] = {
    "Colangelo and Lee": colangelo_lee,
    "Kennedy": kennedy,
    "skewed and bent": skewed,
    "held out": held_out,
}
