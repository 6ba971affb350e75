"""Designs with mediators. M1 is medoutcon's, M2 is crumble's, and M3 is that of causalweight's medDML."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import rieszlib as rl
from analyses.cases import Case
from rieszlib._types import Array


def case(data: pd.DataFrame, scores: Callable[[int, int], Array], truths: tuple[float, float], **roles: Any) -> Case:
    """``scores(a, b)`` are the oracle's, for treatment a with the mediators of treatment b."""
    never, crossed, always = (scores(*arms).mean() for arms in ((0, 0), (1, 0), (1, 1)))
    covariates = [name for name in data if name.startswith("x")]
    arguments = {"outcome": "y", "treatment": "a", "mediators": ["m"], "covariates": covariates} | roles
    oracles = {"direct": crossed - never, "indirect": always - crossed}
    return Case(data, rl.mediation, arguments, dict(zip(oracles, truths, strict=True)), oracles)


def _chance(one: Array, value: Any) -> Array:
    return np.where(value, one, 1 - one)


@dataclass(frozen=True)
class Binary:
    """Each unit's chances that A, Z, M and Y are 1, given those before."""

    X: Array
    of_a: Array
    of_z: Callable[[Any], Array]
    of_m: Callable[[Any, Any], Array]
    of_y: Callable[[Any, Any, Any], Array]

    def case(self, is_natural: bool, truths: tuple[float, float], rng: np.random.Generator) -> Case:
        A = rng.binomial(1, self.of_a)
        Z = rng.binomial(1, self.of_z(A))
        M = rng.binomial(1, self.of_m(A, Z))
        data = pd.DataFrame(self.X).add_prefix("x").assign(a=A, z=Z, m=M, y=rng.binomial(1, self.of_y(A, Z, M)))
        if is_natural:
            return case(data, partial(self._natural, data), truths, mediators=["z", "m"])
        return case(data, partial(self._interventional, data), truths, intermediates=["z"])

    def _joint(self, a: int, z: Any, m: Any) -> Array:
        return _chance(self.of_z(a), z) * _chance(self.of_m(a, z), m)

    def _weight(self, d: pd.DataFrame, a: int) -> Array:
        return (d["a"] == a) / _chance(self.of_a, a)

    def _natural(self, d: pd.DataFrame, a: int, b: int) -> Array:
        g = self.of_y(a, d["z"], d["m"])
        mean = sum(self._joint(b, z, m) * self.of_y(a, z, m) for z, m in product((0, 1), repeat=2))
        ratio = self._joint(b, d["z"], d["m"]) / self._joint(a, d["z"], d["m"])
        return mean + self._weight(d, b) * (g - mean) + self._weight(d, a) * ratio * (d["y"] - g)

    def _interventional(self, d: pd.DataFrame, a: int, b: int) -> Array:
        def of_m(m: Any) -> Array:
            return self._joint(b, 0, m) + self._joint(b, 1, m)

        def over_m(z: Any) -> Array:
            return of_m(0) * self.of_y(a, z, 0) + of_m(1) * self.of_y(a, z, 1)

        over_z = sum(_chance(self.of_z(a), z) * self.of_y(a, z, d["m"]) for z in (0, 1))
        mean = sum(_chance(self.of_z(a), z) * over_m(z) for z in (0, 1))
        residual = of_m(d["m"]) / _chance(self.of_m(a, d["z"]), d["m"]) * (d["y"] - self.of_y(a, d["z"], d["m"]))
        return mean + self._weight(d, b) * (over_z - mean) + self._weight(d, a) * (residual + over_m(d["z"]) - mean)


def m1(is_natural: bool, n: int, rng: np.random.Generator) -> Case:
    first_two = rng.binomial(1, [0.6, 0.3], (n, 2))
    X = np.column_stack([first_two, rng.binomial(1, 0.2 + first_two.sum(axis=1) / 3)])
    s = X.sum(axis=1)
    laws = Binary(
        X,
        expit(s - 2),
        lambda a: expit(s / 3 - np.log(2) - a + 0.2),
        lambda a, z: expit(first_two.sum(axis=1) * np.log(3) + 2 * a - 2 * z),
        lambda a, z, m: expit(1 / (s - z + a + m + 1e-12)),
    )
    return laws.case(is_natural, (-0.038541, -0.044848) if is_natural else (-0.073988, -0.024588), rng)


def m2(is_natural: bool, n: int, rng: np.random.Generator) -> Case:
    w = rng.binomial(1, 0.25, n)
    laws = Binary(
        w[:, None],
        np.full(n, 0.5),
        lambda a: expit(w / 4 + 3 * a / 4),
        lambda a, z: expit(w / 8 + a / 2 - z / 4),
        lambda a, z, m: expit(-1 + 3 * a / 4 + (w + z + m) / 4),
    )
    return laws.case(is_natural, (0.179228, 0.017897) if is_natural else (0.190092, 0.006958), rng)


def m3(n: int, rng: np.random.Generator) -> Case:
    X = rng.normal(size=(n, 100))
    index = X[:, :2].sum(axis=1) / 4
    A = rng.binomial(1, ndtr(index))
    M = rng.binomial(1, ndtr(index + A / 2))
    y = index + A / 2 + M + rng.normal(size=n)

    def scores(a: int, b: int) -> Array:
        g, mean = (index + a / 2 + m for m in (M, ndtr(index + b / 2)))
        ratio = _chance(ndtr(index + b / 2), M) / _chance(ndtr(index + a / 2), M)
        return mean + ((b == A) * (g - mean) + (a == A) * ratio * (y - g)) / _chance(ndtr(index), A)

    return case(pd.DataFrame(X).add_prefix("x").assign(a=A, m=M, y=y), scores, (0.5, 0.181324))


def held_out(n: int, rng: np.random.Generator) -> Case:
    """A wave and a product confound all three, and the outcome is curved in the mediator."""
    X = rng.normal(size=(n, 4))
    curve = np.cos(2 * X[:, 0]) + X[:, 0] * X[:, 1] / 3
    A = rng.binomial(1, propensity := expit(0.7 * curve))
    M = rng.normal(0.6 * A + curve)
    y = rng.normal(A + M / 2 + M**2 / 4 + curve)

    def scores(a: int, b: int) -> Array:
        own, other = 0.6 * a + curve, 0.6 * b + curve
        g, mean = a + M / 2 + M**2 / 4 + curve, a + other / 2 + (other**2 + 1) / 4 + curve
        ratio = np.exp(((M - own) ** 2 - (M - other) ** 2) / 2)
        return mean + ((b == A) * (g - mean) + (a == A) * ratio * (y - g)) / _chance(propensity, A)

    return case(pd.DataFrame(X).add_prefix("x").assign(a=A, m=M, y=y), scores, (1, 0.39 + 0.3 * np.exp(-2)))


CASES: dict[str, Callable[[int, np.random.Generator], Case]] = {
    "M1, interventional": partial(m1, False),
    "M1, natural": partial(m1, True),
    "M2, interventional": partial(m2, False),
    "M3": m3,
    "held out": held_out,
}
