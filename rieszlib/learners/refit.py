"""After boosting: one sparse fit on the linear terms, the trees' nodes and the likeliest products of curves.

As in RuleFit (Friedman and Popescu 2008), the trees only propose terms. The lasso then sharpens steps that
the curves had blurred, and undoes shrinkage, which is the main source of bias in a debiased estimate.
Each fold proposes from its own training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rieszlib._types import Array
from rieszlib.learners.base import Model
from rieszlib.learners.dictionary import HIGHER_ORDER_PENALTY, TRIM, Scaler, Sieve
from rieszlib.learners.linear import LinearScores
from rieszlib.learners.parts import Problem
from rieszlib.learners.regularised import Regularised
from rieszlib.learners.trees import Rule, Trees
from rieszlib.rows import Sites

MAX_RULES = 80
MAX_PRODUCTS = 60
MAX_FACTORS = 400
SCREENING_ROWS = 40_000
SHARES = np.linspace(0, 1, 5)  # of the refit, in its mixture with the boosted fit


@dataclass(frozen=True)
class Proposal:
    """One fold's new terms."""

    trees: Trees | None
    rules: Sequence[Rule]
    pairs: Array  # of positions among the factors, as two rows
    factors: Array  # the dictionary terms that may be multiplied
    scaler: Scaler  # of the factors

    def __len__(self) -> int:
        return self.pairs.shape[1] + len(self.rules)

    def __call__(self, sites: Sites, B: Array, kept: Array) -> Array:
        """The ``kept`` terms of the dictionary B, then the new ones."""
        used, position = np.unique(self.pairs, return_inverse=True)
        F = np.clip(
            (B.T[self.factors[used]] - self.scaler.mean[used, None]) / self.scaler.spread[used, None], -TRIM, TRIM
        )
        left, right = position.reshape(self.pairs.shape)
        met = [self.trees.indicators(sites, self.rules)] if self.trees and self.rules else []
        return np.vstack([B.T[kept], F[left] * F[right], *met]).T

    def only(self, keep: Array) -> Proposal:
        count = self.pairs.shape[1]
        rules = [self.rules[j - count] for j in keep[keep >= count]]
        return replace(self, rules=rules, pairs=self.pairs[:, keep[keep < count]])


@dataclass(frozen=True)
class RefittedScores:
    start: LinearScores
    linear: Array  # dictionary terms by folds
    proposals: list[Proposal]
    coefs: list[Array]  # of the proposed terms
    trees: Trees | None
    tree_share: float

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        B, none = self.start.dictionary(sites), np.empty(0, int)
        new = np.transpose([self.proposals[k](sites, B, none) @ self.coefs[k] for k in which])
        eta = np.minimum(B @ self.linear[:, which] + new, self.start.limits[which] + 1)
        return eta + self.tree_share * self.trees(sites, which) if self.trees and self.tree_share else eta


def refitted(problem: Problem, start: LinearScores, linear: Array, trees: Trees | None, boosted: Array) -> Model | None:
    """``linear`` and ``boosted`` hold each fold's scores at the sites. None, if the refit does not help."""
    dictionary, folds = start.dictionary, range(len(problem.folds))
    assert isinstance(dictionary, Sieve)
    if trees is None and problem.paired:
        return None
    penalty, factors = dictionary.penalty, np.flatnonzero(dictionary.univariate)[:MAX_FACTORS]
    scaler, pairs = _products(problem, dictionary, factors, linear)
    if trees is None and not all(each.size for each in pairs):
        return None
    kept = [
        np.flatnonzero((coef != 0) | (penalty <= 1) & (np.sum(penalty <= 1) < 60) | (penalty == 0))
        for coef in start.coefs.T
    ]
    proposals = [Proposal(trees, trees.rules(k, MAX_RULES) if trees else [], pairs[k], factors, scaler) for k in folds]

    def terms(sites: Sites) -> list[Array]:
        B = dictionary(sites)
        return [proposals[k](sites, B, kept[k]) for k in folds]

    penalties = [np.r_[penalty[kept[k]], np.full(len(proposals[k]), HIGHER_ORDER_PENALTY)] for k in folds]
    coefs, _, eta = Regularised(terms, penalties, sparse=True).fit(problem, around=boosted)

    mixtures = [
        boosted[k, test, None] + np.outer((eta[k] - boosted[k])[test], SHARES) for k, test in enumerate(problem.test)
    ]
    share = SHARES[np.argmin(sum(map(problem.held_out_loss, mixtures, folds, strict=True)))]
    if not share:
        return None
    mixed, new_coefs = (1 - share) * start.coefs, []
    for k in folds:
        on_old, on_new = np.split(share * coefs[k], [len(kept[k])])
        mixed[kept[k], k] += on_old
        proposals[k] = proposals[k].only(np.flatnonzero(on_new))
        new_coefs.append(on_new[on_new != 0])
    return RefittedScores(start, mixed, proposals, new_coefs, trees, 1 - share)


def _products(problem: Problem, dictionary: Sieve, factors: Array, eta: Array) -> tuple[Scaler, list[Array]]:
    """For each fold, the pairs of factors whose product lines up with the gradient, if any does so beyond chance."""
    rows = np.arange(0, len(problem.D), 1 + len(problem.D) // SCREENING_ROWS)
    if problem.paired or len(factors) < 2:  # a pair's rows cancel, which this statistic would miss
        return Scaler(np.zeros((1, len(factors))), drop=False), [np.empty((2, 0), int)] * len(eta)
    columns = np.hstack([dictionary(chunk).T[factors] for chunk in problem.sites.take(rows).chunks()]).T
    scaler = Scaler(columns, drop=False)
    every = np.clip(scaler(columns), -TRIM, TRIM).astype("f4", order="C")

    def screen(k: int) -> Array:
        train = problem.train[k, rows]
        F, index = every[train], rows[train]
        gradient = problem.loss.derivatives(eta[k, index], problem.D[index], problem.C[index])[0].astype("f4")
        squares = F**2 * np.abs(gradient)[:, None]
        z = np.triu(np.abs((F * gradient[:, None]).T @ F) / np.sqrt(squares.T @ squares + 1e-30), 1).ravel()
        chance = np.sqrt(2 * np.log(len(z) / 2))
        above = np.flatnonzero((z > 0.6 * chance) & (z.max() > 0.9 * chance))
        return np.array(np.divmod(above[np.argsort(-z[above], kind="stable")[:MAX_PRODUCTS]], F.shape[1]))

    return scaler, problem.folds.map(screen, range(len(eta)))
