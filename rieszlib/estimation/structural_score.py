"""One split's structural score, H − H_θ Λ(x)⁻¹ ℓ_θ, and the representer that it implies."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.estimation.absorbing import Absorber
from rieszlib.estimation.analysis import Repeat
from rieszlib.estimation.overlap import check_reach
from rieszlib.folds import Folds
from rieszlib.inference.events import Events
from rieszlib.inference.scores import Scores
from rieszlib.learners.base import Diverged
from rieszlib.learners.propensity import PropensityRiesz
from rieszlib.rows import Rows

if TYPE_CHECKING:
    from rieszlib.networks.structural import StructuralNetworks

SINGULAR = 1e-10  # times the mean Hessian
ILL_CONDITIONED = 1_000.0


@dataclass(frozen=True)
class Nuisances:
    """Held-out values, one a row."""

    theta: Array
    Lambda: Array
    slope: Array  # E[H_θ | x]
    history: pd.DataFrame | None
    notes: list[str]
    source: str  # of Λ


@dataclass(frozen=True)
class StructuralRoute:
    networks: StructuralNetworks
    rows: Rows
    absorber: Absorber
    doses: Array  # at the sites
    hessian: Any
    classifier: Any
    parameters: Any

    def __call__(self, folds: Folds, _: Folds) -> Repeat:
        rows, calculus, t, y = self.rows, self.networks.calculus, self.networks.t, self.networks.y
        found = self._nuisances(folds)
        theta, unit = found.theta, rows.sites.unit
        inverse, conditions = self._invert(found.Lambda, self._mean_hessian(theta))
        per_residual = calculus.per_residual(self.doses, theta[unit])

        def representer(slope: Array) -> Array:
            return np.sum(np.einsum("nij,nj->ni", inverse, slope)[unit] * per_residual, axis=1)

        value = calculus.H(t, theta)[0]
        correction = -np.einsum("ni,nij,nj->n", found.slope, inverse, calculus.loss(y, t, theta, 1)[1])
        numerators = {"plug-in": value, "one-step": value + correction * rows.observed}
        if not np.isfinite(numerators["one-step"]).all():
            raise Diverged("The structural score is not finite in some rows. Check the family against the outcome.")

        # Overlap is judged on the effect on the mean, whatever the target.
        on_mean, its_slope = replace(calculus, target="ame").H(t, theta)
        alpha, is_on_mean = representer(found.slope), np.allclose(value, on_mean, 1e-9, 0)
        effect = alpha if is_on_mean else representer(its_slope)
        estimated = calculus.binary and self.hessian in ("propensity", "learned")
        widening, notes = check_reach(rows, effect) if estimated else (1.0, [])
        if (share := np.mean(conditions > ILL_CONDITIONED)) > 0.05:
            notes.append(f"Λ(x) is near singular in {share:.0%} of the rows: the treatment or outcome hardly varies.")

        g = calculus.mean(self.doses, theta[unit])
        if self.absorber.absorbed and is_on_mean:  # on another scale, the levels enter through their means alone
            alpha = effect = self.absorber.balanced(alpha)
            g = self.absorber.with_effects(rows.regression(y), g)
            numerators["one-step"] = value + alpha[: rows.n] * (y - g[: rows.n]) * rows.observed
        weight, residual = alpha[: rows.n] * rows.observed, (y - g[: rows.n]) * rows.observed
        m_alpha = rows.m(alpha) if is_on_mean and calculus.binary else weight**2
        events = Events.in_outcome(np.where(rows.observed, y, np.nan))
        if events and not is_on_mean:
            events = replace(events, skewed=False)
        unseen = (widening - 1) * weight * residual + is_on_mean * weight * self.absorber.shrinkage(residual)
        scores = Scores(numerators, np.ones(rows.n), weight, m_alpha, residual, unseen, events)
        conditioning = (
            f"condition numbers of {np.median(conditions):.3g} at the median and {conditions.max():.3g} at most"
        )
        return Repeat(scores, effect, [*found.notes, *notes], found.history, [f"Λ {found.source}, with {conditioning}"])

    def _nuisances(self, folds: Folds) -> Nuisances:
        rows, networks, calculus = self.rows, self.networks, self.networks.calculus
        units, t, size = np.arange(rows.n), networks.t, calculus.family.n_parameters
        learns = self.hessian == "learned" or (self._slope_varies and not calculus.binary)
        splits = learns and self._hessian_varies and self.parameters is None
        inner = folds.for_tuning(5, refit=False) if folds.in_sample else folds
        for_theta, for_lambda = inner.halves() if splits else (inner, inner)
        if self.parameters is None:
            thetas, history = networks.parameters(for_theta)
        else:
            thetas, history = np.tile(self._known(self.parameters, "parameters", size), (len(inner), 1, 1)), None
        theta, source = folds.pick(thetas, units), "learned" + " on a further split" * splits
        notes: list[str] = []

        # If H_θ varies with the treatment, only its mean given x makes the score orthogonal.
        slope, arms = calculus.H(t, theta)[1], (0 * t, 0 * t + 1)
        if learns:
            Lambda, mean_slope = (folds.pick(each, units) for each in networks.curvature(for_lambda, thetas))
            slope = mean_slope if self._slope_varies else slope
        elif self._slope_varies:
            chances = self._chances(replace(rows, observed=np.ones(rows.n, bool)), folds)[0]
            slope = np.einsum("an,ani->ni", chances, np.array([calculus.H(arm, theta)[1] for arm in arms]))

        if self.hessian == "propensity":
            (chances, notes), source = self._chances(rows, folds), "from the propensity"
            Lambda = np.einsum(
                "an,anij->nij", chances, np.array([calculus.expected_hessian(arm, theta) for arm in arms])
            )
        elif self.hessian == "global":
            Lambda, source = np.tile(self._mean_hessian(theta), (rows.n, 1, 1)), "global"
            notes = ["One Λ serves all rows, so under confounding the interval can cover too rarely."]
        elif callable(self.hessian):
            Lambda, source = self._known(self.hessian, "hessian", size, size), "given"
        return Nuisances(theta, Lambda, slope, history, notes, source)

    def _mean_hessian(self, theta: Array) -> Array:
        return (
            np.tensordot(self.rows.D[: self.rows.n], self.networks.calculus.expected_hessian(self.networks.t, theta), 1)
            / self.rows.n
        )

    def _invert(self, Lambda: Array, typical: Array) -> tuple[Array, Array]:
        """Λ⁻¹ and its condition numbers, in the coordinates in which the mean Hessian is the identity."""
        whiten = np.linalg.inv(np.linalg.cholesky(typical))
        spectrum, vectors = np.linalg.eigh(whiten @ Lambda @ whiten.T)
        if callable(self.hessian) and (singular := int(np.sum(spectrum[:, 0] <= SINGULAR * spectrum[:, -1]))):
            raise ValueError(f"hessian is singular in {singular} rows. It must be positive definite.")
        # An estimated Λ vanishes only where the outcome is certain, and the correction with it.
        spectrum, vectors = np.maximum(spectrum, SINGULAR), whiten.T @ vectors
        return vectors / spectrum[:, None, :] @ vectors.mT, spectrum[:, -1] / spectrum[:, 0]

    @cached_property
    def _probe(self) -> Array:
        t, size = self.networks.t, self.networks.calculus.family.n_parameters
        return np.random.default_rng(0).uniform(0.5, 1, (len(t), size)) / (1 + np.abs(t).max())

    @cached_property
    def _hessian_varies(self) -> bool:
        """Whether the Hessian depends on θ."""
        first, second = (self.networks.calculus.expected_hessian(self.networks.t, self._probe / k) for k in (1, 2))
        return not np.allclose(first, second, 1e-9, 0)

    @cached_property
    def _slope_varies(self) -> bool:
        """Whether H_θ depends on the treatment."""
        t = self.networks.t
        first, second = (self.networks.calculus.H(np.full_like(t, end), self._probe)[1] for end in (t.min(), t.max()))
        return not np.allclose(first, second, 1e-9, 0)

    def _chances(self, rows: Rows, folds: Folds) -> tuple[Array, list[str]]:
        """The chance of each arm with an observed outcome: the inverse of the ATE's weight at that point."""
        weights = PropensityRiesz(classifier=self.classifier).cross_fit(rows, folds)
        chances = np.empty((2, rows.n))
        chances[self.doses.astype(int), rows.sites.unit] = 1 / np.abs(weights.held_out)
        return chances, weights.notes

    def _known(self, function: Any, name: str, *shape: int) -> Array:
        values = np.asarray(function(self.rows.sites.data.copy(deep=False)), float)
        if values.shape != (self.rows.n, *shape) or not np.isfinite(values).all():
            raise ValueError(f"{name} must return finite numbers of shape {(self.rows.n, *shape)}, not {values.shape}.")
        return values
