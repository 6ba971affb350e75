"""`read_table`, and the formats that carry their own types."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rieszlib.data.table import listing, show, suggest
from rieszlib.files import grids
from rieszlib.files.cells import Conventions, as_yes_no, typed

TEXT, SHEETS = (".csv", ".tsv", ".tab", ".txt", ".dat"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LABELLED = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
NO_ANSWER = re.compile(r"refus|know|missing|no answer|not (applic|ask|answ|stated)|declin|^(n/?a|dk)$", re.I)


def read_table(
    path: str | Path,
    *,
    columns: str | Sequence[str] | None = None,
    categories: str | Sequence[str] = (),
    missing: Any = None,
    sheet: str | None = None,
    header: int | None = None,
    footer: int = 0,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A CSV or TSV file (also gzipped), or an Excel, Parquet, Stata, SPSS or SAS file, as a DataFrame.

    Title rows, empty rows and spaces around cells are dropped. Value labels become ordered categories, and so does a
    yes/no column in any letter case; two other labels have an order only if their codes are 0 and 1. Most files
    need no argument. Where one is ambiguous, the error names the argument that settles it.

    Parameters
    ----------
    columns
        The columns to keep, under these names. They match in any letter case, and a space matches an underscore.
    categories
        Columns to read as categories, although they look like numbers or dates.
    missing
        Codes for a missing value, such as ``[-99, "refused"]``. Given these, text such as "NA" is a label.
    sheet
        The sheet of a workbook that has several.
    header, footer
        The number of the row with the column names, from 1; and how many rows to drop at the end.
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
    labels: dict[str, dict[Any, str]] = {}
    if kind not in (known := (*TEXT, *SHEETS, *LABELLED, ".parquet")):
        raise ValueError(f"{path.name} must end in one of {', '.join(known)}, which tells its format.")
    try:
        if kind in TEXT:
            table, separator = grids.read_text(path, header, int(footer), separator, encoding)
        elif kind in SHEETS:
            table = grids.read_sheet(path, header, int(footer), sheet)
        elif kind in LABELLED:
            table, labels = _read_labelled(path, LABELLED[kind], encoding)
        else:
            table = pd.read_parquet(path)
            table = table.reset_index(drop=table.index.names == [None])
    except grids.Unclear, MemoryError:
        raise
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"{path.name} cannot be read as a {kind} file: {error}") from error
    if table.empty:
        raise ValueError(f"{path.name} has no rows of data.")

    wanted = _matched(table.columns, table.columns if columns is None else _listed(columns), path)
    as_categories = _matched(table.columns, _listed(categories), path).values()
    conventions = Conventions(None if missing is None else _listed(missing), decimal, day_first, separator)
    conventions = conventions.settled(table.drop(columns=list(labels)))
    result = {}
    for name, found in wanted.items():
        values = typed(table[found], conventions, found in as_categories and found not in labels)
        result[name] = (
            _with_labels(values, labels[found], conventions, found in as_categories) if found in labels else values
        )
    return pd.DataFrame(result)


def _listed(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def name_key(name: Any) -> str:
    """What two spellings of one name have in common."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


def _matched(present: pd.Index, names: Sequence[Any], path: Path) -> dict[Any, Any]:
    """For each name, the file's own spelling."""
    by_key: dict[str, list[Any]] = {}
    for each in present:
        by_key.setdefault(name_key(each), []).append(each)
    matched = {}
    for name in names:
        similar = by_key.get(name_key(name), [])
        found = [each for each in similar if each == name] or similar
        if not found:
            raise ValueError(f"{path.name} has no column {name!r}. {suggest(name, present)}")
        if len(found) > 1:
            raise ValueError(f"{path.name} has {len(found)} columns named {listing(found)}. Give each its own name.")
        matched[name] = found[0]
    return matched


def _read_labelled(path: Path, reader: str, encoding: str | None) -> tuple[pd.DataFrame, dict[str, dict[Any, str]]]:
    import pyreadstat

    catalogue = path.with_suffix(".sas7bcat")  # where SAS keeps its labels
    table, about = getattr(pyreadstat, reader)(path, encoding=encoding)
    if reader == "read_sas7bdat" and catalogue.is_file():
        formats = pyreadstat.read_sas7bcat(catalogue, encoding=encoding)[1].value_labels
        return table, {name: formats[used] for name, used in about.variable_to_label.items() if used in formats}
    return table, about.variable_value_labels


def _with_labels(codes: pd.Series, labels: dict[Any, str], conventions: Conventions, forced: bool) -> pd.Series:
    """Categories in the order of their codes. A column of amounts with a few labelled values stays numbers.

    Two codes have an order only if they are 0 and 1: with 1 and 2, either may be the treatment or the event.
    """
    present = sorted(codes.dropna().unique())
    labelled = [code in labels for code in present]
    either_way = len(present) == 2 and present != [0, 1]
    if forced or all(labelled) or (either_way and any(labelled)):
        text = {code: labels.get(code, show(code)).strip() for code in present}
        categories = pd.CategoricalDtype(list(dict.fromkeys(text.values())), ordered=not either_way)
        return as_yes_no(codes.map(text).astype(categories))
    for code in (code for code in present if NO_ANSWER.search(labels.get(code, "")) and conventions.missing is None):
        raise ValueError(
            f"In the column {codes.name!r}, {show(code)} is labelled {labels[code]!r}, and would count as an amount. "
            f"Pass missing=[{show(code)}] to treat it as missing, or list the column in categories=."
        )
    return codes
