"""R's ``.rds`` and ``.RData`` files. rdata parses them, and runs none of the code that they may hold."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rieszlib.data.files.errors import Unclear
from rieszlib.data.files.labelled import Labels
from rieszlib.data.table import listing

R_FILES = (".rds", ".rdata", ".rda")

type Attributes = Mapping[str, Any]


class Labelled(NamedTuple):
    """A column that haven read from Stata, SPSS or SAS."""

    values: Any
    labels: Labels


class Frame(NamedTuple):
    columns: Mapping[str, Any]


def read_r(path: Path, name: str | None, encoding: str | None) -> tuple[pd.DataFrame, dict[str, Labels]]:
    """The named data frame or the only one, with its columns' labels for values."""
    import rdata

    classes: dict[Any, Any] = {
        "data.frame": lambda columns, _: Frame(columns),
        "factor": _factor,
        "haven_labelled": _labelled,
    }
    classes |= {"Date": _date, "POSIXct": _moment, "integer64": _long_integer}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor|Wrong extension")  # a tibble is then a data frame
        content = rdata.read_rds(path, constructor_dict=classes, default_encoding=encoding)

    objects = content if isinstance(content, dict) else {name or path.stem: content}
    frames = {str(key): each for key, each in objects.items() if isinstance(each, Frame)}
    if not frames:
        raise Unclear(f"{path.name} holds no data frame. Save one with saveRDS(as.data.frame(x), file).")
    if name not in frames and (name is not None or len(frames) > 1):
        raise Unclear(f"{path.name} holds the data frames {listing(list(frames))}. Choose one with sheet=.")
    columns = {str(key): values for key, values in frames[name or next(iter(frames))].columns.items()}
    labels = {key: values.labels for key, values in columns.items() if isinstance(values, Labelled)}
    plain = {key: values.values if key in labels else values for key, values in columns.items()}
    # A column that is itself a list, a matrix or a frame is no variable.
    return pd.DataFrame({key: _column(values) for key, values in plain.items() if _is_vector(values)}), labels


def _is_vector(values: Any) -> bool:
    return hasattr(values, "dtype") and values.size == len(values)


def _column(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(values.data.ravel()).astype("boolean" if values.dtype == bool else float).mask(values.mask)
    return values if isinstance(values, pd.Categorical | pd.Index) else np.asarray(values).ravel()


def _floats(values: Any) -> np.ndarray:
    """R's NA is a NaN that numpy would warn of."""
    values = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _factor(codes: Any, attributes: Attributes) -> pd.Categorical:
    labels = np.array([None, *attributes["levels"].tolist()], object)
    levels = [label for label in labels if label is not None]
    return pd.Categorical(labels[np.ma.filled(codes, 0)], levels, ordered="ordered" in attributes["class"])


def _labelled(values: Any, attributes: Attributes) -> Labelled:
    if (codes := attributes.get("labels")) is None:
        return Labelled(values, {})
    names = codes[codes.dims[0]].to_numpy().tolist()
    gaps = np.isin(values, attributes.get("na_values", []))  # those that SPSS declares missing
    if (ends := attributes.get("na_range")) is not None:
        gaps |= (values >= ends[0]) & (values <= ends[1])
    values = pd.Series(_column(values)).mask(gaps).to_numpy()
    return Labelled(values, dict(zip(codes.to_numpy().tolist(), names, strict=True)))


def _date(days: Any, _: Attributes) -> pd.Index:
    return pd.to_datetime(_floats(days), unit="D")


def _moment(seconds: Any, _: Attributes) -> pd.Index:
    return pd.to_datetime(_floats(seconds), unit="s")


def _long_integer(doubles: Any, _: Attributes) -> pd.Index:
    """bit64 keeps each in the bits of a double, and NA as the least."""
    integers = np.asarray(doubles).view(np.int64)
    return pd.Index(pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min))
