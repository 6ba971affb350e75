"""What calls from R through reticulate need: whole numbers that arrive as floats, gaps, and functions written in R."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

UNDER_R = "rpycall" in sys.modules


def whole(value: Any) -> Any:
    """5.0 as 5, also within a list. Anything else as it is."""
    if isinstance(value, list | tuple):
        return type(value)(map(whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def widths(value: Any) -> Any:
    """A sequence of whole numbers. R passes one of length 1 as a bare number."""
    return whole([value] if isinstance(value, int | float) else value)


@cache
def _whole_parameters(kind: type) -> dict[str, Callable[[Any], Any]]:
    annotations = {name: repr(each.annotation) for name, each in signature(kind).parameters.items()}
    return {
        name: widths if "[int" in text else whole for name, text in annotations.items() if re.search(r"\bint\b", text)
    }


def with_whole_numbers[Settings](settings: Settings, in_place: bool = False) -> Settings:
    """An object with the parameters that its constructor declares as whole numbers made so."""
    kind: Any = type(settings)
    if not (converters := _whole_parameters(kind)):
        return settings
    settings, given = settings if in_place else copy(settings), vars(settings)
    vars(settings).update({name: convert(given[name]) for name, convert in converters.items() if name in given})
    return settings


def row_name(label: Any) -> Any:
    """R keeps only text as row names."""
    return label if not UNDER_R else "(missing)" if pd.isna(label) else str(label)


def set_up_conversions() -> None:
    """Under R only: two options without which reticulate changes data silently."""
    if UNDER_R and (r := getattr(sys.modules["__main__"], "r", None)) is not None:
        r["options(reticulate.pandas_use_nullable_dtypes = TRUE)"]  # or a logical NA arrives as FALSE
        pd.set_option("future.infer_string", False)  # or a table returns to R without its labels


@contextmanager
def own_symbols() -> Iterator[None]:
    """While importing torch. Under R on Linux it would otherwise call into R's BLAS, and crash."""
    flags = sys.getdlopenflags() if UNDER_R and sys.platform == "linux" else None
    if flags is not None:
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        yield
    finally:
        if flags is not None:
            sys.setdlopenflags(flags)


def on_tables(function: Any) -> Any:
    """A function from R, made to take a table, perhaps after g as in a functional. Any other stays as it is."""
    if not str(getattr(function, "__module__", "")).startswith("rpytools"):
        return function

    def r_function(*arguments: Any) -> Any:
        *callbacks, data = arguments
        # A column of objects, such as dates, would arrive as a list.
        handed = data.astype(dict.fromkeys(data.columns[data.dtypes == np.dtype(object)], "string"))

        def restored(table: pd.DataFrame) -> pd.DataFrame:
            """The round trip loses the index and changes the types of columns that R left alone."""
            if len(table) != len(data):
                return table
            table = table.set_axis(data.index)
            for name in table.columns.intersection(data.columns):
                before, after = (each[name].to_numpy(object, na_value=None) for each in (handed, table))
                if data[name].dtype.kind == "M" or np.array_equal(before, after):
                    table[name] = data[name]
            return table

        return function(*(lambda table, g=g: g(restored(table)).to_numpy() for g in callbacks), handed)

    return r_function
