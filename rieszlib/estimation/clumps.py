"""Finding the groups for which a dose was set, such as the states behind a price, when no ``cluster=`` names them.

Each group's own shock then moves with its dose, and a fit would read the shocks as slopes.
"""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from rieszlib._types import TINY, Array
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.core.stages import Stage
from rieszlib.data.scaling import standardised
from rieszlib.estimation.checks.limits import MAX_CHECKED_COLUMNS, SIGNIFICANCE
from rieszlib.estimation.inputs import Inputs

WIDE_GAP = 20  # times the median gap: one in a million among independent doses
UNEVEN = 1.5  # the median wide gap over the least: below it, the values are a unit of measure and not groups
MIN_CLUMPS = 10  # fewer are levels of the treatment, whose outcomes need follow no curve
MIN_ROWS_A_CLUMP = 3  # two rows may share a dose by chance
MIN_SHARE_CLUMPED = 0.8  # of the rows: a dose that is set for groups is so set for nearly everyone
MAX_SHARE_IN_ONE = 0.3  # a larger clump is a mass at one value
OVERLAP_OF_BENDS = 2  # neighbouring bends share clumps, so about half of them are independent


def clustered_by_dose(inputs: Inputs, stage: Stage, cross_fitting: CrossFitting) -> Inputs:
    """With the dose's clumps as clusters, if it has clumps and their outcomes jump about."""
    regressors = stage.regressors
    if inputs.sampling.clusterings or inputs.sampling.strata or stage.population:
        return inputs
    if stage.fixed_effects or stage.has_arms:
        return inputs
    if not regressors.treatment_is_one_column or len(regressors.names) > MAX_CHECKED_COLUMNS:
        return inputs
    clump = _clumps(stage.rows.observed.dose)
    if clump is None or not _have_shocks(stage, inputs.y, clump):
        return inputs
    finding = (
        f"The values of {regressors.treatments[0]!r} fall in {clump.max() + 1:,} clumps, whose outcomes differ by "
        "more than a curve explains, as when a dose is set for whole regions."
    )
    if not cross_fitting.deals_its_own_folds:
        raise ValueError(f"{finding} Pass those groups as cluster=, with folds that keep them whole.")
    note = f"{finding} They are taken as clusters; cluster= can name others."
    return replace(inputs, sampling=replace(inputs.sampling, cluster=clump), found=[*inputs.found, note])


def _clumps(dose: Array) -> Array | None:
    """Each row's clump, in the order of the doses."""
    order = np.argsort(dose, kind="stable")
    gaps = np.diff(dose[order])
    is_wide = gaps > WIDE_GAP * np.median(gaps)
    clump = np.empty(len(dose), int)
    clump[order] = np.r_[0, np.cumsum(is_wide)]
    sizes = np.bincount(clump)
    if np.sum(sizes >= MIN_ROWS_A_CLUMP) < MIN_CLUMPS or np.median(gaps[is_wide]) < UNEVEN * gaps[is_wide].min():
        return None
    is_clumped = np.mean(sizes[clump] >= MIN_ROWS_A_CLUMP) > MIN_SHARE_CLUMPED
    return clump if is_clumped and sizes.max() < MAX_SHARE_IN_ONE * len(dose) else None


def _have_shocks(stage: Stage, outcome: Array, clump: Array) -> bool:
    """An F test of how far each clump's mean residual lies from the line through its two neighbours'."""
    known = ~np.isnan(outcome)
    rows = stage.rows.observed.where(known)
    U = standardised(rows.X)
    y = outcome[known] - outcome[known].mean()
    residuals = y - U @ np.linalg.lstsq(U.T @ U, U.T @ y, rcond=1e-9)[0]
    clump = np.unique(clump[known], return_inverse=True)[1]
    sizes = np.bincount(clump)
    spare_rows = len(y) - len(sizes) - U.shape[1]
    if len(sizes) < MIN_CLUMPS or spare_rows < len(sizes):
        return False
    means = np.bincount(clump, residuals) / sizes
    doses = np.bincount(clump, rows.dose) / sizes
    noise = np.sum((residuals - means[clump]) ** 2) / spare_rows

    left = (doses[2:] - doses[1:-1]) / (doses[2:] - doses[:-2])  # the left neighbour's share of the line
    bends = means[1:-1] - left * means[:-2] - (1 - left) * means[2:]
    variances = noise * (1 / sizes[1:-1] + left**2 / sizes[:-2] + (1 - left) ** 2 / sizes[2:])
    ratio = np.mean(bends**2 / np.maximum(variances, TINY))
    return bool(fdtrc(len(bends) / OVERLAP_OF_BENDS, spare_rows, ratio) < SIGNIFICANCE)
