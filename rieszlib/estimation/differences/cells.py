"""Which cohort is compared with which controls, between which two periods (Callaway and Sant'Anna 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from rieszlib.data.table import listing, suggest
from rieszlib.estimation.differences.layouts import Comparison, Group
from rieszlib.estimation.differences.reading import LongTable
from rieszlib.estimation.panels.periods import NEVER

CONTROLS = ("not-yet-treated", "never-treated")
BASES = ("varying", "universal")
MAX_COMPARISONS = 20_000  # cohorts times periods
MAX_SCORES = 100_000_000  # those times the units in each: about 5 GB


class Phase(Enum):
    PLACEBO = auto()
    ANTICIPATION = auto()
    TREATED = auto()


@dataclass(frozen=True, eq=False)
class Cell:
    """The effect on one cohort in one period."""

    cohort: int
    period: int
    base: int
    phase: Phase
    treated: Group
    comparisons: Sequence[Comparison]
    size: int  # of the treated group

    @property
    def start(self) -> int:
        return min(self.base, self.period)


@dataclass(frozen=True)
class Scheme:
    """`did`'s arguments."""

    control: str
    anticipation: int
    base: str

    def __post_init__(self) -> None:
        for name, options in (("control", CONTROLS), ("base", BASES)):
            if (value := getattr(self, name)) not in options:
                raise ValueError(f"There is no {name} {value!r}. {suggest(value, options)}")
        if not isinstance(self.anticipation, int | np.integer) or self.anticipation < 0:
            raise ValueError(f"anticipation must be a whole number of periods, not {self.anticipation!r}.")

    def last_clean_period(self, cohort: int) -> int:
        return cohort - 1 - self.anticipation

    def untreated(self, cohorts: Sequence[int], period: int) -> tuple[int, ...]:
        """The cohorts that may serve as controls in a period."""
        if self.control == "never-treated":
            return (NEVER,)
        return tuple(cohort for cohort in cohorts if period <= self.last_clean_period(cohort))

    def describe(self) -> str:
        base = "the last one before treatment"
        if self.anticipation:
            base = f"the one {self.anticipation + 1} before treatment, to allow for anticipation"
        placebos = "the one before it" if self.base == "varying" else "that same one"
        return f"The controls are the {self.control}. The base period is {base}, and for a placebo {placebos}."


def plan_cells(table: LongTable, scheme: Scheme) -> tuple[list[Cell], list[str]]:
    """With notes on the treated rows that no comparison can use."""
    cohorts = np.unique(table.layout.cohort).tolist()
    treated = [cohort for cohort in cohorts if cohort != NEVER]
    if not treated:
        raise ValueError("No unit is treated in any period of the table.")
    if scheme.control == "never-treated" and NEVER not in cohorts:
        raise ValueError('Every unit is treated in the end, so none is a control. Use control="not-yet-treated".')
    if (count := len(treated) * len(table.periods)) > MAX_COMPARISONS:
        raise ValueError(f"{count:,} cohorts times periods are past the limit of {MAX_COMPARISONS:,}. Merge periods.")
    if (size := count * table.layout.units_in_a_cell) > MAX_SCORES:
        raise ValueError(f"{size:,} cohorts times periods times units are past the limit of {MAX_SCORES:,}.")

    cells = []
    for cohort in treated:
        own = [_cell(table, scheme, cohorts, cohort, period) for period in range(len(table.periods))]
        if any(cell and cell.phase is Phase.TREATED for cell in own):
            cells += [cell for cell in own if cell]
    notes = _notes_on_unused(table, scheme, treated, cells)
    if not cells:
        raise ValueError(
            f"No treated row can be compared with an untreated one. {' '.join(notes)} The treatment must be 0 in a "
            "unit's periods before it starts, and some units must be untreated while others are treated."
        )
    return cells, notes


def _cell(table: LongTable, scheme: Scheme, cohorts: Sequence[int], cohort: int, period: int) -> Cell | None:
    """None, if one of its groups is empty."""
    base = scheme.last_clean_period(cohort)
    if period <= base:
        phase = Phase.PLACEBO
        base = period - 1 if scheme.base == "varying" else base
    else:
        phase = Phase.TREATED if period >= cohort else Phase.ANTICIPATION
    if base < 0 or base == period:
        return None
    controls = tuple(each for each in scheme.untreated(cohorts, max(base, period)) if each != cohort)
    treated, comparisons = table.layout.comparisons(cohort, controls, base, period)
    size = int(table.layout.members(treated).sum())
    if not size or not all(table.layout.members(each.group).any() for each in comparisons):
        return None
    return Cell(cohort, period, base, phase, treated, comparisons, size)


def _notes_on_unused(table: LongTable, scheme: Scheme, treated: Sequence[int], cells: Sequence[Cell]) -> list[str]:
    layout, labels, notes = table.layout, table.periods.labels, []
    unused = layout.count_treated(treated) - sum(cell.size for cell in cells if cell.phase is Phase.TREATED)
    too_early = [cohort for cohort in treated if scheme.last_clean_period(cohort) < 0]
    if too_early:
        count = np.isin(layout.cohort, too_early).sum()
        notes.append(
            f"{count:,} {table.sample.noun} are treated by {listing([labels[max(too_early)]])}, and so have no base "
            "period. They are left out."
        )
        unused -= layout.count_treated(too_early)
    if NEVER not in layout.cohort and (end := scheme.last_clean_period(max(treated)) + 1) > 0:
        notes.append(f"No unit is untreated from {listing([labels[end]])} on, so those periods are left out.")
        unused -= layout.count_treated([each for each in treated if each not in too_early], since=end)
    if unused:
        notes.append(
            f"{unused:,} treated rows are left out, since their base period or their controls are not in the table."
        )
    return notes
