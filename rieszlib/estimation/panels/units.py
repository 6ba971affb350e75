"""Each unit's row in each period, and its place in the sampling design."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.data.encoding import check_size
from rieszlib.data.table import show
from rieszlib.estimation.panels.periods import Periods
from rieszlib.estimation.sampling import Sampled, cluster_arguments, column_or_values, sampled

ABSENT = -1  # in place of a row or a period


class Units:
    """A panel's units, in the order of their labels."""

    def __init__(self, labels: pd.Series, period: Array, periods: Periods) -> None:
        self.name, self.periods = labels.name, periods
        self.unit, found = pd.factorize(labels, sort=True)
        self.labels = pd.Index(found, name=self.name)
        check_size(len(found), len(periods))
        self.row = np.full((len(found), len(periods)), ABSENT)
        self.row[self.unit, period] = np.arange(len(labels))
        if len(repeated := np.flatnonzero(self.row[self.unit, period] != np.arange(len(labels)))):
            raise ValueError(
                f"{self.named(self.unit[repeated[0]])} has several rows in {show(periods.labels[period[repeated[0]]])}"
                f", and {len(repeated):,} rows are such repeats. A panel has one row for each unit and period."
            )
        self.first_row = self.row[np.arange(len(found)), (self.row != ABSENT).argmax(axis=1)]

    def named(self, unit: int) -> str:
        return f"The unit {self.name} = {show(self.labels[unit])}"

    def changes(self, values: pd.Series) -> Array:
        """For each row, whether it differs from its unit's first."""
        codes = pd.factorize(values)[0]
        return codes != codes[self.first_row][self.unit]

    def constant(self, values: pd.Series, role: str) -> pd.Series:
        """Each unit's one value."""
        if (changes := self.changes(values)).any():
            raise ValueError(
                f"{self.named(self.unit[changes.argmax()])} has several values of the {role} {values.name!r}, which "
                "must be the same in all of a unit's rows."
            )
        return values.iloc[self.first_row].reset_index(drop=True)

    def cross_fitting(self, given: CrossFitting) -> CrossFitting:
        """A fold label for each row of the table is read from each unit's first."""
        if np.shape(given.folds) != self.unit.shape:
            return given
        return replace(given, folds=np.asarray(given.folds)[self.first_row])

    def design(self, data: pd.DataFrame, cluster: Any, strata: Any, weights: Any) -> Sampled:
        def of_units(given: Any, role: str) -> pd.Series:
            return self.constant(column_or_values(data, given, role), role)

        clusters = [of_units(each, "cluster") for each in cluster_arguments(data, cluster)]
        strata = None if strata is None else of_units(strata, "strata")
        notes = []
        if weights is not None:
            by_row = column_or_values(data, weights, "weights")
            weights = by_row.iloc[self.first_row].reset_index(drop=True)
            if self.changes(by_row).any():
                notes.append(f"The weight {by_row.name!r} varies in time. Each unit keeps that of its first period.")
        design = sampled(pd.DataFrame(index=range(len(self.labels))), weights, clusters or None, strata)
        return replace(design, notes=[*design.notes, *notes])
