"""A Riesz learner inside a grid search or a pipeline, as the learner of α."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from rieszlib._types import Array, Column
from rieszlib.core.nuisances import Fitted, Nuisance, Representer
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.estimands import Estimand, Point, Terms
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.external.adapter import Adapter, estimand_parameters, fit_copy, predictions


class Wrapped(Adapter):
    def __repr__(self) -> str:
        return repr(self.model)

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        assert isinstance(nuisance, Representer)
        stage, regressors = nuisance.stage, nuisance.stage.regressors
        data = stage.rows.data[regressors.columns].reset_index(drop=True)
        estimand = _SamePoints(_terms_of(nuisance), data[regressors.treatments])
        model = clone(self.model).set_params(**dict.fromkeys(estimand_parameters(self.model), estimand))
        gaps = np.where(stage.has_outcome, 0.0, np.nan)

        def fit(train: Array) -> Any:
            # Shuffled, because a search's default folds are not.
            units = np.random.default_rng(folds.seed).permutation(np.flatnonzero(train))
            return fit_copy(model, data.iloc[units], gaps[units], nuisance, folds, units)

        return Fitted.of(nuisance, _OnTables(folds.map(fit, folds.train), regressors.columns), folds)


def _terms_of(representer: Representer) -> Terms:
    """The terms of a one-stage estimand with the same representer."""
    terms = replace(representer.stage.terms, scale=representer.stage.dose_scale)
    if representer.is_first:
        return terms
    points = [Point(representer.previous * weight, changes) for weight, changes in terms.points]
    return replace(terms, points=points, share=1.0)


@dataclass(frozen=True, repr=False)
class _SamePoints(Estimand):
    """The caller's own evaluation points, looked up by the row numbers in a table's index."""

    every: Terms
    treatments: pd.DataFrame

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        names, rows = self.treatments.columns, data.index.to_numpy()
        if not names.isin(data.columns).all() or np.any(data[names].to_numpy() != self.treatments.to_numpy()[rows]):
            raise Unsuitable(
                "A pipeline around a Riesz learner must pass the treatment through unchanged and by name: use "
                "set_output(transform='pandas'). To transform it, use the learner's features= instead."
            )

        def pick(values: Any) -> Any:
            return np.asarray(values)[rows] if np.ndim(values) else values

        points = [
            Point(pick(weight), {name: pick(values) for name, values in changes.items()})
            for weight, changes in self.every.points
        ]
        return Terms(points, share=pick(self.every.share), scale=self.every.scale)

    @property
    def formula(self) -> str:
        return "the estimand of the call"

    def __repr__(self) -> str:
        return self.formula


@dataclass(frozen=True, eq=False)
class _OnTables:
    models: Sequence[Any]  # one a fold
    columns: Sequence[Column]

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return np.column_stack([predictions(self.models[k], rows.table()[self.columns]) for k in which])
