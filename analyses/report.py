"""Performance measures with their Monte Carlo errors, and one style for tables and figures."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Markdown, display

import rieszlib as rl
from analyses.store import Row

plt.style.use("rieszlib.figures")
Figure = tuple[float, float]  # a value and its Monte Carlo error


def say(text: str) -> None:
    """Prose whose numbers come from the rows."""
    display(Markdown(text))


def outcome(fit: rl.Result, theta: float) -> Row:
    """What a simulation keeps of one result."""
    low, high = fit.conf_int()
    return {"error": fit.estimate - theta, "std_error": fit.std_error, "covers": low <= theta <= high}


def with_error(value: float, error: float) -> str:
    """A figure and its Monte Carlo error, rounded to two digits of the error."""
    decimals = int(np.clip(1 - np.floor(np.log10(error)), 0, 3)) if error > 0 else 2
    return (f"{value:,.{decimals}f}" + f" ± {error:,.{decimals}f}" * bool(error >= 0)).replace("-", "−")


def mean(values: pd.Series) -> Figure:
    values = values.dropna()
    return values.mean(), values.sem()


def rmse(errors: pd.Series) -> Figure:
    square, error = mean(errors**2)
    return np.sqrt(square), error / (2 * np.sqrt(square))


def coverage(covers: pd.Series) -> Figure:
    """A failed fit does not cover."""
    share = covers.fillna(0).mean()
    steadied = np.clip(share, 1 / (len(covers) + 1), len(covers) / (len(covers) + 1))  # all or none is not certainty
    return share, np.sqrt(steadied * (1 - steadied) / len(covers))


def rmse_ratio(errors: pd.Series, reference: pd.Series) -> Figure:
    """The ratio of two methods' RMSE on the same data sets."""
    both = errors.notna() & reference.notna()
    top, bottom = errors[both] ** 2, reference[both] ** 2
    ratio = np.sqrt(top.mean() / bottom.mean())
    return ratio, ratio / 2 * (top / top.mean() - bottom / bottom.mean()).sem()


def performance(rows: pd.DataFrame) -> pd.Series:
    """The usual measures, from rows that `outcome` made."""
    spread = rows["error"].std()
    return pd.Series(
        {
            "bias": with_error(*mean(rows["error"])),
            "RMSE": with_error(*rmse(rows["error"])),
            "true SD": with_error(spread, spread / np.sqrt(2 * (len(rows) - 1))),
            "reported SE": with_error(*mean(rows["std_error"])),
            "coverage": with_error(*coverage(rows["covers"])),
            "failures": rows["failure"].notna().sum(),
        }
    )


def table(rows: pd.DataFrame, by: str | Sequence[str], summary: Callable[[pd.DataFrame], Any] = performance) -> Any:
    """A summary of each group of rows, in the order of the design."""
    return rows.groupby(by, sort=False).apply(summary, include_groups=False)


def select(rows: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """The rows in which each named column has the given value."""
    return rows[(rows[list(values)] == list(values.values())).all(axis=1)]


def plot_lines(ax: Any, figures: pd.Series) -> None:
    """Figures indexed by a label and a position, as a line for each label with 95% Monte Carlo intervals."""
    for (label, line), marker in zip(figures.groupby(level=0, sort=False), "osv^DPX*", strict=False):
        values, errors = np.transpose(line.tolist())
        ax.errorbar(line.index.get_level_values(1), values, 1.96 * errors, marker=marker, markersize=4, label=label)
