"""A survey's strata, in each of which the primary sampling units were drawn apart, as if with replacement."""

from dataclasses import dataclass

import numpy as np

from rieszlib._types import Array
from rieszlib.data.grouping import summing


@dataclass(frozen=True, eq=False)
class Strata:
    of_unit: Array  # each primary unit's stratum
    sizes: Array  # each stratum's primary units, with those whose rows all have a weight of zero

    @property
    def n_lonely(self) -> int:
        """Strata with one primary unit, which show no variance of their own."""
        return int(np.sum(self.sizes == 1))

    @property
    def share_of_freedom(self) -> float:
        """Of an unstratified sample's degrees of freedom: each stratum's mean takes one."""
        return min(1.0, (self.sizes.sum() - np.sum(self.sizes > 1)) / max(self.sizes.sum() - 1, 1))

    def covariance(self, contributions: Array) -> Array:
        """Σₕ nₕ/(nₕ − 1) Σᵢ (zₕᵢ − z̄ₕ)². A lonely unit is measured from the overall mean, which is zero."""
        is_lonely = self.sizes == 1
        factor = self.sizes / np.maximum(self.sizes - 1, 1)
        means = (summing(self.of_unit, len(self.sizes)) @ contributions.T).T / self.sizes
        means[:, is_lonely] = 0
        centred = contributions - means[:, self.of_unit]
        n_empty = self.sizes - np.bincount(self.of_unit, minlength=len(self.sizes))  # these contribute zero
        return (centred * factor[self.of_unit]) @ centred.T + (means * factor * n_empty) @ means.T
