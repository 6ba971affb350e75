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
MAX_LINES = 40  # of a love plot: the least balanced terms
USUAL_IMBALANCE = 0.1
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


def weights(values: Mapping[str, Array], ax: "Axes | None") -> "Figure":
    """A histogram of α for each arm, on a log scale so that the tail shows."""
    ax = _axes(ax, 3)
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
    ax.set(xlabel="representer α", ylabel="rows")
    ax.legend(ax.patches[-len(values) :], map(_plain, values), frameon=False)  # given, so that "_a" is not hidden
    return _figure_of(ax)


def _axes(ax: "Axes | None", height: float) -> "Axes":
    return _figure(1, 6.5, height)[1] if ax is None else ax


def _figure_of(ax: "Axes") -> "Figure":
    return ax.get_figure(root=True)  # type: ignore[return-value]


def concentration(values: Mapping[str, Array], ax: "Axes | None") -> "Figure":
    """How much of each arm's weight its heaviest rows carry. Thin overlap bends a curve toward the top left."""
    ax, grid = _axes(ax, 3.4), np.linspace(0, 1, 101)
    for index, alpha in enumerate(values.values()):
        carried = np.r_[0, np.cumsum(np.sort(np.abs(alpha))[::-1])]
        shares = np.interp(grid * len(alpha), np.arange(len(carried)), carried / (carried[-1] or 1))
        ax.plot(grid, shares, linestyle=LINES[index % 4])
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle="-")
    ax.set(xlabel="share of the rows, heaviest first", ylabel="share of the weight")
    ax.legend(ax.lines[-1 - len(values) :], [*map(_plain, values), "equal weights"], frameon=False)
    return _figure_of(ax)


def overlap(chances: Mapping[str, Array], ax: "Axes | None") -> "Figure":
    """Two groups' histograms of the chance of being in the first, back to back."""
    ax, edges = _axes(ax, 3.4), np.linspace(0, 1, 41)
    for sign, colour, values in zip((1, -1), ("C0", "C1"), chances.values(), strict=True):
        ax.stairs(sign * np.histogram(values, edges)[0] / len(values), edges, fill=True, color=colour)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
    ax.set(xlim=(0, 1), xlabel=_plain(f"fitted chance of {next(iter(chances))}"), ylabel="share of the group")
    ax.legend(ax.patches[-2:], map(_plain, chances), frameon=False)
    return _figure_of(ax)


def love(table: pd.DataFrame, ax: "Axes | None") -> "Figure":
    """Standardised mean differences before and after weighting. The dotted lines are the usual limit."""
    table = table.loc[table[["smd_before", "smd_after"]].abs().max(axis=1).nlargest(MAX_LINES).index]
    table = table.sort_values("smd_before", key=abs)
    ax, position = _axes(ax, 1.3 + 0.22 * len(table)), np.arange(len(table))
    ax.axvline(0, color="grey", linewidth=0.8)
    for limit in (-USUAL_IMBALANCE, USUAL_IMBALANCE):
        ax.axvline(limit, color="grey", linewidth=0.8, linestyle=":")
    ax.plot(table["smd_before"], position, "o", color="grey", fillstyle="none", label="before weighting")
    ax.plot(table["smd_after"], position, "o", color="C0", label="after")
    ax.set_yticks(position, map(_plain, table.index))
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="standardised mean difference")
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return _figure_of(ax)


def balance(table: pd.DataFrame, ax: "Axes | None") -> "Figure":
    """The gaps between E[αf] and E[m(f)] before and after weighting."""
    ax, position = _axes(ax, 1.6 + 0.25 * len(table)), -np.arange(len(table))
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.plot(table["before"], position, "o", color="grey", fillstyle="none", label="before")
    ax.errorbar(table["after"], position, xerr=1.96 * table["std_error"], fmt="o", label="after, with 95% interval")
    ax.set_yticks(position, map(_plain, table.index))
    ax.set(xlabel="gap, in standard deviations")
    ax.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)
    return _figure_of(ax)


def diagnosis(values: Mapping[str, Array], table: pd.DataFrame) -> "Figure":
    figure, (left, right) = _figure(2, 9.5, 4.4)
    weights(values, left)
    balance(table, right)
    left.set_title("Weights")
    right.set_title("Balance")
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
    ax = _axes(ax, 3.8)
    ax.axhline(0, color="grey", linewidth=0.8)
    for label, rows, colour, fill in (("placebo", is_placebo, "grey", "white"), ("effect", ~is_placebo, "C0", "C0")):
        if len(part := table[rows]):
            ax.vlines(part.index, part["band_low"], part["band_high"], colour, linewidth=1)
            ax.vlines(part.index, part["conf_low"], part["conf_high"], colour, linewidth=3)
            ax.plot(part.index, part["estimate"], "o", color=colour, markerfacecolor=fill, label=label)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="time since the treatment began", ylabel="effect")
    ax.legend(frameon=False, title="thick: 95% interval\nthin: simultaneous band", alignment="left")
    return _figure_of(ax)


def curves(tables: Mapping[str, pd.DataFrame], measure: str, ax: "Axes | None") -> "Figure":
    """Each curve over time, with its simultaneous band."""
    ax, lines = _axes(ax, 3.8), []
    for index, table in enumerate(tables.values()):
        ax.fill_between(table.index, table["band_low"], table["band_high"], color=f"C{index}", alpha=0.2, linewidth=0)
        lines += ax.plot(table["estimate"], color=f"C{index}", linestyle=LINES[index % 4], marker=".")
    ax.set(xlabel="time", ylabel=measure, xlim=(0, None))
    ax.legend(lines, map(_plain, tables), frameon=False, title="shaded: simultaneous band", alignment="left")
    return _figure_of(ax)


def _banded(ax: "Axes", table: pd.DataFrame) -> None:
    ax.fill_between(
        table.index,
        table["band_low"],
        table["band_high"],
        color="C0",
        alpha=0.15,
        linewidth=0,
        label="simultaneous band",
    )
    ax.fill_between(
        table.index, table["conf_low"], table["conf_high"], color="C0", alpha=0.25, linewidth=0, label="95% intervals"
    )
    ax.plot(table["estimate"], color="C0", linestyle="-", marker=".")
    ax.legend(frameon=False)


def dose_response(table: pd.DataFrame, doses: Array, treatment: str, what: str, ax: "Axes | None") -> "Figure":
    """A curve, above a strip that shows where the doses lie."""
    _banded(ax := _axes(ax, 3.8), table)
    low, high = ax.get_ylim()
    counts, edges = np.histogram(doses, 40, ax.get_xlim())
    ax.stairs(0.14 * counts / counts.max(), edges, fill=True, color="lightgrey", transform=ax.get_xaxis_transform())
    ax.set(xlabel=_plain(f"{treatment}; in grey, its histogram"), ylabel=_plain(what), xlim=edges[[0, -1]])
    ax.set_ylim(low - 0.18 * (high - low), high)
    return _figure_of(ax)


def targeting(table: pd.DataFrame, ax: "Axes | None") -> "Figure":
    _banded(ax := _axes(ax, 3.6), table)
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set(xlabel="top share, by predicted effect", ylabel="its effect, less the mean", xlim=(0, 1))
    return _figure_of(ax)


def plot_estimates(estimates: Any, ax: "Axes | None" = None, label: str = "estimate, with interval") -> "Figure":
    """Estimates with their intervals, one a line.

    ``estimates`` is a dict of results, or a table such as ``fit.compare()`` or ``fit.by(column)``.
    """
    if isinstance(estimates, Mapping):
        estimates = pd.concat([fit.tidy() for fit in estimates.values()]).set_axis(list(estimates))
    ax = _axes(ax, 1.1 + 0.35 * len(estimates))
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
    return _figure_of(ax)
