"""An honest forest of local moment conditions, with pointwise intervals."""

from functools import partial
from typing import Any

from scipy.special import ndtri

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.folds import Folds
from rieszlib.learners.base import Joint, Trained, Transformed, Unsuitable, require
from rieszlib.learners.features import Features
from rieszlib.learners.honest import BAG, Grower, LocalMoments
from rieszlib.learners.parts import LossLearner, Problem, outcome_units
from rieszlib.losses import Loss
from rieszlib.rows import Rows


class MomentForest(LossLearner):
    """α(a, x) = φ(a)′β(x), where β(x) solves E[φφ′ | x] β = E[m(φ) | x] with honest forest weights.

    After ForestRiesz (Chernozhukov, Newey, Quintas-Martínez and Syrgkanis 2022). φ has an indicator for
    each arm of a discrete treatment, which is exact, or the powers of a dose up to ``degree``, which is
    not. The trees split on the covariates and on one sparse index of them. It takes the squared loss only.
    As ``joint=``, one forest fits both g and α.

    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.MomentForest(rl.ATE("a")).fit(design.Z)
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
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
        sites, model = self._sites(X), self.model_
        if self.estimand is not None and self.layout_.n_arms < 2:
            raise Unsuitable(f"predict_interval needs a discrete treatment: for {self.estimand!r}, φ is approximate.")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
        centre = model(sites, [0])[:, 0]
        if isinstance(model, Transformed):
            sites, model = model.features(sites), model.model
        _, scale, forest = model.parts[0]  # type: ignore[attr-defined]
        margin = ndtri(0.5 + level / 2) * scale * forest.std_error(sites)
        return centre - margin, centre + margin

    def _splits(self, rows: Rows) -> bool:
        return False

    def _grower(self) -> Grower:
        require(self, n_estimators=self.n_estimators >= 2 * BAG, degree=self.degree >= 1)
        require(self, min_samples_leaf=self.min_samples_leaf is None or self.min_samples_leaf >= 1)
        require(self, max_features=self.max_features > 0)
        return Grower(self.n_estimators // BAG, self.min_samples_leaf, self.max_features, self.degree)

    def _solve(self, problem: Problem) -> LocalMoments:
        return self._grower().grow(problem, [problem.C])

    def cross_fit_jointly(self, rows: Rows, folds: Folds) -> Joint:
        """One forest for both sets of conditions: the paper's multitask ForestRiesz."""
        rows = rows if self.features is None else Features(self.features, rows, folds.seed).applied_to(rows)
        problem = Problem(
            rows.sites, rows.D, rows.C, self._loss_for(rows), folds, rows.layout.moved, rows.separate_arms, False
        )
        centre = outcome_units(rows, to_unit_range=False)[0]
        forest = self._grower().grow(problem, [rows.C - centre * rows.D, rows.c * rows.weights[rows.sites.unit]])
        g, alpha = (Trained.of(partial(forest.of_target, target), rows, folds).held_out for target in (0, 1))
        return Joint(centre + g, alpha)
