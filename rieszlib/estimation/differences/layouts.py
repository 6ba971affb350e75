"""The two shapes of data: a panel, whose units are seen in several periods, and repeated cross sections."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.estimation.panels.units import ABSENT


class Group(NamedTuple):
    """The units of some cohorts that are seen in some periods: two for a panel's change, or one for a cross section."""

    cohorts: tuple[int, ...]
    periods: tuple[int, ...]


class Comparison(NamedTuple):
    """A group whose outcome, carried to the treated units' covariates, is added to theirs or taken from it."""

    sign: int
    group: Group


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """Periods and cohorts are positions among the periods."""

    data: pd.DataFrame
    y: Array  # for each row of the table
    cohort: Array  # for each unit

    @property
    def n(self) -> int:
        return len(self.cohort)

    @property
    def is_balanced(self) -> bool:
        """Whether every unit is seen in every period."""
        return False

    def covariate_period(self, start: int) -> int:
        """The first period whose covariates are those of a comparison which starts then."""
        return 0

    @property
    @abstractmethod
    def fold_strata(self) -> Array: ...

    @property
    @abstractmethod
    def units_in_a_cell(self) -> int:
        """At most, on average."""

    @abstractmethod
    def count_treated(self, cohorts: Sequence[int], since: int = 0) -> int:
        """Some cohorts' treated rows, from some period on."""

    @abstractmethod
    def comparisons(
        self, cohort: int, controls: tuple[int, ...], base: int, period: int
    ) -> tuple[Group, Sequence[Comparison]]:
        """The treated group, and what it is compared with. The controls in the later period come first."""

    @abstractmethod
    def members(self, group: Group) -> Array: ...

    @abstractmethod
    def outcome(self, periods: tuple[int, ...]) -> Array:
        """For each unit, that of a group with these periods. It means nothing for one that is not seen in them."""

    @abstractmethod
    def covariate_rows(self, period: int) -> Array:
        """For each unit, the row of the table that has its covariates for a comparison which starts then."""


@dataclass(frozen=True, eq=False)
class Panel(Layout):
    row: Array  # units by periods
    first_row: Array  # each unit's earliest
    covariates_vary: bool

    @cached_property
    def is_balanced(self) -> bool:
        return bool(np.all(self.row != ABSENT))

    def covariate_period(self, start: int) -> int:
        return start if self.covariates_vary else 0

    @property
    def fold_strata(self) -> Array:
        return self.cohort

    @property
    def units_in_a_cell(self) -> int:
        return self.n

    def count_treated(self, cohorts: Sequence[int], since: int = 0) -> int:
        counts = (self.row != ABSENT) & (np.arange(self.row.shape[1]) >= np.maximum(self.cohort, since)[:, None])
        return int(counts[np.isin(self.cohort, cohorts)].sum())

    def comparisons(
        self, cohort: int, controls: tuple[int, ...], base: int, period: int
    ) -> tuple[Group, Sequence[Comparison]]:
        return Group((cohort,), (base, period)), [Comparison(-1, Group(controls, (base, period)))]

    def members(self, group: Group) -> Array:
        return np.isin(self.cohort, group.cohorts) & np.all(self.row[:, group.periods] != ABSENT, axis=1)

    def outcome(self, periods: tuple[int, ...]) -> Array:
        base, period = periods
        return self.y[self.row[:, period]] - self.y[self.row[:, base]]

    def covariate_rows(self, period: int) -> Array:
        return self.row[:, period] if self.covariates_vary else self.first_row


@dataclass(frozen=True, eq=False)
class CrossSections(Layout):
    """Each row is a unit. The target is the treated rows of the later period, so the mix of people may change."""

    period: Array

    @property
    def fold_strata(self) -> Array:
        return self.cohort * (self.period.max() + 1) + self.period

    @property
    def units_in_a_cell(self) -> int:
        return 2 * self.n // (self.period.max() + 1)

    def count_treated(self, cohorts: Sequence[int], since: int = 0) -> int:
        return int(np.sum(np.isin(self.cohort, cohorts) & (self.period >= np.maximum(self.cohort, since))))

    def comparisons(
        self, cohort: int, controls: tuple[int, ...], base: int, period: int
    ) -> tuple[Group, Sequence[Comparison]]:
        controls_now = Comparison(-1, Group(controls, (period,)))
        controls_before = Comparison(1, Group(controls, (base,)))
        treated_before = Comparison(-1, Group((cohort,), (base,)))
        return Group((cohort,), (period,)), [controls_now, controls_before, treated_before]

    def members(self, group: Group) -> Array:
        return np.isin(self.cohort, group.cohorts) & np.isin(self.period, group.periods)

    def outcome(self, periods: tuple[int, ...]) -> Array:
        return self.y

    def covariate_rows(self, period: int) -> Array:
        return np.arange(self.n)
