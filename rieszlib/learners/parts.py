"""Cutting a problem into simpler ones that a learner fits under one loss, and adding up their fits.

α = known + Σ sign · link(η). The known term comes from points that are the observed row itself. Each
other term covers one arm, or all, and under a loss for density ratios one sign of the weights.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array

from rieszlib._types import Array
from rieszlib.folds import Folds
from rieszlib.learners.base import Learner, Model, Trained, Unsuitable
from rieszlib.losses import BernoulliLoss, LogisticLoss, Loss, SquaredLoss
from rieszlib.rows import MAX_ARMS, Rows, Sites

ESCAPED = 100
RULED_OUT = 1e30
MIN_ROWS_TO_LEARN = 6  # a part with fewer observed training rows gets a constant


@dataclass(frozen=True)
class Problem:
    """Minimise ``loss.value(η, D, C)`` over each fold's training rows."""

    sites: Sites
    D: Array
    C: Array
    loss: Loss
    folds: Folds
    moved: Array  # which columns of X the points change
    has_arms: bool  # whether the rows span separate arms
    is_representer: bool

    @cached_property
    def train(self) -> Array:
        return self.folds.train[:, self.sites.unit]

    @cached_property
    def test(self) -> list[Array]:
        return [np.flatnonzero(test[self.sites.unit]) for test in self.folds.test]

    @cached_property
    def by_unit(self) -> csr_array:
        """The matrix that sums rows to units."""
        return summing(np.cumsum(np.bincount(self.sites.unit) > 0)[self.sites.unit] - 1)

    @cached_property
    def paired(self) -> bool:
        """Whether units have evaluation points here beside their observed rows, as for a dose."""
        return bool(np.bincount(self.sites.unit).max() > 1)

    def gain_is_real(self, before: Array, after: Array) -> bool:
        """Whether the held-out loss falls by more than its standard error, between scores that are folds by rows."""
        change = np.zeros(len(self.D))
        for k, test in enumerate(self.test):
            D, C = self.D[test], self.C[test]
            change[test] = self.loss.value(before[k, test], D, C) - self.loss.value(after[k, test], D, C)
        return bool(change.sum() > np.linalg.norm(self.by_unit @ change))

    @property
    def has_floor(self) -> bool:
        """Whether each row's loss is bounded below."""
        return not self.is_representer or self.loss == LogisticLoss()

    @property
    def heavy(self) -> bool:
        return len(self.D) > 8_000

    def thinned(self, count: float) -> Problem:
        """The problem on about ``count`` of its observed units, weighted to stand for all."""
        if (share := count / np.count_nonzero(self.D)) >= 1:
            return self
        index = np.flatnonzero(self.folds.draw(share * len(self.folds.cluster))[self.sites.unit])
        return replace(self, sites=self.sites.take(index), D=self.D[index] / share, C=self.C[index] / share)

    def held_out_loss(self, eta: Array, k: int) -> Array:
        """The total loss of each column of scores on fold k's held-out rows.

        The Riesz loss has no floor: one evaluation point at which a fit runs wild would look like a great
        gain. So the few largest gains over a constant are not counted, and a fit that is far larger at some
        point than at any observed row is ruled out.
        """
        test = self.test[k]
        losses = self.loss.value(eta, self.D[test, None], self.C[test, None])
        if self.has_floor:
            return losses.sum(0)
        baseline, to_units = self._baselines[k]
        gains = np.maximum(to_units @ (baseline - losses), 0)
        total = losses.sum(0) + np.cbrt(np.einsum("ij,ij,ij->j", gains, gains, gains))
        size, observed = np.abs(self.loss.alpha(eta)), self.D[test] > 0
        return np.where(size.max(0) > ESCAPED * size[observed].max(0), RULED_OUT, total) if observed.any() else total

    @cached_property
    def _baselines(self) -> list[tuple[Array, csr_array]]:
        eta = self.constant()(self.sites, range(len(self.folds)))
        losses = self.loss.value(eta, self.D[:, None], self.C[:, None])
        return [(losses[test, k, None], self.by_unit[:, test]) for k, test in enumerate(self.test)]

    def constant(self) -> Model:
        """The best constant score for each arm."""
        arm = self.sites.arm * self.has_arms
        D, C = (np.array([np.bincount(arm, w * t, MAX_ARMS) for t in self.train]).T for w in (self.D, self.C))
        overall = C.sum(0) / np.maximum(D.sum(0), 1e-12)
        alpha = np.where(D > 0, C / np.maximum(D, 1e-12), overall)
        return partial(_by_arm, self.loss.eta(alpha))


def summing(group: Array, count: int | None = None) -> csr_array:
    """The matrix that sums rows to their groups."""
    return csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (count or group.max() + 1, len(group)))


def _by_arm(table: Array, sites: Sites, which: Sequence[int]) -> Array:
    return table[:, which][sites.arm]


@dataclass(frozen=True)
class Steps:
    """A step function of the dose."""

    edges: Array
    heights: Array

    def __call__(self, sites: Sites) -> Array:
        return self.heights[np.searchsorted(self.edges, sites.dose)]

    @classmethod
    def constant(cls, height: float) -> Steps:
        return cls(np.empty(0), np.array([height]))

    @classmethod
    def known(cls, rows: Rows) -> Steps:
        """The weight of the points that stay put, if the dose alone decides it: it is its own representer."""
        order = np.argsort(rows.sites.dose[: rows.n])
        dose, c = rows.sites.dose[order], rows.c[order]
        jumps = np.flatnonzero(np.abs(np.diff(c)) > 1e-12 * np.abs(c).max())
        if len(jumps) >= min(MAX_ARMS, rows.n / 10) or np.any(dose[jumps] == dose[jumps + 1]):
            return cls.constant(0.0)
        return cls((dose[jumps] + dose[jumps + 1]) / 2, c[np.r_[0, jumps + 1]])


@dataclass(frozen=True)
class Assembled:
    """The fitted function: ``known`` plus each part, a triple (arm or None, factor, scores)."""

    loss: Loss
    known: Steps
    parts: list[tuple[int | None, float, Model]]

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return np.concatenate([self._on_chunk(chunk, which) for chunk in sites.chunks()])

    def _on_chunk(self, sites: Sites, which: Sequence[int]) -> Array:
        total = np.repeat(self.known(sites)[:, None], len(which), axis=1)
        for arm, factor, scores in self.parts:
            if len(index := np.flatnonzero((sites.arm == arm) | (arm is None))):
                total[index] += factor * self.loss.alpha(scores(sites.take(index), which))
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
        """Each fold's score η."""

    def _splits(self, rows: Rows) -> bool:
        """Whether to fit each arm apart, after taking out the known term."""
        return rows.outcome is None

    def _loss_for(self, rows: Rows) -> Loss:
        if self.loss is None:
            if self._squared_only:
                return SquaredLoss()
            if rows.outcome is not None:
                return BernoulliLoss() if is_binary(rows) else SquaredLoss()
            return LogisticLoss() if self._prefers_ratios and rows.ratio_like else SquaredLoss()
        if not isinstance(self.loss, Loss):
            raise TypeError(f"loss must be a loss, such as SquaredLoss(), not {self.loss!r}.")
        if self._squared_only and self.loss != SquaredLoss():
            raise Unsuitable(
                f"{type(self).__name__} is solved in closed form and takes SquaredLoss only, not "
                f"{type(self.loss).__name__}. RieszLinear, RieszBoost and RieszMLP take any loss."
            )
        _require_range(self.loss, rows)
        return self.loss

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        loss, sites, moved = self._loss_for(rows), rows.sites, rows.layout.moved
        signed = loss.for_ratios and rows.outcome is None
        splits = signed or self._splits(rows)
        by_arm = splits and rows.separate_arms

        known, scale = Steps.constant(0.0), 1.0
        if rows.outcome is None:
            known = Steps.known(rows) if signed or (splits and loss.unbounded) else known
        elif loss == SquaredLoss() or self.loss is None:
            centre, scale = outcome_units(rows, to_unit_range=not loss.unbounded)
            known = Steps.constant(centre)
        rest = (rows.C - known(sites) * rows.D) / scale
        rest[np.abs(rest) < 1e-12 * np.abs(rows.C) / scale] = 0

        parts, in_use = [], np.max(folds.train | folds.test, axis=0)[sites.unit]
        for arm, sign, index in _pieces(rows, rest, by_arm, signed):
            index = index[in_use[index]]
            C = np.maximum(sign * rest[index], 0) if signed else rest[index]
            has_arms = rows.separate_arms and not by_arm
            problem = Problem(sites.take(index), rows.D[index], C, loss, folds, moved, has_arms, rows.outcome is None)
            learnable = C.any() and (problem.train & (problem.D > 0)).sum(1).min() >= MIN_ROWS_TO_LEARN
            learnable = learnable and any(np.any(problem.sites.X[0] != chunk.X) for chunk in problem.sites.chunks())
            parts.append((arm, sign * scale, self._solve(problem) if learnable else problem.constant()))
        return Trained.of(Assembled(loss, known, parts), rows, folds)


def _pieces(rows: Rows, rest: Array, by_arm: bool, signed: bool) -> Iterator[tuple[int | None, int, Array]]:
    for arm in range(rows.layout.n_arms) if by_arm else [None]:
        inside = (rows.sites.arm == arm) | (arm is None)
        for sign in (1, -1) if signed else (1,):
            is_point = inside & (sign * rest > 0 if signed else rest != 0)
            if is_point.any() or not signed:
                yield arm, sign, np.flatnonzero(is_point | inside & (rows.D > 0))


def is_binary(rows: Rows) -> bool:
    """Whether the problem is to fit an outcome with two values."""
    return rows.outcome is not None and len(np.unique(rows.outcome[rows.observed])) == 2


def outcome_units(rows: Rows, to_unit_range: bool) -> tuple[float, float]:
    """The centre and scale that free the outcome of its units."""
    assert rows.outcome is not None
    y = rows.outcome[rows.observed]
    centre, scale = (y.min(), np.ptp(y)) if to_unit_range else (y.mean(), y.std())
    return float(centre), float(scale) or 1.0


def _require_range(loss: Loss, rows: Rows) -> None:
    """Refuse a loss whose range cannot hold the function to be learned."""
    name, span = type(loss).__name__, f"({loss.lower:g}, {loss.upper:g})"
    if rows.outcome is not None:
        y = rows.outcome[rows.observed]
        low, high = (y.mean(), y.mean()) if isinstance(loss, SquaredLoss) else (y.min(), y.max())
        if low < loss.lower or high > loss.upper:
            raise Unsuitable(f"{name} fits values in {span}, but the outcome runs from {y.min():g} to {y.max():g}.")
    elif not loss.for_ratios:
        mean = round(rows.C.sum() / rows.D.sum(), 8) + 0.0
        signs_clash = (loss.lower >= 0 and rows.c.min() < 0) or (loss.upper <= 0 and rows.c.max() > 0)
        if signs_clash or not loss.lower < mean < loss.upper:
            signs = " and takes both signs" if rows.c.min() < 0 < rows.c.max() else ""
            raise Unsuitable(
                f"{name} keeps α inside {span}, but the representer of {rows.estimand!r} has mean "
                f"{mean:.3g}{signs}. Use SquaredLoss or KLLoss, or wider bounds."
            )
