"""The regression of a fit's scores on its covariates: the DR-learner (Kennedy 2023).

The score Γ has E[Γ | X] = τ(X) · E[share | X], and errors in g and α enter that only as their product.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column, HoldsFunctions
from rieszlib.core.nuisances import Fitted, Model, OutcomeRegression
from rieszlib.core.regressors import Regressors
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.core.stages import Stage
from rieszlib.core.workers import Workers
from rieszlib.data.table import as_table
from rieszlib.estimands import ATE, RiskRatio, Terms
from rieszlib.inference.fit import Fit
from rieszlib.inference.groups import covariates_named
from rieszlib.inference.risks import Measure
from rieszlib.inference.scores import WITH_STANDARD_ERROR
from rieszlib.inference.stage_fit import FoldModels
from rieszlib.learners.base import Learner
from rieszlib.learners.defaults import RieszStack, members_for_scores
from rieszlib.learners.external.choosing import regression_learner
from rieszlib.learners.linear.solving import nonnegative_minimum

N_FOLDS = 5
MIN_UNITS = 50
LEAST_SHARE = 0.05  # of the mean share: where a unit's expected one is less, its score says next to nothing
SCEPTICISM = 0.5  # standard errors of held-out gain, which a candidate must show before it gets any weight
MAX_STRETCH = 1.5  # of the candidates together: enough to undo their shrinkage


@dataclass(frozen=True, eq=False)
class EffectModel(HoldsFunctions):
    """τ(x): an intercept and a weighted sum of candidates, each the mean of its folds' fits."""

    regressors: Regressors
    candidates: Sequence[Model]
    weights: Array
    intercept: float
    n_folds: int

    def __call__(self, table: Any) -> Array:
        rows = self.regressors.observed_rows(as_table(table))
        effects = np.full(len(rows), self.intercept)
        for weight, model in zip(self.weights, self.candidates, strict=True):
            if weight:
                effects += weight * model(rows, range(self.n_folds)).mean(axis=1)
        return effects


@dataclass(frozen=True, eq=False)
class PlugIn:
    """g(treated, x) − g(control, x), as a model on rows of the covariates."""

    models: FoldModels
    contrast: ATE

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        def at(level: Any) -> Array:
            table = rows.data.copy(deep=False)
            table[self.contrast.treatment] = level
            return self.models.g(self.models.regressors.observed_rows(table), range(self.models.n_folds))

        return at(self.contrast.treated) - at(self.contrast.control)


@dataclass(frozen=True, eq=False)
class ScoreRegression:
    fit: Fit  # of a difference, where the user's was of a ratio of risks
    table: pd.DataFrame  # the covariates that the effect may vary with
    learner: Any
    seed: int
    n_jobs: int

    @classmethod
    def of(cls, fit: Fit, columns: Column | Sequence[Column] | None, learner: Any, what: str) -> Self:
        if fit.method not in WITH_STANDARD_ERROR:
            raise ValueError(
                f"{what} needs doubly robust scores, which the {fit.method} estimator lacks. Use one-step."
            )
        table = fit.sample.covariates
        if columns is not None:
            table = covariates_named(fit.sample, [columns] if isinstance(columns, str | int) else list(columns), what)
        if not table.shape[1]:
            raise ValueError(f"{what} needs at least one covariate for the effect to vary with.")
        if (count := fit.sample.sampling.units.max() + 1) < MIN_UNITS // (4 if fit.sample.sampling.n_clusters else 1):
            raise ValueError(
                f"{what} needs more than {count} independent units, to learn from some and check on others."
            )
        if isinstance(fit.estimand, RiskRatio):
            title = fit.title.replace(str(fit.estimand), str(fit.estimand.difference))
            fit = replace(fit, title=title, measure=Measure.DIFFERENCE)
        settings = CrossFitting.of(N_FOLDS, 1, False, fit.call.keywords["random_state"], fit.call.keywords["n_jobs"])
        return cls(fit, table, learner, settings.seed, settings.workers.n_jobs)

    @property
    def whole(self) -> Folds:
        """One fold of everyone, from which the others are cut."""
        strata = np.sign(self.fit.repeats[0].outcome_weights)
        return self.fit.sample.sampling.one_fold(strata, self.seed, Workers(self.n_jobs))

    @cached_property
    def regressors(self) -> Regressors:
        return Regressors.of(self.table, list(self.table), Terms([]))

    def _mean_over_repeats(self, method: str) -> tuple[Array, Array]:
        """The score, and what divides it."""
        scores = np.mean([each.by_method[method] for each in self.fit.repeats], axis=0)
        return scores, np.mean([each.divisor(method) for each in self.fit.repeats], axis=0)

    def model(self, among: Array | None = None) -> EffectModel:
        """From all the units; or from some, and then without g, which has seen the others' outcomes."""
        units = np.ones(len(self.table), bool) if among is None else among
        whole = self.whole.among(units)
        folds = whole.labelled(whole.deal(min(N_FOLDS, whole.cluster.max() + 1), salt=1))
        stage = Stage.build(self.table[units], self.regressors, Terms([]), np.ones(units.sum(), bool))
        with whole.workers.running():
            regression = self._regression(stage, units, folds)
            if self.learner is not None:
                own = regression_learner(self.learner).cross_fit(regression, folds)
                return EffectModel(self.regressors, [own.model], np.ones(1), 0.0, len(folds))
            fits: list[Fitted] = folds.map(lambda each: each.cross_fit(regression, folds), members_for_scores())
        models, held_out = [each.model for each in fits], [each.held_out for each in fits]
        if among is None and (plug_in := self._plug_in()):
            models.append(plug_in)
            held_out.append(self._mean_over_repeats("plug-in")[0])
        return EffectModel(self.regressors, models, *_blend(regression, np.array(held_out)), len(folds))

    def _regression(self, stage: Stage, units: Array, folds: Folds) -> OutcomeRegression:
        """Of a pseudo-outcome whose mean is τ(X), weighted by its precision."""
        score, divisor = (each[units] for each in self._mean_over_repeats("one-step"))
        weights = self.fit.sample.sampling.among(units).weights
        precision, expected = np.ones(len(score)), divisor
        theta = (weights @ score) / (weights @ divisor)
        if np.ptp(divisor):
            learner: Learner = RieszStack()
            expected = learner.cross_fit(OutcomeRegression.of(stage, weights, divisor), folds).held_out
            mean = np.average(divisor, weights=weights)
            expected = mean * np.maximum(expected / mean, LEAST_SHARE)
            precision = expected**2

        comparison = self.fit.comparison
        # Weights that read other covariates would change what is averaged.
        if self._has_every_covariate and comparison and comparison.chance is not None:
            chance = np.nan_to_num(comparison.chance[units], nan=0.5)
            precision = chance * (1 - chance) * (precision if self.fit.is_ratio else 1)
        weights = weights * precision
        return OutcomeRegression.of(stage, weights / weights.mean(), theta + (score - theta * divisor) / expected)

    @property
    def _has_every_covariate(self) -> bool:
        return self.table.shape[1] == self.fit.sample.covariates.shape[1]

    def _plug_in(self) -> PlugIn | None:
        """For an ATE over everyone, whose g can predict for new rows."""
        estimand, stages = self.fit.estimand, self.fit.stages
        contrast = estimand.difference if isinstance(estimand, RiskRatio) else estimand
        is_for_everyone = isinstance(contrast, ATE) and not np.ptp(self.fit.repeats[0].share)
        if not (is_for_everyone and self._has_every_covariate and len(stages) == 1 and stages[0].models):
            return None
        assert isinstance(contrast, ATE)
        return PlugIn(stages[0].models, contrast)


def _blend(regression: OutcomeRegression, held_out: Array) -> tuple[Array, float]:
    """Non-negative least squares, with an intercept. Scores are noisy, so it leans toward a constant effect."""
    share = regression.weights / regression.weights.sum()
    means, mean_effect = held_out @ share, regression.outcome @ share
    centred = held_out - means[:, None]
    products = centred * share * (regression.outcome - mean_effect)
    evidence = products.sum(axis=1) - SCEPTICISM * np.linalg.norm(products, axis=1)
    hessian = (centred * share) @ centred.T
    weights = nonnegative_minimum(hessian + 1e-9 * np.trace(hessian) * np.eye(len(hessian)), evidence)
    weights /= max(weights.sum() / MAX_STRETCH, 1)
    return weights, float(mean_effect - weights @ means)
