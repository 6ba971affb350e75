"""The user's rows behind a result."""

from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.sampling.design import Sampling


@dataclass(frozen=True, eq=False)
class Sample:
    index: pd.Index  # of all the user's rows
    kept: Array  # those with a positive weight; all else covers only these
    sampling: Sampling
    Z: pd.DataFrame
    treatments: list[Column]
    noun: str = "rows"  # what they are, in the plural

    @property
    def covariates(self) -> pd.DataFrame:
        return self.Z.drop(columns=self.treatments)

    @cached_property
    def hashes(self) -> dict[Column, int]:
        """Of each column's pattern of ties and ranks, so that a change of units or labels keeps it."""
        return {name: crc32(_ranks(values).tobytes()) for name, values in self.Z.items()}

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
        if not self.sampling.matches(other.sampling):
            raise ValueError("These results have different strata, weights or clusters. Fit both with the same ones.")


def _ranks(values: pd.Series) -> Array:
    codes, distinct = pd.factorize(values)
    return codes if len(distinct) < len(values) / 2 else pd.factorize(values, sort=True)[0]
