"""After boosting: one sparse fit on the linear terms, the trees' nodes and the likeliest products of curves.

As in RuleFit (Friedman and Popescu 2008), the trees only propose terms. The lasso then sharpens steps that
the curves had blurred, and undoes shrinkage, which is the main source of bias in a debiased estimate.
Each fold proposes from its own training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Model
from rieszlib.core.rows import StackedRows
from rieszlib.data.scaling import Scaler
from rieszlib.learners.linear.curves import TRIM
from rieszlib.learners.linear.dictionary import HIGHER_ORDER_PENALTY, Sieve
from rieszlib.learners.linear.learner import LinearIndex
from rieszlib.learners.linear.regularised import Regularised
from rieszlib.learners.problem import Problem
from rieszlib.learners.trees.growing import Rule, Trees

MAX_RULES, MAX_PRODUCTS = 80, 60  # that a fold proposes: the lasso seldom keeps more
MAX_FACTORS = 400  # the screening is quadratic in them
FEW_LINEAR_TERMS = 60  # so few all get a second chance, even those that the first lasso dropped
SCREENING_ROWS = 40_000  # enough to find any product that matters
# Of the largest statistic that chance would give: what the best product must reach, and then each other one.
BEST_PRODUCT, OTHER_PRODUCTS = 0.9, 0.6
SHARES = np.linspace(0, 1, 5)  # of the refit, in its mixture with the boosted fit
HEADROOM = 1.0  # in η, beyond the linear start's range, since the new terms undo its shrinkage


@dataclass(frozen=True, eq=False)
class Proposal:
    """One fold's new terms."""

    trees: Trees | None
    rules: Sequence[Rule]
    pairs: Array  # of positions among the factors, as two rows
    factors: Array  # the dictionary terms that may be multiplied
    scaler: Scaler  # of the factors

    def __len__(self) -> int:
        return self.pairs.shape[1] + len(self.rules)

    def __call__(self, rows: StackedRows, B: Array, kept: Array) -> Array:
        """The ``kept`` terms of the dictionary B, then the new ones."""
        used, position = np.unique(self.pairs, return_inverse=True)
        scaled = (B.T[self.factors[used]] - self.scaler.mean[used, None]) / self.scaler.spread[used, None]
        trimmed = np.clip(scaled, -TRIM, TRIM)
        left, right = position.reshape(self.pairs.shape)
        terms = [B.T[kept], trimmed[left] * trimmed[right]]
        if self.trees and self.rules:
            terms.append(self.trees.indicators(rows, self.rules))
        return np.vstack(terms).T

    def only(self, keep: Array) -> Proposal:
        n_pairs = self.pairs.shape[1]
        rules = [self.rules[j - n_pairs] for j in keep[keep >= n_pairs]]
        return replace(self, rules=rules, pairs=self.pairs[:, keep[keep < n_pairs]])


@dataclass(frozen=True, eq=False)
class RefittedIndex:
    start: LinearIndex
    linear: Array  # dictionary terms by folds
    proposals: Sequence[Proposal]
    coefs: Sequence[Array]  # of the proposed terms
    trees: Trees | None
    tree_share: float

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        B = self.start.dictionary(rows)
        proposed = np.transpose([self.proposals[k](rows, B, kept=np.empty(0, int)) @ self.coefs[k] for k in which])
        eta = self.start.range.widened(HEADROOM).clip(B @ self.linear[:, which] + proposed, which)
        return eta + self.tree_share * self.trees(rows, which) if self.trees and self.tree_share else eta


def refitted(problem: Problem, start: LinearIndex, linear: Array, trees: Trees | None, boosted: Array) -> Model | None:
    """``linear`` and ``boosted`` hold each fold's index on the problem's rows. None, if the refit does not help."""
    dictionary, folds = start.dictionary, problem.every_fold
    assert isinstance(dictionary, Sieve)
    factors = np.flatnonzero(dictionary.is_univariate)[:MAX_FACTORS]
    scaler, pairs = _products(problem, dictionary, factors, linear)
    if trees is None and not all(each.size for each in pairs):
        return None
    proposals = [Proposal(trees, trees.rules(k, MAX_RULES) if trees else [], pairs[k], factors, scaler) for k in folds]
    kept = [_terms_to_keep(coef, dictionary.penalty) for coef in start.coefs.T]

    def terms(rows: StackedRows) -> list[Array]:
        B = dictionary(rows)
        return [proposals[k](rows, B, kept[k]) for k in folds]

    penalties = [np.r_[dictionary.penalty[kept[k]], np.full(len(proposals[k]), HIGHER_ORDER_PENALTY)] for k in folds]
    found = Regularised(terms, penalties, sparse=True).fit(problem, around=boosted)
    if not (share := _best_share(problem, boosted, found.eta)):
        return None

    on_dictionary = (1 - share) * start.coefs
    used_proposals, on_proposals = [], []
    for k in folds:
        on_kept, on_new = np.split(share * found.by_fold[k], [len(kept[k])])
        on_dictionary[kept[k], k] += on_kept
        used_proposals.append(proposals[k].only(np.flatnonzero(on_new)))
        on_proposals.append(on_new[on_new != 0])
    return RefittedIndex(start, on_dictionary, used_proposals, on_proposals, trees, 1 - share)


def _terms_to_keep(coef: Array, penalty: Array) -> Array:
    keep = (coef != 0) | (penalty == 0)
    is_linear = penalty < HIGHER_ORDER_PENALTY
    if is_linear.sum() < FEW_LINEAR_TERMS:
        keep |= is_linear
    return np.flatnonzero(keep)


def _best_share(problem: Problem, boosted: Array, refit: Array) -> float:
    losses = np.zeros(len(SHARES))
    for k, test in enumerate(problem.test):
        mixtures = boosted[k, test, None] + np.outer(refit[k, test] - boosted[k, test], SHARES)
        losses += problem.judge.held_out_loss(mixtures, k)
    return SHARES[losses.argmin()]


def _products(problem: Problem, dictionary: Sieve, factors: Array, eta: Array) -> tuple[Scaler, list[Array]]:
    """For each fold, the pairs of factors whose product lines up with the gradient, if any does so beyond chance."""
    if problem.sites.is_paired or len(factors) < 2:  # a unit's rows cancel, which this statistic would miss
        return Scaler(np.zeros((1, len(factors))), drop=False), [np.empty((2, 0), int) for _ in problem.every_fold]
    sample = np.arange(0, len(problem.D), 1 + len(problem.D) // SCREENING_ROWS)
    columns = np.hstack([dictionary(chunk).T[factors] for chunk in problem.sites.take(sample).chunks()]).T
    scaler = Scaler(columns, drop=False)
    trimmed = np.clip(scaler(columns), -TRIM, TRIM).astype("f4", order="C")

    def screen(k: int) -> Array:
        train = problem.train[k, sample]
        F, index = trimmed[train], sample[train]
        gradient = problem.loss.derivatives(eta[k, index], problem.D[index], problem.C[index])[0].astype("f4")
        sums = (F * gradient[:, None]).T @ F
        squares = F**2 * np.abs(gradient)[:, None]
        std_errors = np.sqrt(squares.T @ squares + 1e-30)
        z = np.triu(np.abs(sums) / std_errors, 1).ravel()
        by_chance = np.sqrt(2 * np.log(len(z) / 2))
        above = np.flatnonzero((z > OTHER_PRODUCTS * by_chance) & (z.max() > BEST_PRODUCT * by_chance))
        best = above[np.argsort(-z[above], kind="stable")[:MAX_PRODUCTS]]
        return np.array(np.divmod(best, F.shape[1]))

    return scaler, problem.folds.map(screen, problem.every_fold)
