"""Absorbing the effects of a covariate's levels, as a fixed-effects regression does.

The regression is taken to be f(A, X, level's means) + the level's own effect. Learners see the means in place of the
level (Mundlak 1978; Arkhangelsky and Imbens 2024), so that what they learn carries over to levels held out.
Then α is balanced exactly on the levels' indicators, which removes their effects however few rows each has.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, hstack
from scipy.sparse.linalg import splu

from rieszlib._types import Array, Column
from rieszlib.data.dummies import from_dummies, sets_of_dummies
from rieszlib.data.encoding import Coding, Dummy, Encoder, is_amount
from rieszlib.data.table import listing
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.levels_to_absorb import level_means, levels_to_absorb, treatment_varies
from rieszlib.learners.dictionary import Scaler
from rieszlib.learners.parts import summing
from rieszlib.rows import Rows

ROWS_A_TERM = 10  # with fewer spare rows for each covariate, α is balanced on the treatment alone
RIDGE = 1e-10  # keeps two covariates' levels solvable, whose indicators have the same sum


@dataclass(frozen=True)
class LevelMeans:
    """A level as its mean treatment, and the part of that which its rows' other covariates explain."""

    name: Column
    levels: pd.Index
    means: pd.DataFrame
    as_amount: Coding | None  # a code keeps its own column too

    @property
    def names(self) -> list[str]:
        return [*(self.as_amount.names if self.as_amount else ()), *self.means.columns]

    def encode(self, values: pd.Series) -> Array:
        means = self.means.to_numpy()[self.levels.get_indexer(values)]
        return np.hstack([self.as_amount.encode(values), means]) if self.as_amount else means


def plan_absorbing(
    inputs: Inputs, treatments: Sequence[Column], optional: bool
) -> tuple[dict[Column, Array], list[Coding]]:
    """The levels to absorb, and how to encode their covariates. A set of dummies counts as one covariate."""
    covariates = [name for name in inputs.covariates if name not in treatments]
    sets = {f"{each[0]} to {each[-1]}": each for each in sets_of_dummies(inputs.data, covariates)}
    if sets:
        joined = pd.DataFrame({name: from_dummies(inputs.data[dummies]) for name, dummies in sets.items()})
        dummies = {name for each in sets.values() for name in each}
        covariates = [*(name for name in covariates if name not in dummies), *sets]
        inputs = replace(inputs, data=pd.concat([inputs.data, joined], axis=1), covariates=covariates)
    absorbed = levels_to_absorb(inputs, treatments, optional)
    codings: list[Coding] = []
    for coding in _level_codings(inputs, treatments, absorbed):
        members = sets.get(str(coding.name), [])
        codings += [Dummy(name, members, coding) for name in members] or [coding]
    return absorbed, codings


def _level_codings(inputs: Inputs, treatments: Sequence[Column], absorbed: Mapping[Column, Array]) -> list[LevelMeans]:
    if not absorbed:
        return []
    data, encoder = inputs.data, Encoder(inputs.data, treatments)
    treatment = encoder.encode(data)
    others = Encoder(data, [name for name in inputs.covariates if name not in {*absorbed, *treatments}]).encode(data)
    others, codings = Scaler(others)(others), []
    for name, levels in absorbed.items():
        mean_treatment, mean_others = level_means(treatment, levels), level_means(others, levels)
        within = others - mean_others[levels]
        slopes = _solve_gram(within.T @ within, within.T @ treatment, len(within))
        # A level whose treatment never varies is set beside the nearest in which it does.
        varying = mean_treatment[treatment_varies(treatment, levels)]
        means = np.hstack([np.clip(mean_treatment, varying.min(0), varying.max(0)), mean_others @ slopes])
        names = [f"{name}: {kind} {each}" for kind in ("mean", "expected") for each in encoder.names]
        as_amount = Encoder(data, [name]).codings[name] if is_amount(data[name]) else None
        distinct = pd.Index(pd.factorize(data[name], use_na_sentinel=False)[1])
        codings.append(LevelMeans(name, distinct, pd.DataFrame(means, columns=names), as_amount))
    return codings


def _solve_gram(gram: Array, right: Array, count: float) -> Array:
    """For standardised columns of ``count`` rows, leaving out the directions in which they do not vary."""
    return np.linalg.pinv(gram, hermitian=True, rtol=1e-7 * count / max(np.trace(gram), 1e-300)) @ right


class Absorber:
    """Least squares on the levels' indicators. With no levels to absorb, it changes nothing."""

    def __init__(self, rows: Rows, absorbed: Mapping[Column, Array], cluster: Array | None) -> None:
        self.rows, self.absorbed = rows, absorbed
        self.units = np.arange(rows.n) if cluster is None else cluster
        if absorbed:
            indicators = csr_array(hstack([summing(levels).T for levels in absorbed.values()]))[rows.sites.unit]
            self.indicators = indicators[:, np.flatnonzero(rows.D @ indicators)]  # of levels with an outcome
            gram = self.indicators.T @ diags_array(rows.D) @ self.indicators
            self._factors = splu((gram + RIDGE * diags_array(gram.diagonal())).tocsc(), permc_spec="MMD_AT_PLUS_A")

    def _effects(self, weighted: Array) -> Array:
        """At each site, the levels' effects that fit some values, which are given multiplied by D."""
        return self.indicators @ self._factors.solve(self.indicators.T @ weighted)

    @cached_property
    def _terms(self) -> Array:
        """The treatment, its products with the levels' means, and the covariates: standardised, at the sites."""
        rows, layout = self.rows, self.rows.layout
        U = Scaler(rows.sites.X[: rows.n], drop=False)(rows.sites.X)
        treatment = U[:, layout.moved]
        if rows.separate_arms:
            treatment = (rows.sites.arm[:, None] == np.arange(layout.n_arms)) * 1.0
        is_mean = [any(term.startswith(f"{name}: mean") for name in self.absorbed) for term in layout.names]
        products = (treatment[:, :, None] * U[:, None, is_mean]).reshape(len(U), -1)
        spare_rows = rows.observed.sum() - self.indicators.shape[1]
        covariates = U[:, ~layout.moved & (ROWS_A_TERM * U.shape[1] <= spare_rows)]
        return np.hstack([treatment, products, covariates])

    @cached_property
    def _within(self) -> Array:
        return self._terms - self._effects(self.rows.D[:, None] * self._terms)

    def _slopes(self, weighted: Array) -> Array:
        return _solve_gram((self._within.T * self.rows.D) @ self._within, weighted @ self._within, self.rows.n)

    def balanced(self, alpha: Array) -> Array:
        """The nearest α with Σ Dαf = Σ Cf, for f each indicator and each of the linear terms."""
        if not self.absorbed:
            return alpha
        imbalance = self.rows.C - self.rows.D * alpha
        return alpha + self._effects(imbalance) + self._within @ self._slopes(imbalance)

    def without_effects(self, problem: Rows) -> Rows:
        """A regression problem less the levels' effects in a linear fit, which to a learner would be noise."""
        if not self.absorbed:
            return problem
        assert problem.outcome is not None
        residuals = np.pad(problem.outcome, (0, len(problem.sites) - problem.n)) - self._terms @ self._slopes(problem.C)
        residuals -= np.average(residuals, weights=problem.D)
        return problem.regression(problem.outcome - self._effects(problem.D * residuals)[: problem.n])

    def with_effects(self, problem: Rows, g: Array) -> Array:
        """g plus the levels' effects on its residuals. With a balanced α, this moves only the rows' parts."""
        return g + self._effects(problem.C - problem.D * g) if self.absorbed else g

    def shrinkage(self, residuals: Array) -> Array:
        """What fitting a level's effect took from each residual, if the level spans several independent units."""
        taken, D = np.zeros(len(residuals)), self.rows.D[: self.rows.n]
        for levels in self.absorbed.values():
            cells = pd.factorize(levels * (self.units.max() + 1) + self.units)[0]
            in_cell = np.bincount(cells, D)[cells].clip(1e-300)
            leverage = in_cell / np.bincount(levels, D)[levels].clip(1e-300)
            mean = np.bincount(cells, D * residuals)[cells] / in_cell
            taken += mean * (np.where(leverage < 1 - 1e-9, 1 - leverage, 1) ** -0.5 - 1)
        return taken

    def notes(self) -> list[str]:
        notes = []
        for name, levels in self.absorbed.items():
            varies = treatment_varies(self.rows.sites.X[: self.rows.n, self.rows.layout.moved], levels)
            note = (
                f"Each of the {len(varies):,} values of {listing([name])} has an effect of its own, which is absorbed."
            )
            if not varies.all():
                note += (
                    f" The treatment never varies in {np.sum(~varies):,} of them, which are taken to respond to it as "
                    "the most similar others do."
                )
            notes.append(note)
        return notes
