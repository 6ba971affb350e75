"""`read_table`: from a file in any format to a table of typed columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rieszlib.data.files import grids, margins
from rieszlib.data.files.cells import Conventions, typed
from rieszlib.data.files.errors import Unclear
from rieszlib.data.files.labelled import READERS, Labels, read_labelled, with_labels
from rieszlib.data.files.names import matched, name_key
from rieszlib.data.files.r_files import R_FILES, read_r

TEXT, SHEETS = (".csv", ".tsv", ".tab", ".txt", ".dat"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: str | Path,
    *,
    columns: str | Sequence[str] | None = None,
    categories: str | Sequence[str] = (),
    numbers: str | Sequence[str] = (),
    missing: Any = None,
    sheet: str | None = None,
    header: int | None = None,
    skip: int | None = None,
    footer: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A CSV or TSV file (also gzipped), or an Excel, Parquet, R, Stata, SPSS or SAS file, as a DataFrame.

    Title rows, empty rows and spaces around cells are dropped. Value labels become ordered categories, and so does a
    yes/no column in any letter case; two other labels have an order only if their codes are 0 and 1. Most files
    need no argument. Where one is ambiguous, the error names the argument that settles it.

    Parameters
    ----------
    columns
        The columns to keep, under these names. They match in any letter case, and a space matches an underscore.
    categories, numbers
        Columns to read as categories, although they look like numbers or dates; or as amounts, although some of their
        values have labels.
    missing
        Codes or labels for a missing value, such as ``[-99, "refused"]``, or by column, such as ``{"q7": [9]}``.
        Where these are given, text such as "NA" is a label.
    sheet
        The sheet of a workbook that has several, or the data frame of such an ``.RData`` file.
    header, skip, footer
        The number of the row with the column names, from 1; how many rows to drop under it; and how many at the end.
        With ``skip=0`` or ``footer=0``, rows that look like wording or totals are observations.
    separator, decimal, day_first
        The character between cells; the decimal mark, ``"."`` or ``","``; whether 01/02/2024 is in February.
    encoding
        By default UTF-8, UTF-16 with its byte-order mark, or else the Western code page ``"cp1252"``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "trial.csv")
    ...     _ = path.write_text("Our trial\\nDose;Cured\\n0,5;YES\\n1,5;no")
    ...     read_table(path, columns=["dose", "cured"])
       dose cured
    0   0.5   yes
    1   1.5    no
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind not in (known := (*TEXT, *SHEETS, *READERS, *R_FILES, ".parquet")):
        raise ValueError(f"{path.name} must end in one of {', '.join(known)}, which tells its format.")
    frame = grids.Frame(header, _count(skip, "skip"), _count(footer, "footer"))
    by_column = dict(missing) if isinstance(missing, Mapping) else {}
    named = None if columns is None else [*_listed(columns), *_listed(categories), *_listed(numbers), *by_column]
    labels: dict[str, Labels] = {}
    try:
        if kind in TEXT:
            table, separator = grids.read_text(path, frame, separator, encoding)
        elif kind in SHEETS:
            table = grids.read_sheet(path, frame, sheet)
        elif kind in READERS:
            table, labels = read_labelled(path, kind, named, encoding)
        elif kind in R_FILES:
            table, labels = read_r(path, sheet, encoding)
        else:
            table = _read_parquet(path, named)
    except Unclear, MemoryError:
        raise
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"{path.name} cannot be read as a {kind} file: {error}") from error
    if table.empty:
        raise ValueError(f"{path.name} has no rows of data.")

    wanted = matched(table.columns, table.columns if columns is None else _listed(columns), path)
    as_categories, as_amounts = (matched(table.columns, _listed(each), path).values() for each in (categories, numbers))
    gaps = {found: _listed(by_column[name]) for name, found in matched(table.columns, by_column, path).items()}
    everywhere = None if missing is None or isinstance(missing, Mapping) else _listed(missing)
    conventions = Conventions(everywhere, decimal, day_first, separator)
    conventions = conventions.settled(table.drop(columns=list(labels), errors="ignore"))
    is_grid = kind in (*TEXT, *SHEETS)
    if is_grid and skip != 0:
        any_gap = [*(everywhere or ()), *(code for codes in gaps.values() for code in codes)]
        cells = table.drop(columns=list(as_categories))
        margins.refuse_wording(cells, replace(conventions, missing=any_gap), path, frame.skip)
    if is_grid and footer != 0:
        margins.refuse_labelled_summaries(table, path, frame.footer)

    def read_column(name: Any) -> pd.Series:
        own = replace(conventions, missing=gaps.get(name, everywhere))
        if name in labels:
            return with_labels(table[name], labels[name], own, name in as_categories, name in as_amounts)
        return typed(table[name], own, name in as_categories)

    result = pd.DataFrame({name: read_column(found) for name, found in wanted.items()})
    if is_grid and footer != 0:
        margins.refuse_computed_summaries(result, path, frame.footer)
    return result


def _listed(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _count(rows: Any, name: str) -> int:
    if rows is not None and not str(rows).removesuffix(".0").isdigit():
        raise ValueError(f"{name} must be a number of rows, not {rows!r}.")
    return int(rows or 0)


def _read_parquet(path: Path, columns: Sequence[Any] | None) -> pd.DataFrame:
    """Only the named columns, unless one is not in the schema: it may be an index, or else is misspelt."""
    import pyarrow.parquet

    keys = {name_key(name) for name in columns or ()}
    found = [name for name in pyarrow.parquet.read_schema(path).names if name_key(name) in keys]
    table = pd.read_parquet(path, columns=found if keys and len(found) >= len(keys) else None)
    return table.reset_index(drop=table.index.names == [None])
