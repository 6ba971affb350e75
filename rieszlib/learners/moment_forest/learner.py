"""An honest forest of local moment conditions, with pointwise intervals."""

from dataclasses import replace
from typing import Any

from scipy.special import ndtri

from rieszlib._types import Array
from rieszlib.core.losses import Loss
from rieszlib.core.nuisances import Fitted, Nuisance, OutcomeRegression, Representer
from rieszlib.core.sampling.folds import Folds
from rieszlib.estimands import Estimand
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.features import Transformed
from rieszlib.learners.joint import JointFit, JointLearner
from rieszlib.learners.moment_forest.growing import Grower
from rieszlib.learners.moment_forest.local_moments import BAG, LocalMoments
from rieszlib.learners.parts import LossLearner
from rieszlib.learners.problem import Problem
from rieszlib.settings import require


class MomentForest(LossLearner, JointLearner):
    """α(a, x) = φ(a)′β(x), where β(x) solves E[φφ′ | x] β = E[m(φ) | x] with honest forest weights.

    After ForestRiesz (Chernozhukov, Newey, Quintas-Martínez and Syrgkanis 2022). φ has an indicator for
    each arm of a discrete treatment, which is exact, or the powers of a dose up to ``degree``, which is
    not. The trees split on the covariates and on one sparse index of them. It takes the squared loss only.
    As ``joint=``, one forest fits both g and α.

    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.MomentForest(rl.ATE("a")).fit(design.Z)
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
    True
    """

    _squared_only = True
    _tuning_folds = 0

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        n_estimators: int = 100,
        min_samples_leaf: int | None = None,
        max_features: float = 0.7,
        degree: int = 2,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.degree = degree
        self.random_state = random_state

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of a pointwise interval for ``predict``, for a discrete treatment.

        It reflects the forest's variance and not its smoothing bias, which grows with the number of covariates.
        """
        rows = self._rows(X)
        if self.estimand is not None and self.regressors_.n_arms < 2:
            raise Unsuitable(f"predict_interval needs a discrete treatment: for {self.estimand!r}, φ is approximate.")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
        centre = self._values(rows)
        model: Any = self.model_
        if isinstance(model, Transformed):
            rows, model = model.transform(rows), model.model
        (part,) = model.parts
        margin = ndtri(0.5 + level / 2) * part.factor * part.eta.std_error(rows)
        return centre - margin, centre + margin

    def _splits(self, nuisance: Nuisance) -> bool:
        return False

    def _grower(self) -> Grower:
        require(self, n_estimators=self.n_estimators >= 2 * BAG, degree=self.degree >= 1)
        require(self, min_samples_leaf=self.min_samples_leaf is None or self.min_samples_leaf >= 1)
        require(self, max_features=self.max_features > 0)
        return Grower(self.n_estimators // BAG, self.min_samples_leaf, self.max_features, self.degree)

    def _solve(self, problem: Problem) -> LocalMoments:
        return self._grower().grow(problem, [problem.C])

    def _train_jointly(self, regression: OutcomeRegression, representer: Representer, folds: Folds) -> JointFit:
        """One forest for both sets of conditions: the paper's multitask ForestRiesz."""
        stage = regression.stage
        problem = Problem(
            sites=stage.rows,
            D=regression.D,
            C=regression.C,
            loss=self._loss_for(regression),
            folds=folds,
            is_treatment=stage.regressors.is_treatment,
            has_arms=stage.has_arms,
            is_representer=False,
        )
        mean = regression.mean_and_spread()[0]
        forest = self._grower().grow(problem, [regression.C - mean * regression.D, representer.C])
        g = Fitted.of(regression, replace(forest, target=0, offset=mean), folds)
        alpha = Fitted.of(representer, replace(forest, target=1), folds)
        return JointFit(g, alpha)
