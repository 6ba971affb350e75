"""The representer of giving everyone a dose at random from the observed ones: p(A) / p(A | X).

Learning it directly means learning how the dose interacts with every covariate. It is far easier to predict the dose,
so by default its normal score is taken as a learned mean, plus a learned spread times noise of any one shape.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.defaults import RieszStack
from rieszlib.learners.external.adapter import Adapter
from rieszlib.learners.inverse_propensity.selection import floor_for_chance
from rieszlib.learners.linear.learner import RieszLinear

GRID = np.linspace(-8, 8, 321)  # of standardised noise, and of normal scores
MIXED_UNITS = 1_000  # whose densities are averaged, for the marginal one
SPREAD_LIMITS = (0.5, 2.0)  # of a unit's over the mean: its learned extremes would give extreme weights


class InverseDensity(Adapter):
    """``model`` learns the dose's mean, and the chance of an outcome."""

    def _train(self, nuisance: Any, folds: Folds) -> Fitted:
        assert isinstance(nuisance, Representer)
        stage, weights, rows = nuisance.stage, nuisance.weights, nuisance.rows
        covariates, rng = stage.without_treatment(np.ones(stage.n, bool)), np.random.default_rng(folds.seed)
        score = _normal_scores(rows.dose, rng)
        own = score[rows.is_observed]

        def regress(learner: Any, values: Array, given: Any = covariates) -> Array:
            return learner.cross_fit(OutcomeRegression.of(given, weights, values), folds).held_out

        mean = regress(self.model, own)
        spread = regress(RieszLinear(), np.abs(own - mean))
        spread = np.clip(spread / spread.mean(), *SPREAD_LIMITS) * np.std(own - mean)
        density = _density((own - mean) / spread, weights)

        def conditional(scores: Array, units: Array) -> Array:
            return np.interp((scores - mean[units]) / spread[units], GRID, density) / spread[units]

        mixed = rng.permutation(stage.n)[:MIXED_UNITS]
        marginal = np.average(conditional(GRID[:, None], mixed), axis=1, weights=weights[mixed])
        ratio = conditional(score, rows.unit) / np.interp(score, GRID, marginal)
        if not stage.has_outcome.all():
            everyone = replace(stage, has_outcome=np.ones(stage.n, bool))
            ratio *= regress(self.model, stage.has_outcome.astype(float), everyone)
        floor = floor_for_chance(stage.has_outcome.mean(), int(stage.has_outcome.sum()))
        return Fitted.of_values(nuisance, 1 / np.maximum(ratio, floor))


def default_learner() -> InverseDensity:
    return InverseDensity(RieszStack())


def _normal_scores(doses: Array, rng: np.random.Generator) -> Array:
    """Ties fall at random, so that a heap is spread over its own range of scores."""
    ranks = np.empty(len(doses))
    ranks[np.lexsort([rng.random(len(doses)), doses])] = np.arange(len(doses)) + 0.5
    return ndtri(ranks / len(doses))


def _density(noise: Array, weights: Array) -> Array:
    """On the grid, by a kernel with the normal reference bandwidth. It is shrunk to keep the noise's own variance."""
    step, bandwidth = GRID[1] - GRID[0], len(noise) ** -0.2
    position = np.rint((np.clip(noise / np.hypot(1, bandwidth), GRID[0], GRID[-1]) - GRID[0]) / step).astype(int)
    counts = np.bincount(position, weights, len(GRID)) / (weights.sum() * step)
    return np.maximum(gaussian_filter1d(counts, bandwidth / np.hypot(1, bandwidth) / step, truncate=8), 1e-12)
