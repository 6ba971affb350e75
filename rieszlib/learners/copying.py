"""Our own copy of a user's scikit-learn model: seeded, and held to its share of the cores."""

from typing import Any

from joblib import effective_n_jobs
from sklearn.base import clone

from rieszlib.core.sampling.splitting import seeded_splitter


def parts_of(model: Any) -> list[Any]:
    """A model, and every model inside it: steps, members, and the candidates of a search.

    ``get_params(deep=True)`` would miss the models in a search's grid, which would then go unseeded and unweighted.
    """
    if isinstance(model, dict):
        return parts_of(list(model.values()))
    if isinstance(model, list | tuple):
        return [part for each in model for part in parts_of(each)]
    if isinstance(model, type) or not (hasattr(model, "get_params") and hasattr(model, "fit")):
        return []
    return [model, *parts_of(model.get_params(deep=False))]


def own_copy(model: Any, seed: int, n_jobs: int = 1) -> Any:
    """A fresh copy in which every seed that the user left open is set, and no part takes over ``n_jobs`` cores."""
    model = clone(model)
    for part in parts_of(model):
        settings = part.get_params(deep=False)
        if settings.get("random_state", seed) is None:
            part.set_params(random_state=seed)
        if hasattr(settings.get("cv"), "get_n_splits"):
            part.set_params(cv=seeded_splitter(settings["cv"], seed))
        # None is one core to scikit-learn, but all of them to LightGBM and xgboost.
        asked = settings.get("n_jobs", 1)
        if asked is None and not type(part).__module__.startswith("sklearn."):
            part.set_params(n_jobs=1)
        elif isinstance(asked, int) and asked != 1:
            part.set_params(n_jobs=min(effective_n_jobs(asked or -1), n_jobs))
    return model
