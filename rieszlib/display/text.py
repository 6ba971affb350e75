"""Paragraphs and tables as text for a terminal, or as HTML for a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from textwrap import fill

import numpy as np
import pandas as pd


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Displayed(ABC):
    """Prints as its paragraphs and tables."""

    @abstractmethod
    def _sections(self) -> Sequence[str | pd.DataFrame]: ...

    def __repr__(self) -> str:
        blocks = (
            fill(s, 88) if isinstance(s, str) else f"\n{s.to_string(float_format=_short)}\n" for s in self._sections()
        )
        return "\n".join(blocks).strip("\n")

    def _repr_html_(self) -> str:
        # Users' text is escaped, and the classes keep a notebook from reading it as TeX.
        blocks = (
            f"<p>{escape(s)}</p>" if isinstance(s, str) else s.to_html(float_format=_short, border=0)
            for s in self._sections()
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def decimals_for(estimate: float, std_error: float, digits: int = 2) -> int:
    """As many as show some digits of the standard error, or with none, one more of the estimate."""
    size = next(each for each in (std_error, abs(estimate) / 10, 1.0) if 0 < each < np.inf)
    return max(0, digits - 1 - int(np.floor(np.log10(size))))


def typeset(value: float, decimals: int) -> str:
    """A number for print, with a true minus sign. A missing one is blank."""
    return "" if np.isnan(value) else f"{value:z,.{decimals}f}".replace("-", "−").replace("inf", "∞")


def typeset_p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else typeset(value, 3)


def rounded(tidy: pd.DataFrame, null: float) -> pd.DataFrame:
    """A result's row, with as many decimals as show three digits of its standard error."""
    row = tidy.iloc[0]
    decimals = decimals_for(row["estimate"], row["std_error"], digits=3)
    text = row.map(lambda value: f"{value:,.{decimals}f}" if decimals < 9 else f"{value:.3e}")
    cells = {"estimate": text["estimate"]}
    if not np.isnan(row["conf_low"]):
        cells |= {
            "std. error": text["std_error"],
            "95% interval": f"[{text['conf_low']}, {text['conf_high']}]",
            f"p-value against {null:g}" if null else "p-value": typeset_p_value(row["p_value"]),
        }
    return pd.DataFrame({f"  {name}": cell for name, cell in cells.items()}, tidy.index)


def as_spreadsheet_text(label: str) -> str:
    """A label that a spreadsheet would run as a formula starts with an apostrophe."""
    is_formula = label.lstrip().startswith(tuple("-+=@")) and np.isnan(pd.to_numeric(label.replace(",", ""), "coerce"))
    return f"'{label}" if is_formula else label
