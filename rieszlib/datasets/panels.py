"""A simulated panel with staggered adoption, which carries its true effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from rieszlib._types import Array
from rieszlib.settings import whole

FIRST_COHORT = 3  # so that every cohort has a placebo


@dataclass(frozen=True)
class PanelDesign:
    """A long table with ``unit``, ``time``, the treatment ``a``, its first period ``cohort``, and the outcome ``y``.

    ``theta`` is the mean effect over the treated units and periods, and ``by_event_time`` its path.
    """

    data: pd.DataFrame
    covariates: list[str]
    theta: float
    by_event_time: pd.Series


def _curve(x0: Array, x1: Array) -> Array:
    return np.abs(x0) - 0.8 + 0.6 * np.sin(2 * x1)


def _cohort_chances(x0: Array, x1: Array, cohorts: Array) -> Array:
    """Of never being treated, and of each cohort. The earlier ones are chosen more strongly."""
    pull = np.r_[0, np.linspace(0.9, 0.5, len(cohorts))]
    sizes = np.r_[0.6 * len(cohorts), np.ones(len(cohorts))]
    return softmax(np.log(sizes) + np.multiply.outer(_curve(x0, x1) + 0.3 * x0, pull), axis=-1)


def make_staggered(n: int = 2_000, n_periods: int = 6, n_covariates: int = 4, random_state: Any = 0) -> PanelDesign:
    """``n`` units, of which some start a treatment in each period from the third, and the rest never do.

    Each period adds c = abs(X₀) − 0.8 + 0.6 sin 2X₁ to a unit's outcome, and c also draws units to the earlier
    cohorts. So trends are parallel only given the covariates, and no linear model finds them. The effect at event
    time e is 1 + e/2 + X₀/2. Units have levels of their own, and the noise is standard normal.
    """
    n, n_periods, n_covariates, random_state = whole((n, n_periods, n_covariates, random_state))
    if n_periods < FIRST_COHORT or n_covariates < 2:
        raise ValueError(f"make_staggered needs at least {FIRST_COHORT} periods and 2 covariates.")
    rng = np.random.default_rng(random_state)
    periods = np.arange(1, n_periods + 1)
    cohorts = periods[periods >= FIRST_COHORT]
    X = rng.normal(size=(n, n_covariates))
    choice = rng.multinomial(1, _cohort_chances(X[:, 0], X[:, 1], cohorts)).argmax(axis=1)
    cohort = np.r_[np.nan, cohorts][choice]
    level = rng.normal(size=n) + X[:, 0] + (choice > 0)

    elapsed = periods - cohort[:, None]
    effect = np.where(elapsed >= 0, 1 + elapsed / 2 + X[:, :1] / 2, 0)
    y = level[:, None] + np.outer(_curve(X[:, 0], X[:, 1]), periods) + effect + rng.normal(size=(n, n_periods))
    units = pd.DataFrame(X).add_prefix("x").assign(unit=np.arange(n), cohort=cohort)
    data = units.iloc[np.repeat(np.arange(n), n_periods)].reset_index(drop=True)
    data = data.assign(time=np.tile(periods, n), a=(elapsed >= 0).ravel().astype(int), y=y.ravel())
    covariates = [f"x{j}" for j in range(n_covariates)]
    return PanelDesign(data[["unit", "time", "cohort", "a", "y", *covariates]], covariates, *_truth(periods, cohorts))


def _truth(periods: Array, cohorts: Array) -> tuple[float, pd.Series]:
    grid = np.linspace(-6, 6, 481)
    x0, x1 = np.meshgrid(grid, grid)
    mass = np.exp(-(x0**2 + x1**2) / 2)[..., None] * _cohort_chances(x0, x1, cohorts)[..., 1:]
    size = mass.sum(axis=(0, 1))
    mean_x0 = np.tensordot(x0, mass) / size

    elapsed = periods[1:] - cohorts[:, None]
    effect = np.where(elapsed >= 0, 1 + elapsed / 2 + mean_x0[:, None] / 2, 0)
    weights = np.broadcast_to(size[:, None], elapsed.shape)
    path = {int(e): np.average(effect[elapsed == e], weights=weights[elapsed == e]) for e in np.unique(elapsed)}
    return float(np.average(effect[elapsed >= 0], weights=weights[elapsed >= 0])), pd.Series(path)
