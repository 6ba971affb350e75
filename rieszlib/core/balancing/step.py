"""The balancing step: the augmented minimax linear estimator of Hirshberg and Wager (2021).

Where g and α miss the same part of the confounding, the estimate keeps a bias. So after cross-fitting, the Riesz loss
is minimised once more, from α, over a kernel's space:

    b = Σ (C − Dα)·φ,      α ← α + v·φ′(Σ D·v·φφ′ + λI)⁻¹ b

A constant and the treatment have no penalty, and v is how freely a row's weight moves. λ is the noise's variance over
that of g's error, which is taken to be a part of the outcome's own signal, plus a multiple of the signal that the
held-out residuals still show. It needs no folds, because the outcome enters only through λ and the kernel's settings.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rieszlib._types import TINY, Array
from rieszlib.core.balancing.evidence import signal_variance
from rieszlib.core.balancing.space import KernelSpace
from rieszlib.core.nuisances import Nuisance

OF_OUTCOME = 0.5  # residuals cannot show what a learner has shrunk, so some error is always allowed for
OF_RESIDUALS = 100  # more than would predict best: a bias spoils an interval, and a variance only widens it
CHUNK = 512  # rows, whose features stay in the cache
COLLINEAR = 1e-10


class Features(NamedTuple):
    space: KernelSpace
    clusters: Array  # for each unit, a label for each way of clustering
    at: Callable[[Array], Array]  # the space's features of the stacked rows at some positions


def balanced(
    features: Features,
    representer: Nuisance,
    alpha: Array,
    outcome: Array,
    residual: Array,
    may_move: Array | bool = True,
) -> Array:
    """All are on the stacked rows. Only the observations' weights move."""
    D = representer.D
    moves = may_move & (D > 0)
    if not moves.any():
        return alpha
    imbalance = representer.imbalance(alpha) / D[moves].mean()
    # A large weight is also the less certain one.
    freedom = moves * (1 + np.abs(alpha) / max(np.abs(alpha[moves]).mean(), TINY))
    freedom /= np.average(freedom[moves], weights=D[moves])
    centred = [values - values[moves].mean() for values in (outcome, residual)]
    shown = centred[1].copy()
    shown[moves] = _without_shocks(shown[moves], features.clusters[representer.rows.unit[moves]])

    root = np.sqrt(D * freedom / D[moves].mean())
    width = features.space.n_free + len(features.space.root)
    gram, by_chance, gap = np.zeros((width + 3, width + 3)), np.zeros((width, width)), np.zeros(width)
    for index in _chunks(moves):
        terms = np.column_stack([features.at(index), shown[index], centred[0][index], centred[1][index]])
        gap += imbalance[index] @ terms[:, :-3]
        terms *= root[index, None]
        gram += terms.T @ terms
        scores = terms[:, :-3] * terms[:, -3, None]
        by_chance += scores.T @ scores
    for index in _chunks(may_move & ~moves & (imbalance != 0)):
        gap += imbalance[index] @ features.at(index)

    coefs = _coefficients(features.space, gram, by_chance, gap, int(moves.sum()))
    alpha = alpha.copy()
    for index in _chunks(moves):
        alpha[index] += freedom[index] * (features.at(index) @ coefs)
    return alpha


def _without_shocks(residuals: Array, clusters: Array) -> Array:
    """What a cluster's rows share would pass for signal."""
    for labels in clusters.T:
        sizes = np.bincount(labels)[labels]
        residuals = residuals - np.bincount(labels, residuals)[labels] * (sizes - 1) / sizes**2
    return residuals


def _chunks(among: Array) -> Iterator[Array]:
    index = np.flatnonzero(among)
    return (index[start : start + CHUNK] for start in range(0, len(index), CHUNK))


def _coefficients(space: KernelSpace, gram: Array, by_chance: Array, gap: Array, n: int) -> Array:
    """``gram`` is of the features, the residuals without their shocks, the outcome and the residuals.

    ``by_chance`` is the sandwich variance of the products of those first two.
    """
    free, rest = slice(space.n_free), slice(space.n_free, None)
    inverse = np.linalg.pinv(gram[free, free], hermitian=True, rtol=COLLINEAR)
    on_free = inverse @ gram[free, rest]
    beyond_free = gram[rest, rest] - gram[rest, free] @ on_free
    on_free, (of_outcome, of_residuals) = on_free[:, :-3], beyond_free.diagonal()[-2:]

    spectrum, vectors = np.linalg.eigh(space.root.T @ beyond_free[:-3, :-3] @ space.root)
    spectrum, directions = np.maximum(spectrum, 0), space.root @ vectors
    axes = np.vstack([-on_free @ directions, directions])  # orthogonal to each other and to the free terms
    shown = signal_variance(spectrum, beyond_free[-3, :-3] @ directions, np.sum(axes * (by_chance @ axes), axis=0))
    error = OF_OUTCOME * max(of_outcome, 0) / n + OF_RESIDUALS * shown
    noise = max(of_residuals, COLLINEAR * gram[-2, -2], TINY) / n
    coefs = axes @ (gap @ axes * error / (spectrum * error + noise))
    coefs[free] += inverse @ gap[free]
    return coefs
