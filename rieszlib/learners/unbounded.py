"""Learning under a loss that has no floor.

An evaluation point's loss, −2Cα, falls without limit as α grows there. So a fit that runs wild where there are points
and no observed rows looks like a great gain, on held-out rows as in training. The remedy is to trust a fit only as
far as observed rows bear it out. `WaryJudge` does so when fits are compared, and `Range` when one predicts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from rieszlib._types import Array
from rieszlib.core.losses import Loss
from rieszlib.core.nuisances import Model
from rieszlib.core.rows import StackedRows

ESCAPED = 100  # times its size on the observed rows: a fit so large at a point has run wild
RULED_OUT = 1e30  # a loss that loses to any other, and can still be added up


@dataclass(frozen=True, eq=False)
class Judge:
    """Compares fits on their held-out loss, where each row's loss has a floor. Fits are given by their index η."""

    rows: StackedRows
    D: Array
    C: Array
    loss: Loss
    test: Sequence[Array]  # each fold's held-out rows

    needs_each_row = False  # whether it loses anything by seeing only the rows' sums

    @property
    def resolves_detail(self) -> bool:
        """Whether the held-out loss is steady enough to choose among many settings."""
        return True

    def held_out_loss(self, eta: Array, k: int) -> Array:
        """The total for each column of η, which covers fold k's held-out rows."""
        return self._losses(eta, k).sum(0)

    def from_sums(self, on_rows: Array, on_points: Array) -> Array:
        """The same for a quadratic loss, from Σ Dη² and Σ Cη."""
        return on_rows / 2 - on_points

    def along_paths(self, losses: Array) -> Array:
        """Held-out losses, with a row for each path from the strongest penalty to the weakest."""
        return losses

    def accepts(self, before: Array, after: Array) -> bool:
        """Whether to keep a fall in the held-out loss, between indices that are folds by rows."""
        return not self.rows.is_paired or self._gain_exceeds_its_error(before, after)

    def _losses(self, eta: Array, k: int) -> Array:
        test = self.test[k]
        return self.loss.value(eta, self.D[test, None], self.C[test, None])

    def _gain_exceeds_its_error(self, before: Array, after: Array) -> bool:
        gain = np.zeros(len(self.D))
        for k, test in enumerate(self.test):
            D, C = self.D[test], self.C[test]
            gain[test] = self.loss.value(before[k, test], D, C) - self.loss.value(after[k, test], D, C)
        return bool(gain.sum() > np.linalg.norm(self.rows.by_unit @ gain))


@dataclass(frozen=True, eq=False)
class WaryJudge(Judge):
    """For a loss with no floor: it gives no credit for what a few evaluation points gain."""

    constant: Callable[[], Model]  # gives the best constant, against which gains are measured

    needs_each_row = True

    @property
    def resolves_detail(self) -> bool:
        """A dose's points lie beside their rows, which steadies the loss. An arm's can lie far from any."""
        return self.rows.is_paired

    def held_out_loss(self, eta: Array, k: int) -> Array:
        """The few largest gains over a constant are not counted, and a fit that has escaped is ruled out."""
        losses = self._losses(eta, k)
        baseline, to_units = self._baselines[k]
        gains = np.maximum(to_units @ (baseline - losses), 0)
        largest_gains = np.cbrt(np.einsum("ij,ij,ij->j", gains, gains, gains))
        total = losses.sum(0) + largest_gains

        is_observed = self.D[self.test[k]] > 0
        if not is_observed.any():
            return total
        size = np.abs(self.loss.alpha(eta))
        return np.where(size.max(0) > ESCAPED * size[is_observed].max(0), RULED_OUT, total)

    def from_sums(self, on_rows: Array, on_points: Array) -> Array:
        """The two sums are equal at the truth. They are noisier than the rows' sizes, so the margin is wider."""
        return np.where(on_points > 3 * ESCAPED * on_rows, RULED_OUT, super().from_sums(on_rows, on_points))

    def along_paths(self, losses: Array) -> Array:
        """A fall after the first rise comes from a few wild values, so each path ends there."""
        lowest = np.minimum.accumulate(losses, axis=1)
        is_rising = (losses > lowest) & (lowest < losses[:, :1])
        return np.where(np.cumsum(is_rising, axis=1) > 0, np.inf, losses)

    def accepts(self, before: Array, after: Array) -> bool:
        return self._gain_exceeds_its_error(before, after)

    @cached_property
    def _baselines(self) -> list[tuple[Array, csr_array]]:
        """For each fold's held-out rows: the constant's losses, and the matrix that sums the rows to units."""
        eta = self.constant()(self.rows, range(len(self.test)))
        losses = self.loss.value(eta, self.D[:, None], self.C[:, None])
        return [(losses[test, k, None], self.rows.by_unit[:, test]) for k, test in enumerate(self.test)]


@dataclass(frozen=True, eq=False)
class Range:
    """For each fold, the values that training has borne out. No prediction leaves them."""

    low: Array
    high: Array

    @classmethod
    def unlimited(cls, n_folds: int) -> Self:
        return cls(np.full(n_folds, -np.inf), np.full(n_folds, np.inf))

    @classmethod
    def up_to_largest(cls, values: Array, among: Array) -> Self:
        """Of values that are folds by rows. For the logarithm of a ratio, which does no harm by falling."""
        return cls(np.full(len(values), -np.inf), np.max(values, axis=1, where=among, initial=-np.inf))

    @classmethod
    def spanning(cls, values: Array, n_folds: int, trim: float = 0.0) -> Self:
        """One range for all folds, without the share ``trim`` of the values at each end."""
        low, high = np.quantile(values, [trim, 1 - trim])
        return cls(np.full(n_folds, low), np.full(n_folds, high))

    def widened(self, margin: float) -> Range:
        return Range(self.low - margin, self.high + margin)

    def clip(self, values: Array, which: Sequence[int]) -> Array:
        """Values that are rows by some folds."""
        return np.clip(values, self.low[which], self.high[which])


@dataclass(frozen=True)
class KeptInRange:
    model: Model
    range: Range

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return self.range.clip(self.model(rows, which), which)
