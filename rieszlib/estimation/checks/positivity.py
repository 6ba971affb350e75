"""Positivity: every evaluation point must have observed rows that are like it."""

import numpy as np

from rieszlib._types import Array
from rieszlib.core.losses import BernoulliLoss
from rieszlib.core.nuisances import Representer
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.stages import Treatment
from rieszlib.data.doses import COARSE_GAP, nearest, on_a_grid
from rieszlib.data.scaling import Scaler, standardised
from rieszlib.data.table import MAX_DISCRETE_VALUES, MIN_ROWS_A_LEVEL, is_numeric, numbers
from rieszlib.estimation.checks.derived import refuse_derived_covariates
from rieszlib.estimation.checks.limits import (
    MAX_CHECKED_COLUMNS,
    MIN_CLUSTERS_AN_ARM,
    MIN_ROWS,
    NO_OVERLAP,
    SEPARATED,
    USE_FEATURES,
    subsample,
)
from rieszlib.learners.linear.penalised import Effort, RowFit

SAMPLE = 4_000  # rows that the linear checks look at
MAX_SHARE_OFF_GRID = 0.02  # of the points' weight
EVIDENT_UNITS = 7  # with overlap, the chance of so many points beyond all of an arm's rows is negligible
STUCK_SHARE, STUCK_UNITS = 0.1, 20  # a level that so many points have, and so many of the arm's rows should have had
MIN_ROWS_TO_SEPARATE = 40  # fewer can be set apart by chance
PLANE_STRENGTH, PLANE_EFFORT = 0.05, Effort(steps=30, tolerance=0.1)  # a ridge so weak only keeps the slopes finite
ROWS_A_COLUMN, ROWS_A_SQUARE = 10, 20  # for a regression of the dose that does not fit noise


def require_positivity(representer: Representer, whole: Folds) -> None:
    """Enough rows in each arm, and no covariate that determines the treatment or is built from it."""
    stage = representer.stage
    if (count := stage.has_outcome.sum()) < MIN_ROWS:
        raise ValueError(f"Only {count} of {stage.n} rows have an outcome. An interval needs at least {MIN_ROWS}.")
    refuse_derived_covariates(stage)
    if stage.treatment is Treatment.ARMS:
        for arm in stage.visited_arms:
            _check_arm(representer, whole, arm)
    elif stage.treatment is Treatment.DOSE and stage.regressors.treatment_is_one_column:
        _check_dose(representer)


def require_doses_that_occur(representer: Representer) -> None:
    """Where only some doses occur, no row says anything of the others, however many rows there are."""
    rows = representer.rows
    points = rows.evaluation_points
    size = np.abs(representer.C[~rows.is_observed])
    if not size.any():
        return
    for name in representer.stage.regressors.treatments:
        values = rows.data[name]
        if not is_numeric(values) or not on_a_grid(doses := numbers(values, "treatment")):
            continue
        grid, counts = np.unique(doses, return_counts=True)
        old, new = doses[points.unit], points.changes[name].astype(float)
        distance = np.abs(new - grid[nearest(new, grid)])
        is_off = distance > COARSE_GAP / 2 * doses.std()
        if len(grid) > MAX_DISCRETE_VALUES:  # a dose may be absent by chance: in a thin tail, or beside a heap
            is_a_hole = np.isclose(distance, np.median(np.diff(grid))) & (grid[0] < new) & (new < grid[-1])
            is_off &= (counts[nearest(old, grid)] >= MIN_ROWS_A_LEVEL) & ~is_a_hole
        if (share := size @ is_off / size.sum()) > MAX_SHARE_OFF_GRID:
            example = np.sort(new[is_off])[is_off.sum() // 2]
            where = "off the grid of" if grid[0] < example < grid[-1] else "past the end of"
            raise ValueError(
                f"The estimand moves {share:.0%} of the rows {where} the values of {name!r}, to doses that never "
                f"occur, such as {example:g}. Use AdditiveShift by a whole step with "
                f"bounds=({grid[0]:g}, {grid[-1]:g}), or ATE between two of the values."
            )


def _share_beyond(observed: Array, points: Array, weights: Array) -> Array:
    """For each column, the share of the points' weight that lies outside the observed range."""
    is_beyond = (points < observed.min(0)) | (points > observed.max(0))
    return weights @ is_beyond / weights.sum()


def _check_arm(representer: Representer, whole: Folds, arm: int) -> None:
    stage, rows = representer.stage, representer.rows
    label = stage.regressors.label(arm)
    own = np.flatnonzero((rows.arm == arm) & (representer.D > 0))
    if len(own) < MIN_ROWS_A_LEVEL:
        raise ValueError(
            f"Only {len(own)} of {stage.n} rows have {label} and an outcome, against "
            f"{stage.has_outcome.sum() - len(own)} at other levels. An interval needs at least {MIN_ROWS_A_LEVEL}."
        )
    cluster = whole.cluster[rows.unit]
    if (own_clusters := len(np.unique(cluster[own]))) < MIN_CLUSTERS_AN_ARM:
        raise ValueError(
            f"Only {own_clusters} of {whole.cluster.max() + 1} clusters have {label}. An interval needs at least "
            f"{MIN_CLUSTERS_AN_ARM}."
        )
    points = np.flatnonzero((rows.arm == arm) & ~rows.is_observed)
    columns = np.flatnonzero(~stage.regressors.is_treatment)
    if not len(points) or not len(columns):
        return

    own_X = rows.X[own][:, columns]
    beyond = _share_beyond(own_X, rows.X[points][:, columns], np.abs(representer.C[points]))
    is_constant = np.ptp(own_X, axis=0) == 0
    is_evident = beyond * min(own_clusters, len(np.unique(cluster[points]))) >= EVIDENT_UNITS
    is_separated = (beyond > SEPARATED) & (is_evident | is_constant)
    is_stuck = is_constant & (beyond > STUCK_SHARE) & (beyond * own_clusters >= STUCK_UNITS)
    if len(failing := np.flatnonzero(is_separated | is_stuck)):
        j = failing[0]
        raise ValueError(
            f"The covariate {stage.regressors.names[columns[j]]!r} determines the treatment: {beyond[j]:.0%} of the "
            f"other rows have values that no row with {label} has. {NO_OVERLAP} {USE_FEATURES}"
        )
    if min(own_clusters, len(points)) >= MIN_ROWS_TO_SEPARATE and len(columns) <= MAX_CHECKED_COLUMNS:
        both = np.r_[subsample(own, SAMPLE), subsample(points, SAMPLE)]
        trains = whole.deal(2)[rows.unit[both]] == 0
        if a_plane_separates(standardised(rows.X[both][:, columns]), ~rows.is_observed[both], trains):
            raise ValueError(f"The covariates together determine whether {label}. {NO_OVERLAP}")


def a_plane_separates(X: Array, is_point: Array, trains: Array) -> bool:
    """Whether one that is fitted on half of the rows sets the points apart in the other half."""
    if X.shape[1] < 2 or any(len(np.unique(is_point[half])) < 2 for half in (trains, ~trains)):
        return False
    terms, n = np.column_stack([np.ones(len(X)), X]), trains.sum()
    penalty = np.r_[0, np.ones(X.shape[1])]
    logit = RowFit(terms[trains], np.ones(n), 1.0 * is_point[trains], BernoulliLoss(), penalty, sparse=False)
    logit.solve(PLANE_STRENGTH / n, PLANE_EFFORT)
    index = terms @ logit.coef
    furthest_row = index[~trains & ~is_point].max()
    return bool(np.mean(index[~trains & is_point] > furthest_row) > SEPARATED)


def _check_dose(representer: Representer) -> None:
    """What the covariates leave of the points' doses must lie in the range of what they leave of the rows'."""
    stage, rows = representer.stage, representer.rows
    is_covariate = ~stage.regressors.is_treatment
    X = rows.observed.X[:, is_covariate]
    if not 0 < X.shape[1] <= min(MAX_CHECKED_COLUMNS, stage.n / ROWS_A_COLUMN):
        return
    sample = subsample(np.arange(stage.n), SAMPLE)
    scaler = Scaler(X[sample])
    U = scaler(X)
    if ROWS_A_SQUARE * U.shape[1] <= stage.n:
        U = np.hstack([U, U**2 - 1])
    doses = rows.observed.dose[sample]
    slopes = np.linalg.lstsq(U[sample], doses - doses.mean(), rcond=1e-9)[0]
    residual = (rows.dose - (U @ slopes)[rows.unit])[:, None]
    is_point = ~rows.is_observed
    (beyond,) = _share_beyond(residual[rows.is_observed], residual[is_point], np.abs(representer.C[is_point]))
    if beyond > SEPARATED:
        strongest = np.tile(scaler.keep, 2)[np.abs(slopes).argmax()]
        name = np.compress(is_covariate, stage.regressors.names)[strongest]
        raise ValueError(
            f"The covariates, above all {str(name)!r}, all but determine {stage.regressors.treatments[0]!r}: no row "
            f"is like the evaluation points. {NO_OVERLAP} {USE_FEATURES}"
        )
