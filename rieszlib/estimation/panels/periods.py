"""Putting the values of a column of periods in order: numbers, dates, ordered categories or text."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.data.encoding import amounts, is_amount
from rieszlib.data.table import is_numeric, levels, listing, show

NEVER = 10**6  # the cohort of units that are not treated in any period of the table
MAX_PERIODS = 2_000  # more are moments, and not periods
WORDS_FOR_NEVER = {"", "0", "never", "never treated", "never-treated", "none", "control", "untreated", "inf"}
DAY_OR_MONTH_FIRST = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}.*"


@dataclass(frozen=True, eq=False)
class Periods:
    labels: list[Any]  # from the earliest
    clock: Array  # event time is a difference in it: the periods themselves if they are numbers, or else their count

    @classmethod
    def of(cls, time: pd.Series, treated_in: pd.Series, least: int = 2, most: int = MAX_PERIODS) -> Self:
        """``treated_in`` holds periods in which some unit is treated. Of two with no order, that one is the later."""
        labels = levels(time)
        if not least <= len(labels) <= most:
            raise ValueError(f"The time {time.name!r} needs {least} to {most:,} periods, and has {len(labels):,}.")
        is_ordinal = isinstance(time.dtype, pd.CategoricalDtype) and time.cat.ordered
        keys = np.arange(len(labels)) if is_ordinal else _sort_keys(labels)
        if keys is None and len(labels) == 2:
            keys = pd.Index(labels).isin(treated_in).astype(int)
        if keys is None or len(np.unique(keys)) < len(labels):
            raise ValueError(
                f"The periods of {time.name!r} have no clear order: {listing(labels, 4)}. Convert them with "
                "pandas.to_datetime, or to numbers or an ordered category."
            )
        labels = [labels[i] for i in np.argsort(keys)]
        numbers = _as_numbers(labels)
        return cls(labels, np.arange(len(labels)) if numbers is None else numbers)

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, position: int) -> str:
        """For a sentence."""
        return str(self.labels[position]).removesuffix(" 00:00:00")

    def position(self, values: pd.Series) -> Array:
        """Each value's among the periods, or −1."""
        codes, distinct = pd.factorize(values)
        positions = {label: index for index, label in enumerate(self.labels)}
        return np.array([positions.get(value, -1) for value in distinct] + [-1])[codes]

    def cohort(self, first_treated: pd.Series) -> Array:
        """For each row, the first period on or after its value. A gap, a zero or a later date means `NEVER`."""
        codes, distinct = pd.factorize(first_treated)
        zero_is_a_period = 0 in self.labels[1:]
        if zero_is_a_period and 0 in list(distinct) and not (first_treated.hasnans or np.inf in list(distinct)):
            raise ValueError(
                f"0 is both a period and a value of the cohort {first_treated.name!r}, where it often means never "
                "treated. Leave the cohort empty for those units or, if there are none, add 1 to both columns."
            )
        cohorts = []
        for value in distinct:
            word = value.strip().lower() if isinstance(value, str) else show(value)
            means_never = word in WORDS_FOR_NEVER and value not in self.labels[1:]
            cohorts.append(NEVER if means_never else self._on_or_after(value, first_treated.name))
        return np.array([*cohorts, NEVER])[codes]

    def _on_or_after(self, value: Any, name: Any) -> int:
        if value in self.labels:
            return self.labels.index(value)
        keys = _sort_keys([*self.labels, value])
        if keys is None:
            raise ValueError(
                f"The cohort {name!r} holds {show(value)}, which is not like the periods: {listing(self.labels, 4)}. "
                "It must be the first treated period, and empty or 0 for units that are never treated."
            )
        position = int(np.searchsorted(keys[:-1], keys[-1]))
        return NEVER if position == len(self) else position

    def event_time(self, period: int, cohort: int) -> float:
        elapsed = round(float(self.clock[period] - self.clock[cohort]), 9)
        return int(elapsed) if elapsed.is_integer() else elapsed


def _as_numbers(labels: list[Any]) -> Array | None:
    values = pd.Series(labels)
    if is_amount(values) and not is_numeric(values):
        return None
    numbers = pd.to_numeric(values, errors="coerce")
    return None if numbers.hasnans else numbers.to_numpy(float)


def _sort_keys(labels: list[Any]) -> Array | None:
    """Numbers in the labels' order in time, if they have one."""
    if (numbers := _as_numbers(labels)) is not None:
        return numbers
    if is_amount(values := pd.Series(labels)):
        return amounts(values)
    text = values.astype(str).str.strip()
    if text.str.replace(r"\d+", "#", regex=True).nunique() == 1:
        digits = pd.DataFrame(text.str.findall(r"\d+").tolist())
        years = [j for j in digits if (digits[j].str.len() == 4).all()]
        if digits.shape[1] == 1:  # such as "wave 10"
            return digits[0].to_numpy(float)
        if digits.shape[1] == 2 and years:  # such as "Q1 2020"
            return 1e6 * digits[years[0]].to_numpy(float) + digits[1 - years[0]].to_numpy(float)
    if not text.str.contains(r"\d{4}").all() or text.str.fullmatch(DAY_OR_MONTH_FIRST).any():
        return None
    dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return None if dates.hasnans else amounts(dates)
