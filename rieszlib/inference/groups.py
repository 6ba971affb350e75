"""How the target varies with the covariates: the score, regressed on groups or on linear terms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rieszlib._types import TINY, Array, Column
from rieszlib.data.encoding import Category, Encoder
from rieszlib.data.table import is_discrete, levels, listing, suggest
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.fit import Fit
from rieszlib.inference.sample import Sample

MAX_TERMS = 200  # each costs a pass over the rows
MIN_GROUP_ROWS = 5  # for each sign of α: fewer show too little of their variance
ROWS_A_VALUE = 40  # a number with many values makes groups only if each has so many rows, on average


class Groups(NamedTuple):
    name: Any
    estimates: Estimates
    rows: list[int]

    def table(self, level: float) -> pd.DataFrame:
        return with_notes(self.estimates.with_band(level).assign(rows=self.rows), self.estimates).rename_axis(self.name)


def by(fit: Fit, column: Column | Callable[[pd.DataFrame], Any]) -> Groups:
    covariates = fit.sample.covariates
    if callable(column):
        groups = pd.Series(column(covariates.copy(deep=False)), index=covariates.index)
    else:
        groups = covariates_named(fit.sample, [column], "by")[column]
    found = levels(groups)
    if len(found) > MAX_TERMS or (not is_discrete(groups) and len(groups) < ROWS_A_VALUE * len(found)):
        raise ValueError(
            f"{groups.name!r} has {len(found):,} values, too many to be groups. Use project({groups.name!r}), or "
            f"cut it into bins: by(lambda d: pandas.qcut(d[{groups.name!r}], 4))."
        )
    codes = Category("", found).codes(groups)
    members = {label: codes == code for code, label in enumerate(found)}
    if groups.isna().any():
        members[np.nan] = codes < 0

    estimates = Estimates.joined([_within(fit, inside, label) for label, inside in members.items()])
    return Groups(groups.name, estimates, [inside.sum() for inside in members.values()])


def _within(fit: Fit, inside: Array, label: Any) -> Estimates:
    group = fit.projection(inside[:, None].astype(float), [label])
    alpha = fit.repeats[0].outcome_weights
    if any(arm.any() and arm[inside].sum() < MIN_GROUP_ROWS for arm in (alpha > 0, alpha < 0)):
        note = f"No standard error: an arm has under {MIN_GROUP_ROWS} rows."
        return replace(group, entries=[group.entries[0].without_standard_error(note)])
    return group


def project(fit: Fit, columns: Column | Sequence[Column], level: float) -> pd.DataFrame:
    table = covariates_named(fit.sample, [columns] if isinstance(columns, str | int) else list(columns), "project")
    encoder = Encoder(table, table.columns)
    references = [  # the first of three or more levels
        encoder.slices[name].start
        for name, coding in encoder.codings.items()
        if isinstance(coding, Category) and len(coding.levels) > 2
    ]
    names = ["intercept", *np.delete(encoder.names, references).tolist()]
    if len(names) > MAX_TERMS:
        raise ValueError(f"project takes at most {MAX_TERMS} terms, and these columns make {len(names):,}.")
    basis = np.column_stack([np.ones(len(table)), np.delete(encoder.encode(table), references, axis=1)])
    if np.linalg.matrix_rank(basis / np.maximum(np.linalg.norm(basis, axis=0), TINY)) < len(names):
        raise ValueError(f"{listing(table.columns)} are constant or collinear. Leave one out.")
    estimates = fit.projection(basis, names)
    return with_notes(estimates.with_band(level), estimates).rename_axis("term")


def with_notes(table: pd.DataFrame, estimates: Estimates) -> pd.DataFrame:
    """With a column of reasons, if some line has no standard error."""
    notes = [" ".join(each.notes) for each in estimates.entries]
    return table.assign(note=notes) if any(notes) else table


def covariates_named(sample: Sample, columns: list[Column], what: str) -> pd.DataFrame:
    for name in columns:
        if name in sample.treatments:
            raise ValueError(
                f"{what} cannot use the treatment {name!r}: the estimand sets it. For the treated, use ATT."
            )
        if name not in sample.covariates:
            raise ValueError(
                f"{what} needs a covariate of the fit, since the score is unbiased only given those, and {name!r} is "
                f"not one. {suggest(name, sample.covariates.columns)}"
            )
    return sample.covariates[columns]
