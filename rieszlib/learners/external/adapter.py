"""What the learners share that stand for another model."""

from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Nuisance
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.base import Learner
from rieszlib.learners.copying import own_copy


class Adapter(Learner):
    _tuning_folds = 0
    estimand = features = None
    random_state = 0

    def __init__(self, model: Any) -> None:
        self.model = model


def estimand_parameters(model: Any) -> list[str]:
    """Those of the library's learners inside a pipeline or a search."""
    return [f"{name}__estimand" for name, value in model.get_params().items() if isinstance(value, Learner)]


def fit_copy(model: Any, X: Any, y: Array, nuisance: Nuisance, folds: Folds, units: Array) -> Any:
    """Fit a seeded copy with the sampling weights, keeping clusters whole in any folds of its own."""
    model = own_copy(model, folds.seed, n_jobs=max(1, folds.workers.n_jobs // len(folds)))
    weights = nuisance.weights[units] if np.ptp(nuisance.weights) else None
    cluster = folds.cluster[units] if folds.clustered else None
    if weights is None and cluster is None:
        return model.fit(X, y)
    from rieszlib.learners.external.routing import fit_routed  # which loads much of scikit-learn

    return fit_routed(model, X, y, weights, cluster, folds.seed)


def predictions(model: Any, X: Any, classes: Array | None = None) -> Array:
    """For a classifier, the mean of its classes' values."""
    values = model.predict(X) if classes is None else model.predict_proba(X) @ classes
    if np.shape(values) not in {(len(X),), (len(X), 1)}:
        raise ValueError(f"{type(model).__name__} predicted shape {np.shape(values)} for {len(X)} rows.")
    return np.ravel(values)
