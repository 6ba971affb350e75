"""Tables for a manuscript. tabulate writes Markdown, LaTeX and HTML, and python-docx writes Word."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rieszlib.display.text import as_spreadsheet_text, decimals_for, typeset, typeset_p_value
from rieszlib.results.result import Result

MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|&$~^@#])")
# What tabulate leaves alone, and LaTeX's default fonts lack or change.
IN_LATEX = str.maketrans({"−": "$-$", "∞": r"$\infty$", "×": r"$\times$", "|": r"\textbar{}"})


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """What `table` returns. Print it, convert it, or `save` it. Labels stay plain text in every format."""

    _cells: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """The cells, as text. For numbers, use each result's ``tidy()``."""
        return self._cells.copy()

    def to_markdown(self) -> str:
        return self._tabulated("pipe", [[MARKDOWN_SYNTAX.sub(r"\\\1", cell) for cell in row] for row in self._rows])

    def to_latex(self) -> str:
        """A ``tabular``, which needs the booktabs package."""
        latex = self._tabulated("latex_booktabs", self._rows).translate(IN_LATEX)
        return re.sub(r"(?m)^( *)(?=[\[*])", r"\1{}", latex)  # or the line break before would read it as an option

    def to_html(self) -> str:
        return str(self._tabulated("html", self._rows))

    def save(self, path: str | Path) -> Path:
        """In the format that the name ends in: ``.docx`` for Word, ``.tex``, ``.md``, ``.html`` or ``.csv``."""
        path = Path(path).expanduser()
        texts = {".tex": self.to_latex, ".md": self.to_markdown, ".html": self._to_page, ".csv": self._to_csv}
        if (suffix := path.suffix.lower()) == ".docx":
            self._to_word().save(str(path))
        elif suffix in texts:
            # With its mark, a spreadsheet reads the file as UTF-8.
            path.write_text(texts[suffix]() + "\n", encoding="utf-8-sig" if suffix == ".csv" else "utf-8")
        else:
            raise ValueError(f"{path.name} must end in one of .docx, {', '.join(texts)}, which tells its format.")
        return path

    def __repr__(self) -> str:
        return self._tabulated("simple", self._rows)

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.to_html()}</div>'

    @property
    def _rows(self) -> list[list[str]]:
        """The header first, and each with its label."""
        cells = self._cells
        rows = [[cells.index.name or "", *cells.columns], *cells.itertuples(name=None)]
        return [[_one_line(cell) for cell in row] for row in rows]

    def _tabulated(self, style: str, rows: list[list[str]]) -> str:
        from tabulate import tabulate

        alignments = ["left", *("right" for _ in self._cells.columns)]
        return tabulate(rows[1:], rows[0], style, disable_numparse=True, colalign=alignments if rows[1:] else None)

    def _to_page(self) -> str:
        return f'<!doctype html>\n<meta charset="utf-8">\n<title>Table</title>\n{self.to_html()}'

    def _to_csv(self) -> str:
        cells = pd.DataFrame(self._rows).map(lambda cell: as_spreadsheet_text(cell.replace("−", "-")))
        return cells.to_csv(header=False, index=False, lineterminator="\n").rstrip("\n")

    def _to_word(self) -> Any:
        import docx
        from docx.enum.text import WD_ALIGN_PARAGRAPH

        document, rows = docx.Document(), self._rows
        document.core_properties.author = document.core_properties.comments = ""
        grid = document.add_table(len(rows), len(rows[0]), style="Table Grid")
        for i, (row, texts) in enumerate(zip(grid.rows, rows, strict=True)):
            for j, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
                (paragraph,) = cell.paragraphs
                paragraph.add_run(text).bold = i == 0
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if j else WD_ALIGN_PARAGRAPH.LEFT
        return document


def table(results: Mapping[Any, Result] | pd.DataFrame, level: float = 0.95, decimals: int | None = None) -> Table:
    """Several results side by side, for a manuscript; or a table such as ``fit.balance()`` or ``fit.by(column)``.

    By default a result has as many ``decimals`` as show two digits of its standard error.

    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> everyone, treated = (rl.dml(design.data, estimand=each("a"), **roles) for each in (rl.ATE, rl.ATT))
    >>> rl.table({"Everyone": everyone, "The treated": treated}).to_frame().loc["Observations"].tolist()
    ['500', '500']
    """
    if isinstance(results, pd.DataFrame):
        return Table(_typeset_frame(results, decimals))
    if (
        not isinstance(results, Mapping)
        or not results
        or not all(isinstance(each, Result) for each in results.values())
    ):
        raise TypeError('table takes a dict of results by their labels, as in {"Adjusted": fit}, or a DataFrame.')
    columns = pd.DataFrame([_column(result, level, decimals) for result in results.values()], map(str, results))
    return Table(columns.dropna(axis=1, how="all").fillna("").T)


def _column(result: Result, level: float, decimals: int | None) -> dict[str, str | None]:
    if decimals is None:
        decimals = decimals_for(result.estimate, result.std_error)
    estimate, std_error, low, high = (typeset(value, decimals) for value in result.tidy(level).iloc[0, :4])
    sample = result._estimates.sample
    outcomes = dict.fromkeys(fit.outcome_name for fit in result._fits)
    return {
        "Outcome": ", ".join(outcomes),
        "Estimand": result.name,
        "Estimate": estimate,
        "Standard error": std_error,
        f"{100 * level:g}% interval": f"[{low}, {high}]" if low else "",
        "p-value": typeset_p_value(result.p_value),
        "Observations" if sample.noun == "rows" else sample.noun.capitalize(): f"{len(sample.sampling):,}",
        "Clusters": " by ".join(f"{count:,}" for count in sample.sampling.n_clusters) or None,
        "Covariates": f"{sample.covariates.shape[1]:,}",
    }


def _typeset_frame(frame: pd.DataFrame, decimals: int | None) -> pd.DataFrame:
    def typeset_cell(value: Any, name: Any) -> str:
        if pd.isna(value):
            return ""
        if not isinstance(value, float | np.floating):
            return str(value)
        if name == "p_value":
            return typeset_p_value(float(value))
        usual = 3 if str(name).startswith("smd_") else decimals_for(float(value), np.nan)
        return typeset(float(value), usual if decimals is None else decimals)

    columns = [[typeset_cell(value, name) for value in values] for name, values in frame.items()]
    labels = pd.Index(["(missing)" if label != label else str(label) for label in frame.index], name=frame.index.name)
    return pd.DataFrame(columns, list(map(str, frame.columns)), labels).T


def _one_line(cell: Any) -> str:
    return "".join(character if character.isprintable() else " " for character in str(cell))
