"""Finding a category that the user has already turned into columns of 0 and 1, as ``pandas.get_dummies`` does."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.table import is_numeric

MIN_DUMMIES = 4  # fewer make too few levels to be units


def sets_of_dummies(data: pd.DataFrame, names: Sequence[Column]) -> list[list[Column]]:
    """Sets of columns of which no row has two. The rarest columns are gathered first, so units before periods."""
    ones = {name: np.flatnonzero(data[name]) for name in names if _is_dummy(data[name])}
    left, sets = sorted(ones, key=lambda name: len(ones[name])), []
    while len(found := _exclusive({name: ones[name] for name in left}, len(data))) >= MIN_DUMMIES:
        sets.append([name for name in ones if name in found])
        left = [name for name in left if name not in found]
    return sets


def from_dummies(dummies: pd.DataFrame) -> pd.Series:
    """The category, as each row's column number. The rows that have none make the level 0."""
    codes = np.zeros(len(dummies), int)
    for position, (_, values) in enumerate(dummies.items(), 1):
        codes[values.to_numpy(bool)] = position
    return pd.Series(codes, dummies.index, "category")


def _is_dummy(values: pd.Series) -> bool:
    def is_binary(part: pd.Series) -> bool:
        return set(part.unique()) <= {0, 1}

    return is_numeric(values) and not values.hasnans and is_binary(values.iloc[:100]) and is_binary(values)


def _exclusive(ones: dict[Column, Array], n: int) -> set[Column]:
    """Each column, in turn, that shares no row with those already taken."""
    found, taken = set(), np.zeros(n, bool)
    for name, rows in ones.items():
        if len(rows) and not taken[rows].any():
            taken[rows] = True
            found.add(name)
    return found
