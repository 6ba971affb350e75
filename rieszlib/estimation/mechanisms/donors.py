"""Interventional effects, where the treatment affects a confounder Z of the mediators M.

Their target draws Z and M apart, each given the treatment and the covariates. A draw is the value of a donor: a unit of
that arm whose predicted values are about the same. The score corrects for the error in the donors' law of each, so only
the product of the two errors is left (Díaz, Hejazi, Rudolph and van der Laan 2021).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from rieszlib._types import Array, Column
from rieszlib.core.nuisances import Fitted, OutcomeRegression, held_out_values
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.score import Correction
from rieszlib.core.stages import Stage
from rieszlib.data.scaling import standardised
from rieszlib.data.table import with_values
from rieszlib.estimands import Terms
from rieszlib.estimation.routes import Separate

DRAWS = 12  # for each unit: their noise adds a twelfth to the variance of its part of the score
NEIGHBOURS = 60  # among which they are drawn, so that no donor serves all the units near it
MAX_DIRECTIONS = 3  # of Z or of M, that donors are matched on
MAX_RATIO = 20.0
JITTER = 1e-3  # standard deviations, to break ties

type Donors = dict[int, Array]  # by the arm's sign: draws by units


@dataclass(frozen=True, eq=False)
class Intermediates:
    stage: Stage  # of the outcome
    confounders: Sequence[Column]
    mediators: Sequence[Column]
    levels: Mapping[int, Any]  # of the treatment, by their signs
    for_confounders: Donors
    for_mediators: Donors
    folds: Folds
    ratio: Array  # p(Z | A, X) / p(Z | A, M, X), on the stacked rows

    @classmethod
    def fitted(
        cls,
        first: Stage,
        second: Stage,
        confounders: Sequence[Column],
        mediators: Sequence[Column],
        levels: Mapping[int, Any],
        weights: Array,
        learners: Separate,
        split: Split,
    ) -> Self:
        rng = np.random.default_rng(split.for_g.seed)
        treatment = second.rows.data[second.regressors.treatments[0]]
        members = {sign: (treatment == level).to_numpy(bool) for sign, level in levels.items()}

        def donors(names: Sequence[Column]) -> Donors:
            predicted = [
                learners.regression.cross_fit(OutcomeRegression.of(first, weights, values), split.for_g).held_out
                for values in _directions(second, names).T
            ]
            found = {}
            for sign, inside in members.items():
                at_level = first.arm == first.arm[first.rows.is_observed][inside][0]
                by_unit = [np.bincount(first.rows.unit, at_level * each, first.n) for each in predicted]
                found[sign] = _drawn(np.column_stack(by_unit), inside, rng)
            return found

        draft = cls(
            second, confounders, mediators, levels, donors(confounders), donors(mediators), split.for_g, np.ones(0)
        )
        return replace(draft, ratio=draft._learned_ratio(members[1], weights, learners, split.for_alpha))

    def _rows(self, sign: int | None, for_confounders: Array | None, for_mediators: Array | None = None) -> StackedRows:
        """Each unit in an arm or in its own, with some donors' values in place of its own."""
        data, regressors = self.stage.rows.data, self.stage.regressors
        changes: dict[Column, Any] = {} if sign is None else {regressors.treatments[0]: self.levels[sign]}
        for names, donor in ((self.confounders, for_confounders), (self.mediators, for_mediators)):
            changes |= {} if donor is None else {name: data[name].array.take(donor) for name in names}
        return regressors.observed_rows(with_values(data[regressors.columns], changes))

    def _mean_g(self, g: Fitted, sign: int, draws_confounders: bool, mediators_of: int | None = None) -> Array:
        """Over the draws, in one arm."""
        total = np.zeros(self.stage.n)
        for draw in range(DRAWS):
            for_confounders = self.for_confounders[sign][draw] if draws_confounders else None
            for_mediators = None if mediators_of is None else self.for_mediators[mediators_of][draw]
            total += held_out_values(g.model, self._rows(sign, for_confounders, for_mediators), self.folds)
        return total / DRAWS

    def averaged(self, stage: Stage, g: Fitted) -> Stage:
        """A stage whose m(g) is its own, with Z drawn anew in each arm. The change stands in its offset."""
        arm_weights = np.bincount(stage.arm, stage.point_weights) / stage.n
        own_arm, treatment = stage.arm[stage.rows.is_observed], stage.rows.data[stage.regressors.treatments[0]]
        drawn = np.zeros(stage.n)
        for sign, level in self.levels.items():
            if weight := arm_weights[own_arm[(treatment == level).to_numpy(bool).argmax()]]:
                drawn += weight * self._mean_g(g, sign, draws_confounders=True)
        return replace(stage, terms=replace(stage.terms, offset=drawn - stage.m(g.held_out)))

    def correction(self, part: str, reference: int, own: Mapping[int, Array], g: Fitted) -> Correction:
        """For the donors' law of Z: each unit's own Z against the drawn ones. ``own`` is its weight in each arm."""
        treatment = self.stage.rows.data[self.stage.regressors.treatments[0]]

        def surprise(sign: int, mediators_of: int) -> Array:
            return self._mean_g(g, sign, False, mediators_of) - self._mean_g(g, sign, True, mediators_of)

        clever_covariate, residual = np.zeros((2, self.stage.n))
        for sign in (1, -1) if part == "direct" else (-reference,):
            inside = (treatment == self.levels[sign]).to_numpy(bool)
            values = surprise(sign, reference) if part == "direct" else surprise(sign, sign) - surprise(sign, reference)
            clever_covariate += inside * sign * own[sign]
            residual += inside * values
        return Correction(clever_covariate, residual)

    def _learned_ratio(self, is_treated: Array, weights: Array, learners: Separate, folds: Folds) -> Array:
        """The odds that a row has a donor's Z, and not its own."""
        stage, n = self.stage, self.stage.n
        donor = np.where(is_treated, self.for_confounders[1][0], self.for_confounders[-1][0])
        unit, is_drawn = np.tile(np.arange(n), 2), np.repeat([0.0, 1.0], n)
        table = stage.rows.data[stage.regressors.columns].iloc[unit]
        drawn = {name: stage.rows.data[name].array.take(np.r_[np.arange(n), donor]) for name in self.confounders}
        rows = stage.regressors.observed_rows(with_values(table.reset_index(drop=True), drawn))
        both = Stage(rows, stage.regressors, np.zeros(2 * n), np.ones(2 * n, bool), stage.treatment, Terms([]))
        model = learners.regression.cross_fit(
            OutcomeRegression.of(both, weights[unit], is_drawn), folds.among(unit)
        ).model
        chance = np.clip(held_out_values(model, stage.rows, folds), 1 / (1 + MAX_RATIO), MAX_RATIO / (1 + MAX_RATIO))
        return chance / (1 - chance)


def _directions(stage: Stage, names: Sequence[Column]) -> Array:
    """Some columns as they are encoded or, if that makes many, their first principal components."""
    X = np.hstack([stage.rows.observed.X[:, stage.regressors.encoder.slices[name]] for name in names])
    if X.shape[1] <= MAX_DIRECTIONS:
        return X
    U = standardised(X)
    return U @ np.linalg.svd(U, full_matrices=False)[2][:MAX_DIRECTIONS].T


def _drawn(predicted: Array, is_donor: Array, rng: np.random.Generator) -> Array:
    """Draws by units. No unit is its own donor."""
    position = standardised(predicted, drop=False) + JITTER * rng.normal(size=predicted.shape)
    donors = np.flatnonzero(is_donor)
    count = min(NEIGHBOURS, max(len(donors) // 5, 2))
    nearest = donors[KDTree(position[donors]).query(position, count + 1)[1]]
    others = np.where(is_donor[:, None], nearest[:, 1:], nearest[:, :-1])
    return rng.permuted(others, axis=1)[:, np.arange(DRAWS) % count].T
