"""Reading columns from a user's table, with errors that name the cause."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from rieszlib._types import Array, Column

MAX_DISCRETE_VALUES = 20  # a numeric column with more distinct values is continuous
MIN_ROWS_A_LEVEL = 10  # for an interval of what happens at that level


def as_table(data: Any) -> pd.DataFrame:
    """A DataFrame of our own, from a pandas, polars or pyarrow table, or from a 2-d array with columns 0, 1, ..."""
    if isinstance(data, pd.DataFrame):
        data = data.copy(deep=False)
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        data = pd.DataFrame.from_arrow(data)
    elif issparse(data):
        raise TypeError("A sparse matrix is not supported. Convert it with .toarray().")
    else:
        columns = getattr(data, "columns", None)
        values = np.asarray(data) if hasattr(data, "__array__") and not isinstance(data, pd.Series) else data
        if isinstance(values, np.ndarray) and values.ndim == 1:
            raise ValueError("Expected a table, not a 1-d array. Reshape your data with .reshape(-1, 1).")
        if np.ndim(values) != 2:
            raise TypeError(f"Expected a pandas, polars or pyarrow table, or a 2-d array, not {type(data).__name__}.")
        data = pd.DataFrame(values, columns=columns).infer_objects()
    if not len(data):
        raise ValueError("The table has no rows.")
    return data


def column(data: pd.DataFrame, name: Column, role: str) -> pd.Series:
    """The column ``name``, which serves as ``role``."""
    if not pd.api.types.is_hashable(name):
        raise TypeError(f"The {role} must be the name of a column, not a {type(name).__name__}.")
    if name not in data.columns:
        raise ValueError(f"The {role} {name!r} is not a column of the table. {suggest(name, data.columns)}")
    values = data[name]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"{values.shape[1]} columns are named {name!r}. Give each its own name.")
    return values


def complete_column(data: pd.DataFrame, name: Column, role: str) -> pd.Series:
    """A column that may have no missing or infinite value."""
    values = column(data, name, role)
    if missing := int(values.isna().sum()):
        raise ValueError(f"The {role} {name!r} is missing in {missing} rows. Fill them in or drop them.")
    if is_numeric(values):
        numbers(values, role)
    return values


def is_numeric(values: pd.Series) -> bool:
    """Whether the column holds numbers or booleans, in any storage."""
    kinds = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
    return pd.api.types.is_numeric_dtype(values) or pd.api.types.infer_dtype(values) in kinds


def numbers(values: pd.Series, role: str) -> Array:
    """The column as floats, with NaN where it is missing. An outcome with two ordered labels is 0 and 1."""
    if role == "outcome" and has_two_labels(values):
        values = values.cat.remove_unused_categories().cat.codes.where(values.notna()).rename(values.name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if not is_numeric(values) and values.notna().any():
        text = values.dropna()
        example = text.iloc[pd.to_numeric(text, errors="coerce").isna().argmax()]
        remedy = "Say which label counts as 1, by recoding it." if text.nunique() == 2 else "Convert it to numbers."
        raise ValueError(f"The {role} {values.name!r} must be numeric, but holds {example!r}. {remedy}")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: the {role} {values.name!r} must hold real numbers.")
    result = values.to_numpy(dtype=float, na_value=np.nan)
    if infinite := int(np.isinf(result).sum()):
        raise ValueError(f"The {role} {values.name!r} is infinite in {infinite} rows. Mend or drop them.")
    return result


def has_two_labels(values: pd.Series) -> bool:
    is_ordinal = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    return is_ordinal and not is_numeric(values.cat.categories.to_series()) and values.nunique() == 2


def sampling_weights(values: pd.Series) -> Array:
    """A column of weights as floats."""
    weights = numbers(values, "weight")
    if bad := int(np.sum(~(weights >= 0))):
        raise ValueError(f"The weight {values.name!r} is negative or missing in {bad} rows.")
    if not weights.any():
        raise ValueError(f"The weight {values.name!r} is zero in every row.")
    return weights


def levels(values: pd.Series) -> list[Any]:
    """The values that occur, from the smallest to the largest."""
    present = values.dropna().drop_duplicates()
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return present.sort_values().tolist()
    return sorted(present.tolist(), key=None if is_ordered(values) else str)


def is_ordered(values: pd.Series) -> bool:
    """Whether "the larger level" has a meaning in this column."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.ordered or is_numeric(values.cat.categories.to_series())
    return is_numeric(values)


def is_discrete(values: pd.Series) -> bool:
    """Whether the column has levels, as opposed to amounts."""
    return not is_numeric(values) or values.nunique() <= MAX_DISCRETE_VALUES


def row_values(function: Callable[[pd.DataFrame], Any], data: pd.DataFrame, what: str) -> Array:
    """What a user's function gives for each row. It gets a copy of the table, which it may write to."""
    return per_row(function(data.copy(deep=False)), data, what)


def per_row(values: Any, data: pd.DataFrame, what: str) -> Array:
    """A user's result as one value a row. A single value serves every row."""
    if isinstance(values, pd.Series) and not values.index.equals(data.index):
        raise ValueError(f"{what} returned a Series on other rows than those of the table that it was given.")
    result = np.asarray(values)
    if result.shape not in {(), (len(data),)}:
        raise ValueError(f"{what} must give one value for each of {len(data)} rows, not shape {result.shape}.")
    if missing := int(np.sum(pd.isna(result))):
        raise ValueError(f"{what} gave a missing value in {missing} rows.")
    return np.broadcast_to(result, len(data))


def with_values(data: pd.DataFrame, changes: dict[Column, Any]) -> pd.DataFrame:
    """A copy of the table with some columns replaced. Categoricals stay categorical."""
    result = data.copy(deep=False)
    for name, values in changes.items():
        result[name] = values
        if isinstance(data[name].dtype, pd.CategoricalDtype):
            result[name] = result[name].astype(data[name].dtype)
    return result


def suggest(name: Any, options: Iterable[Any]) -> str:
    """A sentence that offers near matches for a misspelt name, or else lists the choices."""
    by_text = {str(option).lower(): option for option in options}
    if near := get_close_matches(str(name).lower(), by_text):
        return f"Did you mean {' or '.join(repr(by_text[text]) for text in near)}?"
    return f"Choose from {listing(list(by_text.values()))}."


def listing(values: Sequence[Any], most: int = 12) -> str:
    """Values for a message, cut short if there are many."""
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(show, values[:most])) + rest


def show(value: Any) -> str:
    """A level or a name as a user would type it."""
    value = value.item() if isinstance(value, np.generic) else value
    return f"{value:.10g}" if isinstance(value, float) else repr(value)
