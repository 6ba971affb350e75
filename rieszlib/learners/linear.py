"""A representer or a regression that is linear in a dictionary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.learners.base import require
from rieszlib.learners.dictionary import Dictionary, Sieve
from rieszlib.learners.parts import LossLearner, Problem
from rieszlib.learners.regularised import Regularised
from rieszlib.losses import Loss
from rieszlib.rows import Rows, Sites

MAX_DENSE_WIDTH = 5_000


@dataclass(frozen=True)
class LinearScores:
    dictionary: Dictionary
    coefs: Array  # terms by folds
    limits: Array

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return np.minimum(self.dictionary(sites) @ self.coefs[:, which], self.limits[which])


class RieszLinear(LossLearner):
    """α = b(Z)′ρ, by minimum distance: ρ′Gρ − 2M′ρ plus a penalty, with G = E[bb′] and M = E[m(b)].

    Under another loss, b′ρ is the score η. The method is that of Chernozhukov, Newey and Singh (2022).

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
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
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

    def _inner_folds(self, rows: Rows) -> int:
        return 5 if self.strength is None else 0

    def _splits(self, rows: Rows) -> bool:
        return rows.outcome is None and self.features is None

    def _solve(self, problem: Problem) -> LinearScores:
        return self._with_scores(problem)[0]

    def _with_scores(self, problem: Problem) -> tuple[LinearScores, Array]:
        """The fit, and each fold's scores at the problem's sites."""
        require(self, penalty=self.penalty in ("l1", "l2"), degree=self.degree in (1, 2))
        require(self, strength=self.strength is None or self.strength >= 0)
        dictionary = Sieve(problem, self.degree) if self.features is None else Dictionary(problem)
        width, sparse, count = len(dictionary.penalty), self.penalty == "l1", len(problem.folds)
        if width > MAX_DENSE_WIDTH and not (sparse and self.strength != 0):
            raise ValueError(f"{width:,} terms need penalty='l1'; others take at most {MAX_DENSE_WIDTH:,}.")
        penalties = [dictionary.penalty if sparse else dictionary.penalty**3] * count
        regularised = Regularised(lambda sites: [dictionary(sites)] * count, penalties, sparse, self.strength)
        coefs, limits, eta = regularised.fit(problem)
        return LinearScores(dictionary, np.column_stack(coefs), limits), eta
