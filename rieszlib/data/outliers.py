"""A few values of a covariate that lie far from all the rest, such as a slip or a 999 for a gap.

They would set the covariate's scale and flatten its slope, and a fit that had not seen them would follow them far out.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rieszlib._types import Array
from rieszlib.data.scaling import has_many_values

GAP = 5  # an outlier is so many times as far from the median as any ordinary value
MOST_OUTLIERS = 0.1  # of the values that are not the median
FAR_OUTCOME = 2  # times as far from their median as any ordinary row's outcome


class Bulk(NamedTuple):
    median: float
    reach: float  # of the furthest ordinary value


@dataclass(frozen=True)
class Outliers:
    """It draws them in to less than twice the others' reach. Their order stays, so no confounder is lost."""

    bulks: dict[int, Bulk]  # of the columns that have any

    @classmethod
    def of(cls, X: Array, is_covariate: Array, has_outcome: Array, outcomes: Array) -> Self:
        """A value whose row has a far outcome too is left as it is: a giant firm is best predicted by its size."""
        bulks = {}
        for j in np.flatnonzero(is_covariate & has_many_values(X)).tolist():
            if bulk := _bulk(X[:, j]):
                is_outlier = np.abs(X[has_outcome, j] - bulk.median) > bulk.reach
                if not (is_outlier.any() and _are_far(outcomes, is_outlier)):
                    bulks[j] = bulk
        return cls(bulks)

    def __call__(self, X: Array) -> Array:
        drawn_in = X.copy("F") if self.bulks else X
        for j, (median, reach) in self.bulks.items():
            is_outlier = np.abs(X[:, j] - median) > reach
            offsets = X[is_outlier, j] - median
            drawn_in[is_outlier, j] = median + reach * (2 * np.sign(offsets) - reach / offsets)
        return drawn_in


def _bulk(values: Array) -> Bulk | None:
    """The values below the first wide gap, if there is one."""
    median = float(np.median(values))
    distances = np.sort(np.abs(values[values != median] - median))
    furthest = distances[-1 - int(MOST_OUTLIERS * len(distances)) :]
    is_gap = furthest[1:] > GAP * furthest[:-1]
    return Bulk(median, float(furthest[is_gap.argmax()])) if is_gap.any() else None


def _are_far(outcomes: Array, is_outlier: Array) -> bool:
    distances = np.abs(outcomes - np.median(outcomes, axis=0))
    return bool(distances[is_outlier].max() > FAR_OUTCOME * distances[~is_outlier].max(initial=0))
