"""Gradient-boosted trees on any loss, grown by xgboost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rieszlib._types import TINY, Array
from rieszlib.core.losses import Loss
from rieszlib.core.nuisances import Model
from rieszlib.core.rows import StackedRows
from rieszlib.estimands import Estimand
from rieszlib.learners.linear.learner import LinearIndex, RieszLinear
from rieszlib.learners.parts import LossLearner
from rieszlib.learners.problem import Problem
from rieszlib.learners.trees.growing import Trees
from rieszlib.learners.trees.refit import refitted
from rieszlib.learners.unbounded import KeptInRange, Range
from rieszlib.settings import require

ROUNDS_PER_CHECK = 5  # of the held-out loss: the folds' threads meet only then
MIN_LEAVES = 20  # a small table's least leaf shrinks, to leave room for so many
LONGEST_STEP = 2.0  # of a leaf, in η under a link: Newton's step is not to be trusted further


@dataclass(frozen=True)
class BoostedIndex:
    start: Model
    trees: Model

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return self.start(rows, which) + self.trees(rows, which)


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
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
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
        start: Model
        if self.start == "linear":
            start, start_eta = RieszLinear()._solve_with_values(problem)
        else:
            start = problem.constant()
            start_eta = start(problem.sites, problem.every_fold).T

        trees, eta = self._boost(problem, start_eta)
        model = start if trees is None else BoostedIndex(start, trees)
        if self.refit and isinstance(start, LinearIndex):
            model = refitted(problem, start, start_eta, trees, eta) or model
        if problem.has_floor or not problem.loss.for_ratios:
            return model
        eta = model(problem.sites, problem.every_fold).T
        return KeptInRange(model, Range.up_to_largest(eta, among=problem.train & (problem.D > 0)))

    def _boost(self, problem: Problem, start: Array) -> tuple[Trees | None, Array]:
        """The trees up to the round with the least held-out loss, if any help, and each fold's index with them."""
        loss = problem.loss
        # Scaled so that an average row has curvature 1.
        curvature = loss.derivatives(start[0], problem.D, problem.C)[1]
        scale = np.count_nonzero(curvature) / max(curvature.sum(), TINY)
        D = problem.train * (scale * problem.D)
        C = problem.train * (scale * problem.C)
        trees = Trees(
            problem,
            max_bin=_bins(*problem.sites.X.shape),
            eta=self.learning_rate,
            max_depth=self.max_depth,
            min_child_weight=min(self.min_samples_leaf, len(problem.D) / MIN_LEAVES),
            reg_lambda=self.min_samples_leaf,
            max_delta_step=0.0 if loss.unbounded else LONGEST_STEP,
        )
        eta = start.copy()

        def advance(rounds: range, k: int) -> float:
            for round_ in rounds:
                trees.grow(k, round_, *loss.derivatives(eta[k], D[k], C[k]))
                eta[k] = start[k] + trees.fitted(k)
            return problem.judge.held_out_loss(eta[k, problem.test[k], None], k)[0]

        best_loss = sum(advance(range(0), k) for k in problem.every_fold)
        best_rounds, best_eta, done = 0, start, 0
        while done < min(self.n_estimators, best_rounds + self.patience):
            rounds = range(done, min(done + ROUNDS_PER_CHECK, self.n_estimators))
            held_out_loss = sum(problem.folds.map(partial(advance, rounds), problem.every_fold, problem.heavy))
            done = rounds.stop
            if held_out_loss < best_loss:
                best_loss, best_rounds, best_eta = held_out_loss, done, eta.copy()
        if best_rounds and problem.judge.accepts(start, best_eta):
            return trees.finish(best_rounds), best_eta
        return None, start


def _bins(rows: int, width: int) -> int:
    """A long table can place a step more exactly. On a wide one, scanning the bins is most of the cost."""
    fewest = np.clip(8 * rows / width, 32, 256)
    return int(np.clip(np.sqrt(rows), fewest, 1_024))
