"""Checking times and events, and placing them among the distinct times up to the horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.table import complete_column, has_two_labels, is_numeric, levels, listing, numbers, show

MAX_CAUSES = 10  # a column with more codes is not one of events
DAY = pd.Timedelta(days=1)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """How each unit's follow-up ended, if that was by the horizon. Of those at one time, events come first."""

    time: Array
    has_event: Array  # of the cause that is asked about
    has_competing_event: Array
    is_censored: Array  # before the horizon: whoever is followed up to it has a known outcome
    horizon: float
    in_days: bool  # whether the times were durations
    event_words: str
    notes: Sequence[str]

    @classmethod
    def of(cls, data: pd.DataFrame, time: Column, event: Column, horizon: Any, cause: Any) -> Self:
        if time == event:
            raise ValueError(f"{time!r} cannot be both the time and the event.")
        times = complete_column(data, time, "time")
        in_days = pd.api.types.infer_dtype(times) in ("timedelta", "timedelta64")
        elapsed = _elapsed(pd.to_timedelta(times) / DAY if in_days else times)
        end = as_time(horizon, in_days, "horizon")
        if end > elapsed.max():
            raise ValueError(
                f"The horizon {end:g} is past the follow-up: the longest {time!r} is {elapsed.max():g}"
                f"{' days' if in_days else ''}. Choose an earlier one, in the same units."
            )
        is_cause, is_other, words, notes = _kinds(complete_column(data, event, "event"), cause)
        is_in_time = elapsed <= end
        if not np.any(is_cause & is_in_time):
            raise ValueError(f"No one has {words} by the horizon {end:g}. Choose a later one.")
        is_censored = ~is_cause & ~is_other & (elapsed < end)
        return cls(elapsed, is_cause & is_in_time, is_other & is_in_time, is_censored, end, in_days, words, notes)

    @cached_property
    def grid(self) -> Array:
        """The distinct times, with the horizon as the last."""
        return np.unique(np.r_[self.time[self.time < self.horizon], self.horizon])

    @cached_property
    def position(self) -> Array:
        """How many of the grid's times each unit outlasts."""
        return np.searchsorted(self.grid, self.time)

    @property
    def has_any_event(self) -> Array:
        return self.has_event | self.has_competing_event

    def require_followed(self, among: Array, who: str) -> None:
        """Unless the last of them have had their events, some must still be followed at the horizon."""
        last = self.time[among].max(initial=-np.inf)
        if np.any(self.is_censored & among & (self.time == last)):
            raise ValueError(
                f"The horizon {self.horizon:g} is past the follow-up of those {who}, which ends at {last:g}. "
                "Choose an earlier one."
            )


def as_time(value: Any, in_days: bool, role: str) -> float:
    """A number, or for times that are durations a duration, in days."""
    is_duration = isinstance(value, timedelta | np.timedelta64) or (in_days and isinstance(value, str))
    if in_days and not is_duration:
        raise TypeError(f"The times are durations, so {role} must be one too, such as '365 days', not {value!r}.")
    if not in_days and (is_duration or not isinstance(value, Real)):
        raise TypeError(f"{role} must be a number, in the units of the times, not {value!r}.")
    if not (time := pd.Timedelta(value) / DAY if in_days else float(value)) > 0:
        raise ValueError(f"{role} must be positive, not {value!r}.")
    return time


def _elapsed(times: pd.Series) -> Array:
    if pd.api.types.infer_dtype(times) in ("date", "datetime", "datetime64"):
        raise ValueError(f"The time {times.name!r} holds dates. Subtract the date on which each follow-up began.")
    elapsed = numbers(times, "time")
    if count := int(np.sum(elapsed < 0)):
        raise ValueError(f"The time {times.name!r} is negative in {count:,} rows, such as {elapsed.min():g}.")
    return elapsed


def _kinds(events: pd.Series, cause: Any) -> tuple[Array, Array, str, list[str]]:
    """Who has the event and who a competing one, with words for the event, and notes."""
    found, name = levels(events), events.name
    if has_two_labels(events):
        censored, usual = found
    elif is_numeric(events.astype(object)) and len(found) <= MAX_CAUSES and all(code in range(100) for code in found):
        censored, usual = 0, found[-1] if found == [False, True] else 1
    else:
        raise ValueError(
            f"The event {name!r} must be 0 for censored and 1 for the event, with 2, 3 and so on for competing events, "
            f"but it holds {listing(found, 6)}. Recode it."
        )
    if censored not in found and len(found) > 1 and cause is None:
        raise ValueError(
            f"The event {name!r} holds {listing(found)}, and never 0. If 1 means censored, as R allows, subtract 1. "
            "If all are kinds of event and no one is censored, choose one with cause=."
        )
    cause = usual if cause is None else cause
    causes = [code for code in found if code != censored]
    if cause not in causes:
        raise ValueError(f"No one has the event {show(cause)}: {name!r} holds {listing(found)}. Choose with cause=.")
    others = [code for code in causes if code != cause]
    notes = []
    if others:
        notes.append(
            f"The code {listing(others)} of {name!r} competes with the event, which is {show(cause)}: whoever has it "
            "first never has the event. cause= chooses another."
        )
    return (events == cause).to_numpy(bool), events.isin(others).to_numpy(bool), f"{name} = {show(cause)}", notes
