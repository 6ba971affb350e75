"""Cutting a nuisance into simpler problems that a learner fits under one loss, and adding up their fits.

α = known + Σ sign · link(η). The known term comes from points that are the observed row itself. Each
other term covers one arm, or all, and under a loss for density ratios one sign of the weights.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rieszlib._types import Array
from rieszlib.core.losses import BernoulliLoss, LogisticLoss, Loss, SquaredLoss
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression, Representer
from rieszlib.core.regressors import MAX_ARMS
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.base import Learner
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.problem import Problem

MIN_ROWS_TO_LEARN = 6  # a part with fewer observed training rows gets a constant
ROWS_A_STEP = 10  # weights that change more often along the dose are no function of the dose alone
ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class Steps:
    """A step function of the dose."""

    edges: Array
    heights: Array

    def __call__(self, rows: StackedRows) -> Array:
        return self.heights[np.searchsorted(self.edges, rows.dose)]

    @classmethod
    def constant(cls, height: float) -> Steps:
        return cls(np.empty(0), np.array([height]))

    @classmethod
    def known(cls, representer: Representer) -> Steps:
        """The weight of the points that stay put, if the dose alone decides it: it is its own representer."""
        rows = representer.rows
        order = np.argsort(rows.observed.dose)
        dose = rows.observed.dose[order]
        weight = representer.point_weights[rows.is_observed][order]
        jumps = np.flatnonzero(np.abs(np.diff(weight)) > ROUNDING_ERROR * np.abs(weight).max())
        if len(jumps) >= min(MAX_ARMS, len(dose) / ROWS_A_STEP) or np.any(dose[jumps] == dose[jumps + 1]):
            return cls.constant(0.0)
        return cls((dose[jumps] + dose[jumps + 1]) / 2, weight[np.r_[0, jumps + 1]])


class Part(NamedTuple):
    arm: int | None  # None, for all of them
    factor: float
    eta: Model


@dataclass(frozen=True)
class Assembled:
    """The fitted function: ``known`` plus the parts."""

    loss: Loss
    known: Steps
    parts: Sequence[Part]

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return np.concatenate([self._on_chunk(chunk, which) for chunk in rows.chunks()])

    def _on_chunk(self, rows: StackedRows, which: Sequence[int]) -> Array:
        total = np.repeat(self.known(rows)[:, None], len(which), axis=1)
        for part in self.parts:
            if len(inside := np.flatnonzero(_in_arm(rows, part.arm))):
                total[inside] += part.factor * self.loss.alpha(part.eta(rows.take(inside), which))
        return total


class LossLearner(Learner):
    """A learner that minimises a loss. A subclass needs only `_solve`."""

    loss: Loss | None

    _squared_only = False
    _prefers_ratios = True  # whether the default loss for a density ratio is the logistic one

    @property
    def _rescales_dose(self) -> bool:
        return True

    @abstractmethod
    def _solve(self, problem: Problem) -> Model:
        """Each fold's index η."""

    def _splits(self, nuisance: Nuisance) -> bool:
        """Whether to fit each arm apart, after taking out the known term."""
        return isinstance(nuisance, Representer)

    def _loss_for(self, nuisance: Nuisance) -> Loss:
        if self.loss is None:
            return self._default_loss(nuisance)
        if not isinstance(self.loss, Loss):
            raise TypeError(f"loss must be a loss, such as SquaredLoss(), not {self.loss!r}.")
        if self._squared_only and self.loss != SquaredLoss():
            raise Unsuitable(
                f"{type(self).__name__} is solved in closed form and takes SquaredLoss only, not "
                f"{type(self.loss).__name__}. RieszLinear, RieszBoost and RieszMLP take any loss."
            )
        _require_range(self.loss, nuisance)
        return self.loss

    def _default_loss(self, nuisance: Nuisance) -> Loss:
        if self._squared_only:
            return SquaredLoss()
        if isinstance(nuisance, OutcomeRegression) and nuisance.is_binary:
            return BernoulliLoss()
        if isinstance(nuisance, Representer) and nuisance.is_density_ratio and self._prefers_ratios:
            return LogisticLoss()
        return SquaredLoss()

    def _known_term(self, nuisance: Nuisance, loss: Loss) -> tuple[Steps, float]:
        """What needs no learning, and the unit in which the rest is learned."""
        if isinstance(nuisance, Representer) and (loss.for_ratios or (loss.unbounded and self._splits(nuisance))):
            return Steps.known(nuisance), 1.0
        if isinstance(nuisance, OutcomeRegression) and (loss == SquaredLoss() or self.loss is None):
            origin, unit = nuisance.mean_and_spread() if loss.unbounded else nuisance.lowest_and_span()
            return Steps.constant(origin), unit
        return Steps.constant(0.0), 1.0

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        stage, rows, loss = nuisance.stage, nuisance.rows, self._loss_for(nuisance)
        is_representer = isinstance(nuisance, Representer)
        by_sign = is_representer and loss.for_ratios
        by_arm = stage.has_arms and (by_sign or self._splits(nuisance))
        arms = range(stage.regressors.n_arms) if by_arm else [None]

        known, unit = self._known_term(nuisance, loss)
        rest = nuisance.imbalance(known(rows)) / unit
        rest[np.abs(rest) < ROUNDING_ERROR * np.abs(nuisance.C) / unit] = 0
        in_use = np.any(folds.train | folds.test, axis=0)[rows.unit]

        parts = []
        for arm in arms:
            for sign, C in _by_sign(rest) if by_sign else [(1, rest)]:
                inside = _in_arm(rows, arm)
                if by_sign and not C[inside].any():
                    continue
                inside &= in_use & ((C != 0) | (nuisance.D > 0))
                problem = Problem(
                    sites=rows.where(inside),
                    D=nuisance.D[inside],
                    C=C[inside],
                    loss=loss,
                    folds=folds,
                    is_treatment=stage.regressors.is_treatment,
                    has_arms=stage.has_arms and not by_arm,
                    is_representer=is_representer,
                )
                index = self._solve(problem) if _is_learnable(problem) else problem.constant()
                parts.append(Part(arm, sign * unit, index))
        return Fitted.of(nuisance, Assembled(loss, known, parts), folds)


def _in_arm(rows: StackedRows, arm: int | None) -> Array:
    return np.ones(len(rows), bool) if arm is None else rows.arm == arm


def _by_sign(weights: Array) -> Iterator[tuple[int, Array]]:
    for sign in (1, -1):
        yield sign, np.maximum(sign * weights, 0)


def _is_learnable(problem: Problem) -> bool:
    """Whether it has points, enough rows in every fold, and a column that varies."""
    if not problem.C.any() or (problem.train & (problem.D > 0)).sum(axis=1).min() < MIN_ROWS_TO_LEARN:
        return False
    return any(np.any(problem.sites.X[0] != chunk.X) for chunk in problem.sites.chunks())


def _require_range(loss: Loss, nuisance: Nuisance) -> None:
    """Refuse a loss whose range cannot hold the function to be learned."""
    name, span = type(loss).__name__, f"({loss.lower:g}, {loss.upper:g})"
    if isinstance(nuisance, OutcomeRegression):
        y = nuisance.known_outcomes
        low, high = (y.mean(), y.mean()) if isinstance(loss, SquaredLoss) else (y.min(), y.max())
        if low < loss.lower or high > loss.upper:
            raise Unsuitable(f"{name} fits values in {span}, but the outcome runs from {y.min():g} to {y.max():g}.")
    elif not loss.for_ratios:
        mean = round(nuisance.C.sum() / nuisance.D.sum(), 8) + 0.0  # with no negative zero
        has_negative, has_positive = nuisance.C.min() < 0, nuisance.C.max() > 0
        signs_clash = (has_negative and loss.lower >= 0) or (has_positive and loss.upper <= 0)
        if signs_clash or not loss.lower < mean < loss.upper:
            signs = " and takes both signs" if has_negative and has_positive else ""
            raise Unsuitable(
                f"{name} keeps α inside {span}, but the representer of {nuisance.stage.estimand!r} has mean "
                f"{mean:.3g}{signs}. Use SquaredLoss or KLLoss, or wider bounds."
            )
