"""The learner that fits a nuisance with a user's model. The nuisance, not the model, decides what is fitted."""

from typing import Any

from rieszlib.core.nuisances import Nuisance, Representer
from rieszlib.learners.base import Learner
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.external.adapter import estimand_parameters
from rieszlib.learners.external.regression import Regression
from rieszlib.learners.external.wrapped import Wrapped


def learner_for(nuisance: Nuisance, model: Any) -> Learner:
    return riesz_learner(model) if isinstance(nuisance, Representer) else regression_learner(model)


def regression_learner(model: Any) -> Learner:
    _require_model(model, "regression")
    return model if isinstance(model, Learner) else Regression(model)


def riesz_learner(model: Any) -> Learner:
    _require_model(model, "riesz")
    if isinstance(model, Learner):
        return model
    if not estimand_parameters(model):
        raise Unsuitable(
            f"{type(model).__name__} cannot learn a representer. Use a Riesz learner, or for a classifier "
            "of the treatment, PropensityRiesz(classifier=...)."
        )
    return Wrapped(model)


def _require_model(model: Any, argument: str) -> None:
    if isinstance(model, type) or not hasattr(model, "fit") or not hasattr(model, "get_params"):
        raise TypeError(
            f"{argument} must be a learner or a scikit-learn model, with its parentheses, not {model!r}. "
            "Wrap a known function in Fixed, and pass RieszNet as joint=."
        )
