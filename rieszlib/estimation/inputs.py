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
    has_two_labels,
    levels,
    listing,
    numbers,
)
from rieszlib.estimation.sampling import cluster_columns, sampled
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
    cluster_columns: Sequence[Column]
    needs_outcome: Array  # all but the rows that only stand for a target population
    has_all_covariates: bool
    found: Sequence[str] = ()  # notes on what the data showed of their own design
    noun: str = "rows"

    @classmethod
    def check(cls, data: Any, outcome: Column, covariates: Any, cluster: Any, weights: Any, strata: Any = None) -> Self:
        data = as_table(data)
        has_all_covariates = not isinstance(covariates, TooFewCovariates)
        covariates = checked_covariates(data, outcome, covariates)
        design = sampled(data, weights, cluster, strata)
        kept = design.kept
        used = data if kept.all() else data[kept]
        y = numbers(used[outcome], "outcome")
        require_outcome_varies(y, outcome)
        return cls(
            data=used,
            outcome=outcome,
            covariates=covariates,
            y=y,
            sampling=design.sampling,
            index=data.index,
            kept=kept,
            cluster_columns=cluster_columns(data, cluster),
            needs_outcome=np.ones(len(used), bool),
            has_all_covariates=has_all_covariates,
            found=design.notes,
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
        return Sample(self.index, self.kept, self.sampling, Z, stage.regressors.treatments, self.noun)

    def notes(self) -> list[str]:
        """What was missing, and what was done about it."""
        notes = [*self.found]
        if has_two_labels(self.data[self.outcome]):
            notes.append("The outcome counts {!r} as 0 and {!r} as 1.".format(*levels(self.data[self.outcome])))
        if missing := int(np.sum(self.needs_outcome & ~self.has_outcome)):
            notes.append(
                f"{missing:,} rows have no outcome. They are adjusted for as missing at random, which is wrong if "
                "follow-up ended before an event: a censored time needs a survival analysis."
            )
        notes += notes_on_gaps(self.data[self.covariates])
        if dropped := int((~self.kept).sum()):
            notes.append(f"{dropped:,} {self.noun} have a weight of zero and are left out.")
        return notes


def checked_covariates(data: pd.DataFrame, outcome: Column, covariates: Any) -> list[Column]:
    column(data, outcome, "outcome")
    if covariates is None:
        raise TypeError("covariates must list the columns to adjust for. For none, pass [].")
    covariates = [covariates] if isinstance(covariates, str | int) else list(covariates)
    for name in covariates:
        column(data, name, "covariate")
    if outcome in covariates:
        raise ValueError(f"The outcome {outcome!r} is also listed as a covariate. Remove it from covariates.")
    return list(dict.fromkeys(covariates))


def require_outcome_varies(y: Array, name: Column) -> None:
    if len(values := np.unique(y[~np.isnan(y)])) < 2:
        raise ValueError(f"The outcome {name!r} is {listing(values.tolist()) or 'missing'} in every row. It must vary.")


def notes_on_gaps(covariates: pd.DataFrame) -> list[str]:
    gaps = covariates.isna()
    if not (count := int(gaps.any(axis=1).sum())):
        return []
    names = listing(gaps.columns[gaps.any()])
    return [f"{count:,} rows have missing covariates ({names}). They are kept, with an indicator."]
