"""A result for each dose."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from rieszlib._types import Array, HoldsFunctions
from rieszlib.display import plots
from rieszlib.results.bands import simultaneous
from rieszlib.results.result import Result
from rieszlib.results.sets import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class DoseResponse(Results, HoldsFunctions):
    """What `dose_response` returns: `Results` by dose. ``curve[dose]`` takes any dose with support, with no new fit.

    ``bandwidth``
        Of the Gaussian kernel, in the dose's units at its median. For a skewed dose it is narrower where they crowd.
    """

    bandwidth: float = field(kw_only=True)
    _at: Callable[[Any], Result] = field(kw_only=True)
    _of_slope: Callable[[], DoseResponse] | None = field(kw_only=True)
    _observed: Array = field(kw_only=True)
    _axes: tuple[str, str] = field(kw_only=True)

    def __getitem__(self, dose: Any) -> Result:
        return self._results[dose] if dose in self._results else self._at(dose)

    def __contains__(self, dose: Any) -> bool:
        return dose in self._results

    @cached_property
    def slope(self) -> DoseResponse:
        """The curve's derivative, at the same doses."""
        if self._of_slope is None:
            raise ValueError("This is the slope already.")
        return self._of_slope()

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A line for each dose, with the columns of `simultaneous`."""
        return simultaneous(self._results, level).rename_axis(self._axes[0])

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The curve, with its 95% intervals and its simultaneous band, above a histogram of the doses."""
        return plots.dose_response(self.tidy(), self._observed, *self._axes, ax)

    @property
    def _main(self) -> Result:
        return list(self.values())[len(self) // 2]

    def _sections(self) -> list[str | pd.DataFrame]:
        table = self.tidy().drop(columns="p_value").rename(index="{:.4g}".format)
        return [self._title, table, *self._main._sections()[2:]]
