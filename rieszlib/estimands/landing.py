"""Where a dose's mass lands when an estimand moves it, as a shift takes every zero to δ.

g at one exact value of a continuous dose has no representer. So a narrow window of doses stands for that value, and
each row of the mass goes to a pair of them, drawn at the same distance on both sides.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.doses import MIN_MASS, on_a_grid, point_masses
from rieszlib.data.table import MIN_ROWS_A_LEVEL, is_numeric, numbers
from rieszlib.estimands.base import Point

WINDOW_POWER = 0.75  # of the number of doses: a window with so many narrows fast enough for its bias to vanish
MAX_SHARE_UNSUPPORTED = 0.1  # of the rows: fewer, as winsorising leaves, may land among the few doses of a tail


class Landing(NamedTuple):
    mass: float
    dose: float
    rows: Array  # whether each goes from the mass to that dose
    reach: float  # of the window, on each side
    is_supported: bool  # by enough rows in the window, and some doses on each side


def spread_masses(points: Sequence[Point], data: pd.DataFrame, rng: np.random.Generator) -> list[Point]:
    spread = []
    for point in points:
        above, below = dict(point.changes), dict(point.changes)
        half = np.zeros(len(data))
        for name, landing in _landings(point, data):
            offsets = landing.rows * landing.reach * rng.random(len(data))
            above[name], below[name] = above[name] + offsets, below[name] - offsets
            half[landing.rows] = 0.5
        if half.any():
            spread += [Point(point.weight * (1 - half), above), Point(point.weight * half, below)]
        else:
            spread.append(point)
    return spread


def require_support_for_masses(points: Sequence[Point], data: pd.DataFrame) -> None:
    for point in points:
        for name, (mass, dose, rows, _, is_supported) in _landings(point, data):
            if not is_supported and rows.mean() > MAX_SHARE_UNSUPPORTED:
                raise ValueError(
                    f"The estimand moves {rows.mean():.0%} of the rows from {name} = {mass:g} to {dose:g}, and too "
                    f"few rows have doses around that. Move them to a commoner dose, use the other rows, or take the "
                    f"ATE of being at {mass:g} or not."
                )


def _landings(point: Point, data: pd.DataFrame) -> Iterator[tuple[Column, Landing]]:
    """Those inside a continuous dose's range. A value that other rows are set to as well is a level."""
    for name, changed in point.changes.items():
        if not is_numeric(data[name]):
            continue
        doses = numbers(data[name], "treatment")
        masses = list(point_masses(doses))
        if not masses or on_a_grid(doses):
            continue
        new, is_ordinary = np.broadcast_to(changed, len(doses)).astype(float), ~np.isin(doses, masses)
        for mass in masses:
            moves = (doses == mass) & (point.weight != 0) & (new > doses.min()) & (new < doses.max())
            values, counts = np.unique(new[moves & ~np.isin(new, masses)], return_counts=True)
            for dose in values[counts >= max(MIN_ROWS_A_LEVEL, MIN_MASS * len(doses))]:
                if np.sum(new[is_ordinary] == dose) < MIN_ROWS_A_LEVEL:
                    window = _window(doses[is_ordinary] - dose, np.abs(masses - dose).min())
                    yield name, Landing(mass, dose, moves & (new == dose), *window)


def _window(offsets: Array, to_a_mass: float) -> tuple[float, bool]:
    """Its reach, which stops at a mass since the outcome may jump there; and whether it has support."""
    distances = np.sort(np.abs(offsets))
    reach = min(distances[int(len(distances) ** WINDOW_POWER) - 1], to_a_mass)
    return reach, bool(np.sum(distances <= reach) >= MIN_ROWS_A_LEVEL and offsets.min() <= 0 <= offsets.max())
