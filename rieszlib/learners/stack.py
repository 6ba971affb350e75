"""The default learner: several learners, combined on their held-out loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.folds import Folds
from rieszlib.learners.base import Learner, Model, Trained
from rieszlib.learners.boosting import RieszBoost
from rieszlib.learners.external import as_learner
from rieszlib.learners.kernel import RieszKernel
from rieszlib.learners.linear import RieszLinear
from rieszlib.learners.parts import is_binary, outcome_units
from rieszlib.learners.penalised import nonnegative_minimum
from rieszlib.learners.propensity import PropensityRiesz
from rieszlib.losses import Loss
from rieszlib.rows import Rows, Sites


@dataclass(frozen=True)
class Blend:
    models: Sequence[Model]
    weights: Array
    limits: tuple[float, float]

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return self.of(np.array([model(sites, which) for model in self.models]))

    def of(self, values: Array) -> Array:
        return np.tensordot(self.weights, np.clip(values, *self.limits), 1)


class RieszStack(Learner):
    _refits = False

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        learners: Sequence[Any] | None = None,
        loss: Loss | None = None,
        features: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.learners = learners
        self.loss = loss
        self.features = features
        self.random_state = random_state

    def _members(self, rows: Rows) -> Sequence[Any]:
        if self.learners is not None:
            return self.learners
        ridge = RieszLinear(degree=1, penalty="l2")
        if rows.outcome is not None:
            return [
                RieszBoost(),
                ridge,
                RieszKernel(n_landmarks=200),
                RieszBoost(start="constant", learning_rate=0.2),
            ]
        if rows.separate_arms:
            return [PropensityRiesz()]
        return [RieszBoost(), ridge, RieszKernel(n_landmarks=200)]

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        fits = [as_learner(m, rows).cross_fit(rows, folds) for m in self._members(rows)]
        values = np.array([fit.held_out for fit in fits])
        limits = (-np.inf, np.inf)
        if is_binary(rows):
            low, span = outcome_units(rows, True)
            limits = (low, low + span)
        clipped = np.clip(values, *limits)
        mean = clipped.mean(0)
        spread = clipped - mean
        H = (spread * rows.D) @ spread.T
        b = spread @ (rows.C - rows.D * mean)
        big = 1e3 * np.trace(H) + 1e-300
        w = nonnegative_minimum(H + big, b + big)
        w = w / w.sum()
        self.w = w
        blend = Blend([f.model for f in fits], w, limits)
        return Trained(blend, blend.of(values), [n for f in fits for n in f.notes])
