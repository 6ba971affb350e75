"""Figures. matplotlib is imported when the first one is drawn, and labels are always plain text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rieszlib._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABEL = 60  # characters
LINES = ("-", "--", ":", "-.")


def _plain(text: Any) -> str:
    line = "".join(character if character.isprintable() else " " for character in str(text))
    return (line if len(line) <= MAX_LABEL else f"{line[: MAX_LABEL - 21]}…{line[-20:]}").replace("$", r"\$")


def _figure(columns: int, width: float, height: float) -> tuple["Figure", Any]:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, columns, figsize=(width, height), layout="constrained")
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def weights(ax: "Axes", values: Mapping[str, Array]) -> None:
    """A histogram of α for each arm, on a log scale so that the tail shows."""
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())), 40).tolist()
    for index, alpha in enumerate(values.values()):
        ax.hist(
            alpha,
            edges,
            histtype="step",
            log=True,
            linestyle=LINES[index % 4],
            linewidth=1.5,
        )
    ax.set(title="Weights", xlabel="representer α", ylabel="rows")
    ax.legend(ax.patches[-len(values) :], map(_plain, values), frameon=False)  # given, so that "_a" is not hidden


def concentration(ax: "Axes", values: Mapping[str, Array]) -> None:
    """How much of each arm's weight its heaviest rows carry. Thin overlap bends a curve toward the top left."""
    grid = np.linspace(0, 1, 101)
    for index, alpha in enumerate(values.values()):
        carried = np.r_[0, np.cumsum(np.sort(np.abs(alpha))[::-1])]
        ax.plot(
            grid, np.interp(grid * len(alpha), np.arange(len(carried)), carried / (carried[-1] or 1)), LINES[index % 4]
        )
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    ax.set(title="Overlap", xlabel="share of the rows, heaviest first", ylabel="share of the weight")
    ax.legend(ax.lines[-1 - len(values) :], [*map(_plain, values), "equal weights"], frameon=False)


def balance(ax: "Axes", table: pd.DataFrame) -> None:
    """The gaps between E[αf] and E[m(f)] before and after weighting."""
    position = -np.arange(len(table))
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.plot(table["before"], position, "o", color="grey", fillstyle="none", label="before")
    ax.errorbar(table["after"], position, xerr=1.96 * table["std_error"], fmt="o", label="after, with 95% interval")
    ax.set_yticks(position, map(_plain, table.index))
    ax.set(title="Balance", xlabel="gap, in standard deviations")
    ax.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)


def diagnosis(values: Mapping[str, Array], table: pd.DataFrame) -> "Figure":
    figure, (left, right) = _figure(2, 9.5, 4.4)
    weights(left, values)
    balance(right, table)
    return figure


def opinions(estimates: pd.DataFrame, representers: pd.DataFrame) -> "Figure":
    """Two routes' intervals, and their representers against each other."""
    figure, (left, right) = _figure(2, 9, 3.8)
    plot_estimates(estimates, left, "estimate, with 95% interval")
    right.plot(*representers.to_numpy().T, ".", markersize=3)
    right.axline((0, 0), slope=1, color="black", linewidth=0.8)
    right.set(xlabel="first representer", ylabel="second representer")
    return figure


def contours(grid: Array, bound: Array, null: float, marks: Mapping[str, tuple[float, float]], title: str) -> "Figure":
    """A sensitivity bound over c_d and c_y, with its crossing of the null value in bold."""
    figure, ax = _figure(1, 5.5, 4.4)
    lines = ax.contour(grid, grid, bound, 8, colors="grey", linewidths=0.8, linestyles="solid")
    ax.clabel(lines, [level for level in lines.levels if level != null])
    if bound.min() < null < bound.max():
        ax.contour(grid, grid, bound, [null], colors="black", linewidths=2)
    for name, point in marks.items():
        ax.plot(*point, "o", color="C0", clip_on=False)
        ax.annotate(_plain(name), point, xytext=(5, 4), textcoords="offset points")
    ax.set(xlabel="c_d: share of the representer", ylabel="c_y: share of the outcome's residual variance", title=title)
    return figure


def event_study(table: pd.DataFrame, is_placebo: Array, ax: "Axes | None") -> "Figure":
    """Estimates by event time, each with a thick line for its interval and a thin one for the band."""
    if ax is None:
        ax = _figure(1, 6.5, 3.8)[1]
    ax.axhline(0, color="grey", linewidth=0.8)
    for label, rows, colour, fill in (("placebo", is_placebo, "grey", "white"), ("effect", ~is_placebo, "C0", "C0")):
        if len(part := table[rows]):
            ax.vlines(part.index, part["band_low"], part["band_high"], colour, linewidth=1)
            ax.vlines(part.index, part["conf_low"], part["conf_high"], colour, linewidth=3)
            ax.plot(part.index, part["estimate"], "o", color=colour, markerfacecolor=fill, label=label)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="time since the treatment began", ylabel="effect")
    ax.legend(frameon=False, title="thick: 95% interval\nthin: simultaneous band", alignment="left")
    return ax.get_figure(root=True)  # type: ignore[return-value]


def plot_estimates(estimates: Any, ax: "Axes | None" = None, label: str = "estimate, with interval") -> "Figure":
    """Estimates with their intervals, one a line.

    ``estimates`` is a dict of results, or a table such as ``fit.compare()`` or ``fit.by(column)``.
    """
    if isinstance(estimates, Mapping):
        estimates = pd.concat([fit.tidy() for fit in estimates.values()]).set_axis(list(estimates))
    if ax is None:
        ax = _figure(1, 6.5, 1.1 + 0.35 * len(estimates))[1]
    position = -np.arange(len(estimates))
    limits = estimates[["conf_low", "conf_high"]].to_numpy(float)
    if np.isinf(limits).any():  # an unbounded interval runs off the plot
        shown = np.r_[limits.ravel(), estimates["estimate"], 0]
        low, high = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
        limits = np.clip(limits, *ax.set_xlim(low - (high - low) / 2, high + (high - low) / 2))
    ax.hlines(position, *limits.T)
    ax.plot(estimates["estimate"], position, "o")
    ax.set_yticks(position, map(_plain, estimates.index))
    ax.set(xlabel=_plain(label), ylabel=_plain(estimates.index.name or ""), ylim=(0.4 - len(estimates), 0.6))
    return ax.get_figure(root=True)  # type: ignore[return-value]
