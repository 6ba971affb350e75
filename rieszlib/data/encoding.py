"""Turning a table into a matrix: numbers as they are, categories as indicators, gaps filled and flagged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.dummies import from_dummies
from rieszlib.data.table import MAX_DISCRETE_VALUES, column, is_numeric, levels, listing, numbers

MAX_LEVELS = 2_000  # of a category, each of which becomes a column
MAX_CELLS = 250_000_000  # rows, evaluation points included, times encoded columns: 2 GB a copy
NUMBER_WITH_TRIMMINGS = r"\s*[-+]?[$€£]?\s*\d[\d.,' ]*\s*(?:%|[$€£]|[^\W\d]{1,8})?\s*"
DECIMAL_COMMA = r"\s*[-+]?\d+,\d+\s*"
MOSTLY_NUMBERS = 0.8  # of a text column's rows: the rest are then likely to be slips, or words for a gap
SECONDS_A_DAY = 86_400


class Coding(Protocol):
    """How one column of a table becomes columns of numbers."""

    @property
    def name(self) -> Column: ...

    @property
    def names(self) -> list[str]: ...

    def encode(self, values: pd.Series) -> Array: ...


@dataclass(frozen=True)
class Amount:
    """A number, date or duration. Gaps get the median and, if training saw any, an indicator."""

    name: Column
    fill: float
    flag_missing: bool

    @property
    def names(self) -> list[str]:
        return [str(self.name), f"{self.name} missing"] if self.flag_missing else [str(self.name)]

    def encode(self, values: pd.Series) -> Array:
        found = amounts(values)
        missing = np.isnan(found)
        filled = np.where(missing, self.fill, found)
        return np.column_stack([filled, missing]) if self.flag_missing else filled[:, None]


@dataclass(frozen=True)
class Category:
    """An indicator for each level, or one for the second of two. An unseen level gets none."""

    name: Column
    levels: Sequence[Any]
    flag_missing: bool = False

    @property
    def names(self) -> list[str]:
        binary = len(self.levels) == 2
        names = [str(self.name)] if binary else [f"{self.name} = {level}" for level in self.levels]
        if self.flag_missing:
            names.append(f"{self.name} missing")
        return names

    def codes(self, values: pd.Series) -> Array:
        """Each value's position among the levels, or −1. True and 1 are one level."""
        codes, distinct = pd.factorize(values)
        position = {level: index for index, level in enumerate(self.levels)}
        return np.array([position.get(value, -1) for value in distinct] + [-1])[codes]

    def encode(self, values: pd.Series) -> Array:
        indicated = [1] if len(self.levels) == 2 else np.arange(len(self.levels))
        indicators = self.codes(values)[:, None] == indicated
        return np.column_stack([indicators, values.isna()]) if self.flag_missing else indicators


@dataclass(frozen=True)
class LevelsOfDose(Category):
    """A few values of a dose as levels. The last level is one of the other doses, and stands for them all."""

    @property
    def names(self) -> list[str]:
        return [str(self.name), *(f"{self.name} = {level}" for level in self.levels[:-1])]

    def codes(self, values: pd.Series) -> Array:
        return super().codes(values) % len(self.levels)

    def encode(self, values: pd.Series) -> Array:
        return np.column_stack([amounts(values), self.codes(values)[:, None] == np.arange(len(self.levels) - 1)])


@dataclass(frozen=True)
class Dummy:
    """One of the ``dummies`` that stand for a category. The first gives the category's coding, and the rest nothing."""

    name: Column
    dummies: Sequence[Column]
    of_category: Coding

    @property
    def names(self) -> list[str]:
        return self.of_category.names if self.name == self.dummies[0] else []

    def encode(self, values: pd.DataFrame) -> Array:
        return self.of_category.encode(from_dummies(values[self.dummies]))


class Encoder:
    """Encodes any table in the way that the given one calls for. ``given`` sets some columns' coding."""

    def __init__(self, data: pd.DataFrame, columns: Sequence[Column], given: Sequence[Coding] = ()) -> None:
        preset = {coding.name: coding for coding in given}
        self.codings = {name: preset.get(name) or _coding(column(data, name, "covariate")) for name in columns}
        self.names = [name for coding in self.codings.values() for name in coding.names]
        edges = np.cumsum([0] + [len(coding.names) for coding in self.codings.values()])
        self.slices = {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(self.codings)}

    def encode(self, data: pd.DataFrame) -> Array:
        check_size(len(data), len(self.names))
        matrix = np.empty((len(data), len(self.names)), order="F")
        for name, coding in self.codings.items():
            if coding.names:
                values = data if isinstance(coding, Dummy) else column(data, name, "covariate")
                matrix[:, self.slices[name]] = coding.encode(values)
        return matrix


def check_size(rows: int, width: int) -> None:
    """Refuse a matrix that would not fit in memory."""
    if rows * width > MAX_CELLS:
        raise ValueError(
            f"{rows:,} rows and evaluation points by {width:,} encoded columns is past the limit of "
            f"{MAX_CELLS:,} cells. Merge rare levels, drop covariates or use fewer evaluation points."
        )


def _is_time(values: pd.Series) -> bool:
    kinds = {"date", "datetime", "datetime64", "timedelta", "timedelta64", "period"}
    return values.dtype.kind in "mM" or pd.api.types.infer_dtype(values) in kinds


def is_amount(values: pd.Series) -> bool:
    """Whether the column holds numbers, dates or durations, as opposed to labels."""
    return is_numeric(values) or _is_time(values)


def amounts(values: pd.Series) -> Array:
    """Numbers as floats; dates and durations in days."""
    if _is_time(values):
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.start_time
        if values.dtype.kind != "m" and pd.api.types.infer_dtype(values) != "timedelta":
            # In microseconds, since nanoseconds end in the year 2262.
            values = pd.to_datetime(values, utc=True).dt.as_unit("us") - pd.Timestamp("1970-01-01", tz="UTC")
        values = pd.to_timedelta(values).dt.total_seconds() / SECONDS_A_DAY
    return numbers(values, "covariate")


def _coding(values: pd.Series) -> Amount | Category:
    name, missing = values.name, values.isna()
    if missing.all():
        raise ValueError(f"The covariate {name!r} is missing in every row. Leave it out.")
    if is_amount(values):
        return Amount(name, float(np.nanmedian(amounts(values))), bool(missing.any()))
    if not pd.api.types.is_hashable(example := values[~missing].iloc[0]):
        raise ValueError(f"The covariate {name!r} holds lists, such as {example!r}. Give each item a column.")
    counts = values.value_counts().loc[lambda counts: counts > 0]
    if not isinstance(values.dtype, pd.CategoricalDtype):
        _refuse_numbers_as_text(name, counts)
    if len(counts) > max(MAX_DISCRETE_VALUES, counts.sum() / 2):
        raise ValueError(
            f"The covariate {name!r} has {len(counts):,} different values in {counts.sum():,} rows, such as "
            f"{listing(counts.index[:2])}: it looks like an identifier. Leave it out, or if it holds "
            "amounts or dates, convert it."
        )
    if len(counts) > MAX_LEVELS:
        raise ValueError(
            f"The covariate {name!r} has {len(counts):,} levels; the limit is {MAX_LEVELS:,}. Merge rare ones."
        )
    return Category(name, levels(values), bool(missing.any()))


def _refuse_numbers_as_text(name: Column, counts: pd.Series) -> None:
    """Text that is nearly all numbers may be amounts or codes. Only the user knows which."""
    text, share = counts.index.astype(str).to_series(), counts.to_numpy() / counts.sum()
    plain = pd.to_numeric(text, errors="coerce").notna().to_numpy()
    trimmed = text.str.fullmatch(NUMBER_WITH_TRIMMINGS).to_numpy(bool)
    many = len(counts) > MAX_DISCRETE_VALUES
    if share[plain | trimmed].sum() < MOSTLY_NUMBERS and (plain | trimmed).sum() <= MAX_DISCRETE_VALUES:
        return
    if many or text.str.fullmatch(DECIMAL_COMMA).any() or (share[plain].sum() >= MOSTLY_NUMBERS and not plain.all()):
        also = ", or is an identifier to leave out" if len(counts) > counts.sum() / 2 else ""
        raise ValueError(
            f"The covariate {name!r} is text that is nearly all numbers, such as {text.iloc[plain.argmin()]!r}"
            f"{also}. Convert it with pandas.to_numeric or, if these are codes, with .astype('category')."
        )
