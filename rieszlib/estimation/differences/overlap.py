"""Positivity, cohort by cohort: each needs controls with covariates like its own."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rieszlib._types import Array
from rieszlib.core.diagnostics import Diagnosis, diagnose
from rieszlib.core.nuisances import Representer
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.stages import Stage, mean_share
from rieszlib.data.table import listing
from rieszlib.estimation.checks.limits import NO_OVERLAP, SEPARATED
from rieszlib.estimation.checks.population import are_separated, furthest_beyond
from rieszlib.estimation.differences.cells import Cell, Phase
from rieszlib.estimation.differences.fitting import Stages
from rieszlib.estimation.differences.scoring import CellScore
from rieszlib.inference.balance import Comparison

COHORTS_NAMED = 3  # in a note


def require_overlap(stages: Stages, cells: Sequence[Cell], whole: Folds) -> list[str]:
    """It is judged in each cohort's last period, which has the fewest controls.

    One cohort without overlap leaves the others' effects worth having, so it gets a note, and only all get a refusal.
    """
    last_cells = {cell.cohort: cell for cell in cells if cell.phase is Phase.TREATED}
    findings, separated = [], 0
    for cohort, cell in last_cells.items():
        among, stage, weights = _against_controls(stages, cell)
        folds, name = whole.among(among), listing([stages.table.periods.labels[cohort]])
        if beyond := furthest_beyond(stage, weights, folds.cluster):
            findings.append(f"{beyond.share:.0%} of the cohort {name} is beyond all its controls in {beyond.name!r}")
            separated += beyond.share > SEPARATED
        elif are_separated(stage, folds):
            findings.append(f"the covariates together tell the cohort {name} from its controls")
            separated += 1
    if not findings:
        return []
    more = f"; and so on, for {len(findings)} cohorts" if len(findings) > COHORTS_NAMED else ""
    finding = "; ".join(findings[:COHORTS_NAMED]) + more
    if separated == len(last_cells):
        raise ValueError(f"{NO_OVERLAP} Of the treated, {finding}. Leave out what decides the treatment.")
    return [f"Overlap fails in part: {finding}. For those units the estimate rests on the regression alone."]


class CohortWeights(NamedTuple):
    """How a cohort's controls are weighted in its first treated period."""

    diagnosis: Diagnosis
    comparison: Comparison


def weigh_cohorts(stages: Stages, cells: Sequence[Cell], scores: Sequence[CellScore]) -> dict[int, CohortWeights]:
    sampling, cohorts = stages.table.sampling, {}
    for cell, found in zip(cells, scores, strict=True):
        if cell.phase is Phase.TREATED and cell.cohort not in cohorts:
            among, stage, weights = _against_controls(stages, cell)
            alpha, odds = np.array([found.weights, found.odds])[:, among[found.units]] / mean_share(stage, weights)
            cluster = np.unique(sampling.units[among], return_inverse=True)[1]
            labels = f"cohort {stages.table.periods.labels[cell.cohort]}", "controls"
            cohorts[cell.cohort] = CohortWeights(
                diagnose(Representer.first(stage, weights), alpha, Sampling(weights, cluster), odds),
                Comparison.of_populations(stage, weights, alpha, odds, *labels),
            )
    return cohorts


def notes_on_thin_overlap(cohorts: Mapping[int, CohortWeights], labels: Sequence[object]) -> list[str]:
    thin = [labels[cohort] for cohort, each in cohorts.items() if "overlap" in each.diagnosis.findings]
    if not thin:
        return []
    return [f"Overlap is thin for these cohorts, whose controls' weights diagnose(cohort) shows: {listing(thin)}."]


def _against_controls(stages: Stages, cell: Cell) -> tuple[Array, Stage, Array]:
    layout = stages.table.layout
    treated, controls = layout.members(cell.treated), layout.members(cell.comparisons[0].group)
    return treated | controls, *stages.on(treated | controls, treated, controls, cell.start)
