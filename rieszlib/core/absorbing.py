"""Absorbing the effects of a covariate's levels, as a fixed-effects regression does.

The regression is taken to be f(A, X, level's means) + the level's own effect. Learners see the means in place of the
level (Mundlak 1978; Arkhangelsky and Imbens 2024), so that what they learn carries over to levels held out.
Then α is balanced exactly on the levels' indicators, which removes their effects however few rows each has.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack
from scipy.sparse.linalg import splu

from rieszlib._types import TINY, Array
from rieszlib.core.nuisances import OutcomeRegression, Representer
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.stages import Stage
from rieszlib.data.grouping import crossed, summing, varies_within
from rieszlib.data.scaling import Scaler
from rieszlib.data.table import listing

ROWS_A_TERM = 10  # with fewer spare rows for each covariate, α is balanced on the treatment alone
RIDGE = 1e-10  # keeps two covariates' levels solvable, whose indicators have the same sum
NO_VARIANCE = 1e-7  # of a standardised column's: a direction with less is left out
WHOLE_LEVEL = 1 - 1e-9  # a unit with this leverage is all of its level


def solve_gram(gram: Array, right: Array, count: float) -> Array:
    """For standardised columns of ``count`` rows, leaving out the directions in which they do not vary."""
    tolerance = NO_VARIANCE * count / max(np.trace(gram), TINY)
    return np.linalg.pinv(gram, hermitian=True, rtol=tolerance) @ right


class Absorber:
    """Least squares on the indicators of a stage's fixed effects. If it has none, this changes nothing."""

    def __init__(self, stage: Stage, sampling: Sampling) -> None:
        self.stage = stage
        self.sampling = sampling
        if stage.fixed_effects:
            self.D = Representer.first(stage, sampling.weights).D
            of_units = csr_array(hstack([summing(effects.level).T for effects in stage.fixed_effects]))
            of_rows = of_units[stage.rows.unit]
            self.indicators = of_rows[:, np.flatnonzero(self.D @ of_rows)]  # of the levels with an outcome
            gram = self.indicators.T @ diags_array(self.D) @ self.indicators
            steadied = gram + RIDGE * diags_array(gram.diagonal())
            self._factors = splu(steadied.tocsc(), permc_spec="MMD_AT_PLUS_A")

    def balanced(self, representer: Representer, alpha: Array) -> Array:
        """The nearest α with Σ Dαf = Σ Cf, for f each indicator and each of the linear terms."""
        if not self.stage.fixed_effects:
            return alpha
        imbalance = representer.imbalance(alpha)
        return alpha + self._effects(imbalance) + self._within @ self._slopes(imbalance)

    def without_effects(self, regression: OutcomeRegression) -> OutcomeRegression:
        """The outcome less the levels' effects in a linear fit, which to a learner would be noise."""
        if not self.stage.fixed_effects:
            return regression
        rows = self.stage.rows
        residuals = rows.on_observed(regression.outcome) - self._terms @ self._slopes(regression.C)
        residuals -= np.average(residuals, weights=self.D)
        effects = self._effects(self.D * residuals)[rows.is_observed]
        return OutcomeRegression.of(self.stage, regression.weights, regression.outcome - effects)

    def with_effects(self, regression: OutcomeRegression, g: Array) -> Array:
        """g plus the levels' effects on its residuals. With a balanced α, this moves only the rows' parts."""
        if not self.stage.fixed_effects:
            return g
        return g + self._effects(regression.imbalance(g))

    def shrinkage(self, residuals: Array) -> Array:
        """What fitting a level's effect took from each residual, if the level spans several independent units."""
        taken = np.zeros(len(residuals))
        weights = self.sampling.weights * self.stage.has_outcome
        for effects in self.stage.fixed_effects:
            cell = crossed(effects.level, self.sampling.units)
            in_cell = np.bincount(cell, weights)[cell].clip(TINY)
            in_level = np.bincount(effects.level, weights)[effects.level].clip(TINY)
            leverage = in_cell / in_level
            inflation = np.where(leverage < WHOLE_LEVEL, 1 - leverage, 1) ** -0.5
            cell_mean = np.bincount(cell, weights * residuals)[cell] / in_cell
            taken += cell_mean * (inflation - 1)
        return taken

    def notes(self) -> list[str]:
        notes = []
        for effects in self.stage.fixed_effects:
            treatment = self.stage.rows.observed.X[:, self.stage.regressors.is_treatment]
            varies = varies_within(treatment, effects.level)
            name = listing([effects.name])
            note = f"Each of the {len(varies):,} values of {name} has an effect of its own, which is absorbed."
            if not varies.all():
                note += (
                    f" The treatment never varies in {np.sum(~varies):,} of them, which are taken to respond to it as "
                    "the most similar others do."
                )
            notes.append(note)
        return notes

    def _effects(self, weighted: Array) -> Array:
        """On each stacked row, the levels' effects that fit some values, which are given multiplied by D."""
        return self.indicators @ self._factors.solve(self.indicators.T @ weighted)

    def _slopes(self, weighted: Array) -> Array:
        """Those of the linear terms, within levels."""
        gram = (self._within.T * self.D) @ self._within
        return solve_gram(gram, weighted @ self._within, self.stage.n)

    @cached_property
    def _terms(self) -> Array:
        """The treatment, its products with the levels' means, and the covariates: standardised, on the stacked rows."""
        stage, regressors = self.stage, self.stage.regressors
        U = Scaler(stage.rows.observed.X, drop=False)(stage.rows.X)
        treatment = np.eye(regressors.n_arms)[stage.arm] if stage.has_arms else U[:, regressors.is_treatment]
        is_mean = np.isin(regressors.names, [name for each in stage.fixed_effects for name in each.mean_columns])
        products = (treatment[:, :, None] * U[:, None, is_mean]).reshape(len(U), -1)
        terms = [treatment, products]
        spare_rows = stage.has_outcome.sum() - self.indicators.shape[1]
        if spare_rows >= ROWS_A_TERM * U.shape[1]:
            terms.append(U[:, ~regressors.is_treatment])
        return np.hstack(terms)

    @cached_property
    def _within(self) -> Array:
        return self._terms - self._effects(self.D[:, None] * self._terms)
