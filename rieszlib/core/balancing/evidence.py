"""How much signal some features carry, by the marginal likelihood of a ridge regression on them."""

from typing import NamedTuple

import numpy as np

from rieszlib._types import TINY, Array

PENALTIES = np.geomspace(1e2, 1e-9, 111)  # over the Gram matrix's largest eigenvalue


class Evidence(NamedTuple):
    penalty: float  # the noise's variance over each coefficient's
    noise: float

    @classmethod
    def of(cls, spectrum: Array, projections: Array, sum_of_squares: float, n: int) -> Evidence:
        """From the Gram matrix's eigenvalues, and the outcome's products with the features along its eigenvectors."""
        penalties = PENALTIES * spectrum.max(initial=1.0)
        explained = np.sum(projections**2 / (spectrum + penalties[:, None]), axis=1)
        unexplained = np.maximum(sum_of_squares - explained, TINY)
        best = np.argmin(n * np.log(unexplained) + np.log1p(spectrum / penalties[:, None]).sum(axis=1))
        return cls(float(penalties[best]), float(unexplained[best] / n))
