"""Checking the table and the roles of its columns, once, before anything is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column, TooFewCovariates
from rieszlib.data.table import (
    as_table,
    column,
    complete_column,
    has_two_labels,
    levels,
    listing,
    numbers,
    sampling_weights,
)
from rieszlib.inference.sample import Sample
from rieszlib.rows import Rows


@dataclass(frozen=True)
class Inputs:
    """The rows with a positive weight, and what each column is for."""

    data: pd.DataFrame
    outcome: Column
    covariates: list[Column]
    y: Array
    weights: Array | None
    cluster: Array | None
    index: pd.Index  # of all the user's rows
    kept: Array
    cluster_column: Column | None
    has_all_covariates: bool
    found: Sequence[str] = ()  # notes on what the data showed of their own design

    @classmethod
    def check(cls, data: Any, outcome: Column, covariates: Any, cluster: Any, weights: Any) -> Self:
        data = as_table(data)
        column(data, outcome, "outcome")
        if covariates is None:
            raise TypeError("covariates must list the columns to adjust for. For none, pass [].")
        has_all_covariates = not isinstance(covariates, TooFewCovariates)
        covariates = [covariates] if isinstance(covariates, str | int) else list(covariates)
        for name in covariates:
            column(data, name, "covariate")
        if outcome in covariates:
            raise ValueError(f"The outcome {outcome!r} is also listed as a covariate. Remove it from covariates.")
        w = None if weights is None else sampling_weights(_column_or_values(data, weights, "weights"))
        kept = np.ones(len(data), bool) if w is None else w > 0
        used, groups = data if kept.all() else data[kept], None
        if cluster is not None:
            labels = _column_or_values(data, cluster, "cluster")[kept].to_frame()
            groups = pd.factorize(complete_column(labels, labels.columns[0], "cluster"))[0]
        y = numbers(used[outcome], "outcome")
        if len(values := np.unique(y[~np.isnan(y)])) < 2:
            raise ValueError(
                f"The outcome {outcome!r} is {listing(values.tolist()) or 'missing'} in every row. It must vary."
            )
        return cls(
            used,
            outcome,
            list(dict.fromkeys(covariates)),
            y,
            None if w is None else w[kept],
            groups,
            data.index,
            kept,
            cluster if np.ndim(cluster) == 0 else None,
            has_all_covariates,
        )

    def require_distinct(self, treatments: Sequence[Column]) -> None:
        for name in treatments:
            if name == self.outcome:
                raise ValueError(f"{name!r} cannot be both the outcome and a column that the estimand sets.")
            if name in self.covariates:
                raise ValueError(f"The treatment {name!r} is also listed as a covariate. Remove it from covariates.")

    def sample(self, rows: Rows) -> Sample:
        Z = self.data[rows.layout.columns].copy()
        return Sample(self.index, self.kept, rows.weights, self.cluster, Z, rows.layout.treatments)

    def notes(self) -> list[str]:
        """What was missing, and what was done about it."""
        notes = [*self.found]
        if has_two_labels(self.data[self.outcome]):
            notes.append("The outcome counts {!r} as 0 and {!r} as 1.".format(*levels(self.data[self.outcome])))
        if missing := int(np.isnan(self.y).sum()):
            notes.append(
                f"{missing:,} rows have no outcome. They are adjusted for as missing at random, which is wrong if "
                "follow-up ended before an event: a censored time needs a survival analysis."
            )
        gaps = self.data[self.covariates].isna()
        if count := int(gaps.any(axis=1).sum()):
            notes.append(
                f"{count:,} rows have missing covariates ({listing(gaps.columns[gaps.any()])}). They are kept, "
                "with an indicator."
            )
        if dropped := int((~self.kept).sum()):
            notes.append(f"{dropped:,} rows have a weight of zero and are left out.")
        return notes


def _column_or_values(data: pd.DataFrame, given: Any, role: str) -> pd.Series:
    if np.ndim(given) == 0:
        return column(data, given, role)
    if np.shape(given) != (len(data),):
        raise ValueError(f"{role} must name one column, or give a value for each of the {len(data)} rows.")
    if isinstance(given, pd.Series) and not given.index.equals(data.index):
        raise ValueError(f"{role} is a Series whose index is not the table's. Pass a column name.")
    return pd.Series(np.asarray(given), name=role)
