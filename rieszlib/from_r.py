"""What calls from R through reticulate need. Only the entry points use it, and outside R it changes nothing."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from rieszlib.estimands import Estimand, Stage

UNDER_R = "rpycall" in sys.modules


class PackageUnderR(ModuleType):
    """Sets two options when R first reaches for a public name, as in ``rl$dml``.

    Without them reticulate changes data silently. Setting them inside the call would be too late, since its
    arguments are converted first.
    """

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_") and name in self.__all__:
            self.__class__ = ModuleType  # type: ignore[assignment]
            _set_options()
        return ModuleType.__getattribute__(self, name)


def _set_options() -> None:
    if (r := getattr(sys.modules["__main__"], "r", None)) is not None:
        r["options(reticulate.pandas_use_nullable_dtypes = TRUE)"]  # or a logical NA arrives as FALSE
        pd.set_option("future.infer_string", False)  # or a table returns to R without its labels


def adapted[Argument](argument: Argument) -> Argument:
    """A function, an estimand or a learner, with every function in it that is written in R made to take our tables."""
    return _adapted(argument) if UNDER_R else argument


def _adapted(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_adapted, value))
    if isinstance(value, Estimand | Stage | BaseEstimator):
        own = object.__new__(type(value))  # not copy(), which may pickle the functions
        vars(own).update({name: _adapted(each) for name, each in vars(value).items()})
        return own
    is_r_function = str(getattr(value, "__module__", "")).startswith("rpytools")
    return _on_tables(value) if is_r_function else value


def _on_tables(function: Any) -> Any:
    """For a function whose last argument is a table, perhaps after g as in a functional."""

    def r_function(*arguments: Any) -> Any:
        *callbacks, data = arguments
        if not isinstance(data, pd.DataFrame):
            return function(*arguments)
        # A column of objects, such as dates, would arrive as a list.
        handed = data.astype(dict.fromkeys(data.columns[data.dtypes == np.dtype(object)], "string"))

        def for_r(g: Any) -> Any:
            return lambda table: g(_restored(table, handed, data)).to_numpy()

        return function(*map(for_r, callbacks), handed)

    return r_function


def _restored(table: pd.DataFrame, handed: pd.DataFrame, original: pd.DataFrame) -> pd.DataFrame:
    """The round trip loses the index, and changes the types of columns that R left alone."""
    if len(table) != len(original):
        return table
    table = table.set_axis(original.index)
    for name in table.columns.intersection(original.columns):
        before = handed[name].to_numpy(object, na_value=None)
        after = table[name].to_numpy(object, na_value=None)
        if original[name].dtype.kind == "M" or np.array_equal(before, after):
            table[name] = original[name]
    return table


def with_row_names(table: pd.DataFrame) -> pd.DataFrame:
    """R keeps only text as row names."""
    if not UNDER_R:
        return table
    return table.rename(index=lambda label: "(missing)" if pd.isna(label) else str(label))


@contextmanager
def own_symbols() -> Iterator[None]:
    """While importing torch. Under R on Linux it would otherwise call into R's BLAS, and crash."""
    if not (UNDER_R and sys.platform == "linux"):
        yield
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        yield
    finally:
        sys.setdlopenflags(flags)
