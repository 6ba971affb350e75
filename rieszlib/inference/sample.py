"""The rows behind a result: their weights and clusters."""

from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column


@dataclass(frozen=True)
class Sample:
    index: pd.Index  # of all the user's rows
    kept: Array  # those with a positive weight; all other arrays cover only these
    weights: Array  # with mean 1
    cluster: Array | None
    Z: pd.DataFrame
    treatments: list[Column]

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def covariates(self) -> pd.DataFrame:
        return self.Z.drop(columns=self.treatments)

    @cached_property
    def hashes(self) -> dict[Column, int]:
        """Of each column's pattern of ties and ranks, so that a change of units or labels keeps it."""
        return {name: crc32(_ranks(values).tobytes()) for name, values in self.Z.items()}

    @property
    def n_clusters(self) -> int | None:
        return None if self.cluster is None else int(self.cluster.max()) + 1

    @cached_property
    def is_simple(self) -> bool:
        """Whether the rows are independent and weigh the same."""
        return self.cluster is None and not np.ptp(self.weights)

    @cached_property
    def units(self) -> Array:
        """Each row's independent unit: its cluster, or itself."""
        return np.arange(len(self)) if self.cluster is None else self.cluster

    @property
    def n_units(self) -> int:
        return self.n_clusters or len(self)

    def totals(self, values: Array) -> Array:
        """The rows' values, summed by independent unit."""
        return values if self.cluster is None else np.bincount(self.cluster, values)

    def series(self, values: Array, name: str) -> pd.Series:
        """Per-row values on the user's index; zero for rows that were left out."""
        full = np.zeros(len(self.index))
        full[self.kept] = values
        return pd.Series(full, self.index, name=name)

    def require_same(self, other: Sample) -> None:
        if other is self:
            return
        shared = self.hashes.keys() & other.hashes.keys()
        same_rows = self.index.equals(other.index) and np.array_equal(self.kept, other.kept)
        if not same_rows or any(self.hashes[name] != other.hashes[name] for name in shared):
            raise ValueError(
                "These results come from different rows, so their covariance is unknown. Fit both on one table."
            )
        if not (np.allclose(self.weights, other.weights) and np.array_equal(self.cluster, other.cluster)):  # type: ignore[arg-type]
            raise ValueError("These results have different weights or clusters. Fit both with the same ones.")


def _ranks(values: pd.Series) -> Array:
    codes, distinct = pd.factorize(values)
    return codes if len(distinct) < len(values) / 2 else pd.factorize(values, sort=True)[0]
