"""What a design states: its stages, and the outcome that the last of them regresses.

Stage t has regressors Zₜ, the units Rₜ that it is fitted on, and a functional mₜ that is linear in a function of Zₜ.
An effect of one treatment has one stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.regressors import MAX_SEPARATE_DOSES, Regressors
from rieszlib.core.rows import StackedRows
from rieszlib.data.doses import DoseScale
from rieszlib.data.encoding import Coding
from rieszlib.data.table import is_numeric
from rieszlib.estimands import Estimand, Point, Terms


class Treatment(Enum):
    """How a stage's functional moves its treatment."""

    ARMS = auto()  # among a few unrelated levels
    DOSE = auto()  # along an amount
    NONE = auto()  # not at all, as for the mean of an outcome with gaps


@dataclass(frozen=True)
class FixedEffects:
    """A covariate whose levels each have an effect of their own, which is absorbed and not learned."""

    name: Column
    level: Array  # for each unit
    mean_columns: Sequence[str]  # the encoded columns that hold the level's mean treatment


@dataclass(frozen=True, eq=False)
class Population:
    """A target population that is not the study's own. The two may share units."""

    in_target: Array
    in_study: Array  # with or without an outcome
    is_like_study: bool = True  # whether the target's terms are what the study's would be, at the same covariates


@dataclass(frozen=True, eq=False)
class Stage:
    rows: StackedRows
    regressors: Regressors
    point_weights: Array  # of each stacked row in m; zero for the units outside the terms' share
    has_outcome: Array  # R: whether the stage is fitted on each unit
    treatment: Treatment
    terms: Terms
    estimand: Estimand | None = None  # that gave the terms
    dose_scale: DoseScale | None = None  # on which the dose is easier to learn
    fixed_effects: Sequence[FixedEffects] = ()
    population: Population | None = None

    @classmethod
    def build(
        cls,
        data: pd.DataFrame,
        covariates: Sequence[Column] | Regressors,
        terms: Terms,
        has_outcome: Array,
        estimand: Estimand | None = None,
        codings: Sequence[Coding] = (),
    ) -> Self:
        """``covariates`` are columns, of which ``codings`` may encode some; or the regressors of an earlier fit."""
        points = _points_in_share(terms, len(data), estimand)
        if isinstance(covariates, Regressors):
            regressors = covariates
        else:
            regressors = Regressors.of(data, covariates, replace(terms, points=points), codings)
        rows, point_weights = regressors.stack(data, points)
        treatment = _kind_of_treatment(rows, regressors, point_weights)
        return cls(rows, regressors, point_weights, has_outcome, treatment, terms, estimand, terms.scale)

    @classmethod
    def transporting(cls, rows: StackedRows, regressors: Regressors, in_target: Array, in_study: Array) -> Self:
        """The mean over a target population of a regression that is fitted on a study, on observed rows alone."""
        terms = Terms([Point(1, {})], share=in_target)
        population = Population(in_target, in_study)
        return cls(rows, regressors, in_target.astype(float), in_study, Treatment.NONE, terms, population=population)

    @property
    def n(self) -> int:
        """The number of units."""
        return len(self.has_outcome)

    @property
    def has_arms(self) -> bool:
        return self.treatment is Treatment.ARMS

    @property
    def only_transports(self) -> bool:
        """Whether m just takes the mean of g over a target population."""
        if self.population is None or self.treatment is not Treatment.NONE:
            return False
        return np.array_equal(self.point_weights, self.population.in_target)

    @cached_property
    def arm(self) -> Array:
        """Each stacked row's arm. The levels of a dose are all one arm."""
        return self.rows.arm if self.has_arms else np.zeros(len(self.rows), int)

    @cached_property
    def visited_arms(self) -> Array:
        return np.unique(self.arm[self.point_weights != 0])

    @property
    def fold_strata(self) -> Array:
        """What each fold should hold in proportion: the treatment's levels, with and without an outcome."""
        return 2 * self.rows.observed.arm + self.has_outcome

    def m(self, f: Array) -> Array:
        """Each unit's m(f) without the offset, from the values of f on the stacked rows."""
        return np.bincount(self.rows.unit, self.point_weights * f, self.n)

    def pseudo_outcome(self, g: Array) -> Array:
        """V = m(W; g): what the stage before this one regresses."""
        return self.terms.offset + self.m(g)

    def clever_covariate(self, alpha: Array) -> Array:
        """Each unit's R·α(Z)."""
        return self.has_outcome * alpha[self.rows.is_observed]

    def residual(self, outcome: Array, g: Array) -> Array:
        """Each unit's R·(outcome − g(Z))."""
        return np.where(self.has_outcome, outcome - g[self.rows.is_observed], 0.0)

    def seen_as(self, rows: StackedRows, regressors: Regressors) -> Self:
        """The same stage after a transformation of its columns, which leaves no dose to rescale."""
        return replace(self, rows=rows, regressors=regressors, dose_scale=None)

    def embedded(self, among: Array, offset: Array) -> Self:
        """In a larger sample, whose units ``among`` are its own. The others' m is the ``offset``.

        It has no regressors, since the score needs only the values of g and α.
        """
        n, rows = len(among), self.rows
        unit = np.r_[np.arange(n), np.flatnonzero(among)[rows.unit[~rows.is_observed]]]
        arm, point_weights, has_outcome = np.zeros(len(unit), int), np.zeros(len(unit)), np.zeros(n, bool)
        arm[among[unit]], point_weights[among[unit]], has_outcome[among] = (
            rows.arm,
            self.point_weights,
            self.has_outcome,
        )
        blank = StackedRows(np.empty((len(unit), 0)), arm, arm, unit, np.arange(len(unit)) < n, pd.DataFrame(), {})
        terms = Terms([], offset, share=among)
        return replace(self, rows=blank, point_weights=point_weights, has_outcome=has_outcome, terms=terms)

    def without_treatment(self, has_outcome: Array) -> Stage:
        """The observed covariates alone, for a regression on some units."""
        rows = self.rows.observed.without_treatment(self.regressors.is_treatment)
        regressors = self.regressors.without_treatment()
        return Stage(rows, regressors, np.zeros(self.n), has_outcome, Treatment.NONE, Terms([]))


@dataclass(frozen=True, eq=False)
class Target:
    """θ = E[s·m₁(W; g₁)] / E[s], where s is the first stage's share, and each gₜ regresses the next stage's m.

    A later stage's share only marks the units for which its m is needed.
    """

    stages: Sequence[Stage]
    outcome: Array
    weights: Array  # sampling weights, with mean 1

    @cached_property
    def share(self) -> Array:
        """α₀ = s / E[s]."""
        return normalised_share(self.stages[0], self.weights)


def mean_share(stage: Stage, weights: Array) -> float:
    return float(np.mean(weights * stage.terms.share))


def normalised_share(stage: Stage, weights: Array) -> Array:
    return np.broadcast_to(stage.terms.share / mean_share(stage, weights), stage.n)


def _points_in_share(terms: Terms, n: int, estimand: Estimand | None) -> list[Point]:
    """With a weight for each unit, which is zero outside the share."""
    if not np.any(terms.share):
        raise ValueError(f"{estimand!r} averages over none of the {n} rows.")
    in_share = np.broadcast_to(terms.share != 0, n).astype(float)
    points = [Point(in_share * weight, changes) for weight, changes in terms.points]
    if not all(np.isfinite(terms.share * point.weight).all() for point in points):
        raise ValueError(f"{estimand!r} gives some rows an infinite or missing weight.")
    return points


def _kind_of_treatment(rows: StackedRows, regressors: Regressors, point_weights: Array) -> Treatment:
    is_number = all(is_numeric(rows.data[name]) for name in regressors.treatments)
    levels_visited = len(np.unique(rows.arm[point_weights != 0]))
    if regressors.n_arms > 1 and (levels_visited <= MAX_SEPARATE_DOSES or not is_number):
        return Treatment.ARMS
    return Treatment.NONE if rows.is_observed.all() else Treatment.DOSE
