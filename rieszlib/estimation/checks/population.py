"""Positivity for transport: the study must hold rows like those of the target population."""

from typing import NamedTuple

import numpy as np

from rieszlib._types import Array
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.stages import Stage
from rieszlib.data.scaling import standardised
from rieszlib.estimation.checks.limits import MAX_CHECKED_COLUMNS, NO_OVERLAP, subsample
from rieszlib.estimation.checks.positivity import EVIDENT_UNITS, MIN_ROWS_TO_SEPARATE, SAMPLE, a_plane_separates

NOTED_SHARE = 0.02  # of the target, beyond the study: more than the tails account for
REFUSED_SHARE = 0.15  # past it, the regression's guess for those rows could move the answer unseen


class Beyond(NamedTuple):
    """The covariate in which most of a target lies outside a study's range."""

    name: str
    share: float


def furthest_beyond(stage: Stage, weights: Array, cluster: Array) -> Beyond | None:
    """None, if no covariate has more of the target there than chance would put."""
    population = stage.population
    assert population is not None
    columns = np.flatnonzero(~stage.regressors.is_treatment)
    if not len(columns):
        return None
    X = stage.rows.observed.X[:, columns]
    study, target = X[population.in_study], X[population.in_target]
    is_beyond = (target < study.min(0)) | (target > study.max(0))
    shares = np.average(is_beyond, axis=0, weights=weights[population.in_target])
    j = shares.argmax()
    n_units = min(len(np.unique(cluster[sample])) for sample in (population.in_study, population.in_target))
    if shares[j] < NOTED_SHARE or shares[j] * n_units < EVIDENT_UNITS:
        return None
    return Beyond(stage.regressors.names[columns[j]], float(shares[j]))


def are_separated(stage: Stage, whole: Folds) -> bool:
    """Whether the covariates together tell the target from the study."""
    population = stage.population
    assert population is not None
    only_target = np.flatnonzero(population.in_target & ~population.in_study)
    study = np.flatnonzero(population.in_study)
    n_units = min(len(np.unique(whole.cluster[sample])) for sample in (only_target, study))
    if n_units < MIN_ROWS_TO_SEPARATE or len(stage.regressors.names) > MAX_CHECKED_COLUMNS:
        return False
    both = np.r_[subsample(study, SAMPLE), subsample(only_target, SAMPLE)]
    X = standardised(stage.rows.observed.X[both][:, ~stage.regressors.is_treatment])
    return a_plane_separates(X, ~population.in_study[both], whole.deal(2)[both] == 0)


def require_population_overlap(stage: Stage, weights: Array, whole: Folds) -> list[str]:
    """With a note, if a small part of the target lies beyond the study."""
    notes = []
    if beyond := furthest_beyond(stage, weights, whole.cluster):
        finding = f"{beyond.share:.0%} of the target has values of {beyond.name!r} beyond all of the study's."
        if beyond.share > REFUSED_SHARE:
            raise ValueError(f"{finding} {NO_OVERLAP} Narrow the population to the study's range.")
        notes.append(f"{finding} For them the estimate rests on the regression alone.")
    if are_separated(stage, whole):
        raise ValueError(f"The covariates together tell the target population from the study. {NO_OVERLAP}")
    return notes
