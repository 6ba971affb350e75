"""What scikit-learn's metadata routing does not reach yet: a stack's folds and final model, a selector, AdaBoost."""

from typing import Any, Self

from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, StackingClassifier, StackingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.metaestimators import available_if

from rieszlib._types import Array


def consumed(model: Any, metadata: dict[str, Any], method: str = "fit") -> dict[str, Any]:
    """The part of some metadata that a model asks for."""
    return {name: metadata[name] for name in get_routing_for_object(model).consumes(method, list(metadata))}


class _FinalModel(BaseEstimator):
    """A stack hands all its metadata to its final model. This passes on what that model asked for."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Array, **metadata: Any) -> Self:
        self.model_ = clone(self.model).fit(X, y, **consumed(self.model, metadata))
        return self

    def predict(self, X: Any) -> Array:
        return self.model_.predict(X)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        return self.model_.predict_proba(X)

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()


class _Folds:
    """A splitter that already knows the groups, and still asks for them, so that they may be routed to the stack."""

    def __init__(self, splitter: Any, groups: Array) -> None:
        self.splitter, self.groups = splitter, groups

    def split(self, X: Any, y: Array, groups: Array | None = None) -> Any:
        return self.splitter.split(X, y, self.groups)

    def get_n_splits(self, *_: Any, **__: Any) -> int:
        return self.splitter.get_n_splits()

    def get_metadata_routing(self) -> Any:
        return self.splitter.get_metadata_routing()


class _RoutedStack(BaseEstimator):
    cv: Any
    final_estimator: Any

    def get_metadata_routing(self) -> Any:
        splitting = MethodMapping().add(caller="fit", callee="split")
        return super().get_metadata_routing().add(splitter=self.cv, method_mapping=splitting)

    def fit(self, X: Any, y: Array, **metadata: Any) -> Self:
        if "groups" in metadata and hasattr(self.cv, "split"):
            self.cv = _Folds(self.cv, metadata["groups"])
        self.final_estimator = _FinalModel(self.final_estimator)
        return super().fit(X, y, **metadata)


class _StackingRegressor(_RoutedStack, StackingRegressor): ...


class _StackingClassifier(_RoutedStack, StackingClassifier): ...


class _AdaBoostRegressor(AdaBoostRegressor):
    get_metadata_routing = BaseEstimator.get_metadata_routing

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        with config_context(enable_metadata_routing=False):
            return super().fit(X, y, sample_weight)


class _AdaBoostClassifier(AdaBoostClassifier):
    get_metadata_routing = BaseEstimator.get_metadata_routing

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        with config_context(enable_metadata_routing=False):
            return super().fit(X, y, sample_weight)


class _SelectFromModel(SelectFromModel):
    def get_metadata_routing(self) -> Any:
        """A pipeline calls fit_transform."""
        fitting = MethodMapping().add(caller="fit", callee="fit").add(caller="fit_transform", callee="fit")
        return MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=fitting)


def fill_gaps_in_routing(part: Any) -> None:
    for routed in (_StackingRegressor, _StackingClassifier, _AdaBoostRegressor, _AdaBoostClassifier, _SelectFromModel):
        if type(part) is routed.__bases__[-1]:
            part.__class__ = routed
    if isinstance(part, _RoutedStack) and part.final_estimator is None:
        part.final_estimator = LogisticRegression() if is_classifier(part) else RidgeCV()
