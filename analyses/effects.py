"""Designs whose effects vary from person to person, each with new rows on which to judge a model of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import rieszlib as rl
from rieszlib._types import Array

NEW_ROWS = 2_000

# From ten standard normal covariates, by column, to the propensity, the outcome without treatment and the effect.
type Recipe = Callable[[Array], tuple[Any, Array, Any]]


@dataclass(frozen=True)
class Varied:
    data: pd.DataFrame
    new: pd.DataFrame  # of the covariates
    effects: Array  # on those rows
    baseline: Array

    def fit(self, seed: int, **changes: Any) -> rl.Result:
        roles: dict[str, Any] = {"outcome": "y", "estimand": rl.ATE("a"), "covariates": list(self.new)}
        return rl.dml(self.data, **roles | changes, random_state=seed, n_jobs=1)

    def pehe(self, predicted: Any) -> float:
        """The root of the mean squared error."""
        return float(np.sqrt(np.mean((np.asarray(predicted) - self.effects) ** 2)))


def simulated(recipe: Recipe, n: int, rng: np.random.Generator, new_rows: int = NEW_ROWS) -> Varied:
    X = pd.DataFrame(rng.normal(size=(n + new_rows, 10))).add_prefix("x")
    propensity, baseline, effect = np.broadcast_arrays(*recipe(X.to_numpy().T))
    a = rng.binomial(1, propensity)
    data = X.assign(a=a, y=rng.normal(baseline + a * effect))
    return Varied(data[:n], X[n:], effect[n:], baseline[n:])


def ihdp(number: int, rng: np.random.Generator) -> Varied:
    """A tenth of the children are held out."""
    table = rl.datasets.load_ihdp(number).sample(frac=1, random_state=rng).reset_index(drop=True)
    known, new = table[75:].rename(columns={"t": "a"}), table[:75]
    covariates = [name for name in table if name.startswith("x")]
    return Varied(
        known[[*covariates, "a", "y"]], new[covariates], (new["mu1"] - new["mu0"]).to_numpy(), new["mu0"].to_numpy()
    )


RECIPES: dict[str, Recipe] = {
    "constant": lambda x: (expit(0.6 * x[0]), x[0] + np.abs(x[1]) + x[2] * x[3] / 2, 1.0),
    "linear": lambda x: (expit(0.6 * x[0]), x[0] + np.maximum(x[1], 0), 1 + x[0] / 2 - x[2] / 2),
    "a hinge": lambda x: (0.5, x[1] + np.minimum(x[2], 0), np.maximum(x[0], 0)),  # that of grf's manual
    "steps": lambda x: (0.3 + 0.4 * (x[0] > 0), x[0] + (x[3] > 0), 2.0 * (x[0] > 0) * (x[1] > -0.5) - (x[2] > 0.8)),
    "an oblique wave": lambda x: (expit(x[0] / 2 - x[1] / 2), x[0] + x[4] ** 2 / 2, 1.5 * np.sin(x[:4].sum(0) / 1.5)),
    "few treated": lambda x: (expit(0.7 * x[0] - 2), 2 * np.sin(x[0]) + x[1], 1 + x[1] * x[2] / 2 + np.tanh(x[0])),
}
CASES = {name: partial(simulated, recipe) for name, recipe in RECIPES.items()}


def instrumented(strength: float, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """An offer z raises the chance of treatment by ``strength``. The effect is 1, and a hidden cause is strong."""
    X, hidden = rng.normal(size=(n, 3)), rng.random(n)
    z = rng.binomial(1, expit(np.abs(X[:, 0]) - 0.8))
    a = 1 * (hidden < 0.25 + strength * z)
    y = rng.normal(a + np.abs(X[:, 0]) + X[:, 1] - 4 * hidden, 0.5)
    return pd.DataFrame(X).add_prefix("x").assign(z=z, a=a, y=y)
