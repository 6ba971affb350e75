"""A quadratic model of the loss, summed over chunks of rows, so that a large table's terms are never held whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np

from rieszlib._types import TINY, Array
from rieszlib.core.rows import CHUNK, StackedRows
from rieszlib.learners.linear.solving import gram
from rieszlib.learners.problem import Problem

# Each fold's terms at some rows, the first of them 1. Folds with the same terms share one array.
type FoldTerms = Callable[[StackedRows], list[Array]]

CHUNKS_AT_ONCE = 8  # bounds the memory that their sums take
NO_FOLD = -1


def fold_moments(
    problem: Problem, terms: FoldTerms, widths: Sequence[int], centre: Array
) -> tuple[list[Array], list[Array]]:
    """For each fold's training rows, and its held-out ones: the model's Hessian, then a row with its linear term.

    The model is taken about ``centre``, which has a row of indices for each fold, or one for all.
    """
    held_out_by = np.full(len(problem.D), NO_FOLD)
    for k, test in enumerate(problem.test):
        held_out_by[test] = k
    # Each chunk is held out by one fold, so the folds that train on it share its moments.
    groups = [np.flatnonzero(held_out_by == k) for k in [NO_FOLD, *problem.every_fold]]
    chunks = [group[start : start + CHUNK] for group in groups for start in range(0, len(group), CHUNK)]

    def of_chunk(index: Array) -> list[tuple[Array, Array | None]]:
        """For each fold: the moments of the whole chunk, and of the part that it trains on."""
        matrices = terms(problem.sites.take(index))
        found: list[tuple[Array, Array | None]] = []
        for k, (B, train) in enumerate(zip(matrices, problem.train[:, index], strict=True)):
            if k == 0 or B is not matrices[0]:
                eta = centre[k % len(centre), index]
                gradient, curvature = problem.loss.derivatives(eta, problem.D[index], problem.C[index])
                target = curvature * eta - gradient
                whole = _sums(B, curvature, target)
            if train.all():
                found.append((whole, whole))
            else:
                found.append((whole, _sums(B, curvature * train, target * train) if train.any() else None))
        return found

    training = [np.zeros((width + 1, width)) for width in widths]
    held_out = [np.zeros((width + 1, width)) for width in widths]
    for batch in batched(chunks, CHUNKS_AT_ONCE, strict=False):
        for index, found in zip(batch, problem.folds.map(of_chunk, batch), strict=True):
            for k, (whole, trained_on) in enumerate(found):
                if held_out_by[index[0]] == k:
                    held_out[k] += whole
                if trained_on is not None:
                    training[k] += trained_on
    return training, held_out


def _sums(B: Array, curvature: Array, target: Array) -> Array:
    hessian = gram(B, curvature) if curvature.any() else np.zeros((B.shape[1], B.shape[1]))
    return np.vstack([hessian, target @ B])


@dataclass(frozen=True, eq=False)
class TermScaler:
    """Standardises terms as (term − mean) · factor. The intercept stays, and another constant term becomes 0."""

    mean: Array
    factor: Array

    @classmethod
    def of(cls, mean: Array, mean_square: Array) -> Self:
        variance = mean_square - mean**2
        varies = variance > 1e-11 * mean_square + 1e-20  # by more than rounding
        factor = np.where(varies, np.maximum(variance, TINY) ** -0.5, 0)
        return cls(np.r_[0, mean[1:]], np.r_[1, factor[1:]])

    @classmethod
    def of_moments(cls, moments: Array) -> Self:
        total = moments[0, 0]
        return cls.of(moments[0] / total, moments.diagonal() / total)

    @classmethod
    def applied_in_place(cls, B: Array, is_observed: Array) -> Self:
        share = is_observed / is_observed.sum()
        scaler = cls.of(share @ B, share @ B**2)
        B -= scaler.mean
        B *= scaler.factor
        return scaler

    def moments(self, raw: Array) -> tuple[Array, Array]:
        """The Hessian and the linear term, for the standardised terms."""
        half_scaled = (raw - np.outer(raw[:, 0], self.mean)) * self.factor
        hessian = (half_scaled[:-1] - np.outer(self.mean, half_scaled[0])) * self.factor[:, None]
        return hessian, half_scaled[-1]

    def raw(self, coefs: Array) -> Array:
        """The coefficients of the unscaled terms."""
        raw = (coefs.T * self.factor).T
        raw[0] -= self.mean @ raw
        return raw
