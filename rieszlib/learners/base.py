"""What all learners share: fitting every fold in one call, and scikit-learn's interface on top of that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from rieszlib._types import Array
from rieszlib.data.table import as_table, complete_column, numbers, sampling_weights
from rieszlib.estimands import Estimand
from rieszlib.folds import Folds, seed_from
from rieszlib.from_r import with_whole_numbers
from rieszlib.inference.diagnostics import Diagnosis, diagnose
from rieszlib.learners.features import Features, RescaledDose
from rieszlib.rows import Rows, Sites

# The values at some sites of some folds' fits, as an array of sites by folds.
type Model = Callable[[Sites, Sequence[int]], Array]
type Members = Sequence[tuple[float, Array]]  # of a stack: each one's share, and its held-out values
DIVERGED = 1e3  # times the size that the data allow


class Unsuitable(ValueError):
    """A learner or a loss cannot serve this problem."""


class Diverged(ValueError):
    """A learner's predictions are missing or absurdly large."""


@dataclass
class Trained:
    """Every fold's fit, the value at each site of the fit that held it out, and anything to report."""

    model: Model
    held_out: Array
    notes: list[str] = field(default_factory=list)
    members: Members = ()

    @classmethod
    def of(cls, model: Model, rows: Rows, folds: Folds) -> Self:
        values = np.zeros(len(rows.sites))

        def predict(k: int) -> None:
            if len(index := np.flatnonzero(folds.test[k][rows.sites.unit])):
                values[index] = model(rows.sites.take(index), [k])[:, 0]

        folds.map(predict, range(len(folds)), heavy=len(values) > 10_000)
        return cls(model, values)


@dataclass(frozen=True)
class Joint:
    """The held-out values of g and α from one model, and its held-out losses by epoch if it has epochs."""

    g: Array
    alpha: Array
    history: pd.DataFrame | None = None


def require(learner: Any, **valid: bool) -> None:
    """Refuse the first of a learner's settings that is not valid."""
    for name in (name for name, holds in valid.items() if not holds):
        raise ValueError(f"{type(learner).__name__} cannot take {name}={getattr(learner, name)!r}. See its help.")


class Learner(RegressorMixin, BaseEstimator, ABC):
    """With an estimand, a learner fits its representer α. Without one, it fits the regression of y on X."""

    estimand: Estimand | None
    features: Any
    random_state: Any

    _tuning_folds = 5  # how many inner folds `fit` tunes on
    _refits = True  # whether `fit` then trains on all rows, or averages the inner fits

    @property
    def _rescales_dose(self) -> bool:
        """Whether it takes a skewed dose on the estimand's scale."""
        return False

    @abstractmethod
    def _train(self, rows: Rows, folds: Folds) -> Trained:
        """Fit each fold's training units. Settings are tuned once, on all the held-out units together."""

    def train(self, rows: Rows, folds: Folds) -> Trained:
        """`_train` on the learner's features, refusing a fit that has gone astray."""
        folds.workers.tick(type(getattr(self, "model", self)).__name__)
        learner = with_whole_numbers(self)
        if (features := self._features(rows, folds)) is None:
            trained = learner._train(rows, folds)
        else:
            trained = learner._train(features.applied_to(rows), folds)
            trained.model = Transformed(features, trained.model)
        values, n = trained.held_out, rows.n
        if rows.outcome is None:  # the true representer has E|α| ≤ E Σ|c|
            astray = rows.D[:n] @ np.abs(values[:n]) > DIVERGED * np.abs(rows.C).sum()
        else:
            astray = np.abs(values).max() > DIVERGED * max(np.abs(rows.outcome).max(), 1)
        if astray or not np.isfinite(values).all():
            raise Diverged(
                f"{self!r} diverged: its {'representer' if rows.outcome is None else 'regression'} reached "
                f"{np.abs(values).max():.3g}. Regularise it more, or choose another learner."
            )
        return trained

    def _features(self, rows: Rows, folds: Folds) -> Features | RescaledDose | None:
        if self.features is not None:
            return Features(self.features, rows, folds.seed)
        return RescaledDose.of(rows) if self._rescales_dose else None

    def cross_fit(self, rows: Rows, folds: Folds) -> Trained:
        """Out-of-fold values at every site. With one fold, the values of a fit to all rows."""
        if not (folds.in_sample and self._inner_folds(rows)):
            return self.train(rows, folds)
        model, notes = self._tuned(rows, folds)
        return replace(Trained.of(model, rows, folds), notes=notes)

    def _tuned(self, rows: Rows, folds: Folds) -> tuple[Model, list[str]]:
        """A fit to all rows, with any settings chosen on inner folds."""
        if not (count := self._inner_folds(rows)):
            trained = self.train(rows, folds)
            return trained.model, trained.notes
        inner = folds.for_tuning(count, self._refits)
        trained = self.train(rows, inner)
        return Averaged(trained.model, [len(inner) - 1] if self._refits else range(len(inner))), trained.notes

    def _inner_folds(self, rows: Rows) -> int:
        return self._tuning_folds

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table or an array ``X`` of the treatment and the covariates.

        A representer needs no ``y``. If one is given, a `~rieszlib.Functional` can read it, under the Series' name
        or as ``y``, and the weights also make up for the rows in which it is missing.
        """
        if not (self.estimand is None or isinstance(self.estimand, Estimand)):
            raise TypeError(f"estimand must be an estimand, such as ATE('a'), not {self.estimand!r}.")
        data, seed = as_table(X), seed_from(self.random_state)
        rows = self._rows(data, y, sample_weight, seed, fitted=False)
        folds = Folds.whole(rows.strata, None, seed)
        with folds.workers.running():
            self.model_, self.notes_ = self._tuned(rows, folds)
        self.estimand_, self.layout_ = rows.estimand, rows.layout
        self.seed_, self.columns_, self.n_features_in_ = seed, list(data.columns), data.shape[1]
        return self

    def predict(self, X: Any) -> Array:
        """The representer of the whole estimand, so that E[αY] = θ; without an estimand, the regression."""
        sites = self._sites(X)
        return self.model_(sites, [0])[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the squared Riesz loss, whatever loss trained it. For a regression, minus the squared error."""
        rows = self._rows(self._table(X), y, sample_weight, self.seed_, fitted=True)
        return -rows.squared_loss(self.model_(rows.sites, [0])[:, 0])

    def diagnose(self, X: Any, y: Any = None, sample_weight: Any = None) -> Diagnosis:
        """The Riesz loss, the weights and their balance on ``X``: best, rows that `fit` did not see."""
        rows = self._rows(self._table(X), y, sample_weight, self.seed_, fitted=True)
        if rows.estimand is None:
            raise ValueError("diagnose describes a representer, and this learner has no estimand.")
        return diagnose(rows, self.model_(rows.sites, [0])[:, 0])

    def _table(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        data = as_table(X)
        if isinstance(X, pd.DataFrame) and self.columns_ != list(range(self.n_features_in_)):
            return data
        if data.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {data.shape[1]} columns, but the fit had {self.n_features_in_}.")
        return data.set_axis(self.columns_, axis=1)

    def _sites(self, X: Any) -> Sites:
        data = self._table(X)
        for name in self.layout_.treatments:
            complete_column(data, name, "treatment")
        return self.layout_.sites(data)

    def _rows(self, data: pd.DataFrame, y: Any, sample_weight: Any, seed: int, fitted: bool) -> Rows:
        covariates, outcome, weights = list(data.columns), None, None
        if y is not None:
            name = "y" if getattr(y, "name", None) is None else y.name
            outcome = numbers(_aligned(y, data, name), "outcome")
            if name not in data.columns:
                data = data.copy(deep=False)
                data[name] = outcome
        elif self.estimand is None:
            raise ValueError(f"{type(self).__name__} needs an estimand to fit a representer, or y to fit a regression.")
        observed = np.ones(len(data), bool) if outcome is None else ~np.isnan(outcome)
        if sample_weight is not None:
            weights = sampling_weights(_aligned(sample_weight, data, "sample_weight"))
            keep = weights > 0
            data, weights, observed = data[keep], weights[keep], observed[keep]
            outcome = None if outcome is None else outcome[keep]
        if fitted:
            rows = Rows.build(data, covariates, self.estimand_, seed, weights, observed, self.layout_)
        else:
            rows = Rows.build(
                data, covariates, self.estimand and self.estimand.bind(data.copy(deep=False)), seed, weights, observed
            )
        return rows.regression(outcome) if self.estimand is None and outcome is not None else rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = self.estimand is None
        return tags


def _aligned(values: Any, data: pd.DataFrame, name: Any) -> pd.Series:
    if np.shape(values) not in {(len(data),), (len(data), 1)}:
        raise ValueError(f"{name} has shape {np.shape(values)}, but X has {len(data)} rows.")
    return pd.Series(np.ravel(values), name=name)


@dataclass(frozen=True)
class Transformed:
    features: Features | RescaledDose
    model: Model

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return self.model(self.features(sites), which)


@dataclass(frozen=True)
class Averaged:
    """Several folds' fits as one."""

    model: Model
    which: Sequence[int]

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return self.model(sites, self.which).mean(axis=1, keepdims=True)
