"""The entry point for difference in differences."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Column
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.data.table import as_table
from rieszlib.estimation.differences.cells import Cell, Phase, Scheme, plan_cells
from rieszlib.estimation.differences.fitting import Chained, Constant, Direct, Learning, Stages
from rieszlib.estimation.differences.overlap import notes_on_thin_overlap, require_overlap, weigh_cohorts
from rieszlib.estimation.differences.reading import LongTable, Roles, read
from rieszlib.estimation.differences.result import Cells, DiDResult, largest_cohort
from rieszlib.estimation.differences.scoring import CellScore, cell_score, summed
from rieszlib.estimation.routes import separate_learners
from rieszlib.inference.fit import Fit
from rieszlib.settings import whole


def did(
    data: pd.DataFrame,
    *,
    outcome: Column,
    time: Column,
    unit: Column | None = None,
    treatment: Column | None = None,
    cohort: Column | None = None,
    covariates: Sequence[Column] = (),
    control: str = "not-yet-treated",
    anticipation: int = 0,
    base: str = "varying",
    riesz: Any = None,
    regression: Any = None,
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    strata: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> DiDResult:
    """Difference in differences, for a treatment that stays on once it starts.

    Each cohort's change since its base period is set beside that of untreated units with the same covariates, as in
    Callaway and Sant'Anna (2021), with the trend and the odds of each cohort cross-fitted. It assumes that, given the
    covariates, their trends would have been parallel. Arguments not listed here are as in `dml`.

    Parameters
    ----------
    data
        A long table, with a row for each unit and period. Units may be absent in some periods.
    time
        The column of periods: numbers, dates, an ordered category, or text such as ``"2020Q1"``.
    unit
        The column that tells whose row it is. Leave it out for repeated cross sections.
    treatment, cohort
        Either the column that is 1 in a unit's treated periods and 0 before them; or the one that holds its first
        treated period, and is empty or 0 if it has none. Cross sections need ``cohort``.
    covariates
        Where they vary in time, each comparison uses their values in the earlier of its two periods.
    control
        ``"not-yet-treated"``, which includes the never treated, or ``"never-treated"``.
    anticipation
        How many periods before its treatment a unit may already respond.
    base
        A placebo compares each period with the one before if this is ``"varying"``, and with the cohort's base
        period if it is ``"universal"``. The effects are the same.
    riesz, regression
        The learners of the odds of a cohort against its controls, and of the controls' outcome. Both see only the
        covariates. For a classifier of your own, pass ``PropensityRiesz(classifier=...)``. With the default ``riesz``,
        the weights are then balanced in a kernel's space, which removes most of what both learners missed.
    cluster
        By default the variance is by unit. Name the level at which the treatment was assigned, such as the state.

    Examples
    --------
    >>> design = rl.datasets.make_staggered(600)
    >>> fit = rl.did(design.data, outcome="y", treatment="a", unit="unit", time="time", covariates=design.covariates)
    >>> abs(fit.estimate - design.theta) < 3 * fit.std_error < 0.6
    True
    >>> fit.by("event_time").index.tolist()
    [-4, -3, -2, -1, 0, 1, 2, 3]
    """
    call = partial(did, **locals())
    learners = separate_learners(*from_r.adapted([riesz, regression]))
    scheme = Scheme(control, whole(anticipation), base)
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    table = read(data, Roles(outcome, time, unit, treatment, cohort, covariates, cluster, strata, weights))
    cells, notes = plan_cells(table, scheme)
    stages, sampling, workers = Stages(table), table.sampling, cross_fitting.workers

    facts, n_folds = ["no covariates"], 0
    with workers.running(cross_fitting.repeats):
        if table.covariates:
            notes += require_overlap(stages, cells, sampling.one_fold(table.layout.fold_strata, cross_fitting.seed))
            splits = _splits(table, cross_fitting, len(as_table(data)))
            facts, n_folds = cross_fitting.describe(splits), len(splits[0].for_g)
            learnings = [Learning(stages, learners, split) for split in splits]
            by_repeat = [_learned_scores(learning, scheme, cells) for learning in learnings]
        else:
            by_repeat = [[cell_score(table, cell, Constant(table.layout.n)) for cell in cells]]
        cohorts = weigh_cohorts(stages, cells, by_repeat[0])

    treated = [i for i, cell in enumerate(cells) if cell.phase is Phase.TREATED]
    title = _title(table, [cells[i] for i in treated], outcome, scheme)
    largest = cohorts[largest_cohort(cells)]
    fit = Fit(
        name="ATT",
        title=title,
        method="one-step",
        facts=facts,
        sample=table.sample,
        repeats=[summed([scores[i] for i in treated], [1.0 for _ in treated], sampling) for scores in by_repeat],
        stages=[],
        diagnosis=largest.diagnosis,
        history=None,
        call=partial(call, data=as_table(data)),
        comparison=largest.comparison,
        n_folds=n_folds,
    )
    labels = table.periods.labels
    return DiDResult(
        fit.target([*table.notes, *notes, *notes_on_thin_overlap(cohorts, labels)]),
        fit,
        _cells=Cells(cells, by_repeat, table.periods, table.sample),
        _cohorts={labels[cohort]: weights for cohort, weights in cohorts.items()},
    )


def _splits(table: LongTable, cross_fitting: CrossFitting, n_rows: int) -> list[Split]:
    """Of the units. A label for each row of the table is read from each unit's first."""
    if np.shape(cross_fitting.folds) == (n_rows,):
        cross_fitting = replace(cross_fitting, folds=np.asarray(cross_fitting.folds)[table.first_row])
    return table.sampling.splits(cross_fitting, table.layout.fold_strata, table.sample.Z)


def _learned_scores(learning: Learning, scheme: Scheme, cells: Sequence[Cell]) -> list[CellScore]:
    """Cells are fitted in batches that share their fits."""
    table, workers = learning.stages.table, learning.split.for_g.workers
    layout = table.layout
    batches: dict[int, list[Cell]] = {}
    for cell in cells:
        batches.setdefault(layout.covariate_period(cell.start) if layout.is_balanced else cell.cohort, []).append(cell)

    def of_batch(batch: Sequence[Cell]) -> dict[Cell, CellScore]:
        nuisances = Chained(learning, scheme, batch) if layout.is_balanced else Direct(learning, batch)
        # `Direct` fits as it goes, and keeps what it can use again, so its cells take turns.
        scores = workers.map(partial(cell_score, table, nuisances=nuisances), batch, heavy=layout.is_balanced)
        return dict(zip(batch, scores, strict=True))

    found = ChainMap(*workers.map(of_batch, batches.values()))
    workers.tick(done=1)
    return [found[cell] for cell in cells]


def _title(table: LongTable, treated: Sequence[Cell], outcome: Column, scheme: Scheme) -> str:
    n_cohorts = len({cell.cohort for cell in treated})
    cohorts = "one cohort" if n_cohorts == 1 else f"{n_cohorts:,} cohorts"
    return (
        f"Difference in differences: the mean effect on {outcome} over {sum(cell.size for cell in treated):,} treated "
        f"rows, in {cohorts} and a span of {len(table.periods):,} periods. {scheme.describe()}"
    )
