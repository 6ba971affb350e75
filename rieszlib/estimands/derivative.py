"""The average derivative, and the two doses between which each row's slope is taken."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.doses import DoseScale, nearest, on_a_grid, point_masses
from rieszlib.data.table import MIN_ROWS_A_LEVEL, complete_column, numbers, row_values, show
from rieszlib.estimands.base import Estimand, Point, Terms
from rieszlib.estimands.doses import NOTED_SHARE_OUTSIDE, doses_in, outside, require_dose, require_number, snap

STEP_IN_STANDARD_DEVIATIONS = 0.1  # short enough for a curve to be straight, and long enough for a tree to see
DENSE_BEHIND = 0.6  # the rows in the second step from an end, over those in the first; 1 for an even spread


@dataclass(frozen=True, eq=False)
class Window:
    """The doses just below and above a row's."""

    step: float  # on the ``scale``, if there is one
    scale: DoseScale | None
    grid: Array | None  # the only doses that occur
    limits: tuple[float, float] = (-np.inf, np.inf)

    def ends(self, doses: Array) -> tuple[Array, Array]:
        if self.scale is None:
            low, high = snap(doses - self.step, doses), snap(doses + self.step, doses)
        else:
            low, high = (self.scale.inverse(self.scale(doses) + step) for step in (-self.step, self.step))
        if self.grid is None:
            floor = np.minimum(self.limits[0], doses)
            ceiling = np.maximum(self.limits[1], doses)
            return np.maximum(low, floor), np.minimum(high, ceiling)
        own = nearest(doses, self.grid)
        below = np.minimum(nearest(low, self.grid), own - 1)
        above = np.maximum(nearest(high, self.grid), own + 1)
        return self.grid.take(below, mode="clip"), self.grid.take(above, mode="clip")


@dataclass(frozen=True, repr=False)
class AverageDerivative(Estimand):
    """The mean slope in the dose, E[w · ∂g/∂a]. On a binary outcome, the average marginal effect.

    ``weight`` is a covariate's name or a function of the table, and is not normalised. The slope is the
    central difference over ± ``step``, by default a tenth of the dose's standard deviation. For a skewed dose
    that tenth is taken on a scale like the logarithm's, so that the step is small where the doses are crowded.
    On a grid, the difference is between doses that occur. It is one-sided where many rows lie at an end.

    >>> print(rl.AverageDerivative("price"))
    AverageDerivative: E[∂g(price, X) / ∂price]
    """

    treatment: Column
    weight: Column | Callable[[pd.DataFrame], Any] | None = None
    step: float | None = None
    window: Window | None = field(default=None, repr=False, compare=False, kw_only=True)

    def bind(self, data: pd.DataFrame) -> Self:
        doses = require_dose(self, data, self.treatment)
        if self.window is not None:
            return self
        self._refuse_point_mass(doses)
        grid = np.unique(doses) if on_a_grid(doses) else None
        scale = DoseScale.of(doses) if self.step is None else None
        step = self._even_step(doses, grid)
        window = Window(STEP_IN_STANDARD_DEVIATIONS if scale else step, scale, grid)
        if _has_an_edge(doses, window):
            window = replace(window, limits=(doses.min(), doses.max()))
        low, high = window.ends(doses)
        return replace(self, step=float(np.median(high - low) / 2) if scale else step, window=window)

    def _even_step(self, doses: Array, grid: Array | None) -> float:
        gap = 0.0 if grid is None else float(np.median(np.diff(grid)))
        if self.step is None:
            step = STEP_IN_STANDARD_DEVIATIONS * float(doses.std())
            return gap * max(1, round(step / gap)) if gap else step
        require_number(self.step, "step")
        if self.step <= 0:
            raise ValueError(f"step must be positive, not {self.step!r}.")
        if self.step < gap / 2:
            raise ValueError(
                f"The values of {self.treatment!r} lie {gap:g} apart, so the data show no slope over "
                f"± {self.step:.3g}. Leave step out, or use AdditiveShift({self.treatment!r}, {gap:g})."
            )
        return self.step

    def _refuse_point_mass(self, doses: Array) -> None:
        """The outcome may jump there, and no slope can be told from a jump."""
        for mass, share in point_masses(doses).items():
            value = show(mass)
            raise ValueError(
                f"{self.treatment!r} is exactly {value} in {share:.0%} of the rows, and there it has no slope. Use "
                f"AverageDerivative on the other rows, ATE of being at {value} or not, "
                f"TSM({self.treatment!r}, {value}), or AdditiveShift."
            )

    def _weights(self, data: pd.DataFrame) -> Array | float:
        if callable(self.weight):
            return row_values(self.weight, data, "weight").astype(float)
        return 1.0 if self.weight is None else numbers(complete_column(data, self.weight, "weight"), "weight")

    def rules(self, data: pd.DataFrame) -> dict[str, Any]:
        return {"weight": self._weights(data)}

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        assert self.window is not None, "bind fixes the window"
        low, high = self.window.ends(doses_in(data, self.treatment))
        weight = self._weights(data) / (high - low)
        points = [Point(weight, {self.treatment: high}), Point(-weight, {self.treatment: low})]
        return Terms(points, scale=self.window.scale)

    @property
    def formula(self) -> str:
        weight = "" if self.weight is None else "weight · "
        step = "" if self.step is None else f", by a central difference over ± {self.step:.3g}"
        if self.window and self.window.scale:
            step += " at the median, and less where the doses are crowded"
        return f"E[{weight}∂g({self.treatment}, X) / ∂{self.treatment}]{step}"


def _has_an_edge(doses: Array, window: Window) -> bool:
    """Whether the doses run densely up to an end. A lone clump there, with a gap behind it, is only a tail."""
    low, high = window.ends(doses)
    within_one_step = outside(np.r_[low, high], doses)
    within_two_steps = outside(np.concatenate(replace(window, step=2 * window.step).ends(doses)), doses)
    is_dense_behind = within_two_steps - within_one_step > DENSE_BEHIND * within_one_step
    near_an_end = np.unique(doses[(low < doses.min()) | (high > doses.max())])
    return within_one_step > NOTED_SHARE_OUTSIDE and is_dense_behind and len(near_an_end) >= MIN_ROWS_A_LEVEL
