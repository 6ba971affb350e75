"""What a learner sees in place of the encoded rows: a user's ``features=``, an even dose, or tidied columns.

Each is applied alike to observed rows and evaluation points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from rieszlib._types import Array
from rieszlib.core.masses import Masses
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression
from rieszlib.core.rows import StackedRows
from rieszlib.core.stages import Stage
from rieszlib.data.doses import DoseScale
from rieszlib.data.encoding import Encoder, check_size
from rieszlib.data.outliers import Outliers
from rieszlib.data.table import as_table
from rieszlib.learners.copying import own_copy

type Transform = Callable[[StackedRows], StackedRows]


@dataclass(frozen=True)
class Transformed:
    transform: Transform
    model: Model

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return self.model(self.transform(rows), which)


@dataclass(frozen=True)
class View:
    """A stage as a learner sees it."""

    stage: Stage
    transform: Transform | None = None

    def undone(self, fitted: Fitted, nuisance: Nuisance) -> Fitted:
        """A fit to this view, as one to the stage itself."""
        model = fitted.model if self.transform is None else Transformed(self.transform, fitted.model)
        return replace(fitted, nuisance=nuisance, model=model)


def view_of(stage: Stage, transformer: Any, rescales_dose: bool, seed: int) -> View:
    if transformer is not None:
        features = Features(transformer, stage, seed)
        rows = features(stage.rows)
        points = rows.evaluation_points
        stays = np.isclose(points.X, rows.observed.X[points.unit], rtol=1e-12, atol=0).all(axis=0)
        regressors = replace(stage.regressors, names=features.encoder.names, is_treatment=~stays)
        return View(stage.seen_as(rows, regressors), features)
    # With arms, learners do not treat the dose as an amount.
    if rescales_dose and stage.dose_scale and not stage.has_arms:
        rescaled = RescaledDose(stage.dose_scale, int(stage.regressors.is_treatment.argmax()))
        return View(stage.seen_as(rescaled(stage.rows), stage.regressors), rescaled)
    return View(stage)


def tidied(nuisance: Nuisance) -> View:
    """With the covariates' outliers drawn in, and the dose's masses marked."""
    stage = nuisance.stage
    if isinstance(nuisance, OutcomeRegression):
        has_outcome, outcomes = stage.has_outcome, nuisance.known_outcomes
    else:
        has_outcome, outcomes = np.zeros(stage.n, bool), np.empty(0)
    outliers = Outliers.of(stage.rows.observed.X, ~stage.regressors.is_treatment, has_outcome, outcomes)
    masses = Masses.of(stage)
    if not outliers.bulks and not masses.values:
        return View(stage)
    drawn_in = replace(stage, rows=replace(stage.rows, X=outliers(stage.rows.X)))
    return View(masses.marked_in(drawn_in), Tidied(outliers, masses))


class Features:
    """The transformer sees Z in the user's own columns. One that rejects its text or gaps sees it encoded."""

    def __init__(self, transformer: Any, stage: Stage, seed: int) -> None:
        if not hasattr(transformer, "transform"):
            raise TypeError(
                f"features must be a scikit-learn transformer, not {transformer!r}. "
                "Wrap a function in sklearn.preprocessing.FunctionTransformer."
            )
        self.regressors = stage.regressors
        self.transformer = own_copy(transformer, seed)
        self.sees_encoded = False
        try:
            output = self.transformer.fit_transform(self._input(stage.rows.observed))
        except ValueError:
            self.sees_encoded = True
            output = self.transformer.fit_transform(self._input(stage.rows.observed))
        check_size(len(stage.rows), output.shape[1])
        table = _dense(output)
        self.encoder = Encoder(table, table.columns)

    def __call__(self, rows: StackedRows) -> StackedRows:
        output = self.transformer.transform(self._input(rows))
        return replace(rows, X=self.encoder.encode(_dense(output)))

    def _input(self, rows: StackedRows) -> pd.DataFrame:
        if self.sees_encoded:
            return pd.DataFrame(rows.X, columns=self.regressors.names)
        return rows.table()[self.regressors.columns]


@dataclass(frozen=True)
class RescaledDose:
    scale: DoseScale
    column: int

    def __call__(self, rows: StackedRows) -> StackedRows:
        X = rows.X.copy("F")
        X[:, self.column] = self.scale(X[:, self.column])
        return replace(rows, X=X, dose=X[:, self.column])


@dataclass(frozen=True)
class Tidied:
    outliers: Outliers
    masses: Masses

    def __call__(self, rows: StackedRows) -> StackedRows:
        return self.masses(replace(rows, X=self.outliers(rows.X)))


def _dense(output: Any) -> pd.DataFrame:
    return as_table(output.toarray() if issparse(output) else output)
