"""Refusing a table in which rows are copies of each other, or a covariate is a copy of the outcome."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from rieszlib._types import Array
from rieszlib.data.table import MAX_DISCRETE_VALUES
from rieszlib.learners.dictionary import Scaler
from rieszlib.rows import Rows

SAMPLE = 600  # rows that the checks look at
NEIGHBOURS = 60  # the most copies of a row that are looked for
GAP = 0.1  # a copy is this much nearer than the next row, or more
MIN_SHARE_COPIED = 0.1
MIN_EVIDENCE = 15  # separate rows whose copy has their treatment, while their next neighbour has another
SAME_DOSE = 0.1  # standard deviations
MIN_RANK_CORRELATION = 0.95


def refuse_repeated_rows(rows: Rows, outcome: Array, has_unit_effects: bool) -> None:
    """A row's copy would be in training when it is held out, and would count as new evidence.

    Rows may share their covariates by chance, but then they share their treatment no more often than near rows do.
    A unit whose effect is absorbed may keep its covariates and its treatment, so there a copy has the outcome too.
    """
    X, moved = rows.sites.X[: rows.n], rows.layout.moved
    if not moved.any():
        return
    # Copies lie together along any direction, so a slab of the table holds whole sets of them.
    direction = (
        np.random.default_rng(0).normal(size=X.shape[1]) * ~moved / np.maximum(X[:: 1 + rows.n // 5_000].std(0), 1e-9)
    )
    filled = np.nan_to_num(outcome, nan=np.nanmean(outcome))
    slab = np.lexsort([filled, X @ direction])[max(rows.n - SAMPLE, 0) // 2 :][:SAMPLE]
    scaler = Scaler(X[:: 1 + rows.n // 5_000], drop=False)
    U, y = scaler(X[slab]), filled[slab, None] / filled.std()
    spaces = [] if has_unit_effects else [U[:, ~moved]]
    if has_unit_effects or len(np.unique(y)) > MAX_DISCRETE_VALUES:
        spaces.append(np.hstack([U[:, ~moved], y]))
    if share := max(_share_copied(space, U[:, moved]) for space in spaces):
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
    order, last_copy = np.argsort(distances[copied], axis=1), is_gap[copied].argmax(axis=1)
    copy, next_row, anchors = order[:, 0], order[np.arange(len(copied)), last_copy + 1], anchors[copied]

    def differs(others: Array) -> Array:
        return np.abs(treatment[anchors] - treatment[others]).max(axis=1) > SAME_DOSE

    # A set of copies counts once, by its first row.
    first = np.minimum(anchors, np.where(np.arange(count) <= last_copy[:, None], order[:, :count], len(points)).min(1))
    evidence = len(np.unique(first[differs(next_row)]))
    is_copied = evidence >= MIN_EVIDENCE and differs(copy).sum() <= 0.1 * differs(next_row).sum()
    return len(copied) / len(distances) if is_copied else 0.0


def refuse_copies_of_outcome(rows: Rows, outcome: Array, name: object) -> None:
    """The outcome in other units, rounded or not, ranks the rows alike. A change score is a sum of covariates."""
    seen = np.random.default_rng(0).permutation(np.flatnonzero(rows.observed))[: 4 * SAMPLE]
    seen = seen[np.argsort(outcome[seen], kind="stable")]
    columns = np.flatnonzero(~rows.layout.moved)
    X, y, names = rows.sites.X[seen][:, columns], outcome[seen], [rows.layout.names[j] for j in columns]
    if not len(columns) or not np.ptp(y):
        return
    for j in _in_step(X, y, names):
        raise ValueError(
            f"The covariate {names[j]!r} is the outcome {name!r} in other units: it ranks the rows in the same way. "
            "Remove it from covariates."
        )
    if len(y) > 4 * len(columns) and len(columns) <= SAMPLE / 3:
        U = Scaler(X, drop=False)(X)
        slopes = np.linalg.lstsq(U.T @ U, U.T @ y, rcond=1e-12)[0]
        if np.std(y - U @ slopes) < 1e-6 * y.std() and not _determine_treatment(U, rows.sites.dose[seen]):
            used = ", ".join(repr(names[j]) for j in np.flatnonzero(np.abs(slopes) > 1e-6 * y.std()))
            raise ValueError(
                f"The outcome {name!r} is an exact sum of the covariates {used}. Remove from covariates any that is "
                "measured after the treatment."
            )


def _determine_treatment(U: Array, dose: Array) -> bool:
    """Then the fault is the lack of overlap, which has its own error."""
    return bool(np.std(dose - U @ np.linalg.lstsq(U.T @ U, U.T @ dose, rcond=1e-12)[0]) <= 1e-6 * np.std(dose))


def _in_step(X: Array, y: Array, names: list[str]) -> list[int]:
    """The columns that no two rows order against y, which is sorted, and that have nearly all of its detail."""
    table = pd.DataFrame(X, copy=True)
    for j in (j for j in range(len(names) - 1) if names[j + 1] == f"{names[j]} missing"):
        table.iloc[X[:, j + 1] > 0, j] = np.nan
    starts = np.flatnonzero(np.diff(y, prepend=-np.inf))
    low, high = np.fmin.reduceat(table.to_numpy(), starts), np.fmax.reduceat(table.to_numpy(), starts)
    rises = ~np.any(low[1:] < np.fmax.accumulate(high)[:-1], axis=0)
    falls = ~np.any(high[1:] > np.fmin.accumulate(low)[:-1], axis=0)
    return [
        int(j)
        for j in np.flatnonzero(rises ^ falls)
        if (known := table[j].notna().to_numpy()).sum() > MAX_DISCRETE_VALUES
        and abs(spearmanr(X[known, j], y[known]).statistic) > MIN_RANK_CORRELATION
    ]
