"""After boosting: one sparse fit on the linear terms, the trees' nodes and the likeliest products of curves.

As in RuleFit (Friedman and Popescu 2008), the trees only propose terms. The lasso then sharpens steps that
the curves had blurred, and undoes shrinkage, which is the main source of bias in a debiased estimate.
Each fold proposes from its own training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rieszlib._types import Array
from rieszlib.learners.base import Model
from rieszlib.learners.dictionary import HIGHER_ORDER_PENALTY, TRIM, Scaler
from rieszlib.learners.linear import LinearScores, fit_penalised
from rieszlib.learners.parts import Problem
from rieszlib.learners.trees import Rule, Trees
from rieszlib.rows import Sites

MAX_RULES = 80
MAX_PRODUCTS = 60
MAX_FACTORS = 400
SCREENING_ROWS = 20_000
SHARES = np.linspace(0, 1, 5)  # of the refit, in its mixture with the boosted fit


@dataclass(frozen=True)
class Proposal:
    """One fold's new terms."""

    trees: Trees | None
    rules: Sequence[Rule]
    pairs: Array  # of dictionary terms, as two rows

    def __call__(self, sites: Sites, B: Array) -> Array:
        left, right = np.clip(B.T[self.pairs], -TRIM, TRIM)
        return np.vstack([left * right, *([self.trees.indicators(sites, self.rules)] if self.trees else [])]).T

    def only(self, keep: Array) -> "Proposal":
        count = self.pairs.shape[1]
        return Proposal(
            self.trees, [self.rules[j - count] for j in keep[keep >= count]], self.pairs[:, keep[keep < count]]
        )


@dataclass(frozen=True)
class RefittedScores:
    start: LinearScores
    linear: Array  # dictionary terms by folds
    proposals: list[Proposal]
    coefs: list[Array]  # of the proposed terms
    trees: Trees | None
    tree_share: float

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        B = self.start.dictionary(sites)
        eta = B @ self.linear[:, which] + np.transpose([self.proposals[k](sites, B) @ self.coefs[k] for k in which])
        eta = np.minimum(eta, self.start.limits[which] + 1)
        return eta + self.tree_share * self.trees(sites, which) if self.trees and self.tree_share else eta


def refitted(problem: Problem, start: LinearScores, trees: Trees | None, boosted: Array) -> Model | None:
    """``boosted`` holds each fold's scores at the sites. None, if the refit does not help."""
    B, penalty, folds = start.dictionary(problem.sites), start.dictionary.penalty, range(len(problem.folds))
    factors = np.flatnonzero(start.dictionary.univariate)[:MAX_FACTORS]
    columns = B[:, factors]
    pairs = problem.folds.map(lambda k: factors[_products(problem, columns, B @ start.coefs[:, k], k)], folds)
    if trees is None and not all(each.size for each in pairs):
        return None
    kept = [
        np.flatnonzero((coef != 0) | (penalty <= 1) & (np.sum(penalty <= 1) < 60) | (penalty == 0))
        for coef in start.coefs.T
    ]
    proposals, scalers, terms, penalties = [], [], [], []
    for k in folds:
        proposals.append(Proposal(trees, trees.rules(k, MAX_RULES) if trees else [], pairs[k]))
        new = proposals[k](problem.sites, B)
        scalers.append(Scaler(new[problem.train[k] & (problem.D > 0)]))
        terms.append(np.vstack([B.T[kept[k]], scalers[k](new).T]).T)
        penalties.append(np.r_[penalty[kept[k]], np.full(len(scalers[k].keep), HIGHER_ORDER_PENALTY)])
    coefs, _, eta = fit_penalised(problem, terms, penalties, sparse=True)

    mixtures = [
        boosted[k, test, None] + np.outer((eta[k] - boosted[k])[test], SHARES) for k, test in enumerate(problem.test)
    ]
    share = SHARES[np.argmin(sum(map(problem.held_out_loss, mixtures, folds)))]
    if not share:
        return None
    linear, new_coefs = (1 - share) * start.coefs, []
    for k, scaler in enumerate(scalers):
        on_old, on_new = np.split(share * coefs[k], [len(kept[k])])
        linear[kept[k], k] += on_old
        linear[0, k] -= on_new @ (scaler.mean / scaler.spread)
        proposals[k] = proposals[k].only(scaler.keep[on_new != 0])
        new_coefs.append((on_new / scaler.spread)[on_new != 0])
    return RefittedScores(start, linear, proposals, new_coefs, trees, 1 - share)


def _products(problem: Problem, factors: Array, eta: Array, k: int) -> Array:
    """The pairs of factors whose product lines up with the gradient, if any does so beyond chance."""
    if problem.paired or factors.shape[1] < 2:  # a pair's rows cancel, which this statistic would miss
        return np.empty((2, 0), int)
    rows = np.flatnonzero(problem.train[k])
    rows = rows[:: 1 + len(rows) // SCREENING_ROWS]
    gradient = problem.loss.derivatives(eta[rows], problem.D[rows], problem.C[rows])[0].astype("f4")
    F = np.clip(factors[rows], -TRIM, TRIM).astype("f4")
    squares = F**2 * np.abs(gradient)[:, None]
    z = np.triu(np.abs((F * gradient[:, None]).T @ F) / np.sqrt(squares.T @ squares + 1e-30), 1).ravel()
    chance = np.sqrt(2 * np.log(len(z) / 2))
    best = np.argsort(-z, kind="stable")[: min(MAX_PRODUCTS, np.sum(z > 0.6 * chance)) * (z.max() > 0.9 * chance)]
    return np.array(np.divmod(best, F.shape[1]))
