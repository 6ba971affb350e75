"""Refusing a table in which rows are copies of each other, or a covariate is a copy of the outcome."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from rieszlib._types import Array
from rieszlib.core.stages import Stage
from rieszlib.data.scaling import Scaler, standardised
from rieszlib.data.table import MAX_DISCRETE_VALUES
from rieszlib.estimation.checks.limits import MAX_CHECKED_COLUMNS

SAMPLE = 600  # rows that the search for copies looks at
SCALING_ROWS = 5_000  # enough to tell each column's spread
NEIGHBOURS = 60  # the most copies of a row that are looked for
GAP = 0.1  # a copy is this much nearer than the next row, or more
MIN_SHARE_COPIED = 0.1  # of the rows: fewer copies hardly change the variance
MIN_EVIDENCE = 15  # separate rows whose copy has their treatment, while their next neighbour has another
MAX_DISAGREEMENT = 0.1  # how often a copy has another treatment, over how often the next neighbour has
SAME_DOSE = 0.1  # standard deviations
OUTCOME_SAMPLE = 2_400  # rows on which the covariates are set beside the outcome
MIN_RANK_CORRELATION = 0.95  # a coarser function of the outcome may be a real covariate
EXACT = 1e-6  # of a column's standard deviation: a smaller residual is rounding


def refuse_repeated_rows(stage: Stage, outcome: Array) -> None:
    """A row's copy would be in training when it is held out, and would count as new evidence.

    Rows may share their covariates by chance, but then they share their treatment no more often than near rows do.
    A unit whose effect is absorbed may keep its covariates and its treatment, so there a copy has the outcome too.
    """
    X, is_treatment = stage.rows.observed.X, stage.regressors.is_treatment
    if not is_treatment.any():
        return
    some = X[:: 1 + stage.n // SCALING_ROWS]
    filled = np.nan_to_num(outcome, nan=np.nanmean(outcome))

    # Copies lie together along any direction, so a slab of the table holds whole sets of them.
    direction = np.random.default_rng(0).normal(size=X.shape[1]) / np.maximum(some.std(0), 1e-9)
    direction[is_treatment] = 0
    start = max(stage.n - SAMPLE, 0) // 2
    slab = np.lexsort([filled, X @ direction])[start : start + SAMPLE]
    U = Scaler(some, drop=False)(X[slab])
    y = filled[slab, None] / filled.std()

    spaces = []
    if not stage.fixed_effects:
        spaces.append(U[:, ~is_treatment])
    if stage.fixed_effects or len(np.unique(y)) > MAX_DISCRETE_VALUES:
        spaces.append(np.hstack([U[:, ~is_treatment], y]))
    if share := max(_share_copied(space, U[:, is_treatment]) for space in spaces):
        raise ValueError(
            f"About {share:.0%} of the rows repeat another row's treatment and covariates, exactly or nearly, so they "
            "are not independent. Pass cluster= with a column that tells whose they are, or keep one of each and "
            "pass the counts as weights=."
        )


def _share_copied(points: Array, treatment: Array) -> float:
    anchors = np.arange(0, len(points), 2)
    distances = cdist(points[anchors], points)
    distances[np.arange(len(anchors)), anchors] = np.inf
    count = min(NEIGHBOURS, len(points) - 1)
    ranked = np.sort(distances, axis=1)[:, :count]
    is_gap = ranked[:, :-1] < GAP * ranked[:, 1:]
    copied = np.flatnonzero(is_gap.any(axis=1))
    if len(copied) < MIN_SHARE_COPIED * len(anchors):
        return 0.0
    anchors = anchors[copied]
    order = np.argsort(distances[copied], axis=1)
    last_copy = is_gap[copied].argmax(axis=1)
    nearest_copy = order[:, 0]
    next_row = order[np.arange(len(copied)), last_copy + 1]

    def differs(others: Array) -> Array:
        return np.abs(treatment[anchors] - treatment[others]).max(axis=1) > SAME_DOSE

    # A set of copies counts once, by its first row.
    copies = np.where(np.arange(count) <= last_copy[:, None], order[:, :count], len(points))
    first = np.minimum(anchors, copies.min(axis=1))
    evidence = len(np.unique(first[differs(next_row)]))
    copies_agree = differs(nearest_copy).sum() <= MAX_DISAGREEMENT * differs(next_row).sum()
    return len(copied) / len(distances) if evidence >= MIN_EVIDENCE and copies_agree else 0.0


def refuse_copies_of_outcome(stage: Stage, outcome: Array, name: object) -> None:
    """The outcome in other units, rounded or not, ranks the rows alike. A change score is a sum of covariates."""
    units = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(outcome)))[:OUTCOME_SAMPLE]
    units = units[np.argsort(outcome[units], kind="stable")]
    columns = np.flatnonzero(~stage.regressors.is_treatment)
    names = [stage.regressors.names[j] for j in columns]
    X, y = stage.rows.observed.X[units][:, columns], outcome[units]
    if not len(columns) or not np.ptp(y):
        return
    if in_step := _in_step(X, y, names):
        raise ValueError(
            f"The covariate {names[in_step[0]]!r} is the outcome {name!r} in other units: it ranks the rows in the "
            "same way. Remove it from covariates."
        )
    if len(y) <= 4 * len(columns) or len(columns) > MAX_CHECKED_COLUMNS:  # so many could fit anything
        return
    U = standardised(X, drop=False)
    slopes = _least_squares(U, y)
    if np.std(y - U @ slopes) < EXACT * y.std() and not _determine_treatment(U, stage.rows.observed.dose[units]):
        used = ", ".join(repr(names[j]) for j in np.flatnonzero(np.abs(slopes) > EXACT * y.std()))
        raise ValueError(
            f"The outcome {name!r} is an exact sum of the covariates {used}. Remove from covariates any that is "
            "measured after the treatment."
        )


def _least_squares(U: Array, values: Array) -> Array:
    return np.linalg.lstsq(U.T @ U, U.T @ values, rcond=1e-12)[0]


def _determine_treatment(U: Array, dose: Array) -> bool:
    """Then the fault is the lack of overlap, which has its own error."""
    return bool(np.std(dose - U @ _least_squares(U, dose)) <= EXACT * np.std(dose))


def _in_step(X: Array, y: Array, names: list[str]) -> list[int]:
    """The columns that no two rows order against y, which is sorted, and that have nearly all of its detail."""
    table = pd.DataFrame(X, copy=True)
    for j in range(len(names) - 1):
        if names[j + 1] == f"{names[j]} missing":
            table.iloc[X[:, j + 1] > 0, j] = np.nan
    starts = np.flatnonzero(np.diff(y, prepend=-np.inf))
    low, high = np.fmin.reduceat(table.to_numpy(), starts), np.fmax.reduceat(table.to_numpy(), starts)
    rises = ~np.any(low[1:] < np.fmax.accumulate(high)[:-1], axis=0)
    falls = ~np.any(high[1:] > np.fmin.accumulate(low)[:-1], axis=0)
    return [
        int(j)
        for j in np.flatnonzero(rises ^ falls)
        if (known := table[j].notna().to_numpy()).sum() > MAX_DISCRETE_VALUES
        and abs(table[j][known].rank().corr(pd.Series(y)[known].rank())) > MIN_RANK_CORRELATION
    ]
