"""One regression for each arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.external.adapter import Adapter
from rieszlib.learners.external.choosing import regression_learner


class ByArm(Adapter):
    """A regression with one copy of ``model`` for each level of the treatment, fitted on the covariates alone.

    >>> from sklearn.linear_model import LinearRegression
    >>> regression = ByArm(LinearRegression())
    """

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        stage = nuisance.stage
        if not isinstance(nuisance, OutcomeRegression) or (stage.regressors.treatments and stage.regressors.n_arms < 2):
            raise Unsuitable("ByArm serves as dml's regression=, for a discrete treatment.")
        arms, models = stage.rows.observed.arm, {}
        for arm in np.unique(arms[stage.has_outcome]):
            in_arm = stage.without_treatment(stage.has_outcome & (arms == arm))
            regression = OutcomeRegression.of(in_arm, nuisance.weights, nuisance.outcome)
            models[arm] = regression_learner(self.model).cross_fit(regression, folds).model
        return Fitted.of(nuisance, _EachArm(models, stage.regressors.is_treatment), folds)


@dataclass(frozen=True, eq=False)
class _EachArm:
    models: Mapping[int, Model]
    is_treatment: Array

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        values = np.zeros((len(rows), len(which)))
        for arm, model in self.models.items():
            if len(inside := np.flatnonzero(rows.arm == arm)):
                values[inside] = model(rows.take(inside).without_treatment(self.is_treatment), which)
        return values
