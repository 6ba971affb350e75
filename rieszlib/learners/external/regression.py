"""A scikit-learn regressor or classifier as the learner of g."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, Nuisance, OutcomeRegression
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.data.table import MAX_DISCRETE_VALUES
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.external.adapter import Adapter, estimand_parameters, fit_copy, predictions


class Regression(Adapter):
    """It is fitted fold by fold, on the encoded treatment and covariates."""

    def __repr__(self) -> str:
        return repr(self.model)

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        assert isinstance(nuisance, OutcomeRegression)
        stage, y = nuisance.stage, nuisance.outcome
        labels = _labels(self.model, stage.regressors.names)
        model = clone(self.model).set_params(**dict.fromkeys(estimand_parameters(self.model)))
        if is_classifier(model) and len(np.unique(y)) > MAX_DISCRETE_VALUES:
            raise Unsuitable(f"The classifier {model!r} needs an outcome with few values.")

        def fit(train: Array) -> _Predictor | float:
            units = np.flatnonzero(train & stage.has_outcome)
            classes, codes = np.unique(y[units], return_inverse=True)
            if len(classes) < 2 or not stage.regressors.names:
                return np.average(y[units], weights=nuisance.weights[units]) if len(units) else 0.0
            X = _frame(stage.rows.observed.take(units), labels)
            if not is_classifier(model):
                return _Predictor(fit_copy(model, X, y[units], nuisance, folds, units))
            classifier = fit_copy(model, X, codes, nuisance, folds, units)
            if not hasattr(classifier, "predict_proba"):  # a stack has it only once fitted
                raise Unsuitable(f"The classifier {model!r} needs predict_proba.")
            return _Predictor(classifier, classes)

        return Fitted.of(nuisance, _ByFold(folds.map(fit, folds.train), labels), folds)


@dataclass(frozen=True, eq=False)
class _Predictor:
    model: Any
    classes: Array | None = None  # a classifier's, as the outcome's values


@dataclass(frozen=True, eq=False)
class _ByFold:
    fits: Sequence[_Predictor | float]  # a constant, where there was nothing to learn
    labels: pd.Index | None

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return np.column_stack([self._predict(self.fits[k], rows) for k in which])

    def _predict(self, fit: _Predictor | float, rows: StackedRows) -> Array:
        if isinstance(fit, _Predictor):
            return predictions(fit.model, _frame(rows, self.labels), fit.classes)
        return np.full(len(rows), fit)


def _labels(model: Any, names: Sequence[str]) -> pd.Index | None:
    """Columns keep their names, less the characters that xgboost or LightGBM refuse.

    A bare linear model has no use for names, and checking them would take longer than its fit.
    """
    if type(model).__module__.startswith("sklearn.linear_model"):
        return None
    safe = pd.Index(names).str.replace(r'[\[\]<>{}:,"]', "_", regex=True)
    return safe if safe.is_unique else pd.RangeIndex(len(names))


def _frame(rows: StackedRows, labels: pd.Index | None) -> Any:
    """A copy that the model may change."""
    return rows.X.copy("F") if labels is None else pd.DataFrame(rows.X, columns=labels, copy=True)
