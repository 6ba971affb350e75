"""Each cell's score, and sums of them. Summed scores over summed shares allow for the cohorts' estimated sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rieszlib._types import TINY, Array
from rieszlib.core.balancing.step import balanced
from rieszlib.core.nuisances import Representer
from rieszlib.core.regressors import Regressors
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.score import Correction, Score, score
from rieszlib.core.stages import Stage, Target
from rieszlib.estimands import Terms
from rieszlib.estimation.differences.cells import Cell
from rieszlib.estimation.differences.fitting import Nuisances
from rieszlib.estimation.differences.reading import LongTable
from rieszlib.inference.scores import Scores, Squares


@dataclass(frozen=True, eq=False)
class CellScore:
    """On the cell's own units, and not divided by their share."""

    units: Array
    is_treated: Array
    plug_in: Array
    corrections: Sequence[Correction]  # one for each comparison, with its sign
    weights: Array  # of the controls in the later period, which add up to as much as the treated
    squared_alpha: Array  # this and the next two are from before balancing
    m_alpha: Array
    odds: Array  # of being treated, on the scale of those weights


def cell_score(table: LongTable, cell: Cell, nuisances: Nuisances) -> CellScore:
    """The treated group's mean outcome, plus or less each comparison group's at the treated group's covariates."""
    layout = table.layout
    groups = [layout.members(each.group) for each in cell.comparisons]
    units = np.flatnonzero(np.any([layout.members(cell.treated), *groups], axis=0))
    is_treated, weights = layout.members(cell.treated)[units], table.sampling.weights[units]
    share = np.average(is_treated, weights=weights)

    plug_in = np.where(is_treated, layout.outcome(cell.treated.periods)[units], 0.0)
    features = nuisances.features(cell, units)
    corrections, odds, final = [], [], []
    for (sign, group), members in zip(cell.comparisons, groups, strict=True):
        target = _transport(is_treated, members[units], layout.outcome(group.periods)[units], weights)
        representer = Representer.first(target.stages[0], target.weights)
        alpha = _normalised(representer, nuisances.odds(cell, group)[units])
        g = nuisances.regression(cell, group)[units]
        weights_of_group = alpha
        if features is not None:
            weights_of_group = balanced(features, representer, alpha, target.outcome, target.outcome - g)
        g = _centred(target, g, weights_of_group)
        carried = score(target, [g], [weights_of_group])
        (correction,) = carried.corrections
        plug_in += sign * share * carried.plug_in
        corrections.append(Correction(sign * share * correction.clever_covariate, correction.residual))
        odds.append(share * alpha)
        final.append(share * weights_of_group)
    squares = np.sum([members[units] * each**2 for members, each in zip(groups, odds, strict=True)], axis=0)
    return CellScore(
        units, is_treated, plug_in, corrections, final[0], squares, is_treated * np.sum(odds, axis=0), odds[0]
    )


def _transport(is_treated: Array, in_group: Array, outcome: Array, weights: Array) -> Target:
    """With no regressors, since the score needs only the values of g and α."""
    blank = pd.DataFrame(index=range(len(outcome)))
    regressors = Regressors.of(blank, [], Terms([]))
    stage = Stage.transporting(regressors.observed_rows(blank), regressors, is_treated, in_group)
    return Target([stage], outcome, weights / weights.mean())


def _normalised(representer: Representer, odds: Array) -> Array:
    """α: the odds, scaled to have mean 1 (Sant'Anna and Zhao 2020)."""
    if not representer.D @ odds:  # no fold that held these units out had a treated unit to learn from
        odds = np.ones(len(odds))
    return odds * representer.C.sum() / (representer.D @ odds)


def _centred(target: Target, g: Array, alpha: Array) -> Array:
    """With residuals of mean 0 under α. That moves no estimate, but lets the variance allow for the scaling of α."""
    (correction,) = score(target, [g], [alpha]).corrections
    return g + np.mean(target.weights * correction.value)


def summed(cells: Sequence[CellScore], factors: Sequence[float], sampling: Sampling) -> Scores:
    """The mean effect over some cells' treated units, each cell counted by its factor."""
    n, n_comparisons = len(sampling), len(cells[0].corrections)
    share, plug_in, squared_residual, squared_alpha, m_alpha = np.zeros((5, n))
    sizes, values = np.zeros((2, n_comparisons, n))
    for cell, factor in zip(cells, factors, strict=True):
        share[cell.units] += factor * cell.is_treated
        plug_in[cell.units] += factor * cell.plug_in
        squared_alpha[cell.units] += factor**2 * cell.squared_alpha
        m_alpha[cell.units] += factor**2 * cell.m_alpha
        for j, correction in enumerate(cell.corrections):
            sizes[j, cell.units] += factor * np.abs(correction.clever_covariate)
            values[j, cell.units] += factor * correction.value
            squared_residual[cell.units] += correction.residual**2

    # A unit's corrections in several cells act as one, whose residual is their weighted mean, with their signs.
    mean_share = sampling.mean(share)
    residuals = values / np.maximum(sizes, TINY)
    corrections = [Correction(*each) for each in zip(sizes / mean_share, residuals, strict=True)]
    total = Score(plug_in / mean_share, corrections)
    squares = Squares(squared_residual, squared_alpha / mean_share**2, m_alpha / mean_share**2)
    by_method = {"one-step": total.value}
    return Scores(by_method, share / mean_share, corrections, squares, plug_in_has_outcome=True)
