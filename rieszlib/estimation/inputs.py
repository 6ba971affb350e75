"""Checking the table and the roles of its columns, once, before anything is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column, TooFewCovariates
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.core.stages import Stage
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


@dataclass(frozen=True)
class Inputs:
    """The rows with a positive weight, and what each column is for."""

    data: pd.DataFrame
    outcome: Column
    covariates: list[Column]
    y: Array
    sampling: Sampling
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

        kept = np.ones(len(data), bool)
        row_weights = clusters = None
        if weights is not None:
            row_weights = sampling_weights(_column_or_values(data, weights, "weights"))
            kept = row_weights > 0
            row_weights = row_weights[kept]
        if cluster is not None:
            labels = _column_or_values(data, cluster, "cluster")[kept].to_frame()
            clusters = pd.factorize(complete_column(labels, labels.columns[0], "cluster"))[0]

        used = data if kept.all() else data[kept]
        y = numbers(used[outcome], "outcome")
        if len(values := np.unique(y[~np.isnan(y)])) < 2:
            raise ValueError(
                f"The outcome {outcome!r} is {listing(values.tolist()) or 'missing'} in every row. It must vary."
            )
        return cls(
            data=used,
            outcome=outcome,
            covariates=list(dict.fromkeys(covariates)),
            y=y,
            sampling=Sampling.of(len(used), row_weights, clusters),
            index=data.index,
            kept=kept,
            cluster_column=cluster if np.ndim(cluster) == 0 else None,
            has_all_covariates=has_all_covariates,
        )

    @property
    def has_outcome(self) -> Array:
        return ~np.isnan(self.y)

    def require_distinct(self, treatments: Sequence[Column]) -> None:
        for name in treatments:
            if name == self.outcome:
                raise ValueError(f"{name!r} cannot be both the outcome and a column that the estimand sets.")
            if name in self.covariates:
                raise ValueError(f"The treatment {name!r} is also listed as a covariate. Remove it from covariates.")

    def on_kept_rows(self, cross_fitting: CrossFitting) -> CrossFitting:
        """If the folds are a label for each of the user's rows."""
        folds = cross_fitting.folds
        if isinstance(folds, pd.Series) and not folds.index.equals(self.index):
            raise ValueError("folds is a Series whose index is not the table's. Pass its values in the table's order.")
        if np.shape(folds) != self.kept.shape:
            return cross_fitting
        return replace(cross_fitting, folds=np.asarray(folds)[self.kept])

    def sample(self, stage: Stage) -> Sample:
        Z = self.data[stage.regressors.columns].copy()
        return Sample(self.index, self.kept, self.sampling, Z, stage.regressors.treatments)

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
