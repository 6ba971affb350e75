"""The shape of a dose: whether it lies on a grid, has a mass at one value, or is skewed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from rieszlib._types import TINY, Array
from rieszlib.data.table import MAX_DISCRETE_VALUES, MIN_ROWS_A_LEVEL

COARSE_GAP = 0.1  # standard deviations: a dose that is rounded more finely is as good as continuous
MIN_MASS = 0.015  # of the rows: just over what winsorising at 1% leaves at each end
TOWERS = 4  # how many times as common as other values a mass is
MIN_STRETCH = 3.0  # how much more crowded one part of a skewed dose is than another
MAX_INFLATION = 2.0  # of the standard deviation, by the outer 1% of the doses at each end


def on_a_grid(doses: Array) -> bool:
    """Whether only some doses can occur: a few values, or whole numbers or coarse multiples that repeat."""
    distinct = np.unique(doses)
    if len(distinct) >= len(doses) / 2:
        return False
    if len(distinct) <= MAX_DISCRETE_VALUES or not (distinct % 1).any():
        return True
    gaps = np.diff(distinct)
    return bool(gaps.min() > COARSE_GAP * doses.std() and np.allclose(gaps, gaps.min() * np.round(gaps / gaps.min())))


def nearest(values: Array, distinct: Array) -> Array:
    """For each value, the position of the nearest of some sorted ones."""
    return np.searchsorted((distinct[1:] + distinct[:-1]) / 2, values)


def point_masses(doses: Array) -> dict[float, float]:
    """The values that tower over their neighbours and over the heaps that rounding leaves, with their shares.

    There are at most two, as at the ends of a percentage, and the commoner comes first.
    """
    distinct, counts = np.unique(doses, return_counts=True)
    if len(distinct) < 3:
        return {}
    *commonest, third = np.argsort(-counts, kind="stable")[:3]
    masses = {}
    for top in commonest:
        neighbours = [counts[position] for position in (top - 1, top + 1) if 0 <= position < len(counts)]
        is_common = counts[top] >= max(MIN_ROWS_A_LEVEL, MIN_MASS * len(doses))
        if is_common and counts[top] > TOWERS * max(*neighbours, counts[third]):
            masses[distinct[top]] = counts[top] / len(doses)
    return masses


@dataclass(frozen=True)
class DoseScale:
    """asinh((a − centre) / width), in its standard deviations: like a logarithm far from the centre.

    It is Johnson's (1949) unbounded family, which brings a skewed or heavy-tailed dose close to a normal one.
    """

    centre: float
    width: float
    spread: float = 1.0

    @classmethod
    def of(cls, doses: Array) -> Self | None:
        """The scale that straightens the normal probability plot most. None, if the dose's own does about as well."""
        probabilities = np.linspace(0.01, 0.99, 99)
        percentiles = np.quantile(doses, probabilities)
        centres, widths = _candidate_scales(doses, percentiles)
        scaled = np.arcsinh((percentiles - centres[:, None, None]) / widths[:, None])
        straightness = scaled @ ndtri(probabilities) / np.maximum(scaled.std(axis=2), TINY)
        i, j = np.unravel_index(straightness.argmax(), straightness.shape)

        low, median, high = percentiles[[0, 49, -1]]
        local_spreads = np.hypot(percentiles[4:-4] - centres[i], widths[j])  # from the 5th to the 95th
        bulk_spread = np.clip(doses, low, high).std()
        if local_spreads.max() >= MIN_STRETCH * local_spreads.min():
            centre, width = float(centres[i]), float(widths[j])
        elif doses.std() > MAX_INFLATION * bulk_spread > 0:  # straight over the bulk, and bent only for the outliers
            centre, width = float(median), float(high - low) / 2
        else:
            return None
        return cls(centre, width, cls(centre, width)(doses).std())

    def __call__(self, doses: Array) -> Array:
        return np.arcsinh((doses - self.centre) / self.width) / self.spread

    def inverse(self, scaled: Array) -> Array:
        return self.centre + self.width * np.sinh(scaled * self.spread)


def _candidate_scales(doses: Array, percentiles: Array) -> tuple[Array, Array]:
    """Centres below, among and above the doses, and widths from far under their spread to far over it."""
    low, median, high = percentiles[[0, 49, -1]]
    multiples = np.geomspace(0.01, 10, 16)
    offsets = np.r_[0, multiples]
    below = low - offsets * (median - low)
    among = np.quantile(doses, [0.25, 0.5, 0.75])
    above = high + offsets * (high - median)
    spread = percentiles[83] - percentiles[15] or doses.std()  # two standard deviations, for a normal dose
    return np.r_[below, among, above], spread * multiples
