"""One split's structural score, H − H_θ Λ(x)⁻¹ ℓ_θ.

The loss is linear in y, so ℓ_θ = −v·(y − g). The correction is then the usual α·(y − g), with α = H_θ Λ⁻¹ v.
"""

from dataclasses import dataclass, replace

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.score import score
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.checks.separation import refuse_separation
from rieszlib.estimation.estimators import events_in, shrinkage_of
from rieszlib.inference.scores import Scores, Squares
from rieszlib.inference.stage_fit import StageFit
from rieszlib.learners.errors import Diverged
from rieszlib.structural_models.nuisances import NuisanceFitter, Nuisances

SINGULAR = 1e-10  # times the mean Hessian
ILL_CONDITIONED = 1_000.0  # a condition number at which the correction is mostly noise
NOTED_SHARE = 0.05  # of the rows, with such a Λ


@dataclass(frozen=True, eq=False)
class StructuralRoute:
    analysis: Analysis
    fitter: NuisanceFitter

    def __call__(self, split: Split) -> Repeat:
        target, stage = self.analysis.target, self.fitter.stage
        calculus, t = self.fitter.networks.calculus, self.fitter.networks.t
        representer = Representer.first(stage, target.weights)

        found = self.fitter.fit(split.for_g)
        inverse, conditions = self._invert(found)
        plug_in = calculus.H(t, found.theta)[0]
        g = calculus.mean(self.fitter.doses, found.theta[stage.rows.unit])
        alpha = self._representer(found.theta, inverse, found.slope)
        if not all(np.isfinite(each).all() for each in (plug_in, g, alpha)):
            raise Diverged("The structural score is not finite in some rows. Check the family against the outcome.")

        # Overlap is judged on the effect on the mean, whatever the target.
        effect_on_mean, its_slope = replace(calculus, target="ame").H(t, found.theta)
        is_on_mean = np.allclose(plug_in, effect_on_mean, 1e-9, 0)
        alpha_of_mean = alpha if is_on_mean else self._representer(found.theta, inverse, its_slope)
        if calculus.binary and self.fitter.hessian in ("propensity", "learned"):
            refuse_separation(representer, alpha_of_mean)

        # On another scale, the levels of fixed effects enter through their means alone.
        absorber = self.analysis.absorbers[stage] if is_on_mean else None
        if absorber is not None:
            alpha = alpha_of_mean = absorber.balanced(representer, alpha)
            g = absorber.with_effects(OutcomeRegression.of(stage, target.weights, target.outcome), g)

        one_step = replace(score(target, [g], [alpha]), plug_in=plug_in)
        (correction,) = one_step.corrections
        m_alpha = stage.m(alpha) if is_on_mean and calculus.binary else correction.clever_covariate**2
        events = events_in(target)
        scores = Scores(
            by_method={"plug-in": plug_in, "one-step": one_step.value},
            share=np.ones(stage.n),
            corrections=one_step.corrections,
            squares=Squares.of(correction, m_alpha),
            shrinkage=0.0 if absorber is None else shrinkage_of(correction, absorber),
            events=events and replace(events, skewed=is_on_mean),
        )
        notes = [*found.notes]
        if (share := np.mean(conditions > ILL_CONDITIONED)) > NOTED_SHARE:
            notes.append(f"Λ(x) is near singular in {share:.0%} of the rows: the treatment or outcome hardly varies.")
        fact = (
            f"Λ {found.source}, with condition numbers of {np.median(conditions):.3g} at the median and "
            f"{conditions.max():.3g} at most"
        )
        diagnosed = Fitted.of_values(representer, alpha_of_mean)
        return Repeat(scores, [StageFit.of_values(stage, g, alpha)], diagnosed, notes, found.history, [fact])

    def _representer(self, theta: Array, inverse: Array, slope: Array) -> Array:
        """H_θ Λ⁻¹ v, on the stacked rows."""
        unit = self.fitter.stage.rows.unit
        v = self.fitter.networks.calculus.per_residual(self.fitter.doses, theta[unit])
        return np.sum(np.einsum("nij,nj->ni", inverse, slope)[unit] * v, axis=1)

    def _invert(self, found: Nuisances) -> tuple[Array, Array]:
        """Λ⁻¹ and its condition numbers, in the coordinates in which the mean Hessian is the identity."""
        whiten = np.linalg.inv(np.linalg.cholesky(self.fitter.mean_hessian(found.theta)))
        spectrum, vectors = np.linalg.eigh(whiten @ found.Lambda @ whiten.T)
        if callable(self.fitter.hessian) and (singular := int(np.sum(spectrum[:, 0] <= SINGULAR * spectrum[:, -1]))):
            raise ValueError(f"hessian is singular in {singular} rows. It must be positive definite.")
        # An estimated Λ vanishes only where the outcome is certain, and the correction with it.
        spectrum = np.maximum(spectrum, SINGULAR)
        vectors = whiten.T @ vectors
        return vectors / spectrum[:, None, :] @ vectors.mT, spectrum[:, -1] / spectrum[:, 0]
