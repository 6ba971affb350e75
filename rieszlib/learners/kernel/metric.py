"""Choosing a kernel's metric on held-out loss: an even one of the best width, or one that is learned from its fit."""

from operator import attrgetter

import numpy as np

from rieszlib._types import Array
from rieszlib.learners.kernel.basis import MAX_METRIC_COLUMNS
from rieszlib.learners.kernel.ridge import KernelRidge, Tried

WIDTHS = (1.4, 0.7, 0.35, 0.18, 0.09)  # times the typical distance between two rows, tried in turn
PATIENCE, PATIENCE_OF_REPRESENTER = 2, 1  # rounds with no gain; a representer's gains are more often noise
POWER, POWER_OF_DOSE = 1.0, 0.5  # of the stretch; a dose's slope is so large that it would crowd out the covariates


def search_metrics(ridge: KernelRidge, rounds: int) -> list[Array]:
    """One for each fold."""
    tried = _even_metrics(ridge)
    # A noisy loss that likes the widest kernel cannot judge a metric either.
    can_judge = ridge.problem.judge.resolves_detail or len(tried) > 2
    if can_judge and 1 < ridge.U.shape[1] <= MAX_METRIC_COLUMNS:
        tried += _learned_metrics(ridge, tried, rounds)
    return [fit.basis.metric for fit in min(tried, key=attrgetter("held_out_loss")).fits]


def _even_metrics(ridge: KernelRidge) -> list[Tried]:
    """Narrower and narrower, until the loss rises."""
    typical_distance = np.sqrt(2 * ridge.U.var(0).sum()) or 1.0
    tried: list[Tried] = []
    for width in WIDTHS:
        even = np.full(ridge.U.shape[1], 1 / (width * typical_distance))
        tried.append(ridge.fit([even for _ in ridge.problem.every_fold]))
        if len(tried) > 1 and tried[-1].held_out_loss >= tried[-2].held_out_loss:
            break
    return tried


def _learned_metrics(ridge: KernelRidge, even: list[Tried], rounds: int) -> list[Tried]:
    """Each from the last one's fit, starting at the second width."""
    problem = ridge.problem
    power = POWER_OF_DOSE if problem.sites.is_paired else POWER
    patience = PATIENCE_OF_REPRESENTER if problem.is_representer else PATIENCE
    best_loss, waited = min(each.held_out_loss for each in even), 0
    last, tried = even[1], []
    for _ in range(rounds):
        metrics = [
            fit.learned_metric(ridge.U[train & (problem.D > 0)], power)
            for fit, train in zip(last.fits, problem.train, strict=True)
        ]
        last = ridge.fit(metrics)
        tried.append(last)
        waited = 0 if last.held_out_loss < best_loss else waited + 1
        best_loss = min(best_loss, last.held_out_loss)
        if waited == patience:
            break
    return tried
