"""Fitting a scikit-learn model so that weights and clusters reach every part of it, by metadata routing."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.utils.validation import has_fit_parameter

from rieszlib._types import Array
from rieszlib.core.sampling.folds import TUNING_FOLDS
from rieszlib.learners.copying import parts_of
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.external.routing_gaps import consumed, fill_gaps_in_routing


def fit_routed(model: Any, X: Any, y: Array, weights: Array | None, cluster: Array | None, seed: int) -> Any:
    """Fit a copy of a user's model. The copy's requests for metadata, and its inner folds, are changed."""
    metadata: dict[str, Array] = {}
    with config_context(enable_metadata_routing=True, enable_metadata_auto_requests=True):
        for part in parts_of(model):
            fill_gaps_in_routing(part)
        if cluster is not None:
            _keep_clusters_whole(model, cluster, seed)
            metadata |= consumed(model, {"groups": cluster})
        if weights is not None:
            _request_weights(model)
            metadata["sample_weight"] = weights
        return model.fit(X, y, **metadata)


def _keep_clusters_whole(model: Any, cluster: Array, seed: int) -> None:
    most = max(2, len(np.unique(cluster)) // 2)  # so that folds inside these folds still have enough clusters
    for part in parts_of(model):
        cv = part.get_params(deep=False).get("cv", "no folds")
        if cv is None or isinstance(cv, int) or hasattr(cv, "n_splits"):
            count = min(getattr(cv, "n_splits", cv) or TUNING_FOLDS, most)
            splitter = StratifiedGroupKFold if is_classifier(part) else GroupKFold
            part.set_params(cv=splitter(count, shuffle=True, random_state=seed))


def _request_weights(model: Any) -> None:
    parts = parts_of(model)
    weighers = [part for part in parts if has_fit_parameter(part, "sample_weight")]
    weighed = [inner for part in weighers for inner in parts_of(part)]  # boosting and bagging can draw rows by weight
    for part in parts:
        if hasattr(part, "predict") and parts_of(part) == [part] and part not in weighed:
            raise Unsuitable(f"{type(part).__name__} takes no sample_weight, so it cannot be fitted with weights=.")
        if part in weighers and hasattr(part, "set_fit_request"):
            part.set_fit_request(sample_weight=True)
        if hasattr(part, "set_score_request"):
            with suppress(TypeError):  # LogisticRegressionCV leaves the request to its scorer
                part.set_score_request(sample_weight=True)
    for search in (part for part in parts if hasattr(part, "estimator") and getattr(part, "scoring", "") is None):
        # An ensemble routes nothing to its own score, so the search names the same measure instead.
        if not consumed(search.estimator, {"sample_weight": None}, "score"):
            search.scoring = "accuracy" if is_classifier(search) else "r2"
