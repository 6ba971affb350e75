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


def rounded(tidy: pd.DataFrame, null: float) -> pd.DataFrame:
    """A result's row, with as many decimals as show three digits of its standard error."""
    row = tidy.iloc[0]
    size = row["std_error"] if row["std_error"] > 0 else abs(row["estimate"]) / 10 or 1.0
    decimals = max(0, 2 - int(np.floor(np.log10(size))))
    text = row.map(lambda value: f"{value:,.{decimals}f}" if decimals < 9 else f"{value:.3e}")
    cells = {"estimate": text["estimate"]}
    if not np.isnan(row["std_error"]):
        p_value = "< 0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}"
        cells |= {
            "std. error": text["std_error"],
            "95% interval": f"[{text['conf_low']}, {text['conf_high']}]",
            f"p-value against {null:g}" if null else "p-value": p_value,
        }
    return pd.DataFrame({f"  {name}": cell for name, cell in cells.items()}, tidy.index)
