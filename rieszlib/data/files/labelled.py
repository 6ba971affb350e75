"""Stata, SPSS and SAS files, and their labels for values."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rieszlib.data.files.cells import Conventions, as_yes_no, typed
from rieszlib.data.files.errors import Unclear
from rieszlib.data.files.names import matched
from rieszlib.data.table import MAX_DISCRETE_VALUES, is_numeric, show

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
NO_ANSWER = re.compile(r"refus|know|missing|no answer|not (applic|ask|answ|stated)|declin|^(n/?a|dk)$", re.I)

type Labels = dict[Any, str]


def read_labelled(
    path: Path, kind: str, columns: Sequence[Any] | None, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, Labels]]:
    """Only the named columns are read, so a fault in another does no harm."""
    import pyreadstat

    read = getattr(pyreadstat, READERS[kind])
    try:
        names = read(path, metadataonly=True, encoding=encoding)[1].column_names
        wanted = names if columns is None else list(dict.fromkeys(matched(names, columns, path).values()))
        table, about = read(path, usecols=wanted, encoding=encoding)
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        if not isinstance(error, UnicodeError) and "encoding" not in str(error):
            raise
        raise Unclear(
            f"The text in {path.name} is not in the encoding that it states. Pass its own, or encoding='latin1', "
            "which reads any file and may change some accents."
        ) from error
    if kind == ".sas7bdat" and (catalogue := _catalogue(path)):
        formats = pyreadstat.read_sas7bcat(catalogue, encoding=encoding)[1].value_labels
        return table, {name: formats[used] for name, used in about.variable_to_label.items() if used in formats}
    return table, about.variable_value_labels


def _catalogue(path: Path) -> Path | None:
    """Where SAS keeps the labels: under the file's name or the default one, or in the folder's only catalogue."""
    found = {each.stem.lower(): each for each in path.parent.glob("*.sas7bcat", case_sensitive=False)}
    return found.get(path.stem.lower()) or found.get("formats") or (found.popitem()[1] if len(found) == 1 else None)


def with_labels(
    values: pd.Series, labels: Labels, conventions: Conventions, as_category: bool, as_amount: bool
) -> pd.Series:
    """Categories in the order of their codes, or else amounts.

    Two codes have an order only if they are 0 and 1: with 1 and 2, either may be the treatment or the event.
    """
    codes, labels = _codes(values, labels, conventions)
    present = sorted(codes.dropna().unique())
    labelled = [code for code in present if code in labels]
    either_way = len(present) == 2 and present != [0, 1]
    if is_numeric(codes) and not as_category:
        if as_amount or not labelled:
            return codes
        if labelled != present and not either_way:
            _refuse_codes_among_amounts(codes.name, np.array(present), labels)
            return codes
    text = {code: labels.get(code, show(code)).strip() for code in present}
    categories = pd.CategoricalDtype(list(dict.fromkeys(text.values())), ordered=is_numeric(codes) and not either_way)
    return as_yes_no(codes.map(text).astype(categories))


def _codes(values: pd.Series, labels: Labels, conventions: Conventions) -> tuple[pd.Series, Labels]:
    """Digits as numbers, other text as it is, and with gaps for the codes and labels that are listed as missing."""
    if pd.api.types.infer_dtype(values) != "string":
        codes = typed(values, conventions, as_category=False)
    elif (codes := values.str.strip().replace("", None)).dropna().str.fullmatch(r"-?\d+").all():
        codes = pd.to_numeric(codes).astype(float)
        labels = {float(code): label for code, label in labels.items() if re.fullmatch(r"-?\d+", code.strip())}
    else:
        labels = {code.strip(): label for code, label in labels.items()}
    listed = conventions.listed_gaps
    gaps = [code for code in codes.dropna().unique() if {_lower(code), _lower(labels.get(code, code))} & listed]
    return codes.mask(codes.isin(gaps)), labels


def _lower(code: Any) -> str:
    return (code if isinstance(code, str) else show(code)).strip().lower()


def _refuse_codes_among_amounts(name: Any, present: np.ndarray, labels: Labels) -> None:
    """A label in any language may mean "no answer". Only a scale's anchors, and a cap such as "90+", are amounts."""
    amounts = {*_anchors(present, labels), *_caps(present, labels)}
    for code in (code for code in present if code in labels):
        if code not in amounts or NO_ANSWER.search(labels[code]):
            raise ValueError(
                f"In the column {name!r}, {show(code)} is labelled {labels[code]!r}, and would count as an amount. "
                f"If it means a gap, pass missing={{{name!r}: [{show(code)}]}}. If not, list the column in numbers= "
                "or categories=."
            )


def _anchors(present: np.ndarray, labels: Labels) -> list[float]:
    """The ends and the middle of a rating scale, if both ends have a label and the scale holds every value."""
    ends = [code for code in labels if not isinstance(code, str) and code % 1 == 0]
    below, above = [code for code in ends if code <= present[0]], [code for code in ends if code >= present[-1]]
    if not below or not above or (low := max(below)) not in (0, 1, -(high := min(above))):
        return []
    return [low, (low + high) / 2, high] if high in range(3, 12) or (low, high) == (0, 100) else []


def _caps(present: np.ndarray, labels: Labels) -> list[float]:
    """An end of a long run of amounts that lies next to the others, and whose label states its number."""
    if len(present) <= MAX_DISCRETE_VALUES:
        return []
    gaps = np.diff(present)
    ends = [end for end, gap in ((present[0], gaps[0]), (present[-1], gaps[-1])) if gap <= gaps[1:-1].max()]
    return [end for end in ends if re.search(rf"(?<![\d-]){re.escape(show(end))}(?![\d.:)=])", labels.get(end, ""))]
