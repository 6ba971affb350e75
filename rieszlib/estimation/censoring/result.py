"""A censored time's result, and its curves."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from rieszlib._types import Array
from rieszlib.data.table import listing, suggest
from rieszlib.display import plots
from rieszlib.display.text import Displayed
from rieszlib.estimation.censoring.follow_up import as_time
from rieszlib.estimation.censoring.scoring import SurvivalFit
from rieszlib.inference.derivation import Derivation
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.fit import Fit
from rieszlib.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

POINTS = 25  # of a curve, by default
MAX_POINTS = 500
CURVES = ("risk", "survival")
LIMITS = ["estimate", "conf_low", "conf_high", "band_low", "band_high"]


@dataclass(frozen=True, repr=False, eq=False)
class Curves(Displayed):
    """What `SurvivalResult.curve` returns: the estimand over time, and each arm's curve if it compares two.

    ``curves["a = 1"]`` is the table of one of its ``labels``, and ``curves[time]`` the result at any time. Its
    ``measure`` is ``"risk"`` or ``"survival"``.
    """

    measure: str
    _tables: dict[str, pd.DataFrame]  # the estimand's is the last
    _result: SurvivalResult

    @property
    def labels(self) -> list[str]:
        return list(self._tables)

    def __getitem__(self, label: Any) -> Any:
        if not isinstance(label, str):
            return self._result._at(label, self.measure)
        if label not in self._tables:
            raise KeyError(f"There is no curve {label!r}. The curves are {listing(self.labels)}.")
        return self._tables[label].copy()

    def tidy(self) -> pd.DataFrame:
        """The estimand at each time, with the columns of `simultaneous`."""
        return self[self.labels[-1]]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The arms' curves, or else the estimand's, with their simultaneous bands."""
        shown = self.labels[:-1] or self.labels
        return plots.curves({label: self._tables[label] for label in shown}, self.measure, ax)

    def _sections(self) -> list[str | pd.DataFrame]:
        table = pd.concat(self._tables, names=["curve"])[LIMITS]
        return [f"The {self.measure} at each time, with its interval, and a band that holds the whole curve:", table]


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalResult(Result):
    """What `survival` returns: a `Result` at the horizon, which also gives the curves up to it."""

    _fits_by_repeat: Sequence[SurvivalFit] = field(kw_only=True)

    def curve(self, times: Any = None, measure: str | None = None, level: float = 0.95) -> Curves:
        """The ``"risk"`` or the ``"survival"`` over time, with no further fit.

        By default the ``times`` are 25 quantiles of the events' own. A curve that must be monotone is projected onto
        such curves, as are its limits (Westling, van der Laan and Carone 2020), so its end may differ a little from
        the estimate. A contrast or a shift need not be monotone, and is left as it is.
        """
        fit = self._fitted("curve")
        measure = measure or ("risk" if fit.call.keywords["measure"] == "risk" else "survival")
        if measure not in CURVES:
            raise ValueError(f"There is no curve of {measure!r}. {suggest(measure, CURVES)}")
        grid, stage = self._times(times), self._fits_by_repeat[0].stage

        by_curve: dict[str, list[Estimates]] = {}
        for time in grid:
            for label, estimates in _lines(self._fit_at(time, measure)).items():
                by_curve.setdefault(label, []).append(estimates)

        is_mean = np.all(stage.point_weights >= 0) and not np.any(stage.terms.offset)
        tables = {}
        for label, parts in by_curve.items():
            table = Estimates.joined(parts, grid.tolist()).with_band(level).rename_axis("time")
            tables[label] = _monotone(table, measure == "risk") if is_mean or label != fit.name else table
        return Curves(measure, tables, self)

    def _fit_at(self, time: float, measure: str) -> Fit:
        return replace(self._fitted("curve"), repeats=[each.at(time, measure)[0] for each in self._fits_by_repeat])

    def _at(self, given: Any, measure: str) -> Result:
        (time,) = self._times([given]).tolist()
        estimates = replace(self._fit_at(time, measure).target(), labels=[f"{self.name} for {measure} at {time:g}"])
        return Result(estimates, Derivation(f"{{}}.curve(measure={measure!r})[{time}]", [self._source]))

    def _times(self, times: Any) -> Array:
        follow_up = self._fits_by_repeat[0].hazards.follow_up
        if times is None:
            distinct = np.unique(follow_up.time[follow_up.has_event])
            if len(distinct) > POINTS:
                shares = np.arange(1, POINTS) / POINTS
                distinct = np.quantile(follow_up.time[follow_up.has_event], shares, method="inverted_cdf")
            return np.unique(np.r_[distinct, follow_up.horizon])
        given = times if pd.api.types.is_list_like(times) else [times]
        # A curve of durations is labelled in days, so a number serves for those too.
        grid = np.unique([as_time(each, follow_up.in_days and not isinstance(each, Real), "A time") for each in given])
        if not 0 < len(grid) <= MAX_POINTS or grid[-1] > follow_up.horizon:
            raise ValueError(f"times must be 1 to {MAX_POINTS} times, none past the horizon {follow_up.horizon:g}.")
        return grid


def _lines(fit: Fit) -> dict[str, Estimates]:
    """Each arm's estimate, if there are two, and then the target's."""
    lines = {}
    if fit.repeats[0].arms and fit.comparison:
        labels = fit.comparison.first.label, fit.comparison.second.label
        for label, estimate in zip(labels, fit.arms(), strict=True):
            lines[label] = Estimates([label], [estimate], fit.sample)
    return lines | {fit.name: fit.target()}


def _monotone(table: pd.DataFrame, increasing: bool) -> pd.DataFrame:
    known = [name for name in LIMITS if not table[name].hasnans]
    projected = {name: isotonic_regression(table[name], increasing=increasing).x.clip(0, 1) for name in known}
    return table.assign(**projected, p_value=np.nan)
