"""A stage's regressors Z: the treatment and the covariates, and how a table of them becomes stacked rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.rows import StackedRows, rows_of
from rieszlib.data.encoding import Category, Coding, Encoder, LevelsOfDose, check_size
from rieszlib.data.table import (
    MIN_ROWS_A_LEVEL,
    is_discrete,
    is_numeric,
    is_ordered,
    levels,
    listing,
    show,
    with_values,
)
from rieszlib.estimands import Point, Terms

MAX_ARMS = 100  # learners fit a model for each
MAX_SEPARATE_DOSES = 5  # an estimand that visits more levels of a number is better served by a curve


@dataclass(frozen=True, eq=False)
class Regressors:
    columns: list[Column]  # of the table: the treatments first
    treatments: list[Column]
    encoder: Encoder
    names: list[str]  # of the encoded columns
    is_treatment: Array  # for each encoded column
    arm_codings: list[Category]  # one for each treatment, if the evaluation points stay on a few levels of them all

    @classmethod
    def of(cls, data: pd.DataFrame, covariates: Sequence[Column], terms: Terms, codings: Sequence[Coding] = ()) -> Self:
        """The treatments are the columns that the terms set. ``codings`` may say how to encode some covariates."""
        treatments = terms.treatments
        columns = [*(name for name in treatments if name not in covariates), *covariates]
        found = [_treatment_coding(data[name], terms.points) for name in treatments]
        discrete = [coding for coding in found if coding is not None]
        as_indicators = [coding for coding in discrete if not _is_encoded_as_amount(coding, data)]
        encoder = Encoder(data, columns, [*codings, *as_indicators])

        is_treatment = np.zeros(len(encoder.names), bool)
        for name in treatments:
            is_treatment[encoder.slices[name]] = True
        arm_codings = discrete if len(discrete) == len(treatments) else []
        regressors = cls(columns, treatments, encoder, encoder.names, is_treatment, arm_codings)
        if regressors.n_arms > MAX_ARMS:
            raise ValueError(f"{listing(treatments)} has {regressors.n_arms} levels; the limit is {MAX_ARMS}.")
        return regressors

    @property
    def n_arms(self) -> int:
        return prod(len(coding.levels) for coding in self.arm_codings)

    @property
    def treatment_is_one_column(self) -> bool:
        return bool(self.is_treatment.sum() == 1)

    def without_treatment(self) -> Self:
        return replace(
            self,
            columns=[name for name in self.columns if name not in self.treatments],
            treatments=[],
            names=list(np.compress(~self.is_treatment, self.names)),
            is_treatment=self.is_treatment[~self.is_treatment],
            arm_codings=[],
        )

    def with_column(self, name: str) -> Self:
        """One more, for rows that come with it already encoded."""
        is_treatment = np.r_[self.is_treatment, False]
        return replace(self, columns=[*self.columns, name], names=[*self.names, name], is_treatment=is_treatment)

    def arm(self, data: pd.DataFrame) -> Array:
        """Each row's arm: a number for each combination of the treatments' levels."""
        arm = np.zeros(len(data), int)
        for coding in self.arm_codings:
            codes = coding.codes(data[coding.name])
            if codes.min(initial=0) < 0:
                value = data[coding.name].iloc[codes.argmin()]
                raise ValueError(f"{coding.name!r} holds {show(value)}, but its levels are {listing(coding.levels)}.")
            arm = arm * len(coding.levels) + codes
        return arm

    def levels_of(self, arm: int) -> dict[Column, Any]:
        codes = np.unravel_index(arm, [len(coding.levels) for coding in self.arm_codings])
        return {coding.name: coding.levels[int(code)] for coding, code in zip(self.arm_codings, codes, strict=True)}

    def label(self, arm: int) -> str:
        parts = []
        for coding, level in zip(self.arm_codings, self.levels_of(arm).values(), strict=True):
            stands_for_the_rest = isinstance(coding, LevelsOfDose) and level == coding.levels[-1]
            parts.append(f"any other {coding.name}" if stands_for_the_rest else f"{coding.name} = {show(level)}")
        return ", ".join(parts)

    def observed_rows(self, data: pd.DataFrame) -> StackedRows:
        X = self.encoder.encode(data)
        arm = self.arm(data)
        return StackedRows(X, arm, self._dose(X, arm), np.arange(len(data)), np.ones(len(data), bool), data, {})

    def stack(self, data: pd.DataFrame, points: Sequence[Point]) -> tuple[StackedRows, Array]:
        """The observed rows and the points, with their weights as points. A point that is its own row joins that."""
        treatments = data[self.treatments]
        own_weight = np.zeros(len(data))
        units, weights, tables = [np.arange(len(data))], [], [treatments]
        for weight, changes in points:
            table = with_values(treatments, changes)
            stays = np.ones(len(data), bool)
            for name in changes:
                stays &= table[name].to_numpy() == treatments[name].to_numpy()
            own_weight += weight * stays
            moves = np.flatnonzero(~stays & (weight != 0))
            units.append(moves)
            weights.append(np.asarray(weight)[moves])
            tables.append(table.iloc[moves])
            check_size(sum(map(len, units)), len(self.names))

        rows = self.observed_rows(data)
        if self.treatments:
            stacked_treatments = pd.concat(tables, ignore_index=True).infer_objects()
            rows = self._with_treatments(rows, np.concatenate(units), stacked_treatments)
        return rows, np.concatenate([own_weight, *weights])

    def _with_treatments(self, observed: StackedRows, unit: Array, treatments: pd.DataFrame) -> StackedRows:
        X = rows_of(observed.X, unit)
        arm = self.arm(treatments)
        for name in self.treatments:
            X[:, self.encoder.slices[name]] = self.encoder.codings[name].encode(treatments[name])
        changes = {name: treatments[name].to_numpy() for name in self.treatments}
        for coding in self.arm_codings:  # the column's own labels, where a policy said True for 1
            if not isinstance(coding, LevelsOfDose):
                changes[coding.name] = pd.Series(coding.levels).to_numpy()[coding.codes(treatments[coding.name])]
        is_observed = np.arange(len(unit)) < len(observed)
        return StackedRows(X, arm, self._dose(X, arm), unit, is_observed, observed.data, changes)

    def _dose(self, X: Array, arm: Array) -> Array:
        return X[:, self.is_treatment.argmax()] if self.treatment_is_one_column else arm


def _is_encoded_as_amount(coding: Category, data: pd.DataFrame) -> bool:
    """A number with several levels keeps its order."""
    return is_numeric(data[coding.name]) and len(coding.levels) != 2 and not isinstance(coding, LevelsOfDose)


def _treatment_coding(values: pd.Series, points: Sequence[Point]) -> Category | None:
    """The levels of a column, if it is discrete and the points stay on them."""
    if not is_discrete(values):
        return _populated_doses(values, points)
    coding = Category(values.name, levels(values))
    total_weight = np.zeros(len(coding.levels))
    for weight, changes in points:
        if values.name in changes:
            codes = np.broadcast_to(coding.codes(pd.Series(changes[values.name])), len(values))
            if np.any((codes < 0) & (weight != 0)):
                return None
            total_weight += np.bincount(np.maximum(codes, 0), weight, len(total_weight))
    if is_ordered(values):
        return coding
    # Text has no order, so the treated level goes last, where it would be as a number.
    return replace(coding, levels=[coding.levels[i] for i in np.argsort(total_weight, kind="stable").tolist()])


def _populated_doses(values: pd.Series, points: Sequence[Point]) -> LevelsOfDose | None:
    """The doses that the points move rows to, if they are few and many rows have each."""
    visited: set[Any] = set()
    for weight, changes in points:
        if values.name in changes:
            new = np.broadcast_to(changes[values.name], len(values))
            moves = (weight != 0) & (new != values.to_numpy())
            visited.update(pd.unique(new[moves])[:MAX_SEPARATE_DOSES].tolist())
    if not 0 < len(visited) < MAX_SEPARATE_DOSES or any((values == dose).sum() < MIN_ROWS_A_LEVEL for dose in visited):
        return None
    another = values[~values.isin(visited)].min()
    return LevelsOfDose(values.name, [*sorted(visited), another])
