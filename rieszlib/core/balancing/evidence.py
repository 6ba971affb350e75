"""How much signal some features carry: the variance of their coefficients, by marginal likelihood."""

import numpy as np

from rieszlib._types import TINY, Array

PENALTIES = np.geomspace(1e2, 1e-9, 111)  # over the Gram matrix's largest eigenvalue
DOUBT = 1.0  # in twice the log likelihood: about a standard error


def likeliest_variance(spectrum: Array, projections: Array, sum_of_squares: float, n: int) -> float:
    """Under even noise. From the Gram matrix's eigenvalues, and the outcome's products along its eigenvectors."""
    penalties = PENALTIES * spectrum.max(initial=1.0)
    explained = np.sum(projections**2 / (spectrum + penalties[:, None]), axis=1)
    unexplained = np.maximum(sum_of_squares - explained, TINY)
    best = np.argmin(n * np.log(unexplained) + np.log1p(spectrum / penalties[:, None]).sum(axis=1))
    return float(unexplained[best] / n / penalties[best])


def signal_variance(spectrum: Array, projections: Array, by_chance: Array) -> float:
    """The least variance that the projections bear out, under noise of any pattern.

    ``by_chance`` is each one's sandwich variance, so a few rows with large residuals do not pass for signal.
    """
    varies = (spectrum > PENALTIES[-1] * spectrum.max(initial=0.0)) & (by_chance > 0)
    if not varies.any():
        return 0.0
    spectrum, projections, by_chance = spectrum[varies], projections[varies], by_chance[varies]
    candidates = np.r_[0, by_chance.sum() / spectrum.sum() / (PENALTIES * spectrum.max())]
    variances = by_chance + candidates[:, None] * spectrum**2
    deviances = np.sum(np.log(variances) + projections**2 / variances, axis=1)
    return float(candidates[np.argmax(deviances <= deviances.min() + DOUBT)])
