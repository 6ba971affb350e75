"""Published figures beside ours, each with a computed verdict."""

from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display

from analyses import report
from analyses.report import Figure

COLUMNS = ("paper's settings", "default")


def verdict(measure: str, published: Figure, ours: Figure) -> str:
    """For an ``"estimate"`` from real data, the published error is its standard error."""
    gap = abs(ours[0] - published[0])
    if measure == "estimate":
        return "agrees" if gap <= published[1] else "differs"
    noise = 2 * np.hypot(published[1], ours[1])
    if not gap > noise:
        return "agrees"
    ideal = 0.95 if measure == "coverage" else 0
    gain = abs(published[0] - ideal) - abs(ours[0] - ideal)
    return "better" if gain > noise else "worse" if gain < -noise else "differs"  # as far off, on the other side


class Comparison:
    """A table that grows by a line for each published figure."""

    def __init__(self, columns: tuple[str, ...] = COLUMNS) -> None:
        self.lines: dict[tuple[str, str], dict[str, str]] = {}
        self.verdicts: dict[str, list[str]] = {column: [] for column in columns}

    def add(self, case: str, label: str, published: Figure, *ours: Figure | None, measure: str | None = None) -> None:
        """``ours`` has a figure or None for each column. An estimate is shown with its standard error."""
        measure = measure or label
        text = _with_std_error if measure == "estimate" else report.with_error
        line = self.lines[case, label] = {"published": text(*published)}
        for column, figure in zip(self.verdicts, ours, strict=False):
            if figure is not None and np.isfinite(figure[0]):
                found = verdict(measure, published, figure)
                is_replication = column != "default"  # which aims at the published figure, and not at the truth
                self.verdicts[column].append("differs" if is_replication and found != "agrees" else found)
                line[column] = f"{text(*figure)} {self.verdicts[column][-1]}"

    def add_simulation(self, case: str, published: tuple[float, float, float], runs: int, *fits: Any) -> None:
        """A published bias, RMSE and coverage from so many runs, beside rows that `report.outcome` made."""
        bias, rmse, share = published
        for label, theirs, measure in [
            ("bias", (bias, rmse / np.sqrt(runs)), lambda rows: report.mean(rows["error"])),
            ("RMSE", (rmse, rmse / np.sqrt(2 * runs)), lambda rows: report.rmse(rows["error"])),
            ("coverage", (share, np.sqrt(share * (1 - share) / runs)), lambda rows: report.coverage(rows["covers"])),
        ]:
            self.add(case, label, theirs, *(None if rows is None or rows.empty else measure(rows) for rows in fits))

    def tally(self, column: str) -> str:
        """Such as "5 agree and 1 is better"."""
        words = {"agrees": ("agrees", "agree"), "differs": ("differs", "differ")}
        counts = pd.Series(self.verdicts[column]).value_counts().sort_index()
        parts = [f"{n} {words.get(word, (f'is {word}', f'are {word}'))[n > 1]}" for word, n in counts.items()]
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))

    def show(self) -> None:
        table = pd.DataFrame(self.lines.values(), pd.MultiIndex.from_tuples(self.lines), ["published", *self.verdicts])
        verdicts = {column: found for column, found in self.verdicts.items() if found}
        display(table.dropna(axis=1, how="all").fillna(""), metadata={"verdicts": verdicts})


def _with_std_error(value: float, error: float) -> str:
    return report.with_error(value, error).replace(" ± ", " (") + ")" * bool(error >= 0)
