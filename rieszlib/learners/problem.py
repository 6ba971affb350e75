"""What a learner's solver gets: some stacked rows, their weights, one loss and the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rieszlib._types import Array
from rieszlib.core.losses import LogisticLoss, Loss
from rieszlib.core.nuisances import Model
from rieszlib.core.regressors import MAX_ARMS
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.unbounded import Judge, WaryJudge

HEAVY_ROWS = 8_000  # with fewer, a step's work is too short to gain from a thread
NO_WEIGHT = 1e-12


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ``loss.value(η, D, C)`` over each fold's training rows."""

    sites: StackedRows  # the observed rows and the evaluation points that it covers
    D: Array
    C: Array
    loss: Loss
    folds: Folds
    is_treatment: Array  # for each column of X
    has_arms: bool  # whether the rows span separate arms
    is_representer: bool

    @cached_property
    def train(self) -> Array:
        """Folds by rows."""
        return self.folds.train[:, self.sites.unit]

    @cached_property
    def test(self) -> list[Array]:
        """The positions of each fold's held-out rows."""
        return [np.flatnonzero(test[self.sites.unit]) for test in self.folds.test]

    @property
    def every_fold(self) -> range:
        return range(len(self.folds))

    @property
    def observed(self) -> StackedRows:
        """The rows that count as observations."""
        return self.sites.where(self.D > 0)

    @property
    def heavy(self) -> bool:
        return len(self.D) > HEAVY_ROWS

    @property
    def has_floor(self) -> bool:
        """Whether each row's loss is bounded below. See `rieszlib.learners.unbounded`."""
        return not self.is_representer or self.loss == LogisticLoss()

    @cached_property
    def judge(self) -> Judge:
        held_out = (self.sites, self.D, self.C, self.loss, self.test)
        # A copy of the problem has no judge, so that nothing waits for the collector of cycles.
        return Judge(*held_out) if self.has_floor else WaryJudge(*held_out, replace(self).constant)

    def thinned(self, count: float) -> Problem:
        """The problem on about ``count`` of its observed units, weighted to stand for all."""
        share = count / np.count_nonzero(self.D)
        if share >= 1:
            return self
        drawn = self.folds.draw(share * len(self.folds.cluster))[self.sites.unit]
        return replace(self, sites=self.sites.where(drawn), D=self.D[drawn] / share, C=self.C[drawn] / share)

    def constant(self) -> Model:
        """The best constant in each arm, ΣC / ΣD, as an index."""
        arm = self.sites.arm if self.has_arms else np.zeros(len(self.D), int)
        D = np.transpose([np.bincount(arm, self.D * train, MAX_ARMS) for train in self.train])
        C = np.transpose([np.bincount(arm, self.C * train, MAX_ARMS) for train in self.train])
        overall = C.sum(0) / np.maximum(D.sum(0), NO_WEIGHT)
        alpha = np.where(D > 0, C / np.maximum(D, NO_WEIGHT), overall)
        return partial(_by_arm, self.loss.eta(alpha))


def _by_arm(table: Array, rows: StackedRows, which: Sequence[int]) -> Array:
    return table[:, which][rows.arm]
