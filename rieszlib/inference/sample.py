"""The rows behind a result: their weights and clusters, and the variance that follows from them."""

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

    def contributions(self, influence: Array) -> Array:
        """Each independent unit's part of the estimation error. Their sum of squares is the variance."""
        parts = influence * self.weights / len(self)
        if self.cluster is None or (count := self.n_clusters) is None:
            return parts
        return np.array([np.bincount(self.cluster, row) for row in parts]) * np.sqrt(count / (count - 1))

    def degrees_of_freedom(self, rows: Array | slice = slice(None)) -> float:
        """For the t statistic of an estimate from these rows."""
        return np.inf if self.cluster is None else max(len(np.unique(self.cluster[rows])) - 1, 1)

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
