"""Refusing rows that are not observations: wording under the header, and totals at the end."""

from pathlib import Path

import numpy as np
import pandas as pd

from rieszlib.data.files.cells import GAPS_AMONG_NUMBERS, SAMPLE_ROWS, Conventions, looks_like_numbers, text_cells
from rieszlib.data.table import is_numeric

MAX_MARGIN_ROWS = 5
MIN_ROWS = 8  # among fewer, a row may be their sum or mean by chance
SUMMARIES = r"(?:grand |sub)?(?:total[es]?|sum|mean|average|avg|median|summe|gesamt|mittelwert|moyenne|promedio)[:.]?"


def refuse_wording(cells: pd.DataFrame, conventions: Conventions, path: Path, skipped: int) -> None:
    """A survey's questions, or a row of units, is text at the top of several columns of numbers."""
    depths = []
    for _, values in cells.head(SAMPLE_ROWS).items():
        text = text_cells(values)
        is_gap = values.isna() | text.str.lower().isin([*GAPS_AMONG_NUMBERS, *conventions.listed_gaps])
        is_word = (~is_gap & ~looks_like_numbers(text).fillna(True) & text.notna()).to_numpy(bool)
        if np.sum(~is_gap & ~is_word) > max(is_word.sum(), 1) and not is_word[MAX_MARGIN_ROWS:].any():
            depths.append(int(np.flatnonzero(is_word).max()) + 1 if is_word[0] else 0)
    if np.count_nonzero(depths) >= max(2, len(depths) / 2):
        raise ValueError(
            f"Under its header, {path.name} has wording or units where numbers belong. To drop them, pass "
            f"skip={skipped + max(depths)}, and count any empty rows too; or skip=0, if they are observations."
        )


def refuse_labelled_summaries(cells: pd.DataFrame, path: Path, dropped: int) -> None:
    """One of the last rows is called a total or a mean, in a column in which no earlier row is."""
    # A total at the start of the last row counts even so, since the earlier ones may be subtotals.
    counts = [1 for cell in cells.iloc[-1, :2] if str(cell).lower().rstrip("s:") in ("total", "grand total")]
    for _, values in cells.items():
        is_summary = _is_summary(values.tail(MAX_MARGIN_ROWS))
        if is_summary.any() and not _is_summary(values.head(-MAX_MARGIN_ROWS)).any():
            counts.append(len(is_summary) - int(is_summary.argmax()))
    if counts and max(counts) < len(cells):
        raise _footer_error(path, dropped + max(counts))


def _is_summary(values: pd.Series) -> np.ndarray:
    return text_cells(values).str.fullmatch(SUMMARIES, case=False).to_numpy(bool, na_value=False)


def refuse_computed_summaries(table: pd.DataFrame, path: Path, dropped: int) -> None:
    """Whatever it is called, the last row holds the sums or the means of the others."""
    columns = [values for _, values in table.items() if is_numeric(values) and pd.notna(values.iloc[-1])]
    if len(table) > MIN_ROWS and sum(map(_evidence_of_summary, columns)) >= max(2, len(columns) / 2):
        raise _footer_error(path, dropped + 1)


def _evidence_of_summary(values: pd.Series) -> int:
    """A mean may match by chance, and so counts for less than a sum that dwarfs each value."""
    amounts = values.dropna().to_numpy(float)
    last, others = amounts[-1], amounts[:-1]
    if len(others) < MIN_ROWS or last in others or not np.isfinite(amounts).all():
        return 0
    decimals = len(np.format_float_positional(last).split(".")[1])
    rounding = 0.5 * 10.0**-decimals + 1e-9 * abs(last)
    if abs(last - others.sum()) <= rounding:
        return 2 if abs(last) > 3 * np.abs(others).max() else 1
    return int(abs(last - others.mean()) <= rounding < 0.02 * others.std())


def _footer_error(path: Path, count: int) -> ValueError:
    return ValueError(
        f"{path.name} ends in a footer of totals or means. Pass footer={count} to drop so many rows; or footer=0, "
        "if they are observations."
    )
