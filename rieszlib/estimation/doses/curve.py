"""The scores of E[Y(a)] and of its slope, at any dose, from one g and one representer (Kennedy and others 2017).

Under the weights p(A) / p(A | X), the dose is independent of the covariates. So the pseudo-outcome

    Y − g(A, X) + mean over the sample of g(A, ·)

has the curve as its weighted regression on the dose, if either g or the weights are right.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, held_out_values
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.score import Correction
from rieszlib.core.stages import Stage
from rieszlib.data.doses import DoseScale, point_mass
from rieszlib.data.table import MIN_ROWS_A_LEVEL, with_values
from rieszlib.estimation.doses.smoothing import LocalFit, best_bandwidth
from rieszlib.inference.scores import Scores

NODES = 24  # doses at which g is predicted for everyone. Between them it is taken as a line.
SLOPE_RATE = 1 / 5 - 1 / 7  # a slope's best bandwidth falls more slowly with the sample's size


@dataclass(frozen=True, eq=False)
class Doses:
    """The observed ones, and the scale on which they are smoothed."""

    values: Array
    has_outcome: Array
    scale: DoseScale | None
    mass: float | None  # a value that many share, such as zero. The curve may jump there, so it stands alone.

    @classmethod
    def of(cls, values: Array, has_outcome: Array) -> Self:
        mass = found[0] if (found := point_mass(values)) else None
        return cls(values, has_outcome, DoseScale.of(values[values != mass]), mass)

    def scaled(self, doses: Array | float) -> Array:
        return self.scale(np.asarray(doses)) if self.scale else np.asarray(doses)

    def stretch(self, dose: float) -> float:
        """The scale's slope."""
        return 1 / (self.scale.spread * np.hypot(dose - self.scale.centre, self.scale.width)) if self.scale else 1.0

    @cached_property
    def on_curve(self) -> Array:
        return self.has_outcome & (self.values != self.mass)

    def spanning(self, count: int, trimmed: float) -> Array:
        """Evenly on the scale; or if there are no more than so many, those that occur."""
        doses = self.values[self.on_curve]
        low, high = np.quantile(doses, [trimmed, 1 - trimmed], method="nearest")
        grid = np.unique(doses[(doses >= low) & (doses <= high)])
        if len(grid) > count:
            even = np.linspace(self.scaled(low), self.scaled(high), count)
            grid = np.r_[low, (self.scale.inverse(even) if self.scale else even)[1:-1], high]
        return grid if self.mass is None else np.unique(np.r_[grid, self.mass])

    def support(self, dose: float, bandwidth: float) -> bool:
        """Whether enough rows lie within a bandwidth of it, and some on each side."""
        if dose == self.mass:
            return True
        offsets = (self.scaled(self.values[self.on_curve]) - self.scaled(dose)) / bandwidth
        near = offsets[np.abs(offsets) <= 1]
        return len(near) >= MIN_ROWS_A_LEVEL and near.min() <= 0 <= near.max()


@dataclass(frozen=True, eq=False)
class CurveFit:
    """That of one split into folds."""

    doses: Doses
    sampling: Sampling
    alpha: Array  # for each unit
    at_nodes: Array  # g, for units by nodes
    interpolation: csr_array  # from the nodes to each unit's own dose
    pseudo_outcome: Array

    @classmethod
    def of(cls, doses: Doses, stage: Stage, sampling: Sampling, g: Fitted, alpha: Fitted, folds: Folds) -> Self:
        nodes, (treatment,) = doses.spanning(NODES, trimmed=0.005), stage.regressors.treatments
        table = stage.rows.data[stage.regressors.columns].astype({treatment: float})
        rows_at = (stage.regressors.observed_rows(with_values(table, {treatment: node})) for node in nodes)
        at_nodes = np.column_stack([held_out_values(g.model, rows, folds) for rows in rows_at])

        position = np.interp(doses.scaled(doses.values), doses.scaled(nodes), np.arange(len(nodes)))
        left = np.minimum(position.astype(int), len(nodes) - 2)
        shares, units = np.r_[1 - (position - left), position - left], np.tile(np.arange(stage.n), 2)
        interpolation = csr_array((shares, (units, np.r_[left, left + 1])), at_nodes.shape)

        own_g = interpolation.multiply(at_nodes).sum(axis=1)
        mean_g = interpolation @ np.average(at_nodes, axis=0, weights=sampling.weights)
        pseudo_outcome = np.where(stage.has_outcome, g.nuisance.outcome - own_g + mean_g, 0.0)  # type: ignore[attr-defined]
        weights = np.maximum(stage.clever_covariate(alpha.held_out), 0)
        return cls(doses, sampling, weights, at_nodes, interpolation, pseudo_outcome)

    @cached_property
    def bandwidth(self) -> float:
        """On the doses' scale."""
        weights = self.sampling.weights * self.alpha * self.doses.on_curve
        scattered = np.random.default_rng(0).permutation(self.sampling.units.max() + 1)[self.sampling.units]
        return best_bandwidth(self.doses.scaled(self.doses.values), weights, self.pseudo_outcome, scattered)

    def scores(self, dose: float, bandwidth: float, of_slope: bool) -> Scores:
        doses, n = self.doses, len(self.alpha)
        is_mass = dose == doses.mass
        weights = self.sampling.weights * self.alpha * (doses.values == dose if is_mass else doses.on_curve)
        if of_slope:
            bandwidth *= (self.sampling.units.max() + 1) ** SLOPE_RATE
        offsets = (doses.scaled(doses.values) - doses.scaled(dose)) / bandwidth
        degree = 0 if is_mass else 3 if of_slope else 2
        local = LocalFit.of(offsets, weights, self.pseudo_outcome, degree, term=int(of_slope))
        loadings = local.loadings * (doses.stretch(dose) / bandwidth if of_slope else 1.0)

        plug_in = self.at_nodes @ (loadings @ self.interpolation)
        correction = Correction(n * loadings / self.sampling.weights, local.residuals)
        errors = plug_in + correction.value
        score = loadings @ self.pseudo_outcome + errors - self.sampling.mean(errors)
        return Scores({"plug-in": plug_in, "one-step": score}, np.ones(n), [correction], None, np.zeros(n))
