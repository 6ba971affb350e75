"""Text files and worksheets as grids of cells: finding the header, and refusing rows that do not fit it."""

import csv
import gzip
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from io import BytesIO, StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rieszlib.data.files.cells import GAPS_AMONG_NUMBERS
from rieszlib.data.files.errors import Unclear
from rieszlib.data.table import listing

MAX_TEXT_BYTES = 2**30
HEAD_ROWS = 60  # the header and the separator are found among these
MAX_HEAD_CHARACTERS = 200_000
# Another alphabet, read as the Western code page.
GARBLED = re.compile("[À-ÿ]{4}|[a-zA-Z][³¹¿£¯Ÿ][a-zà-ÿ]")


@dataclass(frozen=True)
class Frame:
    """The rows around the observations."""

    header: int | None  # its number from 1, if the user gave it
    skip: int  # under the header
    footer: int

    @property
    def head_rows(self) -> int:
        return int(self.header or 0) + self.skip + HEAD_ROWS


def read_text(path: Path, frame: Frame, separator: str | None, encoding: str | None) -> tuple[pd.DataFrame, str]:
    """The cells as text, and the separator."""
    import clevercsv
    import pyarrow.csv

    lines = StringIO(_decoded(path, encoding), newline=None)  # any line ends
    head = list(islice(lines, frame.head_rows))
    if not (separator := separator and separator.replace("\\t", "\t")):
        sample = "".join(head[-HEAD_ROWS // 2 :])[:MAX_HEAD_CHARACTERS]
        dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"))
        if not (separator := dialect.delimiter if dialect else None):
            raise Unclear(f"No comma, semicolon, tab or bar clearly parts the cells of {path.name}. Pass separator=.")
    rows = _records(head, separator, quote := '"')
    position = _header_position([cells for cells, _ in rows], frame.header, path)
    if all(re.fullmatch(r"'.*'|", name.strip()) for name in rows[position][0]):
        rows = _records(head, separator, quote := "'")
    names, last_skipped = rows[position][0], min(position + frame.skip, len(rows) - 1)
    lines_above = rows[last_skipped][1]
    below = [cells for cells, _ in rows[last_skipped + 1 :] if any(map(str.strip, cells))]
    # Some programs end each line with a separator, but not the header.
    width = max(len(names), Counter(map(len, below)).most_common(1)[0][0]) if below else len(names)
    body = ("".join(head[lines_above:]) + lines.read()).rstrip("\n \x1a")
    body, misfits = body.rsplit("\n", frame.footer)[0] + "\n", []

    def misfit(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            misfits.append(row)
        return "skip"

    labels = list(map(str, range(width)))
    cells = pyarrow.csv.read_csv(
        BytesIO(body.encode()),
        pyarrow.csv.ReadOptions(column_names=labels, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=separator, quote_char=quote, newlines_in_values=True, invalid_row_handler=misfit
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, "string")),
    ).to_pandas(types_mapper={pyarrow.string(): pd.StringDtype("pyarrow")}.get)
    for row in misfits[:1]:
        line = lines_above + 1 + body[: f"\n{body}".find(f"\n{row.text}\n")].count("\n")
        raise Unclear(
            f"Line {line} of {path.name} has {row.actual_columns} cells, where the others have {width}: "
            f"{row.text[:60]!r}. Mend it or, for notes at the end, pass footer=. The separator= was {separator!r}."
        )
    if quote in body and any(
        cells[label].str.contains(rf"\n(?:.*{re.escape(separator)}){{{width - 1}}}").any() for label in labels
    ):
        raise Unclear(f"A quotation mark in {path.name} is never closed, so that one cell holds whole rows. Mend it.")
    cells = cells.apply(
        lambda column: column.str.strip().str.replace(f"^{quote}([^{quote}]*){quote}$", r"\1", regex=True)
    )
    return _named(cells.mask(cells == ""), names, path, may_shift=True), separator


def _records(lines: Sequence[str], separator: str, quote: str) -> list[tuple[list[str], int]]:
    """Each row's cells, and the line on which it ends."""
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=separator != " ")
    return [(cells, reader.line_num) for cells in reader]


def _decoded(path: Path, encoding: str | None) -> str:
    import chardet
    from bs4.dammit import UnicodeDammit

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise Unclear(f"{path.name} holds over {MAX_TEXT_BYTES // 2**30} GB of text, the limit. Save it as Parquet.")
    if not content.strip():
        raise Unclear(f"{path.name} is empty.")
    if encoding:
        return content.decode(encoding).removeprefix("\ufeff")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, used = decoded.unicode_markup or "", decoded.original_encoding or ""
    if "\0" in text or not (used.startswith("utf") or (used == "cp1252" and not GARBLED.search(text))):
        likely = chardet.detect(content, max_bytes=len(content), prefer_superset=True)["encoding"]
        if not likely or "\0" in content.decode(likely, "replace"):
            raise Unclear(f"{path.name} holds bytes that are not text, such as zeros. Export it again.")
        raise Unclear(f"{path.name} is not in UTF-8 or the Western code page. It looks like encoding={likely!r}.")
    return text


def read_sheet(path: Path, frame: Frame, sheet: str | None) -> pd.DataFrame:
    worksheet = _worksheet(path, sheet)
    cells = pd.DataFrame([map(_cell, row) for row in worksheet.to_python(skip_empty_area=False)], dtype=object)
    head = cells.iloc[: frame.head_rows].map(lambda cell: "" if pd.isna(cell) else str(cell)).to_numpy().tolist()
    position = _header_position(head, frame.header, path)
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges if _has_merges(path) else ():
        if position < top < len(cells) and left < cells.shape[1]:  # a merged title is no header, so only below it
            cells.iloc[top : bottom + 1, left : right + 1] = cells.iat[top, left]
    body = cells.iloc[position + 1 + frame.skip :].mask(cells == "").dropna(how="all")
    return _named(body.iloc[: max(len(body) - frame.footer, 0)], head[position], path, may_shift=False)


def _has_merges(path: Path) -> bool:
    """Whether calamine can tell the merged cells of this format."""
    return path.suffix.lower() != ".ods"


def _worksheet(path: Path, name: str | None) -> Any:
    """The named sheet, or the only one that holds rows."""
    from python_calamine import SheetTypeEnum, load_workbook

    with load_workbook(path) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        wanted = names if name is None else [each for each in names if each == str(name)]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=_has_merges(path)) for each in wanted]
    filled = [sheet for sheet in sheets if name is not None or sheet.total_height > 0]
    if len(filled) != 1:
        raise Unclear(f"{path.name} has the sheets {listing(names)}. Choose one with sheet=.")
    return filled[0]


def _cell(value: Any) -> Any:
    """A sheet stores every number as a float, and a date with no time as another type than one with it."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return datetime.combine(value, time()) if type(value) is date else value


def _header_position(rows: Sequence[Sequence[str]], given: int | None, path: Path) -> int:
    """The first row that fills every column in use. The first column may be an index with no name."""
    if given is not None:
        if given not in range(1, len(rows) + 1):
            raise Unclear(f"header must be the number of a row of {path.name}, from 1, not {given!r}.")
        return int(given) - 1
    filled = [{j for j, cell in enumerate(row) if cell.strip()} for row in rows]
    counts, rows_in_use = Counter(j for row in filled for j in row), sum(map(bool, filled))
    in_use = sorted(j for j, count in counts.items() if count > rows_in_use / 2)
    position = next((i for i, row in enumerate(filled) if row and row.issuperset(in_use[1:] or in_use)), 0)
    names = pd.Series([cell.strip().replace(",", ".") for cell in rows[position] if cell.strip()], dtype=object)
    skips_a_full_row = any(len(row) > max(2, len(in_use) / 2) for row in filled[:position])
    if skips_a_full_row or pd.to_numeric(names, errors="coerce").notna().mean() >= 0.5:
        raise Unclear(
            f"It is not clear which row of {path.name} names the columns: the first full one is row {position + 1}, "
            f"with {listing(names.tolist(), 3)}. Give each column a name, or pass that row's number as header=."
        )
    return position


def _named(cells: pd.DataFrame, names: Sequence[str], path: Path, may_shift: bool) -> pd.DataFrame:
    """Without the empty rows, and without the columns that have no name."""
    names = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    blank = cells
    for position in range(cells.shape[1]):
        if blank.empty:
            break
        blank = blank[blank.iloc[:, position].isna() | blank.iloc[:, position].isin(GAPS_AMONG_NUMBERS)]
    cells = (
        cells.drop(blank.index).set_axis(names + [""] * (cells.shape[1] - len(names)), axis=1).reset_index(drop=True)
    )
    named = np.flatnonzero(cells.columns != "")
    if may_shift and len(named) and len(beyond := cells.iloc[:, named[-1] + 1 :].dropna(how="all")):
        raise Unclear(
            f"Data row {beyond.index[0] + 1} of {path.name} has more cells than the header has names, so its values "
            "may have shifted. Name every column, and put quotation marks around any cell that holds the separator."
        )
    return cells.iloc[:, named]
