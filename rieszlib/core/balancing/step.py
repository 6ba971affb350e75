"""The balancing step: the augmented minimax linear estimator of Hirshberg and Wager (2021).

Where g and α miss the same part of the confounding, the estimate keeps a bias. So after cross-fitting, the Riesz loss
is minimised once more, from α, over a kernel's space, with the penalty λ that the outcome's noise calls for:

    b = Σ (C − Dα)·φ,      α ← α + φ′(Σ Dφφ′ + λI)⁻¹ b

It needs no folds, because the outcome enters only through λ and the kernel's few settings.
"""

import numpy as np

from rieszlib._types import TINY, Array

PENALTIES = np.geomspace(1e2, 1e-9, 45)  # over the Gram matrix's largest eigenvalue
UNDERSMOOTHING = 0.25  # of the penalty that predicts best: a bias spoils an interval, and a variance only widens it


def balanced(features: Array, D: Array, C: Array, alpha: Array, outcome: Array) -> Array:
    """All are on the stacked rows. A constant is balanced exactly, since it has no penalty."""
    is_known = D > 0
    C, D = C / D[is_known].mean(), D / D[is_known].mean()
    root = np.sqrt(D[is_known])
    centred = features - D @ features / D.sum()
    known = centred[is_known] * root[:, None]
    spectrum, vectors = np.linalg.eigh(known.T @ known)
    spectrum = np.maximum(spectrum, 0)

    y = root * (outcome[is_known] - np.average(outcome[is_known], weights=D[is_known]))
    penalty = UNDERSMOOTHING * _likeliest_penalty(spectrum, (y @ known) @ vectors, y)
    imbalance = C - D * alpha
    along_vectors = (imbalance @ centred) @ vectors / (spectrum + penalty)
    return alpha + imbalance.sum() / D.sum() + centred @ (vectors @ along_vectors)


def _likeliest_penalty(spectrum: Array, projections: Array, y: Array) -> float:
    """The ratio of the noise's variance to the kernel's, by marginal likelihood. Of equals, the strongest."""
    penalties = PENALTIES * max(spectrum.max(), 1.0)
    explained = np.sum(projections**2 / (spectrum + penalties[:, None]), axis=1)
    log_determinant = np.log1p(spectrum / penalties[:, None]).sum(axis=1)
    deviance = (len(y) - 1) * np.log(np.maximum(y @ y - explained, TINY)) + log_determinant
    return float(penalties[deviance.argmin()])
