"""The nuisances of a structural score: θ(x), Λ(x) = E[ℓ_θθ | x] and E[H_θ | x], each out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.core.nuisances import Representer
from rieszlib.core.sampling.folds import TUNING_FOLDS, Folds
from rieszlib.core.stages import Stage
from rieszlib.learners.propensity import PropensityRiesz
from rieszlib.structural_models.networks import StructuralNetworks


@dataclass(frozen=True, eq=False)
class Nuisances:
    """One value a unit."""

    theta: Array
    Lambda: Array
    slope: Array  # E[H_θ | x]
    source: str  # of Λ
    notes: Sequence[str]
    history: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class NuisanceFitter:
    """The last three fields are `structural`'s arguments."""

    networks: StructuralNetworks
    stage: Stage
    doses: Array  # on the stacked rows
    hessian: Any
    classifier: Any
    parameters: Any

    def fit(self, folds: Folds) -> Nuisances:
        networks, calculus, units = self.networks, self.networks.calculus, np.arange(self.stage.n)
        size = calculus.family.n_parameters
        learns_curvature = self.hessian == "learned" or (self._slope_varies and not calculus.binary)
        # A Hessian that depends on θ must be regressed on rows that did not fit θ.
        splits_again = learns_curvature and self.parameters is None and calculus.hessian_depends_on_theta(networks.t)
        inner = folds.for_tuning(TUNING_FOLDS, refit=False) if folds.in_sample else folds
        for_theta, for_lambda = inner.halves() if splits_again else (inner, inner)

        if self.parameters is None:
            thetas, history = networks.parameters(for_theta)
        else:
            thetas, history = np.tile(self._known("parameters", size), (len(inner), 1, 1)), None
        theta = folds.pick(thetas, units)
        if learns_curvature:
            Lambda, learned_slope = (folds.pick(each, units) for each in networks.curvature(for_lambda, thetas))

        # If H_θ varies with the treatment, only its mean given x makes the score orthogonal.
        if not self._slope_varies:
            slope = calculus.H(networks.t, theta)[1]
        elif learns_curvature:
            slope = learned_slope
        else:
            chances = self._chances(replace(self.stage, has_outcome=np.ones(self.stage.n, bool)), folds)[0]
            slope = np.einsum("an,ani->ni", chances, np.array([calculus.H(arm, theta)[1] for arm in self._arms]))

        notes: Sequence[str] = ()
        if self.hessian == "learned":
            source = "learned on a further split" if splits_again else "learned"
        elif self.hessian == "propensity":
            chances, notes = self._chances(self.stage, folds)
            hessians = np.array([calculus.expected_hessian(arm, theta) for arm in self._arms])
            Lambda, source = np.einsum("an,anij->nij", chances, hessians), "from the propensity"
        elif self.hessian == "global":
            Lambda, source = np.tile(self.mean_hessian(theta), (self.stage.n, 1, 1)), "global"
            notes = ["One Λ serves all rows, so under confounding the interval can cover too rarely."]
        else:
            Lambda, source = self._known("hessian", size, size), "given"
        return Nuisances(theta, Lambda, slope, source, notes, history)

    def mean_hessian(self, theta: Array) -> Array:
        hessians = self.networks.calculus.expected_hessian(self.networks.t, theta)
        return np.tensordot(self.networks.weights * self.stage.has_outcome, hessians, 1) / self.stage.n

    @cached_property
    def _slope_varies(self) -> bool:
        return self.networks.calculus.slope_depends_on_treatment(self.networks.t)

    @property
    def _arms(self) -> tuple[Array, Array]:
        return np.zeros(self.stage.n), np.ones(self.stage.n)

    def _chances(self, stage: Stage, folds: Folds) -> tuple[Array, Sequence[str]]:
        """The chance of each arm with an observed outcome: the inverse of the ATE's weight at that point."""
        representer = Representer.first(stage, self.networks.weights)
        alpha = PropensityRiesz(classifier=self.classifier).cross_fit(representer, folds)
        chances = np.empty((2, stage.n))
        chances[self.doses.astype(int), stage.rows.unit] = 1 / np.abs(alpha.held_out)
        return chances, alpha.notes

    def _known(self, argument: str, *shape: int) -> Array:
        values = np.asarray(getattr(self, argument)(self.stage.rows.data.copy(deep=False)), float)
        expected = (self.stage.n, *shape)
        if values.shape != expected or not np.isfinite(values).all():
            raise ValueError(f"{argument} must return finite numbers of shape {expected}, not {values.shape}.")
        return values
