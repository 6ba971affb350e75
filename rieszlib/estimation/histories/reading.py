"""From a long table to each period's units, with their histories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column, TooFewCovariates
from rieszlib.data.table import as_table, column, complete_column, levels, listing, numbers
from rieszlib.estimation.arms import is_zero_or_one
from rieszlib.estimation.inputs import Inputs, checked_covariates, require_outcome_varies
from rieszlib.estimation.panels.periods import Periods
from rieszlib.estimation.panels.units import ABSENT, Units

MAX_PERIODS = 200  # each is a stage, whose history holds all the earlier ones


@dataclass(frozen=True)
class Roles:
    """`longitudinal`'s arguments."""

    outcome: Column
    treatment: Column
    unit: Column
    time: Column
    covariates: Any
    counts_events: bool
    lags: int | None


@dataclass(frozen=True, eq=False)
class Histories:
    """Arrays are units by periods, and cover the units with a positive weight."""

    roles: Roles
    data: pd.DataFrame
    units: Units
    row: Array  # of the table
    is_followed: Array  # whether the unit is at risk in the period, and its treatment known
    is_seen_through: Array  # and whether what came of the period is known too
    had_event: Array  # before the period
    covariates: Sequence[Column]
    varying: Sequence[Column]  # those whose earlier values are part of the history, apart from the treatment
    inputs: Inputs  # of the first period, with the final outcome

    @property
    def periods(self) -> Periods:
        return self.units.periods

    def __len__(self) -> int:
        return len(self.periods)

    def table(self, period: int) -> pd.DataFrame:
        """For those who are followed in a period: its treatment and covariates, and each earlier value as a lag."""
        roles, row = self.roles, self.row[self.is_followed[:, period]]
        columns = {}
        for name in (roles.time, roles.treatment, *self.covariates):
            is_fixed = name in self.covariates and name not in self.varying
            columns[name] = self.data[name].array.take(row[:, 0 if is_fixed else period])
        for lag in range(1, self.depth + 1):
            for name in (roles.treatment, *self.varying):
                earlier = row[:, period - lag] if lag <= period else np.full(len(row), ABSENT)
                columns[lag_name(name, lag)] = self.data[name].array.take(earlier, allow_fill=True)
        return pd.DataFrame(columns)

    @property
    def depth(self) -> int:
        return len(self) - 1 if self.roles.lags is None else min(self.roles.lags, len(self) - 1)

    def regressors(self, table: pd.DataFrame) -> list[Column]:
        """The columns of a period's table that vary between its units."""
        return [name for name, values in table.items() if name != self.roles.time and values.nunique(dropna=False) > 1]


def lag_name(name: Column, lag: int) -> str:
    return f"{name}_lag{lag}"


def read(table: Any, roles: Roles, cluster: Any, strata: Any, weights: Any) -> Histories:
    data = as_table(table)
    covariates = _checked_roles(data, roles)
    y = numbers(data[roles.outcome], "outcome")
    require_outcome_varies(y, roles.outcome)
    time = complete_column(data, roles.time, "time")
    periods = Periods.of(time, treated_in=time[:0], least=1, most=MAX_PERIODS)
    units = Units(complete_column(data, roles.unit, "unit"), periods.position(time), periods)
    design = units.design(data, cluster, strata, weights)

    has_treatment = (units.row != ABSENT) & data[roles.treatment].notna().to_numpy()[units.row]
    _require_common_start(units, has_treatment[:, 0], roles)
    outcomes = np.where(units.row == ABSENT, np.nan, y[units.row])
    has_event = np.zeros(outcomes.shape, bool)
    goes_on = has_treatment.copy()
    if roles.counts_events:
        has_event = _events(units, outcomes, has_treatment, data[roles.outcome])
        goes_on[:, 1:] &= outcomes[:, :-1] == 0
    is_followed = np.logical_and.accumulate(goes_on, axis=1)
    has_event &= is_followed
    had_event = np.cumsum(has_event, axis=1) > has_event
    is_seen_through = has_event | np.column_stack([is_followed[:, 1:], is_followed[:, -1] & ~np.isnan(outcomes[:, -1])])

    varying = [name for name in covariates if _changes(data[name], units)]
    if not roles.counts_events and data[roles.outcome].groupby(units.unit).nunique().max() > 1:
        varying.append(roles.outcome)  # one that is copied into each of a unit's rows is no earlier value
    for name in (lag_name(name, lag) for name in (roles.treatment, *varying) for lag in range(1, len(periods))):
        if name in covariates:
            raise ValueError(f"The covariate {name!r} has the name of a lag, and lags are added anyway. Leave it out.")

    kept = design.kept
    final = np.where(is_seen_through[:, -1], outcomes[:, -1], np.nan)
    notes = [*design.notes, *_on_dropout(is_followed[kept], is_seen_through[kept], has_treatment[kept])]
    first = data[[roles.treatment, *covariates]].iloc[units.row[kept, 0]].reset_index(drop=True)
    inputs = Inputs(
        data=first.assign(**{str(roles.outcome): final[kept]}),
        outcome=roles.outcome,
        covariates=[name for name in covariates if first[name].notna().any()],
        y=final[kept],
        sampling=design.sampling,
        index=units.labels,
        kept=kept,
        cluster_columns=[],
        needs_outcome=np.zeros(kept.sum(), bool),
        has_all_covariates=not isinstance(roles.covariates, TooFewCovariates),
        found=notes,
        noun="units",
    )
    by_unit = units.row[kept], is_followed[kept], is_seen_through[kept], had_event[kept]
    return Histories(roles, data, units, *by_unit, covariates, varying, inputs)


def _checked_roles(data: pd.DataFrame, roles: Roles) -> list[Column]:
    covariates = checked_covariates(data, roles.outcome, roles.covariates)
    named = {role: getattr(roles, role) for role in ("outcome", "treatment", "unit", "time")}
    for role, name in named.items():
        column(data, name, role)
        if name in covariates:
            raise ValueError(f"The {role} {name!r} is also listed as a covariate. Remove it from covariates.")
    if len(set(named.values())) < len(named):
        raise ValueError(f"The {', '.join(named)} must be different columns, not {listing(list(named.values()))}.")
    return covariates


def _require_common_start(units: Units, is_present: Array, roles: Roles) -> None:
    if not is_present.all():
        raise ValueError(
            f"{units.named(int(is_present.argmin()))} has no treatment in the first period, "
            f"{units.periods.name(0)}, and nor have {np.sum(~is_present) - 1:,} more. Count {roles.time!r} "
            "from each unit's own start, or leave those units out."
        )


def _events(units: Units, outcomes: Array, has_treatment: Array, given: pd.Series) -> Array:
    if not is_zero_or_one(outcomes):
        raise ValueError(
            f"For a risk, {given.name!r} must be 1 in the period of the event and 0 before it, but it holds "
            f"{listing(levels(given), 4)}."
        )
    has_event = outcomes == 1
    is_treated_later = (has_treatment & (np.cumsum(has_event, axis=1) > has_event)).any(axis=1)
    if is_treated_later.any():
        raise ValueError(
            f"{units.named(int(is_treated_later.argmax()))} has rows after its event, as {is_treated_later.sum():,} "
            f"units do. For a risk, {given.name!r} is 1 only in the period of the event, and the rows then stop."
        )
    return has_event


def _changes(values: pd.Series, units: Units) -> bool:
    """Whether a later value is ever known and not the first. One that is recorded only at the start is fixed."""
    return bool(np.any(units.changes(values) & values.notna().to_numpy()))


def _on_dropout(is_followed: Array, is_seen_through: Array, has_treatment: Array) -> list[str]:
    notes = []
    if count := int(np.sum(is_followed & ~is_seen_through)):
        notes.append(
            f"{count:,} units drop out. The estimate is for a study in which none did, and assumes that their "
            "histories hold all that links dropout to the outcome."
        )
    if count := int(np.any(has_treatment & ~is_followed, axis=1).sum()):
        notes.append(f"{count:,} units return after a gap. They count as having dropped out at the gap.")
    return notes
