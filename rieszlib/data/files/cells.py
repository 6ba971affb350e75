"""Giving a column of text its type: numbers in either convention, dates, yes and no, or labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from rieszlib.data.encoding import NUMBER_WITH_TRIMMINGS
from rieszlib.data.table import MAX_DISCRETE_VALUES, show

GAPS = ["", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#na", "."]
# Among numbers these too are gaps. Among labels they may be labels.
GAPS_AMONG_NUMBERS = [*GAPS, "none", "nil", "missing", "unknown", "nat", "-", "--", "–", "—", "?", "..", "...", "\\n"]
GAPS_AMONG_NUMBERS += ["#null!", "#div/0!", "#value!", *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")]
ANSWERS = [("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t")]
OTHER = {".": ",", ",": "."}
NARROW_SPACES = "\xa0\u202f"
DIGITS = {mark: rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’{NARROW_SPACES}]\d{{3}})+)" for mark, group in OTHER.items()}
NUMBER = {
    mark: rf"[-+−]?(?:{digits}(?:[{mark}]\d*)?|[{mark}]\d+|inf|infinity)(?:e[-+]?\d+)?"
    for mark, digits in DIGITS.items()
}
DRESSED_NUMBER = r"\(?[-+−]?[$€£]?\d[\d.,]*\)?-?%?"
UNIT_SIGN = "[$€£¥₹₩%]"
SIGNED = rf"^([-+−]?)(?:{UNIT_SIGN}[ {NARROW_SPACES}]?(.+)|(.+?)[ {NARROW_SPACES}]?{UNIT_SIGN})$"
TICKS = r"[1-9]\d?(?:,[1-9]\d?)*"  # the numbers of some ticked boxes
MOSTLY = 0.7
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Conventions:
    missing: Sequence[Any] | None
    decimal: str | None
    day_first: bool | None
    separator: str | None
    clear_marks: frozenset[str] = frozenset()  # the decimal marks of the columns that read only one way

    @property
    def listed_gaps(self) -> set[str]:
        """In lower case."""
        return {(code if isinstance(code, str) else show(code)).strip().lower() for code in self.missing or ()}

    def settled(self, table: pd.DataFrame) -> Self:
        """With the decimal marks of the table's clear columns."""
        marks: set[str] = set()
        for _, values in table.head(SAMPLE_ROWS).items():
            text = text_cells(values).dropna().str.lower()
            text = _without_unit_sign(text[~text.isin(GAPS_AMONG_NUMBERS)])
            fits = [mark for mark in NUMBER if text.str.fullmatch(NUMBER[mark]).all()]
            marks |= set(fits) if len(fits) == 1 else set()
        return replace(self, clear_marks=frozenset(marks))


def text_cells(values: pd.Series) -> pd.Series:
    """The cells that are text. The others are missing."""
    if values.dtype == object:
        values = values.where(values.map(type).isin([str]))
    elif not pd.api.types.is_string_dtype(values) or isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Series(None, values.index, name=values.name)
    return values.astype("string[pyarrow]").str.strip()


def typed(values: pd.Series, conventions: Conventions, as_category: bool) -> pd.Series:
    codes = list(conventions.listed_gaps)
    text = text_cells(values)
    lower = text.str.lower()
    is_gap = lower.isin(codes + (GAPS if conventions.missing is None else [""]))
    values, text = values.mask(is_gap), text.mask(is_gap)
    words = text.mask(lower.isin(GAPS_AMONG_NUMBERS)).dropna()
    others = values[text.isna()].dropna().infer_objects()  # numbers or dates that the file holds as such
    if as_category:
        return _labels(values, text).astype("category")
    if words.empty and (len(others) or text.isna().all()):
        result = (
            others.reindex(values.index) if len(others) else pd.Series(float("nan"), values.index, name=values.name)
        )
    elif (answers := as_yes_no(words.astype(object))).dtype != object and others.empty:
        return answers.reindex(values.index)
    elif (parsed := _amounts(words, others, conventions)) is None:
        return _labels(values, text).astype(object).where(values.notna()).infer_objects()
    else:
        result = (pd.concat([parsed, others]) if len(others) else parsed).reindex(values.index).rename(values.name)
    _refuse_dates_among_numbers(result)
    if codes and pd.api.types.is_numeric_dtype(result):
        result = result.mask(result.isin(pd.to_numeric(pd.Series(codes), errors="coerce")))
    return as_yes_no(result) if isinstance(result.dtype, pd.CategoricalDtype) else result


def _refuse_dates_among_numbers(values: pd.Series) -> None:
    """A spreadsheet turns a typed 1.8 or 1/2 into a date."""
    if values.dtype != object:
        return
    is_number = values.dropna().map(pd.api.types.is_number)
    if is_number.nunique() > 1:
        row = is_number.idxmin() if is_number.mean() >= 0.5 else is_number.idxmax()
        raise ValueError(
            f"The column {values.name!r} mixes numbers and dates: data row {row + 1} holds {values[row]}. Mend it."
        )


def _labels(values: pd.Series, text: pd.Series) -> pd.Series:
    return text.fillna(values[text.isna()].dropna().map(show).astype(text.dtype)).str.normalize("NFC")


def as_yes_no(values: pd.Series) -> pd.Series:
    """Yes and no, in any letter case, as ordered categories; true and false as booleans. Any other column as it is."""
    distinct = values.dropna().unique()
    lower = {label: str(label).lower() for label in distinct[:20]}
    for pair in (pair for pair in ANSWERS if 0 < len(distinct) < 20 and set(lower.values()) <= set(pair)):
        answers = values.astype(object).map(lower)
        if pair[1] == "true":
            return answers.map({"true": True, "false": False}).astype("boolean")
        return answers.astype(pd.CategoricalDtype(pair, ordered=True))
    return values


def _amounts(words: pd.Series, others: pd.Series, conventions: Conventions) -> pd.Series | None:
    """Numbers or dates. None, if the column holds labels."""
    if words.empty:
        return None
    lower, name = words.str.lower(), words.name
    if _have_one_unit(words, others):
        lower = _without_unit_sign(lower)
    if words.str.fullmatch(r"\d+").all() and words.str.match(r"0\d").any():  # codes, such as postcodes
        return words.astype(str).astype("category") if others.empty else pd.to_numeric(words.astype(object))
    fits = {mark: lower.str.fullmatch(NUMBER[mark]) for mark in conventions.decimal or NUMBER}
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if len(marks) == 2 and (unclear := words[lower.str.contains("[.,]")]).size:
        is_plain = conventions.separator == "," and not unclear.str.contains(",").any()
        marks = ["."] if is_plain else list(conventions.clear_marks)
        if len(marks) != 1:
            raise ValueError(
                f"In the column {name!r}, {unclear.iloc[0]!r} may have a decimal mark or a thousands separator. "
                "Say which mark is the decimal one, with decimal='.' or decimal=','."
            )
    if marks == [","] and not conventions.decimal and ("." in conventions.clear_marks or len(others)):
        _refuse_ticks(words, others)
    if marks:
        plain = lower.str.replace(rf"[^\w+−{marks[0]}-]", "", regex=True).str.replace(",", ".").str.replace("−", "-")
        is_whole = plain.str.fullmatch(r"-?\d{1,18}").all()
        return plain.astype("int64[pyarrow]" if is_whole else "double[pyarrow]").astype("int64" if is_whole else float)
    if (dates := _dates(words, conventions.day_first)) is not None:
        return dates
    fit = max(fits.values(), key=pd.Series.sum)
    like = looks_like_numbers(words)
    if words.nunique() > MAX_DISCRETE_VALUES:
        like |= words.astype(object).str.fullmatch(NUMBER_WITH_TRIMMINGS)
    if like.sum() + len(others) < MOSTLY * (len(words) + len(others)):
        return None
    row = fit.idxmin()
    raise ValueError(
        f"The column {name!r} is mostly numbers or dates, but data row {row + 1} holds {words[row]!r}. Mend the file; "
        "or if that means a gap, list it in missing=; if it is wording at the top or a note at the end, pass skip= or "
        "footer=; if the values are codes, list the column in categories=."
    )


def looks_like_numbers(words: pd.Series) -> pd.Series:
    """With either decimal mark, and perhaps a unit's sign or brackets."""
    return _without_unit_sign(words.str.lower()).str.fullmatch("|".join([DRESSED_NUMBER, *NUMBER.values()]))


def _without_unit_sign(words: pd.Series) -> pd.Series:
    return words.str.replace(SIGNED, r"\1\2\3", regex=True) if words.str.contains(UNIT_SIGN).any() else words


def _have_one_unit(words: pd.Series, others: pd.Series) -> bool:
    """One currency, or percentages throughout: beside 12%, a bare 0.5 could be either half or half a percent."""
    signed = words[words.str.contains(UNIT_SIGN)]
    signs = set(signed.str.replace(f"[^{UNIT_SIGN[1:]}", "", regex=True))
    return len(signs) == 1 and (signs != {"%"} or (len(signed) == len(words) and others.empty))


def _refuse_ticks(words: pd.Series, others: pd.Series) -> None:
    """Where the file's other numbers have decimal points, "1,2" is likelier two answers than a number."""
    if words.str.fullmatch(TICKS).all() and all(isinstance(value, int) for value in others):
        row = words.str.contains(",").idxmax()
        raise ValueError(
            f"In the column {words.name!r}, data row {row + 1} holds {words[row]!r}, which may be several ticked "
            "boxes. If so, list the column in categories=. If it is a number, pass decimal=','."
        )


def _dates(words: pd.Series, day_first: bool | None) -> pd.Series | None:
    if words.str.match(r"\d{4}[-/]\d\d?[-/]\d\d?(?:$|[ T])").all():
        dates = pd.to_datetime(words, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
        return dates if dates.notna().all() else None
    if words.str.fullmatch(r"(?:\d\d?[- ]?[A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?,?)[- ]?\d{4}").all():  # the month by name
        dates = pd.to_datetime(words, format="mixed", errors="coerce")
        return dates if dates.notna().all() else None
    if not words.str.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{4}").all():
        return None
    formats = [form for first, form in ((True, "%d/%m/%Y"), (False, "%m/%d/%Y")) if day_first in (None, first)]
    readings = [
        pd.to_datetime(words.str.replace("[-.]", "/", regex=True), format=form, errors="coerce") for form in formats
    ]
    readings = [dates for dates in readings if dates.notna().all()]
    if len(readings) == 2 and not readings[0].equals(readings[1]):
        example = words[readings[0] != readings[1]].iloc[0]
        raise ValueError(
            f"In the column {words.name!r}, {example!r} may give the day or the month first. Pass day_first=."
        )
    return readings[0] if readings else None
