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
from rieszlib.core.balancing.evidence import Evidence
from rieszlib.core.balancing.space import KernelSpace
from rieszlib.core.nuisances import Nuisance

OF_OUTCOME = 0.5  # residuals cannot show what a learner has shrunk, so some error is always allowed for
OF_RESIDUALS = 30  # more than would predict best: a bias spoils an interval, and a variance only widens it
# Times the outcome's signal. With more features than rows, the likeliest fit may pass through every residual, and would
# then ask for exact balance on them all.
MOST_SHOWN = 1_000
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
    gram, gap = 0.0, 0.0
    for index in _chunks(moves):
        terms = np.column_stack([features.at(index), shown[index], centred[0][index], centred[1][index]])
        gap += imbalance[index] @ terms[:, :-3]
        terms *= root[index, None]
        gram += terms.T @ terms
    for index in _chunks(may_move & ~moves & (imbalance != 0)):
        gap += imbalance[index] @ features.at(index)

    coefs = _coefficients(features.space, np.asarray(gram), np.asarray(gap), int(moves.sum()))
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


def _coefficients(space: KernelSpace, gram: Array, gap: Array, n: int) -> Array:
    """``gram`` is of the features, the residuals without their shocks, the outcome and the residuals."""
    free, rest = slice(space.n_free), slice(space.n_free, None)
    inverse = np.linalg.pinv(gram[free, free], hermitian=True, rtol=COLLINEAR)
    on_free = inverse @ gram[free, rest]
    beyond_free = gram[rest, rest] - gram[rest, free] @ on_free
    on_free, (of_shown, of_outcome, of_residuals) = on_free[:, :-3], beyond_free.diagonal()[-3:]

    spectrum, vectors = np.linalg.eigh(space.root.T @ beyond_free[:-3, :-3] @ space.root)
    spectrum, directions = np.maximum(spectrum, 0), space.root @ vectors
    shown = Evidence.of(spectrum, beyond_free[-3, :-3] @ directions, of_shown, n)
    signal_to_noise = max(of_outcome, 0) / max(of_residuals, COLLINEAR * gram[-2, -2], TINY)
    penalty = 1 / (OF_OUTCOME * signal_to_noise + min(OF_RESIDUALS / shown.penalty, MOST_SHOWN * signal_to_noise))

    coefs = directions @ ((gap[rest] - gap[free] @ on_free) @ directions / (spectrum + penalty))
    return np.r_[inverse @ gap[free] - on_free @ coefs, coefs]
