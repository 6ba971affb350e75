"""A dose's masses, such as zero, as columns of their own: g and α may both jump there, and no smooth fit can."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rieszlib.core.rows import StackedRows
from rieszlib.core.stages import Stage, Treatment
from rieszlib.data.doses import point_masses


@dataclass(frozen=True)
class Masses:
    values: list[float]

    @classmethod
    def of(cls, stage: Stage) -> Self:
        return cls(list(point_masses(stage.rows.observed.dose)) if stage.treatment is Treatment.DOSE else [])

    def __call__(self, rows: StackedRows) -> StackedRows:
        """With an indicator for each, after the other columns."""
        if not self.values:
            return rows
        return replace(rows, X=np.vstack([rows.X.T, *(rows.dose == value for value in self.values)]).T)

    def marked_in(self, stage: Stage) -> Stage:
        """The indicators are part of the treatment."""
        if not self.values:
            return stage
        regressors = stage.regressors
        names = [*regressors.names, *(f"{regressors.treatments[0]} = {value}" for value in self.values)]
        is_treatment = np.r_[regressors.is_treatment, np.ones(len(self.values), bool)]
        marked = replace(regressors, names=names, is_treatment=is_treatment)
        return replace(stage, rows=self(stage.rows), regressors=marked)
