"""Finding the groups for which a dose was set, such as the states behind a price, when no ``cluster=`` names them.

Each group's own shock then moves with its dose, and a fit would read the shocks as slopes.
"""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import fdtrc

from rieszlib._types import Array
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.levels_to_absorb import SIGNIFICANCE
from rieszlib.estimation.overlap import MAX_CHECKED_COLUMNS
from rieszlib.learners.dictionary import Scaler
from rieszlib.rows import Rows

WIDE_GAP = 20  # times the median gap: one in a million among independent doses
MIN_CLUMPS = 10  # fewer are levels of the treatment, whose outcomes need follow no curve
MIN_ROWS_A_CLUMP, MIN_SHARE_CLUMPED, MAX_SHARE_IN_ONE = 3, 0.8, 0.3
OVERLAP_OF_BENDS = 2  # neighbouring bends share clumps, so about half of them are independent


def clustered_by_dose(inputs: Inputs, rows: Rows, folds: Any) -> Inputs:
    """With the dose's clumps as clusters, if it has clumps and their outcomes jump about."""
    if rows.separate_arms or rows.layout.moved.sum() != 1 or len(rows.layout.names) > MAX_CHECKED_COLUMNS:
        return inputs
    dose = rows.sites.dose[: rows.n]
    if (clump := _clumps(dose)) is None or not _have_shocks(rows, inputs.y, clump):
        return inputs
    finding = (
        f"The values of {rows.layout.treatments[0]!r} fall in {clump.max() + 1:,} clumps, whose outcomes differ by "
        "more than a curve explains, as when a dose is set for whole regions."
    )
    if not isinstance(folds, Real):
        raise ValueError(f"{finding} Pass those groups as cluster=, with folds that keep them whole.")
    return replace(inputs, cluster=clump, found=[f"{finding} They are taken as clusters; cluster= can name others."])


def _clumps(dose: Array) -> Array | None:
    """Each row's clump, in the order of the doses. Evenly spaced values are a unit of measure, and not groups."""
    order = np.argsort(dose, kind="stable")
    gaps = np.diff(dose[order])
    is_wide = gaps > WIDE_GAP * np.median(gaps)
    clump = np.empty(len(dose), int)
    clump[order] = np.r_[0, np.cumsum(is_wide)]
    sizes = np.bincount(clump)
    if np.sum(sizes >= MIN_ROWS_A_CLUMP) < MIN_CLUMPS or np.median(gaps[is_wide]) < 1.5 * gaps[is_wide].min():
        return None
    is_clumped = np.mean(sizes[clump] >= MIN_ROWS_A_CLUMP) > MIN_SHARE_CLUMPED
    return clump if is_clumped and sizes.max() < MAX_SHARE_IN_ONE * len(dose) else None


def _have_shocks(rows: Rows, outcome: Array, clump: Array) -> bool:
    """An F test of how far each clump's mean residual lies from the line through its two neighbours'."""
    seen = np.flatnonzero(rows.observed)
    U, y = Scaler(rows.sites.X[seen])(rows.sites.X[seen]), outcome[seen] - outcome[seen].mean()
    residuals = y - U @ np.linalg.lstsq(U.T @ U, U.T @ y, rcond=1e-9)[0]
    clump = np.unique(clump[seen], return_inverse=True)[1]
    sizes = np.bincount(clump)
    spare_rows = len(seen) - len(sizes) - U.shape[1]
    if len(sizes) < MIN_CLUMPS or spare_rows < len(sizes):
        return False
    means, doses = (np.bincount(clump, values) / sizes for values in (residuals, rows.sites.dose[seen]))
    noise = np.sum((residuals - means[clump]) ** 2) / spare_rows

    left = (doses[2:] - doses[1:-1]) / (doses[2:] - doses[:-2])
    bends = means[1:-1] - left * means[:-2] - (1 - left) * means[2:]
    variances = noise * (1 / sizes[1:-1] + left**2 / sizes[:-2] + (1 - left) ** 2 / sizes[2:])
    ratio = np.mean(bends**2 / np.maximum(variances, 1e-300))
    return bool(fdtrc(len(bends) / OVERLAP_OF_BENDS, spare_rows, ratio) < SIGNIFICANCE)
