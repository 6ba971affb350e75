"""Refusing a covariate that is built from the dose, and so could not stay fixed while the dose moves."""

import numpy as np

from rieszlib._types import TINY, Array
from rieszlib.core.stages import Stage
from rieszlib.data.scaling import standardised
from rieszlib.estimation.checks.limits import MAX_CHECKED_COLUMNS, MIN_ROWS, NO_OVERLAP, USE_FEATURES, subsample

SAMPLE = 600  # rows: an exact relation shows in a few
PARTNERS = 5  # the likeliest other columns: a regression on all of them, for each column, would be slow
MIN_VALUES = 10  # a column with fewer could be matched by the curves by chance
EXACT = 1e-5  # standard deviations: a smaller residual is the rounding of a saved file


def refuse_derived_covariates(stage: Stage) -> None:
    """One that is a smooth function of the dose, or its product with another covariate."""
    regressors = stage.regressors
    if not regressors.treatment_is_one_column:
        return
    sample = subsample(np.arange(stage.n), SAMPLE)
    dose, X = stage.rows.observed.dose[sample], stage.rows.observed.X[sample]
    columns = np.flatnonzero(~regressors.is_treatment & (np.ptp(X, axis=0) > 0))[:MAX_CHECKED_COLUMNS]
    if not dose.std() or not len(columns) or len(sample) < 2 * len(columns) + MIN_ROWS:
        return
    U = standardised(X[:, columns], drop=False)
    t = (dose - dose.mean()) / dose.std()
    curves = _curves(dose, t)
    products = standardised(t[:, None] * U, drop=False)
    likeness = np.abs(U.T @ U) + np.abs(U.T @ products)
    np.fill_diagonal(likeness, -np.inf)

    for j in reversed(range(len(columns))):
        if len(np.unique(U[:, j])) < MIN_VALUES:
            continue
        partners = np.setdiff1d(np.argsort(-likeness[j])[:PARTNERS], j)
        with_dose = np.column_stack([curves, U[:, partners], products[:, partners]])
        if _spans(with_dose, U[:, j]) and not _spans(U[:, partners], U[:, j]):
            raise ValueError(
                f"The covariate {regressors.names[columns[j]]!r} is a function of {regressors.treatments[0]!r}, "
                f"perhaps with another covariate, and cannot stay fixed while that moves. {NO_OVERLAP} {USE_FEATURES}"
            )


def _curves(dose: Array, t: Array) -> Array:
    """The functions of a dose that people add to a table, as columns. ``t`` is the dose, standardised."""
    with np.errstate(all="ignore"):
        curves = np.array([t**0, t, t**2, t**3, np.log(dose), np.log1p(dose), np.sqrt(dose), np.exp(dose), 1 / dose])
    curves = curves[np.isfinite(curves).all(axis=1)]
    return curves.T / np.maximum(np.abs(curves).max(axis=1), TINY)


def _spans(basis: Array, values: Array) -> bool:
    fitted = basis @ np.linalg.lstsq(basis, values, rcond=1e-12)[0]
    return bool(np.std(values - fitted) < EXACT)
