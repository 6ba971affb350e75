"""A known function in place of a learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, HoldsFunctions
from rieszlib.core.nuisances import Fitted, Nuisance
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.data.table import row_values
from rieszlib.learners.errors import Diverged
from rieszlib.learners.external.adapter import Adapter


class Fixed(HoldsFunctions, Adapter):
    """A known g or α, as a function of the table: an oracle, or a model that was fitted on other data.

    As ``riesz=``, it is the representer of the whole estimand, share included, for a row whose outcome
    is observed.

    >>> randomised = Fixed(lambda d: d.a / 0.5 - (1 - d.a) / 0.5)
    """

    def __init__(self, function: Callable[[pd.DataFrame], Any]) -> None:
        self.function = function

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        if not callable(self.function):
            raise TypeError(f"Fixed takes a function of the table, not {self.function!r}.")
        model = _Known(self.function)
        return Fitted(nuisance, model, model(nuisance.rows, [0])[:, 0])


@dataclass(frozen=True)
class _Known(HoldsFunctions):
    function: Callable[[pd.DataFrame], Any]

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        try:
            values = row_values(self.function, rows.table(), "The function in Fixed").astype(float)
        except ValueError as error:
            raise Diverged(str(error)) from error
        return np.repeat(values[:, None], len(which), axis=1)
