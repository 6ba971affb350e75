"""What all learners share: fitting every fold in one call, and scikit-learn's interface on top of that."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from rieszlib import from_r
from rieszlib._types import Array
from rieszlib.core.diagnostics import Diagnosis, diagnose
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression, Representer
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.folds import TUNING_FOLDS, Folds
from rieszlib.core.sampling.splitting import seed_from
from rieszlib.core.stages import Stage
from rieszlib.data.table import as_table, complete_column, numbers, sampling_weights
from rieszlib.estimands import Estimand, Terms
from rieszlib.learners.errors import Diverged
from rieszlib.learners.features import view_of
from rieszlib.settings import with_whole_numbers

DIVERGED = 1e3  # times the size that the data allow


class Learner(RegressorMixin, BaseEstimator, ABC):
    """With an estimand, a learner fits its representer α. Without one, it fits the regression of y on X."""

    estimand: Estimand | None
    features: Any
    random_state: Any

    _tuning_folds = TUNING_FOLDS  # how many inner folds `fit` tunes on
    _refits = True  # whether `fit` then trains on all rows, or averages the inner fits

    @property
    def _rescales_dose(self) -> bool:
        """Whether it takes a skewed dose on the estimand's scale."""
        return False

    def _inner_folds(self, nuisance: Nuisance) -> int:
        return self._tuning_folds

    @abstractmethod
    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        """Fit each fold's training units. Settings are tuned once, on all the held-out units together."""

    def cross_fit(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        """Out-of-fold values on every stacked row. With one fold, the values of a fit to all rows."""
        if folds.in_sample and self._inner_folds(nuisance):
            model, notes = self._tuned(nuisance, folds)
            return Fitted.of(nuisance, model, folds, notes)
        return self._checked_fit(nuisance, folds)

    def _tuned(self, nuisance: Nuisance, whole: Folds) -> tuple[Model, Sequence[str]]:
        """A fit to all rows, with any settings chosen on inner folds."""
        if not (count := self._inner_folds(nuisance)):
            fitted = self._checked_fit(nuisance, whole)
            return fitted.model, fitted.notes
        inner = whole.for_tuning(count, self._refits)
        fitted = self._checked_fit(nuisance, inner)
        kept = [len(inner) - 1] if self._refits else range(len(inner))
        return Averaged(fitted.model, kept), fitted.notes

    def _checked_fit(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        """`_train` on the learner's features, refusing a fit that has gone astray."""
        folds.workers.tick(type(getattr(self, "model", self)).__name__)
        view = view_of(nuisance.stage, self.features, self._rescales_dose, folds.seed)
        fitted = with_whole_numbers(self)._train(replace(nuisance, stage=view.stage), folds)
        if _has_diverged(nuisance, fitted.held_out):
            kind = "regression" if isinstance(nuisance, OutcomeRegression) else "representer"
            raise Diverged(
                f"{self!r} diverged: its {kind} reached {np.abs(fitted.held_out).max():.3g}. "
                "Regularise it more, or choose another learner."
            )
        return view.undone(fitted, nuisance)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table or an array ``X`` of the treatment and the covariates.

        A representer needs no ``y``. If one is given, a `~rieszlib.Functional` can read it, under the Series' name
        or as ``y``, and the weights also make up for the rows in which it is missing.
        """
        if not (self.estimand is None or isinstance(self.estimand, Estimand)):
            raise TypeError(f"estimand must be an estimand, such as ATE('a'), not {self.estimand!r}.")
        learner, seed = from_r.adapted(self), seed_from(self.random_state)
        table = as_table(X)
        data, outcome, sampling = self._weighted_rows(table, y, sample_weight)
        estimand = learner.estimand and learner.estimand.bind(data.copy(deep=False))
        nuisance = _nuisance(data, list(table.columns), estimand, outcome, sampling, seed)
        whole = sampling.one_fold(nuisance.stage.fold_strata, seed)
        with whole.workers.running():
            self.model_, notes = learner._tuned(nuisance, whole)
        self.notes_ = list(notes)
        self.estimand_ = estimand
        self.regressors_ = nuisance.stage.regressors
        self.seed_ = seed
        self.columns_ = list(table.columns)
        self.n_features_in_ = table.shape[1]
        return self

    def predict(self, X: Any) -> Array:
        """The representer of the whole estimand, so that E[αY] = θ; without an estimand, the regression."""
        return self._values(self._rows(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the squared Riesz loss, whatever loss trained it. For a regression, minus the squared error."""
        nuisance = self._nuisance_on(X, y, sample_weight)
        return -nuisance.squared_loss(self._values(nuisance.rows))

    def diagnose(self, X: Any, y: Any = None, sample_weight: Any = None) -> Diagnosis:
        """The Riesz loss, the weights and their balance on ``X``: best, rows that `fit` did not see."""
        nuisance = self._nuisance_on(X, y, sample_weight)
        if not isinstance(nuisance, Representer):
            raise ValueError("diagnose describes a representer, and this learner has no estimand.")
        return diagnose(nuisance, self._values(nuisance.rows), Sampling(nuisance.weights))

    def _values(self, rows: StackedRows) -> Array:
        return self.model_(rows, [0])[:, 0]

    def _table(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        data = as_table(X)
        if isinstance(X, pd.DataFrame) and self.columns_ != list(range(self.n_features_in_)):
            return data
        if data.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {data.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return data.set_axis(self.columns_, axis=1)

    def _rows(self, X: Any) -> StackedRows:
        data = self._table(X)
        for name in self.regressors_.treatments:
            complete_column(data, name, "treatment")
        return self.regressors_.observed_rows(data)

    def _nuisance_on(self, X: Any, y: Any, sample_weight: Any) -> Nuisance:
        """The problem that was fitted, on other rows."""
        data, outcome, sampling = self._weighted_rows(self._table(X), y, sample_weight)
        return _nuisance(data, self.regressors_, self.estimand_, outcome, sampling, self.seed_)

    def _weighted_rows(self, data: pd.DataFrame, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, Array, Sampling]:
        """Those with a positive weight: the table, with y as a column; y, or else zeros; and their weights."""
        outcome = np.zeros(len(data))
        if y is not None:
            name = "y" if getattr(y, "name", None) is None else y.name
            outcome = numbers(_aligned(y, data, name), "outcome")
            if name not in data.columns:
                data = data.copy(deep=False)
                data[name] = outcome
        elif self.estimand is None:
            raise ValueError(
                f"{type(self).__name__} needs an estimand to fit a representer. As a regression, it requires y to be "
                "passed, but the target y is None."
            )
        if sample_weight is None:
            return data, outcome, Sampling.of(len(data))
        weights = sampling_weights(_aligned(sample_weight, data, "sample_weight"))
        kept = weights > 0
        return data[kept], outcome[kept], Sampling.of(kept.sum(), weights[kept])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.regressor_tags.poor_score = True  # `score` is minus a loss, and not R²
        tags.target_tags.required = self.estimand is None
        return tags


@dataclass(frozen=True)
class Averaged:
    """Several folds' fits as one."""

    model: Model
    kept: Sequence[int]

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return self.model(rows, self.kept).mean(axis=1, keepdims=True)


def _nuisance(
    data: pd.DataFrame, covariates: Any, estimand: Estimand | None, outcome: Array, sampling: Sampling, seed: int
) -> Nuisance:
    has_outcome = ~np.isnan(outcome)
    if estimand is None:
        if not has_outcome.any():
            raise ValueError("y is missing in every row.")
        return OutcomeRegression.of(Stage.build(data, covariates, Terms([]), has_outcome), sampling.weights, outcome)
    terms = estimand.terms(data.copy(deep=False), np.random.default_rng(seed))
    return Representer.first(Stage.build(data, covariates, terms, has_outcome, estimand), sampling.weights)


def _has_diverged(nuisance: Nuisance, values: Array) -> bool:
    if not np.isfinite(values).all():
        return True
    if isinstance(nuisance, OutcomeRegression):
        return bool(np.abs(values).max() > DIVERGED * max(np.abs(nuisance.outcome).max(), 1))
    return bool(nuisance.D @ np.abs(values) > DIVERGED * np.abs(nuisance.C).sum())  # the true α has Σ D|α| ≤ Σ|C|


def _aligned(values: Any, data: pd.DataFrame, name: Any) -> pd.Series:
    values = np.asarray(values)
    if values.shape not in {(len(data),), (len(data), 1)}:
        raise ValueError(f"{name} has shape {values.shape}, but X has {len(data)} rows.")
    return pd.Series(values.ravel(), name=name)
