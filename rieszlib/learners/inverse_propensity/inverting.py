"""Fitting the chances of each arm, and of an observed outcome, and dividing by them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression, Representer
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.stages import Stage, mean_share
from rieszlib.learners.external.adapter import Adapter
from rieszlib.learners.external.choosing import regression_learner
from rieszlib.learners.inverse_propensity.known import KnownPropensity, known_chances
from rieszlib.learners.inverse_propensity.selection import floor_for_chance, selection_odds
from rieszlib.learners.inverse_propensity.transfers import ArmTransfers


@dataclass(frozen=True, eq=False)
class Inverted:
    transfers: ArmTransfers
    propensities: Sequence[Model]  # of each arm; of two arms, the second only
    response: Model | None  # the chance that the outcome is observed
    clip: float  # for every chance
    floors: Array  # for the divisor, by arm

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        covariates = rows.without_treatment(self.transfers.regressors.is_treatment)
        propensities = np.array([model(covariates, which) for model in self.propensities])
        return self.representer(rows, propensities, self.response(rows, which) if self.response else 1.0)[0]

    def representer(self, rows: StackedRows, propensities: Array, response: Array | float) -> tuple[Array, Array]:
        """α for each row and fold, and where a bound changed it. The propensities are arms by rows by folds."""
        p = np.clip(propensities, self.clip, 1 - self.clip)
        is_clipped = np.any(p != propensities, axis=0) | (response < self.clip)
        if len(p) == 1:
            p = np.concatenate([1 - p, p])

        # Measured from a base transfer, so that the propensities need not add up to one.
        transfers = self.transfers(rows).T[:, :, None]
        base = np.median(transfers, axis=0) if len(p) > 2 else transfers[0]
        received = base + ((transfers - base) * p).sum(0)

        chance = p[rows.arm, np.arange(len(rows))] * np.maximum(response, self.clip)
        floor = self.floors[rows.arm, None]
        with np.errstate(divide="ignore"):
            alpha = np.divide(received, np.maximum(chance, floor), out=np.zeros_like(chance), where=received != 0)
        is_other_arm = np.arange(len(p))[:, None] != rows.arm
        receives_from_others = np.any(transfers, axis=0, where=is_other_arm[:, :, None])
        return alpha, is_clipped | ((chance < floor) & receives_from_others)


@dataclass(frozen=True)
class Product:
    models: Sequence[Model]
    factor: float = 1.0

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return self.factor * np.prod([model(rows, which) for model in self.models], axis=0)


def inverse_propensity(
    nuisance: Nuisance, folds: Folds, classifier: Any, clip: float | None = None, known: KnownPropensity | None = None
) -> Fitted:
    """For a target population, it is the study's own representer times the odds of being in the target."""
    stage = nuisance.stage
    if stage.only_transports and isinstance(nuisance, Representer):
        odds, factor = selection_odds(nuisance, folds, classifier, clip), 1 / mean_share(stage, nuisance.weights)
        return Fitted(nuisance, Product([odds.model], factor), factor * odds.held_out)
    if stage.population is None:
        return _within_study(nuisance, np.ones(stage.n, bool), folds, classifier, clip, known)
    alpha = _within_study(nuisance, stage.population.in_study, folds, classifier, clip, known)
    odds = selection_odds(nuisance, folds, classifier, clip)
    return Fitted(nuisance, Product([alpha.model, odds.model]), alpha.held_out * odds.held_out, alpha.notes)


def _within_study(
    nuisance: Nuisance,
    in_study: Array,
    folds: Folds,
    classifier: Any,
    clip: float | None,
    known: KnownPropensity | None,
) -> Fitted:
    stage, rows = nuisance.stage, nuisance.rows
    transfers, n_arms = ArmTransfers.of(nuisance), stage.regressors.n_arms
    modelled_arms = [1] if n_arms == 2 else range(n_arms)

    def chance_of(event: Array, given: Stage) -> Fitted:
        regression = OutcomeRegression.of(given, nuisance.weights, event.astype(float))
        return regression_learner(classifier).cross_fit(regression, folds)

    floors = np.zeros(n_arms)
    if known is None:
        covariates = stage.without_treatment(in_study)
        fits = [chance_of(rows.observed.arm == arm, covariates) for arm in modelled_arms]
        models = [fit.model for fit in fits]
        held_out = np.array([fit.held_out[rows.unit, None] for fit in fits])
        if clip is None:
            floors = _floors(nuisance, in_study)
    else:
        chances, clip = known_chances(known, stage), None
        models = [chances[arm] for arm in modelled_arms]
        held_out = np.array([model(rows, [0]) for model in models])
    response = None
    if not stage.has_outcome[in_study].all():
        response = chance_of(stage.has_outcome, replace(stage, has_outcome=in_study))

    inverted = Inverted(transfers, models, response.model if response else None, clip or 0.0, floors)
    alpha, is_bounded = inverted.representer(rows, held_out, response.held_out[:, None] if response else 1.0)
    notes = []
    if count := int(is_bounded[rows.is_observed][in_study].sum()):
        how = f"clipped to [{clip:g}, {1 - clip:g}]" if clip else "kept away from zero, to bound the weight,"
        notes.append(f"The propensity was {how} in {count:,} of the rows.")
    return Fitted(nuisance, inverted, alpha[:, 0], notes)


def _floors(nuisance: Nuisance, in_study: Array) -> Array:
    stage, n_arms = nuisance.stage, nuisance.stage.regressors.n_arms
    sizes = np.bincount(stage.rows.observed.arm[stage.has_outcome], minlength=n_arms)
    shares = np.bincount(stage.rows.arm, nuisance.D, n_arms) / (nuisance.weights @ in_study)
    return floor_for_chance(shares, sizes)


class InversePropensity(Adapter):
    """`inverse_propensity` with the classifier ``model``, as a member of a stack."""

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        return inverse_propensity(nuisance, folds, self.model)
