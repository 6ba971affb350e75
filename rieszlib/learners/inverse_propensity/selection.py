"""The odds that carry a study to a target population: P(in the target | x) / P(in the study | x)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.external.choosing import regression_learner

MIN_GROUP_SIZE = 4  # keeps the floor of a tiny group finite


def floor_for_chance(share: Array | float, size: Array | int) -> Array:
    """For a group with m rows, its share over √m·log(m)/2: no weight is then more than that many average ones."""
    size = np.maximum(size, MIN_GROUP_SIZE)
    return share / (np.sqrt(size) * np.log(size) / 2)


@dataclass(frozen=True, eq=False)
class SelectionOdds:
    """Both chances are among the units of either sample. One with no model is certain."""

    of_target: Model | None
    of_study: Model | None
    are_disjoint: bool  # then the study's chance is what the target's leaves
    floor: float  # for the study's chance
    is_treatment: Array

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        covariates = rows.without_treatment(self.is_treatment)
        certain = np.ones((len(rows), len(which)))
        target = self.of_target(covariates, which) if self.of_target else certain
        return self.odds(target, self.of_study(covariates, which) if self.of_study else certain)

    def odds(self, target: Array, study: Array) -> Array:
        target = np.clip(target, 0, 1)
        return target / np.clip(1 - target if self.are_disjoint else study, self.floor, 1)


def selection_odds(nuisance: Nuisance, folds: Folds, classifier: Any, clip: float | None) -> Fitted:
    stage, population = nuisance.stage, nuisance.stage.population
    assert population is not None
    in_either = population.in_target | population.in_study
    covariates = stage.without_treatment(in_either)

    def chance_of(event: Array) -> tuple[Model | None, Array]:
        if event[in_either].all():
            return None, np.ones(stage.n)
        regression = OutcomeRegression.of(covariates, nuisance.weights, event.astype(float))
        fitted = regression_learner(classifier).cross_fit(regression, folds)
        return fitted.model, fitted.held_out

    are_disjoint = not np.any(population.in_target & population.in_study)
    target_model, target = chance_of(population.in_target)
    study_model, study = (None, 1 - target) if are_disjoint else chance_of(population.in_study)
    share = nuisance.weights @ population.in_study / (nuisance.weights @ in_either)
    floor = float(floor_for_chance(share, population.in_study.sum())) if clip is None else clip
    model = SelectionOdds(target_model, study_model, are_disjoint, floor, stage.regressors.is_treatment)
    return Fitted(nuisance, model, model.odds(target, study)[stage.rows.unit])
