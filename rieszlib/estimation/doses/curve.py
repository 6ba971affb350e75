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
from rieszlib.data.doses import MIN_MASS, DoseScale, point_masses
from rieszlib.data.table import MIN_ROWS_A_LEVEL, with_values
from rieszlib.estimation.doses.smoothing import DEGREE, LocalFit, Smoother
from rieszlib.inference.events import Events
from rieszlib.inference.scores import Scores

NODES = 24  # doses at which g is predicted for everyone. Between them it is taken as a line.
NEAR = 2.0  # bandwidths, within which a row supports a dose
SLOPE_WIDTH = 1.3  # of the curve's bandwidth: a slope is noisier, and its local cubic is less biased


@dataclass(frozen=True, eq=False)
class Doses:
    """The observed ones, and the scale that evens out their skew, if they have one."""

    values: Array
    has_outcome: Array
    scale: DoseScale | None
    mass: float | None  # a value that many share, such as zero. The curve may jump there, so it stands alone.

    @classmethod
    def of(cls, values: Array, has_outcome: Array) -> Self:
        mass = next(iter(point_masses(values)), None)
        if values.min() == 0 and np.sum(has_outcome & (values == 0)) >= max(MIN_ROWS_A_LEVEL, MIN_MASS * len(values)):
            mass = 0.0  # no treatment at all, however common the other doses are
        return cls(values, has_outcome, DoseScale.of(values[values != mass]), mass)

    def scaled(self, doses: Array | float) -> Array:
        return self.scale(np.asarray(doses)) if self.scale else np.asarray(doses)

    @cached_property
    def on_curve(self) -> Array:
        return self.has_outcome & (self.values != self.mass)

    def spanning(self, count: int, trimmed: float, scale: DoseScale | None = None) -> Array:
        """Evenly, perhaps on a scale; or if there are no more than so many, those that occur."""
        doses = self.values[self.on_curve]
        low, high = np.quantile(doses, [trimmed, 1 - trimmed], method="nearest")
        grid = np.unique(doses[(doses >= low) & (doses <= high)])
        if len(grid) > count:
            start, stop = scale(np.array([low, high])) if scale else (low, high)
            even = np.linspace(start, stop, count)
            even = scale.inverse(even) if scale else even
            grid = np.r_[low, even[1:-1], high]
        return grid if self.mass is None else np.unique(np.r_[grid, self.mass])

    def support(self, dose: float, smoother: Smoother) -> bool:
        """Whether enough rows lie near it, and some on each side."""
        if dose == self.mass:
            return True
        offsets = smoother.offsets(self.values[self.on_curve], dose)
        near = offsets[np.abs(offsets) <= NEAR]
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
    events: Events | None

    @classmethod
    def of(
        cls, doses: Doses, stage: Stage, sampling: Sampling, y: Array, g: Fitted, alpha: Fitted, folds: Folds
    ) -> Self:
        nodes, (treatment,) = doses.spanning(NODES, trimmed=0.005, scale=doses.scale), stage.regressors.treatments
        table = stage.rows.data[stage.regressors.columns].astype({treatment: float})
        rows_at = (stage.regressors.observed_rows(with_values(table, {treatment: node})) for node in nodes)
        at_nodes = np.column_stack([held_out_values(g.model, rows, folds) for rows in rows_at])

        position = np.interp(doses.scaled(doses.values), doses.scaled(nodes), np.arange(len(nodes)))
        left = np.minimum(position.astype(int), len(nodes) - 2)
        shares, units = np.r_[1 - (position - left), position - left], np.tile(np.arange(stage.n), 2)
        interpolation = csr_array((shares, (units, np.r_[left, left + 1])), at_nodes.shape)

        own_g = interpolation.multiply(at_nodes).sum(axis=1)
        mean_g = interpolation @ np.average(at_nodes, axis=0, weights=sampling.weights)
        pseudo_outcome = np.where(stage.has_outcome, y - own_g + mean_g, 0.0)
        weights = np.maximum(stage.clever_covariate(alpha.held_out), 0)
        return cls(doses, sampling, weights, at_nodes, interpolation, pseudo_outcome, Events.in_outcome(y))

    @cached_property
    def smoother(self) -> Smoother:
        """On the dose itself or, if that predicts better, on the scale that evens out its skew."""
        doses, units = self.doses, self.sampling.units
        scattered = np.random.default_rng(0).permutation(units.max() + 1)[units]
        columns = doses.values, self.sampling.weights * self.alpha, self.pseudo_outcome, scattered
        values, weights, outcome, cluster = (each[doses.on_curve] for each in columns)
        return Smoother.best(values, weights, outcome, cluster, list(dict.fromkeys([None, doses.scale])))

    def scores(self, dose: float, smoother: Smoother, of_slope: bool) -> Scores:
        doses, n = self.doses, len(self.alpha)
        is_mass = dose == doses.mass
        weights = self.sampling.weights * self.alpha * (doses.values == dose if is_mass else doses.on_curve)
        if of_slope:
            smoother = smoother.times(SLOPE_WIDTH)
        degree = 0 if is_mass else DEGREE + of_slope
        local = LocalFit.of(smoother.offsets(doses.values, dose), weights, self.pseudo_outcome, degree, int(of_slope))
        loadings = local.loadings / (smoother.width_at(dose) if of_slope else 1.0)

        plug_in = self.at_nodes @ (loadings @ self.interpolation)
        correction = Correction(n * loadings / self.sampling.weights, local.residuals)
        errors = plug_in + correction.value
        score = loadings @ self.pseudo_outcome + errors - self.sampling.mean(errors)
        return Scores({"plug-in": plug_in, "one-step": score}, np.ones(n), [correction], None, self.events)
