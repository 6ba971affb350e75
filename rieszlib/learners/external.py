"""Models from outside the library, as learners: scikit-learn's, one for each arm, or a known function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from rieszlib._types import Array, HoldsFunctions
from rieszlib.data.table import MAX_DISCRETE_VALUES, row_values
from rieszlib.estimands import Estimand, Point, Terms
from rieszlib.folds import Folds
from rieszlib.from_r import on_tables
from rieszlib.learners.base import Diverged, Learner, Trained, Unsuitable
from rieszlib.learners.copying import own_copy
from rieszlib.learners.routing import fit_routed
from rieszlib.rows import Layout, Rows, Sites


def as_learner(model: Any, rows: Rows) -> Learner:
    """The learner that fits ``rows`` with a user's model. The problem, not the model, decides what is fitted."""
    slot = "riesz" if rows.outcome is None else "regression"
    if isinstance(model, type) or not hasattr(model, "fit") or not hasattr(model, "get_params"):
        raise TypeError(
            f"{slot} must be a learner or a scikit-learn model, with its parentheses, not {model!r}. "
            "Wrap a known function in Fixed, and pass RieszNet as joint=."
        )
    if isinstance(model, Learner):
        return model
    if rows.outcome is not None:
        return Regression(model)
    if not _estimand_parameters(model):
        raise Unsuitable(
            f"{type(model).__name__} cannot learn a representer. Use a Riesz learner, or for a classifier "
            "of the treatment, PropensityRiesz(classifier=...)."
        )
    return Wrapped(model)


def _estimand_parameters(model: Any) -> list[str]:
    return [f"{name}__estimand" for name, value in model.get_params().items() if isinstance(value, Learner)]


def _fit(model: Any, X: pd.DataFrame, y: Array, rows: Rows, folds: Folds, units: Array) -> Any:
    """Fit a seeded copy with the sampling weights, keeping clusters whole in any folds of its own."""
    model = own_copy(model, folds.seed, max(1, folds.workers.n_jobs // len(folds)))
    weights = rows.weights[units] if np.ptp(rows.weights) else None
    return fit_routed(model, X, y, weights, folds.cluster[units] if folds.clustered else None, folds.seed)


def _predictions(model: Any, X: pd.DataFrame, classes: Array | None = None) -> Array:
    values = model.predict(X) if classes is None else model.predict_proba(X) @ classes
    if np.shape(values) not in {(len(X),), (len(X), 1)}:
        raise ValueError(f"{type(model).__name__} predicted shape {np.shape(values)} for {len(X)} rows.")
    return np.ravel(values)


def _labels(model: Any, names: Sequence[str]) -> pd.Index | None:
    """Columns keep their names, less the characters that xgboost or LightGBM refuse.

    A bare linear model has no use for names, and checking them would take longer than its fit.
    """
    if type(model).__module__.startswith("sklearn.linear_model"):
        return None
    safe = pd.Index(names).str.replace(r'[\[\]<>{}:,"]', "_", regex=True)
    return safe if safe.is_unique else pd.RangeIndex(len(names))


def _frame(sites: Sites, labels: pd.Index | None) -> Any:
    """A copy that the model may change."""
    return sites.X.copy("F") if labels is None else pd.DataFrame(sites.X, columns=labels, copy=True)


@dataclass(frozen=True)
class _Fitted:
    """A fitted model and, for a classifier, its classes' values. With no model, the constant ``classes[0]``."""

    model: Any
    classes: Any

    def __call__(self, X: pd.DataFrame) -> Array:
        return np.full(len(X), self.classes[0]) if self.model is None else _predictions(self.model, X, self.classes)


def _each_fold(fits: Sequence[_Fitted], labels: pd.Index | None, sites: Sites, which: Sequence[int]) -> Array:
    return np.column_stack([fits[k](_frame(sites, labels)) for k in which])


class _Adapter(Learner):
    _tuning_folds = 0
    estimand = features = None
    random_state = 0

    def __init__(self, model: Any) -> None:
        self.model = model


class Regression(_Adapter):
    """A scikit-learn regressor or classifier, fitted fold by fold on the encoded treatment and covariates."""

    def __repr__(self) -> str:
        return repr(self.model)

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        assert rows.outcome is not None
        y, labels = rows.outcome, _labels(self.model, rows.layout.names)
        model = clone(self.model).set_params(**dict.fromkeys(_estimand_parameters(self.model)))
        if is_classifier(model) and len(np.unique(y)) > MAX_DISCRETE_VALUES:
            raise Unsuitable(f"The classifier {model!r} needs an outcome with few values.")

        def fit(train: Array) -> _Fitted:
            units = np.flatnonzero(train & rows.observed)
            X, (classes, codes) = _frame(rows.sites.take(units), labels), np.unique(y[units], return_inverse=True)
            if len(classes) < 2 or not rows.layout.names:
                return _Fitted(None, [np.average(y[units], weights=rows.weights[units]) if len(units) else 0.0])
            if not is_classifier(model):
                return _Fitted(_fit(model, X, y[units], rows, folds, units), None)
            classifier = _fit(model, X, codes, rows, folds, units)
            if not hasattr(classifier, "predict_proba"):  # a stack has it only once fitted
                raise Unsuitable(f"The classifier {model!r} needs predict_proba.")
            return _Fitted(classifier, classes)

        return Trained.of(partial(_each_fold, folds.map(fit, folds.train), labels), rows, folds)


class ByArm(_Adapter):
    """A regression with one copy of ``model`` for each level of the treatment, fitted on the covariates alone.

    >>> from sklearn.linear_model import LinearRegression
    >>> regression = ByArm(LinearRegression())
    """

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        if rows.outcome is None or rows.layout.n_arms < 2:
            raise Unsuitable("ByArm serves as dml's regression=, for a discrete treatment.")
        on_covariates, arm = rows.of_covariates(), rows.sites.arm[: rows.n]
        models = {}
        for level in np.unique(arm[rows.observed]):
            problem = replace(on_covariates, observed=rows.observed & (arm == level)).regression(rows.outcome)
            models[level] = as_learner(self.model, problem).cross_fit(problem, folds).model
        return Trained.of(partial(_each_arm, models, rows.layout), rows, folds)


def _each_arm(models: dict[int, Any], layout: Layout, sites: Sites, which: Sequence[int]) -> Array:
    values = np.zeros((len(sites), len(which)))
    for arm, model in models.items():
        if len(index := np.flatnonzero(sites.arm == arm)):
            values[index] = model(layout.covariates_only(sites.take(index)), which)
    return values


class Fixed(HoldsFunctions, _Adapter):
    """A known g or α, as a function of the table: an oracle, or a model that was fitted on other data.

    As ``riesz=``, it is the representer of the whole estimand, share included, for a row whose outcome
    is observed.

    >>> randomised = Fixed(lambda d: d.a / 0.5 - (1 - d.a) / 0.5)
    """

    def __init__(self, function: Callable[[pd.DataFrame], Any]) -> None:
        self.function = function

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        if not callable(self.function):
            raise TypeError(f"Fixed takes a function of the table, not {self.function!r}.")
        model = _Known(on_tables(self.function))
        return Trained(model, model(rows.sites, [0])[:, 0])


@dataclass(frozen=True)
class _Known(HoldsFunctions):
    function: Callable[[pd.DataFrame], Any]

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        try:
            values = row_values(self.function, sites.table(), "The function in Fixed").astype(float)
        except ValueError as error:
            raise Diverged(str(error)) from error
        return np.repeat(values[:, None], len(which), axis=1)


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

        points = [Point(pick(w), {name: pick(v) for name, v in to.items()}) for w, to in self.every.points]
        return Terms(points, share=pick(self.every.share), scale=self.every.scale)

    @property
    def formula(self) -> str:
        return "the estimand of the call"

    def __repr__(self) -> str:
        return self.formula


class Wrapped(_Adapter):
    """A Riesz learner inside a grid search or a pipeline."""

    def __repr__(self) -> str:
        return repr(self.model)

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        data = rows.sites.data[rows.layout.columns].reset_index(drop=True)
        estimand = _SamePoints(rows.terms, data[rows.layout.treatments])
        model = clone(self.model).set_params(**dict.fromkeys(_estimand_parameters(self.model), estimand))
        gaps = np.where(rows.observed, 0.0, np.nan)

        def fit(train: Array) -> Any:
            # Shuffled, because a search's default folds are not.
            units = np.random.default_rng(folds.seed).permutation(np.flatnonzero(train))
            return _fit(model, data.iloc[units], gaps[units], rows, folds, units)

        return Trained.of(partial(_each_table, folds.map(fit, folds.train), rows.layout.columns), rows, folds)


def _each_table(models: Sequence[Any], columns: Sequence[Any], sites: Sites, which: Sequence[int]) -> Array:
    return np.column_stack([_predictions(models[k], sites.table()[columns]) for k in which])
