"""Interventional effects, where the treatment affects a confounder Z of the mediators M.

Their target draws Z and M apart, each given the treatment and the covariates. A draw is the value of a donor: a unit of
that arm whose predicted values are about the same. The score corrects for the error in the donors' law of each, so only
the product of the two errors is left (Díaz, Hejazi, Rudolph and van der Laan 2021).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from rieszlib._types import Array, Column
from rieszlib.core.nuisances import Fitted, OutcomeRegression, held_out_values
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.score import Correction
from rieszlib.core.stages import Stage
from rieszlib.data.scaling import standardised
from rieszlib.data.table import with_values
from rieszlib.estimands import Terms
from rieszlib.estimation.mechanisms.stages import SIGNS, Mechanism, in_arm, signs
from rieszlib.estimation.routes import Separate

DRAWS = 12  # for each unit: their noise adds a twelfth to the variance of its part of the score
NEIGHBOURS = 60  # among which they are drawn, so that no donor serves all the units near it
MAX_DIRECTIONS = 3  # of Z or of M, that donors are matched on
MAX_RATIO = 20.0
JITTER = 1e-3  # standard deviations, to break ties

type Donors = dict[int, Array]  # by the arm's sign: draws by units


@dataclass(frozen=True, eq=False)
class Intermediates:
    mechanism: Mechanism
    for_confounders: Donors
    for_mediators: Donors
    folds: Folds
    ratio: Array  # p(Z | A, X) / p(Z | A, M, X), on stage 2's stacked rows

    @classmethod
    def fitted(cls, mechanism: Mechanism, learners: Separate, split: Split) -> Self:
        first, rng = mechanism.of_covariates, np.random.default_rng(split.for_g.seed)

        def predicted(values: Array) -> Array:
            regression = OutcomeRegression.of(first, mechanism.inputs.sampling.weights, values)
            return learners.regression.cross_fit(regression, split.for_g).held_out

        def donors(names: Sequence[Column]) -> Donors:
            fits = [predicted(values) for values in _directions(mechanism.of_outcome, names).T]
            in_each = {sign: np.column_stack([in_arm(first, each, sign) for each in fits]) for sign in SIGNS}
            return {sign: _drawn(in_each[sign], mechanism.members(sign), rng) for sign in SIGNS}

        for_confounders, for_mediators = donors(mechanism.intermediates), donors(mechanism.mediators)
        ratio = _learned_ratio(mechanism, for_confounders, learners, split.for_alpha)
        return cls(mechanism, for_confounders, for_mediators, split.for_g, ratio)

    def averaged(self, stage: Stage, g: Fitted) -> Stage:
        """A stage whose m(g) is its own, with Z drawn anew in each arm. The change stands in its offset."""
        arm_signs = signs(self.mechanism.of_outcome)
        weights = {sign: stage.point_weights[arm_signs == sign].sum() / stage.n for sign in SIGNS}
        drawn = sum(weight * self._mean_g(g, sign, True) for sign, weight in weights.items() if weight)
        return replace(stage, terms=replace(stage.terms, offset=drawn - stage.m(g.held_out)))

    def correction(self, is_direct: bool, own: Mapping[int, Array], g: Fitted) -> Correction:
        """For the donors' law of Z: each unit's own Z against the drawn ones. ``own`` is its weight in each arm."""
        reference = self.mechanism.reference

        def surprise(sign: int, mediators_of: int) -> Array:
            return self._mean_g(g, sign, False, mediators_of) - self._mean_g(g, sign, True, mediators_of)

        clever_covariate, residual = np.zeros((2, len(own[reference])))
        for sign in SIGNS if is_direct else (-reference,):
            inside = self.mechanism.members(sign)
            values = surprise(sign, reference) if is_direct else surprise(sign, sign) - surprise(sign, reference)
            clever_covariate += inside * sign * own[sign]
            residual += inside * values
        return Correction(clever_covariate, residual)

    def _mean_g(self, g: Fitted, sign: int, draws_confounders: bool, mediators_of: int | None = None) -> Array:
        """For each unit in one arm, over the draws of some donors' values in place of its own."""
        mechanism, stage = self.mechanism, self.mechanism.of_outcome
        data, total = stage.rows.data[stage.regressors.columns], np.zeros(stage.n)
        for draw in range(DRAWS):
            changes = {mechanism.contrast.treatment: mechanism.level(sign)}
            if draws_confounders:
                changes |= _values_of(data, mechanism.intermediates, self.for_confounders[sign][draw])
            if mediators_of is not None:
                changes |= _values_of(data, mechanism.mediators, self.for_mediators[mediators_of][draw])
            total += held_out_values(g.model, stage.regressors.observed_rows(with_values(data, changes)), self.folds)
        return total / DRAWS


def _values_of(data: pd.DataFrame, names: Sequence[Column], units: Array) -> dict[Column, Any]:
    return {name: data[name].array.take(units) for name in names}


def _learned_ratio(mechanism: Mechanism, donors: Donors, learners: Separate, folds: Folds) -> Array:
    """The odds that a row has a donor's Z, and not its own."""
    stage, n = mechanism.of_outcome, mechanism.of_outcome.n
    data, donor = stage.rows.data[stage.regressors.columns], np.where(mechanism.members(1), donors[1][0], donors[-1][0])
    unit, is_drawn = np.tile(np.arange(n), 2), np.repeat([0.0, 1.0], n)
    confounders = _values_of(data, mechanism.intermediates, np.r_[np.arange(n), donor])
    rows = stage.regressors.observed_rows(with_values(data.iloc[unit].reset_index(drop=True), confounders))

    in_an_arm = mechanism.members(1) | mechanism.members(-1)
    both = Stage(rows, stage.regressors, np.zeros(2 * n), in_an_arm[unit], stage.treatment, Terms([]))
    regression = OutcomeRegression.of(both, mechanism.inputs.sampling.weights[unit], is_drawn)
    chance = held_out_values(learners.regression.cross_fit(regression, folds.among(unit)).model, stage.rows, folds)
    chance = np.clip(chance, 1 / (1 + MAX_RATIO), MAX_RATIO / (1 + MAX_RATIO))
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
