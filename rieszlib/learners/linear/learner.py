"""A representer or a regression that is linear in a dictionary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.losses import Loss
from rieszlib.core.nuisances import Nuisance, Representer
from rieszlib.core.rows import StackedRows
from rieszlib.estimands import Estimand
from rieszlib.learners.linear.dictionary import Dictionary, Sieve
from rieszlib.learners.linear.regularised import Regularised
from rieszlib.learners.parts import LossLearner
from rieszlib.learners.problem import Problem
from rieszlib.learners.unbounded import Range
from rieszlib.settings import require

MAX_DENSE_WIDTH = 5_000  # terms: without a lasso, each step solves for all of them
RIDGE_CONTRAST = 3  # the power of the terms' relative penalties: a ridge drops no term, so it must shrink some hard


@dataclass(frozen=True, eq=False)
class LinearIndex:
    dictionary: Dictionary
    coefs: Array  # terms by folds
    range: Range

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return self.range.clip(self.dictionary(rows) @ self.coefs[:, which], which)


class RieszLinear(LossLearner):
    """α = b(Z)′ρ, by minimum distance: ρ′Gρ − 2M′ρ plus a penalty, with G = E[bb′] and M = E[m(b)].

    Under another loss, b′ρ is the index η. The method is that of Chernozhukov, Newey and Singh (2022).

    Parameters
    ----------
    features
        The dictionary, as a scikit-learn transformer. Its terms are standardised, and an unpenalised
        intercept is added. By default: the covariates and their products with the treatment, and with
        ``degree=2`` also their curves and pairwise products.
    penalty
        ``"l1"`` or ``"l2"``.
    strength
        The penalty's weight; 0 for none. By default it is chosen on held-out loss, and for ``"l1"`` so
        is the share of the shrinkage to undo on the terms that were kept.

    Examples
    --------
    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.RieszLinear(rl.ATE("a")).fit(design.Z)
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
    True
    """

    _prefers_ratios = False

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        degree: int = 2,
        penalty: str = "l1",
        strength: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.degree = degree
        self.penalty = penalty
        self.strength = strength
        self.random_state = random_state

    @property
    def _rescales_dose(self) -> bool:
        return self.degree > 1  # a straight line stays one

    def _inner_folds(self, nuisance: Nuisance) -> int:
        return self._tuning_folds if self.strength is None else 0

    def _splits(self, nuisance: Nuisance) -> bool:
        return isinstance(nuisance, Representer) and self.features is None

    def _solve(self, problem: Problem) -> LinearIndex:
        return self._solve_with_values(problem)[0]

    def _solve_with_values(self, problem: Problem) -> tuple[LinearIndex, Array]:
        """The fit, and each fold's index on the problem's rows."""
        require(self, penalty=self.penalty in ("l1", "l2"), degree=self.degree in (1, 2))
        require(self, strength=self.strength is None or self.strength >= 0)
        dictionary = Sieve(problem, self.degree) if self.features is None else Dictionary(problem)
        width, sparse = len(dictionary.penalty), self.penalty == "l1"
        if width > MAX_DENSE_WIDTH and not (sparse and self.strength != 0):
            raise ValueError(f"{width:,} terms need penalty='l1'; others take at most {MAX_DENSE_WIDTH:,}.")

        def shared_terms(rows: StackedRows) -> list[Array]:
            B = dictionary(rows)
            return [B for _ in problem.every_fold]

        penalty = dictionary.penalty if sparse else dictionary.penalty**RIDGE_CONTRAST
        found = Regularised(shared_terms, [penalty for _ in problem.every_fold], sparse, self.strength).fit(problem)
        return LinearIndex(dictionary, np.column_stack(found.by_fold), found.range), found.eta
