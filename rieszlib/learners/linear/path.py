"""Choosing a penalty's strength: it is weakened for all folds in step, until their held-out loss stops falling."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rieszlib._types import Array
from rieszlib.learners.linear.penalised import EXCLUDES_ALL, UNPENALISED_TERMS, Effort, PenalisedFit, RowFit
from rieszlib.learners.problem import Problem

LASSO_START, LASSO_DECAY = 1.2, 0.7 ** np.arange(32)  # from just above the strength at which a first term enters
RIDGE_START, RIDGE_DECAY = 30, 0.3 ** np.arange(16)  # from far above the mean curvature
RELAXATIONS = np.array([0.0, 0.5, 1.0])  # shares of the lasso's shrinkage to undo
PATIENCE = 2  # strengths tried past the best one
ON_THE_PATH = Effort(steps=4, tolerance=30.0)  # each strength starts from the last, and the next mends what is left
TO_CONVERGENCE = Effort(steps=200, tolerance=1e-10)
HEAVY_WIDTH = 600  # terms: with fewer, a step is too short to gain from a thread


def solve_path(
    fits: Sequence[PenalisedFit],
    held_out_loss: Callable[[Array, int], Array],
    problem: Problem,
    strength: float | None,
) -> list[Array]:
    """Each fold's coefficients, at the strength given or else at the best one."""
    sparse = fits[0].sparse
    heavy = len(fits[0].coef) > HEAVY_WIDTH or (problem.heavy and isinstance(fits[0], RowFit))
    if strength is not None:
        problem.folds.map(lambda fit: fit.solve(strength, TO_CONVERGENCE), fits, heavy)
        return [fit.coef for fit in fits]

    def advance(strength: float, k: int) -> tuple[Array, Array]:
        """A column of coefficients for each relaxation, and their losses."""
        fit = fits[k]
        fit.solve(strength, ON_THE_PATH)
        candidates = fit.coef[:, None]
        if sparse:
            candidates = candidates + np.outer(fit.unshrunk() - fit.coef, RELAXATIONS)
        return candidates, held_out_loss(candidates, k)

    def count_terms() -> int:
        return sum(int(np.count_nonzero(fit.coef)) for fit in fits)

    strengths = _lasso_strengths(fits) if sparse else fits[0].mean_curvature * RIDGE_START * RIDGE_DECAY
    best_loss, best_coefs, waited = np.inf, [fit.coef for fit in fits], 0
    for each in strengths:
        terms_before = count_terms()
        steps = problem.folds.map(partial(advance, each), range(len(fits)), heavy)
        losses = np.nan_to_num(sum(losses for _, losses in steps), nan=np.inf)
        if np.min(losses) < best_loss:
            best_loss, waited = np.min(losses), 0
            best_coefs = [candidates[:, np.argmin(losses)] for candidates, _ in steps]
        elif not sparse or count_terms() > terms_before + len(fits):
            waited += 1  # a step that lets no terms in says nothing about the weaker ones still to come
        if waited == PATIENCE:
            break
    return best_coefs


def _lasso_strengths(fits: Sequence[PenalisedFit]) -> Array:
    for fit in fits:
        fit.solve(EXCLUDES_ALL, UNPENALISED_TERMS)
    first = fits[0]
    is_penalised = first.penalty > 0
    pull = np.abs(first.gradient)[is_penalised] / first.penalty[is_penalised]
    return max(pull.max(initial=0), 1e-12) * LASSO_START * LASSO_DECAY
