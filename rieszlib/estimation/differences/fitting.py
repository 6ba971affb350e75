"""The nuisances of each comparison: the comparison group's regression, and the odds of being in the treated group."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import call
from typing import Any

import numpy as np
from scipy.linalg import helmert

from rieszlib._types import TINY, Array
from rieszlib.core.balancing.space import KernelSpace
from rieszlib.core.balancing.step import Features
from rieszlib.core.nuisances import OutcomeRegression, Representer
from rieszlib.core.regressors import Regressors
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.stages import Stage, mean_share
from rieszlib.estimands import Terms
from rieszlib.estimation.checks.limits import MIN_ROWS
from rieszlib.estimation.differences.cells import Cell, Phase, Scheme
from rieszlib.estimation.differences.layouts import Group
from rieszlib.estimation.differences.reading import LongTable
from rieszlib.estimation.routes import Separate


@dataclass(frozen=True, eq=False)
class Stages:
    """Each comparison is a transport: a group's mean outcome, at the covariates of the treated."""

    table: LongTable

    @cached_property
    def regressors(self) -> Regressors:
        return Regressors.of(self.table.layout.data, self.table.covariates, Terms([]))

    def rows(self, among: Array, period: int) -> StackedRows:
        layout = self.table.layout
        return self.regressors.observed_rows(layout.data.iloc[layout.covariate_rows(period)[among]])

    def on(self, among: Array, treated: Array, group: Array, period: int) -> tuple[Stage, Array]:
        """The stage on some of the units, with their covariates of some period; and those units' weights."""
        rows, weights = self.rows(among, period), self.table.sampling.weights[among]
        return Stage.transporting(rows, self.regressors, treated[among], group[among]), weights / weights.mean()


@dataclass(frozen=True, eq=False)
class Learning:
    """Out-of-fold values for the units ``among``, and zero for the others."""

    stages: Stages
    learners: Separate
    split: Split

    @property
    def clusters(self) -> Array:
        return self.stages.table.sampling.cluster_labels

    def space(self, among: Array, period: int, known: Array, outcomes: Array) -> KernelSpace | None:
        """In which to balance, for outcomes that are units by outcomes. None, if there is to be no balancing."""
        if not self.learners.balances or known.sum() < MIN_ROWS:
            return None
        X = self.stages.rows(among, period).X
        return KernelSpace(X, np.zeros(X.shape[1], bool), known[among], outcomes[known], self.clusters[known])

    def regression(self, group: Group, among: Array, period: int) -> Array:
        layout = self.stages.table.layout
        stage, weights = self.stages.on(among, among, layout.members(group), period)
        regression = OutcomeRegression.of(stage, weights, layout.outcome(group.periods)[among])
        return _for_all(among, self.learners.regression.cross_fit(regression, self.split.for_g.among(among)).held_out)

    def odds(self, treated: Array, group: Array, among: Array, period: int) -> Array:
        stage, weights = self.stages.on(among, treated, group, period)
        representer = Representer.first(stage, weights)
        alpha = self.learners.riesz.cross_fit(representer, self.split.for_alpha.among(among)).held_out
        return _for_all(among, np.maximum(alpha, 0) * mean_share(stage, weights))


def _for_all(among: Array, values: Array) -> Array:
    full = np.zeros((len(among), *values.shape[1:]))
    full[among] = values
    return full


class Nuisances(ABC):
    """For each unit. Only the values of a cell's own units mean anything, and the odds are up to a factor."""

    @abstractmethod
    def regression(self, cell: Cell, group: Group) -> Array: ...

    @abstractmethod
    def odds(self, cell: Cell, group: Group) -> Array: ...

    def features(self, cell: Cell, units: Array) -> Features | None:
        """Of some units, on which to balance."""
        return None


@dataclass(frozen=True)
class Constant(Nuisances):
    """With no covariates, there is nothing to learn."""

    n: int

    def regression(self, cell: Cell, group: Group) -> Array:
        return np.zeros(self.n)

    def odds(self, cell: Cell, group: Group) -> Array:
        return np.ones(self.n)


class Direct(Nuisances):
    """For one cohort's cells. Each comparison is fitted on its own units; those with the same ones share their odds."""

    def __init__(self, learning: Learning, cells: Sequence[Cell]) -> None:
        self.learning, self.layout = learning, learning.stages.table.layout
        self._odds: dict[bytes, Array] = {}
        last = next(cell for cell in reversed(cells) if cell.phase is Phase.TREATED)
        group = last.comparisons[0].group
        controls, outcome = self.layout.members(group), self.layout.outcome(group.periods)
        self.space = learning.space(
            self.layout.members(last.treated) | controls, last.start, controls, outcome[:, None]
        )

    def features(self, cell: Cell, units: Array) -> Features | None:
        if self.space is None:
            return None
        values = self.space(self.learning.stages.rows(units, cell.start).X)
        return Features(self.space, self.learning.clusters[units], values.__getitem__)

    def regression(self, cell: Cell, group: Group) -> Array:
        among = self.layout.members(cell.treated) | self.layout.members(group)
        return self.learning.regression(group, among, cell.start)

    def odds(self, cell: Cell, group: Group) -> Array:
        treated, compared = self.layout.members(cell.treated), self.layout.members(group)
        rows = self.layout.covariate_rows(cell.start)
        key = np.r_[rows[treated], -1, rows[compared]].tobytes()
        if key not in self._odds:
            self._odds[key] = self.learning.odds(treated, compared, treated | compared, cell.start)
        return self._odds[key]


class Chained(Nuisances):
    """For a balanced panel's cells that use one period's covariates: a fit for each period, and one for each cohort.

    Under parallel trends all untreated units share each period's trend, and a change over several periods is the sum
    of those. Each cohort's odds against its later controls give every cohort's chance, and so the odds against any set.
    """

    def __init__(self, learning: Learning, scheme: Scheme, cells: Sequence[Cell]) -> None:
        layout = learning.stages.table.layout
        cohorts, period = np.unique(layout.cohort).tolist(), layout.covariate_period(cells[0].start)
        steps = sorted({step for cell in cells for step in _steps(cell)})
        compared = {cohort for cell in cells for cohort in cell.comparisons[0].group.cohorts}
        *earlier, last = sorted(compared | {cell.cohort for cell in cells})
        among = np.isin(layout.cohort, [*earlier, last])

        def later_controls(cohort: int) -> tuple[int, ...]:
            return replace(scheme, anticipation=0).untreated(cohorts, cohort)

        fits: list[Callable[[], Any]] = []
        for step in steps:
            group = Group(scheme.untreated(cohorts, step), (step - 1, step))
            fits.append(partial(learning.regression, group, among, period))
        for cohort in earlier:
            controls = np.isin(layout.cohort, later_controls(cohort))
            fits.append(partial(learning.odds, layout.cohort == cohort, controls, among, period))
        last_controls = np.isin(layout.cohort, scheme.untreated(cohorts, steps[-1]))
        fits.append(partial(_features_for_paths, learning, last_controls, steps, among, period))
        *found, self._features = learning.split.for_g.map(call, fits)

        self.trend = dict(zip(steps, found, strict=False))
        self.chance = {last: np.ones(layout.n)}  # up to a factor
        for cohort, odds in reversed(list(zip(earlier, found[len(steps) :], strict=True))):
            self.chance[cohort] = odds * self._total(later_controls(cohort))

    def features(self, cell: Cell, units: Array) -> Features | None:
        whole = self._features
        return whole and Features(whole.space, whole.clusters[units], lambda index: whole.at(units[index]))

    def _total(self, cohorts: Sequence[int]) -> Array:
        return np.sum([self.chance[cohort] for cohort in cohorts], axis=0)

    def regression(self, cell: Cell, group: Group) -> Array:
        return np.sign(cell.period - cell.base) * np.sum([self.trend[step] for step in _steps(cell)], axis=0)

    def odds(self, cell: Cell, group: Group) -> Array:
        return self.chance[cell.cohort] / np.maximum(self._total(group.cohorts), TINY)


def _features_for_paths(
    learning: Learning, controls: Array, steps: Sequence[int], among: Array, period: int
) -> Features | None:
    """From one kernel for all the steps, which is fitted to the controls' paths about their own means."""
    layout, first = learning.stages.table.layout, steps[0] - 1
    paths = np.column_stack([layout.outcome((first, step)) for step in [first, *steps]])
    contrasts = helmert(paths.shape[1]).T  # orthonormal, so that independent noise stays so
    space = learning.space(among, period, controls, paths @ contrasts)
    if space is None:
        return None
    values = _for_all(among, space(learning.stages.rows(among, period).X))
    return Features(space, learning.clusters, values.__getitem__)


def _steps(cell: Cell) -> range:
    """The periods whose changes add up to the cell's."""
    return range(cell.start + 1, max(cell.base, cell.period) + 1)
