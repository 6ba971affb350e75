"""Several results of one call, by their labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from rieszlib import from_r
from rieszlib.data.table import suggest
from rieszlib.display import plots
from rieszlib.display.text import Displayed, rounded
from rieszlib.report import Findings, write_report
from rieszlib.results.bands import simultaneous
from rieszlib.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Results(Displayed, Mapping[Any, Result]):
    """Several results of one call: a mapping from labels to results, as in ``parts["direct"]``."""

    _results: Mapping[Any, Result]
    _title: str

    def __getitem__(self, label: Any) -> Result:
        if label not in self._results:
            raise KeyError(f"There is no result {label!r}. {suggest(label, self._results)}")
        return self._results[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A line for each, with the columns of `simultaneous`."""
        return from_r.with_row_names(simultaneous(self._results, level))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Each with its 95% interval."""
        return plots.plot_estimates(self._results, ax, "estimate, with 95% interval")

    def report(self, path: str | Path = "report.html", **options: Any) -> Path:
        """`Result.report` for one of them, with them all in a table."""
        return write_report(Findings.of(self, self._main._estimates, self._main._source, **options), path)[0]

    @property
    def _main(self) -> Result:
        return list(self.values())[-1]

    def _sections(self) -> list[str | pd.DataFrame]:
        table = pd.concat([rounded(each.tidy(), each.null) for each in self.values()])
        facts = self._main._sections()[2]
        notes = dict.fromkeys(f"Note: {note}" for each in self.values() for note in each.notes)
        return [self._title, table, facts, *notes]
