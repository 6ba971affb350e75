"""Gradient-boosted trees on any loss, grown by xgboost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.learners.base import Model, require
from rieszlib.learners.linear import LinearScores, RieszLinear
from rieszlib.learners.parts import LossLearner, Problem
from rieszlib.learners.refit import refitted
from rieszlib.learners.trees import Trees
from rieszlib.losses import Loss
from rieszlib.rows import Sites

ROUNDS_PER_CHECK = 5


@dataclass(frozen=True)
class BoostedScores:
    start: Model
    trees: Model

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return self.start(sites, which) + self.trees(sites, which)


@dataclass(frozen=True)
class CappedScores:
    scores: Model
    limits: Array  # for each fold

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return np.minimum(self.scores(sites, which), self.limits[which])


class RieszBoost(LossLearner):
    """Boosting with the loss's own gradient and Hessian, stopped early on held-out units.

    Under the squared loss, each tree is fitted to C − Dα over the observed rows and the evaluation points,
    after RieszBoost (Lee and Schuler 2025). By default a density ratio is learned under `LogisticLoss`,
    a binary outcome under `BernoulliLoss`, and anything else under `SquaredLoss`.

    Parameters
    ----------
    start
        ``"linear"``: the trees correct a sparse `RieszLinear` fit. ``"constant"``: the best constant an arm.
        That is less accurate and, with ``learning_rate=0.3, patience=5``, about twice as fast.
    refit
        With a linear start: whether to end with a lasso on the linear terms, the trees' nodes and products
        of curves, mixed in as far as held-out loss supports. It sharpens steps and undoes shrinkage.
    n_estimators, patience
        The most rounds, and how many may pass without a lower held-out loss.
    min_samples_leaf
        The least curvature in a leaf, counted in average rows. It is what keeps a leaf of evaluation
        points alone from an unbounded value.

    Examples
    --------
    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.RieszBoost(rl.ATE("a")).fit(design.Z)
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
    True
    """

    _tuning_folds = 1

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        start: str = "linear",
        refit: bool = True,
        learning_rate: float = 0.15,
        max_depth: int = 4,
        min_samples_leaf: int = 20,
        n_estimators: int = 1_000,
        patience: int = 10,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.start = start
        self.refit = refit
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.n_estimators = n_estimators
        self.patience = patience
        self.random_state = random_state

    def _solve(self, problem: Problem) -> Model:
        require(self, start=self.start in ("linear", "constant"), learning_rate=self.learning_rate > 0)
        require(self, min_samples_leaf=self.min_samples_leaf > 0, max_depth=self.max_depth > 0)
        loss, folds = problem.loss, range(len(problem.folds))
        start: Model
        if self.start == "linear":
            start, offset = RieszLinear()._with_scores(problem)
        else:
            offset = (start := problem.constant())(problem.sites, folds).T
        # Scaled so that an average row has curvature 1.
        curvature = loss.derivatives(offset[0], problem.D, problem.C)[1]
        scale = np.count_nonzero(curvature) / max(curvature.sum(), 1e-300)
        D, C = problem.train * (scale * problem.D), problem.train * (scale * problem.C)
        # A long table can place a step more exactly. On a wide one, scanning the bins is most of the cost.
        rows, width = problem.sites.X.shape
        bins = int(np.clip(np.sqrt(rows), np.clip(8 * rows / width, 32, 256), 1_024))
        trees = Trees(
            problem,
            max_bin=bins,
            eta=self.learning_rate,
            max_depth=self.max_depth,
            min_child_weight=min(self.min_samples_leaf, len(problem.D) / 20),
            reg_lambda=self.min_samples_leaf,
            max_delta_step=0.0 if loss.unbounded else 2.0,
        )
        eta = offset.copy()

        def held_out_loss(k: int) -> float:
            return problem.held_out_loss(eta[k, problem.test[k], None], k)[0]

        def advance(k: int) -> float:
            for round_ in range(done, until):
                trees.grow(k, round_, *loss.derivatives(eta[k], D[k], C[k]))
                eta[k] = offset[k] + trees.fitted(k)
            return held_out_loss(k)

        best, best_rounds, best_eta, done = sum(map(held_out_loss, folds)), 0, offset, 0
        while done < min(self.n_estimators, best_rounds + self.patience):
            until = min(done + ROUNDS_PER_CHECK, self.n_estimators)
            total, done = sum(problem.folds.map(advance, folds, problem.heavy)), until
            if total < best:
                best, best_rounds, best_eta = total, done, eta.copy()
        steady = problem.has_floor and not problem.paired
        kept = best_rounds > 0 and (steady or problem.gain_is_real(offset, best_eta))
        model = BoostedScores(start, trees.finish(best_rounds)) if kept else start
        if self.refit and isinstance(start, LinearScores):
            model = refitted(problem, start, offset, trees if kept else None, best_eta if kept else offset) or model
        if loss.for_ratios and not problem.has_floor:  # such a loss rewards any rise away from the observed rows
            observed = problem.train & (problem.D > 0)
            return CappedScores(model, np.max(model(problem.sites, folds).T, axis=1, where=observed, initial=-np.inf))
        return model
