"""Sums and means over groups of rows. A row's group is a whole number from 0."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rieszlib._types import Array


def summing(group: Array, count: int | None = None) -> csr_array:
    """The matrix that sums rows to their groups."""
    shape = (count or group.max() + 1, len(group))
    return csr_array((np.ones(len(group)), (group, np.arange(len(group)))), shape)


def crossed(first: Array, second: Array) -> Array:
    """A group for each pair of groups that occurs."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def group_means(values: Array, group: Array) -> Array:
    """The mean of each column in each group."""
    return pd.DataFrame(values).groupby(group).mean().to_numpy()


def varies_within(values: Array, group: Array) -> Array:
    """For each group, whether any of the columns varies in it."""
    by_group = pd.DataFrame(values).groupby(group)
    return (by_group.max() > by_group.min()).any(axis=1).to_numpy()
