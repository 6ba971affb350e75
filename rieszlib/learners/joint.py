"""What the learners share that fit g and α with one model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import pandas as pd

from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.features import view_of
from rieszlib.settings import with_whole_numbers


@dataclass(frozen=True, eq=False)
class JointFit:
    g: Fitted
    alpha: Fitted
    history: pd.DataFrame | None = None  # the held-out losses by epoch, if there are epochs


class JointLearner(ABC):
    @abstractmethod
    def _train_jointly(self, regression: OutcomeRegression, representer: Representer, folds: Folds) -> JointFit: ...

    def cross_fit_jointly(self, regression: OutcomeRegression, representer: Representer, folds: Folds) -> JointFit:
        view = view_of(regression.stage, getattr(self, "features", None), rescales_dose=True, seed=folds.seed)
        fit = with_whole_numbers(self)._train_jointly(
            replace(regression, stage=view.stage), replace(representer, stage=view.stage), folds
        )
        return JointFit(view.undone(fit.g, regression), view.undone(fit.alpha, representer), fit.history)
