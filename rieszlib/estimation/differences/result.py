"""The overall effect, with its parts by event time, cohort and period."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rieszlib._types import Column
from rieszlib.core.diagnostics import Diagnosis
from rieszlib.data.table import listing, suggest
from rieszlib.display import plots
from rieszlib.estimation.differences.cells import Cell, Phase
from rieszlib.estimation.differences.overlap import CohortWeights
from rieszlib.estimation.differences.scoring import CellScore, summed
from rieszlib.estimation.panels.periods import Periods
from rieszlib.inference.contrasts import GroupDifferences
from rieszlib.inference.derivation import Derivation
from rieszlib.inference.estimate import Estimate, linear_combination
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.groups import Groups
from rieszlib.inference.projection import project_scores
from rieszlib.inference.sample import Sample
from rieszlib.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DIMENSIONS = ("event_time", "cohort", "time")


@dataclass(frozen=True, eq=False)
class Cells:
    """Every cell, with its score in each repeat."""

    cells: Sequence[Cell]
    repeats: Sequence[Sequence[CellScore]]
    periods: Periods
    sample: Sample

    def estimate(self, factors: Mapping[int, float]) -> Estimate:
        """The mean effect in some cells, which are given by position."""
        sampling = self.sample.sampling
        scores = [summed([repeat[i] for i in factors], list(factors.values()), sampling) for repeat in self.repeats]
        return project_scores(scores, "one-step", sampling, None)[0]

    def groups(self, dimension: str, phases: Sequence[Phase]) -> dict[Hashable, list[int]]:
        """The positions of the cells with each value, in order."""
        found: dict[float, list[int]] = {}
        for position, cell in enumerate(self.cells):
            if cell.phase in phases:
                event_time = self.periods.event_time(cell.period, cell.cohort)
                key = {"event_time": event_time, "cohort": cell.cohort, "time": cell.period}[dimension]
                found.setdefault(key, []).append(position)
        if dimension == "event_time":
            return {key: found[key] for key in sorted(found)}
        return {self.periods.labels[int(key)]: found[key] for key in sorted(found)}

    def estimates(self, groups: Mapping[Hashable, Sequence[int]]) -> Estimates:
        entries = [self.estimate(dict.fromkeys(positions, 1.0)) for positions in groups.values()]
        return Estimates(list(groups), entries, self.sample)


@dataclass(frozen=True, repr=False, eq=False)
class DiDResult(Result):
    """What `did` returns: a `Result` for the mean effect over all treated units and periods.

    For a panel, ``influence`` has a value for each unit, and `by` and `~Result.project` use its first covariates.
    """

    _cells: Cells = field(kw_only=True)
    _cohorts: Mapping[Hashable, CohortWeights] = field(kw_only=True)

    def by(self, column: Column | Callable[[pd.DataFrame], Any], level: float = 0.95) -> pd.DataFrame:
        """The effect by ``"event_time"``, ``"cohort"`` or ``"time"``, with a band; or as in `Result.by`.

        Event time is the time since a cohort's first treated period, in the units of a numeric ``time`` and otherwise
        in periods. The negative ones are placebos, apart from those of anticipation. ``rows`` counts treated rows.
        """
        return super().by(column, level)

    def differences(self, column: Column | Callable[[pd.DataFrame], Any], reference: Any = None) -> GroupDifferences:
        """`Result.differences`, for the groups of `by` without the placebos."""
        if not isinstance(column, str) or column not in DIMENSIONS:
            return super().differences(column, reference)
        return GroupDifferences.of(self._cells.estimates(self._cells.groups(column, [Phase.TREATED])), reference, False)

    def _groups(self, column: Column | Callable[[pd.DataFrame], Any]) -> Groups:
        if not isinstance(column, str) or column not in DIMENSIONS:
            return super()._groups(column)
        groups = self._cells.groups(column, list(Phase) if column == "event_time" else [Phase.TREATED])
        rows = [sum(self._cells.cells[i].size for i in positions) for positions in groups.values()]
        return Groups(column, self._cells.estimates(groups), rows)

    def aggregate(self, over: str) -> Result:
        """The mean of the effects in `by`, without the placebos. Cohorts count by their sizes, and the others alike."""
        if over not in DIMENSIONS:
            raise ValueError(f"aggregate cannot average over {over!r}. {suggest(over, DIMENSIONS)}")
        groups = self._cells.groups(over, [Phase.TREATED])
        if over == "cohort":
            estimate = self._cells.estimate({i: 1 / len(each) for each in groups.values() for i in each})
        else:
            estimate = linear_combination([1 / len(groups) for _ in groups], self._cells.estimates(groups).entries)
        source = Derivation(f"{{}}.aggregate({over!r})", [self._source])
        return Result(Estimates([f"ATT over {over}"], [estimate], self._cells.sample), source)

    @cached_property
    def placebo_p_value(self) -> float:
        """Of the joint test that every placebo is zero, from the largest of their statistics. NaN if there is none."""
        return self._cells.estimates(self._cells.groups("event_time", [Phase.PLACEBO])).joint_p_value()

    @property
    def representer(self) -> pd.Series:
        """Each unit's weight on its outcome or its change, summed over the comparisons."""
        sample = self._cells.sample
        weights, share = np.zeros((2, len(sample.sampling)))
        for repeat in self._cells.repeats:
            for cell, found in zip(self._cells.cells, repeat, strict=True):
                if cell.phase is Phase.TREATED:
                    weights[found.units] += found.is_treated + sum(each.clever_covariate for each in found.corrections)
                    share[found.units] += found.is_treated
        return sample.series(weights / sample.sampling.mean(share), "representer")

    def diagnose(self, cohort: Any = None) -> Diagnosis:
        """The controls' weights and their balance, for a cohort in its first treated period. By default the largest."""
        return super().diagnose() if cohort is None else self._weights_of(cohort).diagnosis

    def balance(self, cohort: Any = None) -> pd.DataFrame:
        """`Result.balance`, for a cohort and its controls in its first treated period. By default the largest."""
        return super().balance() if cohort is None else self._weights_of(cohort).comparison.table()

    def _weights_of(self, cohort: Any) -> CohortWeights:
        by_text = {str(label): weights for label, weights in self._cohorts.items()}
        if (weights := self._cohorts.get(cohort) or by_text.get(str(cohort))) is None:
            raise ValueError(f"There is no cohort {cohort!r}. The cohorts are {listing(list(self._cohorts))}.")
        return weights

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The event study: the effect at each event time, with its 95% interval and the simultaneous band."""
        table = self._cells.estimates(self._cells.groups("event_time", list(Phase))).with_band(0.95)
        is_placebo = ~table.index.isin(list(self._cells.groups("event_time", [Phase.ANTICIPATION, Phase.TREATED])))
        return plots.event_study(table, is_placebo, ax)

    def _sections(self) -> list[str | pd.DataFrame]:
        sections = super()._sections()
        if not np.isnan(self.placebo_p_value):
            p_value = "under 0.001" if self.placebo_p_value < 0.001 else f"{self.placebo_p_value:.3f}"
            position = len(sections) - len(self.notes)
            sections.insert(position, f"The joint test that the placebo effects are zero has a p-value of {p_value}.")
        return sections


def largest_cohort(cells: Sequence[Cell]) -> int:
    sizes: Counter[int] = Counter()
    for cell in cells:
        sizes[cell.cohort] = max(sizes[cell.cohort], cell.size)
    return sizes.most_common(1)[0][0]
