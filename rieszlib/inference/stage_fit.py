"""A stage's fitted g and α, kept without the rows that they were fitted on."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from rieszlib._types import Array, HoldsFunctions
from rieszlib.core.nuisances import Fitted, Model
from rieszlib.core.regressors import Regressors
from rieszlib.core.stages import Stage
from rieszlib.data.table import complete_column


@dataclass(frozen=True, eq=False)
class FoldModels(HoldsFunctions):
    regressors: Regressors
    g: Model
    alpha: Model
    n_folds: int

    def predict(self, table: pd.DataFrame) -> dict[str, Array]:
        """The mean of the folds' fits."""
        for name in self.regressors.treatments:
            complete_column(table, name, "treatment")
        rows, folds = self.regressors.observed_rows(table), range(self.n_folds)
        return {"g": self.g(rows, folds).mean(axis=1), "alpha": self.alpha(rows, folds).mean(axis=1)}


@dataclass(frozen=True, eq=False)
class StageFit:
    held_out: dict[str, Array]  # g and α, for each unit
    models: FoldModels | None  # None, if the held-out values rest on more than the folds' models

    @classmethod
    def of_values(cls, stage: Stage, g: Array, alpha: Array, models: FoldModels | None = None) -> Self:
        is_observed = stage.rows.is_observed
        return cls({"g": g[is_observed], "alpha": alpha[is_observed]}, models)

    @classmethod
    def of(cls, stage: Stage, g: Fitted, alpha: Fitted, n_folds: int) -> Self:
        models = None if stage.fixed_effects else FoldModels(stage.regressors, g.model, alpha.model, n_folds)
        return cls.of_values(stage, g.held_out, alpha.held_out, models)
