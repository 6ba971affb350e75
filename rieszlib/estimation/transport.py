"""Carrying an estimand from a study to a target population.

The share s marks the target, and R the study. Most estimands set the treatment themselves, or find it in the target's
rows, and have one stage. One that reads a treatment which the target lacks, such as a shift, has two: its mean given
the covariates is learned in the study, and then averaged over the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.regressors import Regressors
from rieszlib.core.stages import Population, Stage
from rieszlib.data.table import as_table, has_two_labels, is_numeric, levels, listing
from rieszlib.estimands import Estimand, Point, Terms
from rieszlib.estimands.base import same_values
from rieszlib.estimation.analysis import Denominator
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.sampling import column_or_values
from rieszlib.estimation.stages import stage_with_terms, terms_of


@dataclass(frozen=True, eq=False)
class Transport:
    """The target's own gaps are filled from study rows, so that an estimand can be bound and traced on the table.

    No estimate uses a filled value: g is never fitted on those rows, and `stages` finds out if a term reads one.
    """

    inputs: Inputs  # with the gaps filled
    original: pd.DataFrame
    in_target: Array

    @classmethod
    def of(cls, inputs: Inputs, table: Any, population: Any) -> Self:
        in_target = _marks(column_or_values(as_table(table), population, "population")[inputs.kept])
        if np.ndim(population) == 0 and population in inputs.covariates:
            raise ValueError(f"The population {population!r} is also listed as a covariate. Remove it from covariates.")
        notes = [*inputs.found, _note(in_target, inputs.has_outcome)]
        inputs = replace(inputs, needs_outcome=~in_target | inputs.has_outcome, found=notes)
        return cls(replace(inputs, data=_filled(inputs, seed=0)), inputs.data, in_target)

    def stages(self, estimand: Estimand, seed: int, may_recode: bool) -> tuple[list[Stage], Denominator | None]:
        """For a bound estimand. If the rows that it averages over must be predicted too, it is a ratio."""
        inputs, terms = self.inputs, terms_of(estimand, self.inputs.data, seed)
        in_study = inputs.needs_outcome if terms.treatments else inputs.has_outcome

        reads_own_treatment = self._reads(terms.treatments, estimand, terms, seed, sets=terms.treatments)
        gaps = [name for name in self.original if self.original[name][~inputs.needs_outcome].isna().any()]
        reads_a_gap = self._reads(gaps, estimand, terms, seed, sets=[name for name in terms.treatments if name in gaps])
        if not reads_a_gap:
            population = Population(self.in_target, in_study, is_like_study=not reads_own_treatment)
            in_target = replace(terms, share=terms.share * self.in_target)
            return [replace(stage_with_terms(inputs, in_target, estimand, may_recode), population=population)], None

        note = "The target lacks values that the estimand reads, so they are taken to be like the study's."
        regressors = Regressors.of(inputs.data, inputs.covariates, Terms([]))
        first = Stage.transporting(regressors.observed_rows(inputs.data), regressors, self.in_target, in_study)
        terms = replace(terms, notes=[*terms.notes, note])
        second = stage_with_terms(inputs, _times_share(terms, in_study), estimand, may_recode)
        share = np.broadcast_to(terms.share, len(in_study)).astype(float)
        return [first, second], Denominator(share, n_stages=1) if np.ptp(share) else None

    def _reads(
        self, names: Sequence[Column], estimand: Estimand, terms: Terms, seed: int, sets: Sequence[Column]
    ) -> bool:
        """Whether the terms of the rows outside the study depend on their values in some columns.

        They do if a point leaves one of the treatments that it ``sets`` as it is, or if other values change them.
        """
        outside = ~self.inputs.needs_outcome
        if not outside.any():
            outside = self.in_target
        if any(name not in point.changes for point in terms.points for name in sets):
            return True
        shuffled = _from_donors(self.inputs, self.inputs.data, names, outside, seed=1, gaps_only=False)
        other = terms_of(estimand, shuffled, seed)
        return not (terms.matches(other) and same_values(terms.offset, other.offset))


def _marks(values: pd.Series) -> Array:
    """True and False, 1 and 0, or two ordered labels."""
    if has_two_labels(values) and not values.hasnans:
        return (values == levels(values)[1]).to_numpy(bool)
    if values.hasnans or not is_numeric(values) or not values.isin([0, 1]).all():
        found = listing([*levels(values), *(["a missing value"] if values.hasnans else [])])
        raise ValueError(f"The population {values.name!r} must be True or False in every row, but holds {found}.")
    if not values.any():
        raise ValueError(f"The population {values.name!r} marks none of the rows.")
    return values.to_numpy(bool)


def _note(in_target: Array, has_outcome: Array) -> str:
    note = f"The estimate is for a target population of {in_target.sum():,} rows"
    if shared := int(np.sum(in_target & has_outcome)):
        return f"{note}. {shared:,} of them have an outcome, and so are among the study's {has_outcome.sum():,}."
    return f"{note}, from a study of {has_outcome.sum():,}."


def _filled(inputs: Inputs, seed: int) -> pd.DataFrame:
    names = [name for name in inputs.data.columns.unique() if name not in inputs.covariates]
    return _from_donors(inputs, inputs.data, names, ~inputs.needs_outcome, seed, gaps_only=True)


def _from_donors(
    inputs: Inputs, data: pd.DataFrame, names: Sequence[Column], rows: Array, seed: int, gaps_only: bool
) -> pd.DataFrame:
    """With some rows' values in some columns taken from study rows, which are drawn at random."""
    data = data.copy(deep=False)
    for position in np.flatnonzero(data.columns.isin(names)):
        values = data.iloc[:, position]
        replaced = rows & values.isna().to_numpy() if gaps_only else rows
        known = np.flatnonzero(inputs.has_outcome & values.notna().to_numpy())
        if replaced.any() and len(known):
            donors = np.random.default_rng(seed).choice(known, len(data))
            data.isetitem(position, values.array.take(np.where(replaced, donors, np.arange(len(data)))))
    return data


def _times_share(terms: Terms, needed: Array) -> Terms:
    """As a later stage's terms, whose share only marks the units that need them."""
    points = [Point(terms.share * np.asarray(weight, float), changes) for weight, changes in terms.points]
    return replace(terms, points=points, offset=terms.share * terms.offset, share=needed)
