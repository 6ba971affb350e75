"""A representer or a regression that is linear in a dictionary."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.learners.base import require
from rieszlib.learners.dictionary import Dictionary, Sieve
from rieszlib.learners.parts import LossLearner, Problem
from rieszlib.learners.penalised import PenalisedFit
from rieszlib.losses import Loss
from rieszlib.rows import Rows, Sites

PATIENCE = 2  # strengths tried past the best one
RELAXATIONS = np.array([0.0, 0.5, 1.0])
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
    def _tuning_folds(self) -> int:  # type: ignore[override]
        return 5 if self.strength is None else 0

    def _splits(self, rows: Rows) -> bool:
        return rows.outcome is None and self.features is None

    def _solve(self, problem: Problem) -> LinearScores:
        require(self, penalty=self.penalty in ("l1", "l2"), degree=self.degree in (1, 2))
        require(self, strength=self.strength is None or self.strength >= 0)
        dictionary = Sieve(problem, self.degree) if self.features is None else Dictionary(problem)
        B, sparse = dictionary.build(problem.sites), self.penalty == "l1"
        if B.shape[1] > MAX_DENSE_WIDTH and not (sparse and self.strength != 0):
            raise ValueError(f"{B.shape[1]:,} terms need penalty='l1'; others take at most {MAX_DENSE_WIDTH:,}.")
        penalty = dictionary.penalty if sparse else dictionary.penalty**3
        count = len(problem.folds)
        coefs, limits, _ = fit_penalised(problem, [B] * count, [penalty] * count, sparse, self.strength)
        return LinearScores(dictionary, np.column_stack(coefs), limits)


def fit_penalised(
    problem: Problem, terms: Sequence[Array], penalties: Sequence[Array], sparse: bool, strength: float | None = None
) -> tuple[list[Array], Array, list[Array]]:
    """For each fold's terms: its coefficients, the largest score to allow, and its scores at the sites."""
    fits = [
        PenalisedFit(B, problem.D * train, problem.C * train, problem.loss, penalty, sparse)
        for B, penalty, train in zip(terms, penalties, problem.train, strict=True)
    ]
    if strength is None:
        coefs = _best_on_path(fits, problem)
    else:
        problem.folds.map(lambda fit: fit.solve(strength, 200, 1e-10), fits, problem.heavy)
        coefs = [fit.coef for fit in fits]
    eta, limits = np.array([B @ coef for B, coef in zip(terms, coefs, strict=True)]), np.full(len(fits), np.inf)
    if problem.loss.for_ratios:  # an outlier must not get a weight far past any that training saw
        limits = np.max(eta, axis=1, where=problem.train, initial=-np.inf)
    return coefs, limits, list(np.minimum(eta, limits[:, None]))


def _best_on_path(fits: list[PenalisedFit], problem: Problem) -> list[Array]:
    """Weaken the penalty for all folds in step, until their held-out loss stops falling."""
    first = fits[0]
    if first.sparse:
        for fit in fits:
            fit.solve(1e30, 5, 0.1)
            if problem.paired:
                fit.load_by_noise(problem.by_unit)
        pull = np.abs(first.gradient)[first.penalty > 0] / first.penalty[first.penalty > 0]
        strengths = max(pull.max(initial=0), 1e-12) * 1.2 * 0.7 ** np.arange(32)
    else:
        strengths = first.curvature.sum() * 30 * 0.3 ** np.arange(16)

    def advance(strength: float, k: int) -> tuple[Array, Array]:
        fit = fits[k]
        fit.solve(strength, 4, 30.0)
        coefs = fit.coef[:, None]
        if fit.sparse:
            coefs = coefs + np.outer(fit.unshrunk() - fit.coef, RELAXATIONS)
        used = np.flatnonzero(coefs.any(axis=1))
        return coefs, problem.held_out_loss(fit.B[:, used][problem.test[k]] @ coefs[used], k)

    def terms() -> int:
        return sum(int(np.count_nonzero(fit.coef)) for fit in fits)

    best, best_coefs, waited = np.inf, [fit.coef for fit in fits], 0
    for strength in strengths:
        size = terms()
        steps = problem.folds.map(partial(advance, strength), range(len(fits)), problem.heavy)
        total = np.nan_to_num(sum(losses for _, losses in steps), nan=np.inf)
        if np.min(total) < best:
            best, best_coefs, waited = np.min(total), [coefs[:, np.argmin(total)] for coefs, _ in steps], 0
        else:
            # A step that lets no terms in says nothing about the weaker ones still to come.
            waited += not first.sparse or terms() > size + len(fits)
        if waited == PATIENCE:
            break
    return best_coefs
