"""A table as learners see it: each unit's observed row, stacked with its evaluation points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rieszlib._types import Array, Column
from rieszlib.data.grouping import summing
from rieszlib.data.table import with_values

CHUNK = 4_096  # rows whose terms are built at once: few enough to stay in the cache


@dataclass(frozen=True, eq=False)
class StackedRows:
    """Encoded rows at which to evaluate a function. Each is a unit of ``data``, as observed or with ``changes``.

    The observed rows are in the order of their units, so ``values[is_observed]`` has one value a unit.
    """

    X: Array
    arm: Array  # the level of a discrete treatment, or 0
    dose: Array  # the treatment's one encoded column, or the arm if it has several
    unit: Array
    is_observed: Array
    data: pd.DataFrame
    changes: dict[Column, Array]

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def observed(self) -> StackedRows:
        return self.where(self.is_observed)

    @cached_property
    def evaluation_points(self) -> StackedRows:
        return self.where(~self.is_observed)

    @cached_property
    def by_unit(self) -> csr_array:
        """The matrix that sums the rows to the units that occur among them."""
        position = np.cumsum(np.bincount(self.unit) > 0) - 1
        return summing(position[self.unit])

    @cached_property
    def is_paired(self) -> bool:
        """Whether units have evaluation points here beside their observed rows, as for a dose."""
        return bool(np.bincount(self.unit).max() > 1)

    def on_observed(self, values: Array) -> Array:
        """Each unit's value on its observed row, and zero on the evaluation points."""
        stacked = np.zeros(len(self))
        stacked[self.is_observed] = values
        return stacked

    def without_treatment(self, is_treatment: Array) -> StackedRows:
        no_arm = np.zeros(len(self), int)
        return replace(self, X=self.X[:, ~is_treatment], arm=no_arm, dose=no_arm)

    def table(self) -> pd.DataFrame:
        """The rows in the user's own columns and labels."""
        return with_values(self.data.iloc[self.unit].reset_index(drop=True), self.changes)

    def chunks(self) -> Iterator[StackedRows]:
        return (self._at(slice(start, start + CHUNK)) for start in range(0, len(self), CHUNK))

    def where(self, mask: Array) -> StackedRows:
        return self.take(np.flatnonzero(mask))

    def take(self, index: Array) -> StackedRows:
        """The rows at some positions. A run of neighbours is a view, not a copy."""
        is_run = len(index) and index[-1] - index[0] == len(index) - 1 and np.all(np.diff(index) == 1)
        return self._at(slice(index[0], index[-1] + 1) if is_run else index)

    def _at(self, index: Array | slice) -> StackedRows:
        return StackedRows(
            X=self.X[index] if isinstance(index, slice) else rows_of(self.X, index),
            arm=self.arm[index],
            dose=self.dose[index],
            unit=self.unit[index],
            is_observed=self.is_observed[index],
            data=self.data,
            changes={name: values[index] for name, values in self.changes.items()},
        )


def rows_of(X: Array, index: Array) -> Array:
    """Some rows of a matrix, stored by column, since that is how every learner reads them."""
    taken = np.empty((len(index), X.shape[1]), order="F")
    for column, source in zip(taken.T, X.T, strict=True):
        source.take(index, out=column, mode="clip")
    return taken
