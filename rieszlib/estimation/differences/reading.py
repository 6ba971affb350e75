"""Checking a long table, and finding each unit's cohort, rows and place in the sampling design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.sampling.design import Sampling
from rieszlib.data.table import as_table, column, complete_column, is_ordered, levels, listing, numbers, show
from rieszlib.estimation.differences.layouts import CrossSections, Layout, Panel
from rieszlib.estimation.inputs import checked_covariates, notes_on_gaps, require_outcome_varies
from rieszlib.estimation.panels.periods import NEVER, Periods
from rieszlib.estimation.panels.units import ABSENT, Units
from rieszlib.estimation.sampling import Sampled, sampled
from rieszlib.inference.sample import Sample


@dataclass(frozen=True)
class Roles:
    """`did`'s arguments."""

    outcome: Column
    time: Column
    unit: Column | None
    treatment: Column | None
    cohort: Column | None
    covariates: Any
    cluster: Any
    strata: Any
    weights: Any


@dataclass(frozen=True, eq=False)
class LongTable:
    layout: Layout
    periods: Periods
    covariates: list[Column]
    sample: Sample
    first_row: Array  # of each unit, in the user's table
    notes: Sequence[str]

    @property
    def sampling(self) -> Sampling:
        return self.sample.sampling


def read(table: Any, roles: Roles) -> LongTable:
    data = as_table(table)
    covariates = _checked_roles(data, roles)
    y = numbers(data[roles.outcome], "outcome")
    require_outcome_varies(y, roles.outcome)
    time = complete_column(data, roles.time, "time")
    if roles.treatment is None:
        periods = Periods.of(time, treated_in=data[roles.cohort])
    else:
        is_treated = _is_treated(data[roles.treatment], needed=~np.isnan(y))
        periods = Periods.of(time, treated_in=time[is_treated == 1])
    period = periods.position(time)
    notes = notes_on_gaps(data[covariates]) if roles.unit is None else []
    if missing := int(np.isnan(y).sum()):
        notes.append(f"{missing:,} rows have no outcome, and are left out.")
    if roles.unit is None:
        return _cross_sections(data, roles, covariates, y, periods, period, notes)

    if complete_column(data, roles.unit, "unit").is_unique:
        raise ValueError(f"No {roles.unit!r} has two rows. For repeated cross sections, pass cohort= and no unit=.")
    units = Units(data[roles.unit], period, periods)
    if roles.treatment is None:
        cohort = units.constant(pd.Series(periods.cohort(data[roles.cohort]), name=roles.cohort), "cohort").to_numpy()
    else:
        cohort = _first_treated(units, is_treated, roles.treatment)
    design = units.design(data, roles.cluster, roles.strata, roles.weights)
    data, varying = _with_covariates_filled(units, data, covariates)
    notes += [*design.notes, *notes_on_gaps(data[covariates])]
    if varying:
        notes.append(
            f"Some covariates vary in time ({listing(varying)}). Each comparison uses their values in the earlier of "
            "its two periods."
        )

    row = np.where(np.isnan(y[units.row]), ABSENT, units.row)[design.kept]
    first_row, cohort = units.first_row[design.kept], cohort[design.kept]
    panel = Panel(data, y, cohort, row, first_row, covariates_vary=bool(varying))
    Z = data[covariates].iloc[first_row].set_axis(units.labels[design.kept])
    sample = Sample(units.labels, design.kept, _by_unit(design.sampling), Z, [], "units")
    return LongTable(panel, periods, covariates, sample, first_row, notes + _weightless(design, "units"))


def _checked_roles(data: pd.DataFrame, roles: Roles) -> list[Column]:
    if (roles.treatment is None) == (roles.cohort is None):
        raise TypeError("did needs either treatment=, which is 1 once a unit is treated, or cohort=, its first period.")
    if roles.unit is None and roles.cohort is None:
        raise TypeError(
            "treatment= needs unit=. For repeated cross sections, pass cohort= instead: the period in which each "
            "row's group is first treated, and empty if it never is."
        )
    covariates = checked_covariates(data, roles.outcome, roles.covariates)
    named = {role: getattr(roles, role) for role in ("outcome", "time", "unit", "treatment", "cohort")}
    named = {role: name for role, name in named.items() if name is not None}
    for role, name in named.items():
        column(data, name, role)
        if name in covariates:
            raise ValueError(
                f"The {role} {name!r} is also listed as a covariate. Remove it: differences within cohorts and "
                "periods already take out their own effects."
            )
    if len(set(named.values())) < len(named):
        raise ValueError(f"The {', '.join(named)} must be different columns, not {listing(list(named.values()))}.")
    return covariates


def _is_treated(treatment: pd.Series, needed: Array) -> Array:
    """1 or 0, or NaN in a row that has no outcome either."""
    complete_column(treatment[needed].to_frame(), treatment.name, "treatment")
    found = levels(treatment)
    if len(found) != 2 or not is_ordered(treatment):
        raise ValueError(
            f"The treatment {treatment.name!r} must be 1 in the periods in which a unit is treated and 0 in the "
            f"others, but it holds {listing(found)}. If it is each unit's first treated period, pass it as cohort=."
        )
    return np.where(treatment.isna(), np.nan, treatment.isin(found[1:]))


def _cross_sections(
    data: pd.DataFrame,
    roles: Roles,
    covariates: list[Column],
    y: Array,
    periods: Periods,
    period: Array,
    notes: list[str],
) -> LongTable:
    design = sampled(data, roles.weights, roles.cluster, roles.strata)
    kept = design.kept
    cohort = periods.cohort(data[roles.cohort])[kept]
    period = np.where(np.isnan(y), ABSENT, period)[kept]
    layout = CrossSections(data[kept], y[kept], cohort, period)
    sample = Sample(data.index, kept, _by_unit(design.sampling), layout.data[covariates], [])
    notes = [*notes, *design.notes, *_weightless(design, "rows")]
    return LongTable(layout, periods, covariates, sample, np.flatnonzero(kept), notes)


def _by_unit(sampling: Sampling) -> Sampling:
    """A cohort may be small, so even independent units get the corrections that few clusters do."""
    return replace(sampling, cluster=sampling.units)


def _weightless(design: Sampled, noun: str) -> list[str]:
    count = int(np.sum(~design.kept))
    return [f"{count:,} {noun} have a weight of zero and are left out."] if count else []


def _first_treated(units: Units, is_treated: Array, name: Column) -> Array:
    status = np.where(units.row == ABSENT, np.nan, is_treated[units.row])
    cohort = np.where((status == 1).any(axis=1), (status == 1).argmax(axis=1), NEVER)
    is_off_again = (status == 0) & (np.arange(len(units.periods)) > cohort[:, None])
    if is_off_again.any():
        unit, period = np.argwhere(is_off_again)[0].tolist()
        raise ValueError(
            f"{units.named(unit)} is treated in {show(units.periods.labels[cohort[unit]])} and not in "
            f"{show(units.periods.labels[period])}. did needs a treatment that stays on, and {name!r} switches off "
            f"in {is_off_again.any(axis=1).sum():,} units. For the effect of ever being treated, keep it at 1."
        )
    return cohort


def _with_covariates_filled(
    units: Units, data: pd.DataFrame, covariates: list[Column]
) -> tuple[pd.DataFrame, list[Column]]:
    """A covariate that never changes may be recorded in only some rows. Also returns those that do change."""
    data, varying = data.copy(deep=False), []
    for name in covariates:
        values = data[name]
        if values.hasnans:
            own = values.groupby(units.unit).transform("first")
            if values.fillna(own).equals(own):
                data[name] = own
        if units.changes(data[name]).any():
            varying.append(name)
    return data, varying
