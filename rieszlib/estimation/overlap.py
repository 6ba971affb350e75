"""Refusing a question that the data cannot answer."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from rieszlib._types import Array
from rieszlib.data.doses import COARSE_GAP, nearest, on_a_grid
from rieszlib.data.table import MAX_DISCRETE_VALUES, MIN_ROWS_A_LEVEL, is_numeric, numbers
from rieszlib.folds import Folds
from rieszlib.learners.dictionary import Scaler
from rieszlib.rows import Rows

MIN_ROWS = 20
MIN_CLUSTERS_AN_ARM = 4
SEPARATED = 0.9  # the share of an arm's evaluation points that lie beyond all of its rows
MAX_SHARE_OFF_GRID = 0.02
SAMPLE = 4_000  # rows that the linear checks look at
MAX_CHECKED_COLUMNS = 200
MIN_SHORTFALL = 1.3  # of E[2m(α) − α²] over E[α²], which are equal for the true representer
NO_OVERLAP = "There is no overlap, so the data cannot answer."
USE_FEATURES = "If it is built from the treatment, drop it and build it in the learner's features= instead."


def require_support(rows: Rows, folds: Folds) -> None:
    """Enough rows in each arm, and no covariate that determines the treatment or is built from it."""
    if (count := rows.observed.sum()) < MIN_ROWS:
        raise ValueError(f"Only {count} of {rows.n} rows have an outcome. An interval needs at least {MIN_ROWS}.")
    if not rows.layout.moved.all():
        _refuse_derived_covariates(rows)
    if rows.separate_arms:
        for arm in np.unique(rows.sites.arm[rows.c != 0]):
            _check_arm(rows, folds, arm)
    elif rows.layout.moved.sum() == 1 and len(rows.sites) > rows.n:
        _check_dose(rows)


def require_doses_that_occur(rows: Rows) -> None:
    """Where only some doses occur, no row says anything of the others, however many rows there are."""
    size = np.abs(rows.C[rows.n :])
    for name in rows.layout.treatments if size.any() else ():
        values = rows.sites.data[name]
        if not is_numeric(values) or not on_a_grid(doses := numbers(values, "treatment")):
            continue
        grid, counts = np.unique(doses, return_counts=True)
        new, old = rows.sites.changes[name][rows.n :].astype(float), doses[rows.sites.unit[rows.n :]]
        # In a thin tail, a dose may be absent by chance.
        from_many = (counts[nearest(old, grid)] >= MIN_ROWS_A_LEVEL) | (len(grid) <= MAX_DISCRETE_VALUES)
        is_off = from_many & (np.abs(new - grid[nearest(new, grid)]) > COARSE_GAP / 2 * doses.std())
        if (share := size @ is_off / size.sum()) > MAX_SHARE_OFF_GRID:
            example = np.sort(new[is_off])[is_off.sum() // 2]
            where = "off the grid of" if grid[0] < example < grid[-1] else "past the end of"
            raise ValueError(
                f"The estimand moves {share:.0%} of the rows {where} the values of {name!r}, to doses that never "
                f"occur, such as {example:g}. Use AdditiveShift by a whole step with "
                f"bounds=({grid[0]:g}, {grid[-1]:g}), or ATE between two of the values."
            )


def _require_reach(rows: Rows, alpha: Array) -> None:
    """A representer that sets the points apart from all observed rows shows a lack of overlap in several columns."""
    group, size = rows.sites.arm * rows.separate_arms, np.abs(alpha)
    for arm in np.unique(group[rows.n :]):
        own, points = size[(group == arm) & (rows.D > 0)], rows.n + np.flatnonzero(group[rows.n :] == arm)
        largest = np.sort(own)[-3 - min(len(own), len(points)) // 100]
        beyond = np.average(size[points] > largest, weights=np.abs(rows.C[points]))
        if beyond > SEPARATED and len(points) >= MIN_ROWS:
            raise ValueError(
                f"The covariates all but determine {rows.layout.treatments[0]!r}: {beyond:.0%} of the evaluation "
                f"points are unlike any observed rows. {NO_OVERLAP} Narrow the population, or change the estimand."
            )


def check_reach(rows: Rows, alpha: Array) -> tuple[float, list[str]]:
    """How much larger the true representer is known to be than the weights that the sample holds, with a note.

    E[α₀²] is at least E[2m(α) − α²], which also counts the regions that thin overlap leaves empty. There the
    estimate rests on g alone, and the residuals' variance would miss its error.
    """
    _require_reach(rows, alpha)
    ratio = 2 * (rows.C @ alpha) / (rows.D @ alpha**2 or np.inf) - 1
    if ratio <= MIN_SHORTFALL:
        return 1.0, []
    return float(np.sqrt(ratio)), [
        "Part of the target has few comparable rows, so the residuals' part of the standard error is widened "
        f"{np.sqrt(ratio):.2f} times."
    ]


def _sample(index: Array, size: int = SAMPLE) -> Array:
    return np.sort(np.random.default_rng(0).permutation(index)[:size])


def _beyond(observed: Array, points: Array, weights: Array) -> Array:
    """For each column, the share of the points' weight that lies outside the observed range."""
    return weights @ ((points < observed.min(0)) | (points > observed.max(0))) / weights.sum()


def _check_arm(rows: Rows, folds: Folds, arm: int) -> None:
    sites, label = rows.sites, rows.layout.label(arm)
    own = np.flatnonzero((sites.arm == arm) & (rows.D > 0))
    if len(own) < MIN_ROWS_A_LEVEL:
        raise ValueError(
            f"Only {len(own)} of {rows.n} rows have {label} and an outcome, against {rows.observed.sum() - len(own)} "
            f"at other levels. An interval needs at least {MIN_ROWS_A_LEVEL}."
        )
    if (clusters := len(np.unique(folds.cluster[own]))) < MIN_CLUSTERS_AN_ARM:
        raise ValueError(
            f"Only {clusters} of {folds.cluster.max() + 1} clusters have {label}. An interval needs at least "
            f"{MIN_CLUSTERS_AN_ARM}."
        )
    points = rows.n + np.flatnonzero(sites.arm[rows.n :] == arm)
    columns = np.flatnonzero(~rows.layout.moved)
    if not len(points) or not len(columns):
        return
    inside, targets, weights = sites.X[own][:, columns], sites.X[points][:, columns], np.abs(rows.C[points])
    beyond = _beyond(inside, targets, weights)
    # With overlap, the chance of so many points beyond the arm's rows would be negligible.
    evident = beyond * min(clusters, len(np.unique(folds.cluster[sites.unit[points]]))) >= 7
    stuck = (np.ptp(inside, axis=0) == 0) & (beyond > 0.1) & (beyond * clusters >= 20)
    for j in np.flatnonzero(((beyond > SEPARATED) & (evident | (np.ptp(inside, axis=0) == 0))) | stuck):
        raise ValueError(
            f"The covariate {rows.layout.names[columns[j]]!r} determines the treatment: {beyond[j]:.0%} of the other "
            f"rows have values that no row with {label} has. {NO_OVERLAP} {USE_FEATURES}"
        )
    if min(clusters, len(points)) >= 40 and len(columns) <= MAX_CHECKED_COLUMNS:
        both = np.r_[_sample(own), _sample(points)]
        X, is_point = Scaler(sites.X[both][:, columns])(sites.X[both][:, columns]), both >= rows.n
        fits = folds.deal(2)[sites.unit[both]] == 0
        if X.shape[1] > 1 and np.ptp(is_point[fits] * 1) and np.ptp(is_point[~fits] * 1):
            rule = LogisticRegression(alpha=0.1, solver="newton-cholesky").fit(X[fits], is_point[fits])
            index = rule.decision_function(X)
            if np.mean(index[~fits & is_point] > index[~fits & ~is_point].max()) > SEPARATED:
                raise ValueError(f"The covariates together determine whether {label}. {NO_OVERLAP}")


def _check_dose(rows: Rows) -> None:
    sites, sample = rows.sites, _sample(np.arange(rows.n))
    X = sites.X[: rows.n, ~rows.layout.moved]
    if not 0 < X.shape[1] <= min(MAX_CHECKED_COLUMNS, rows.n / 10):
        return
    scaler = Scaler(X[sample])
    U = scaler(X)
    U = np.hstack([U, U**2 - 1]) if 20 * U.shape[1] <= rows.n else U
    slopes = np.linalg.lstsq(U[sample], sites.dose[sample] - sites.dose[sample].mean(), rcond=1e-9)[0]
    left = (sites.dose - (U @ slopes)[sites.unit])[:, None]
    if _beyond(left[: rows.n], left[rows.n :], np.abs(rows.C[rows.n :]))[0] > SEPARATED:
        name = np.compress(~rows.layout.moved, rows.layout.names)[np.tile(scaler.keep, 2)[np.abs(slopes).argmax()]]
        raise ValueError(
            f"The covariates, above all {str(name)!r}, all but determine {rows.layout.treatments[0]!r}: no row is "
            f"like the evaluation points. {NO_OVERLAP} {USE_FEATURES}"
        )


def _refuse_derived_covariates(rows: Rows) -> None:
    """A covariate that is a smooth function of the dose, or its product with another, would not move with it."""
    if rows.layout.moved.sum() != 1:
        return
    sample = _sample(np.arange(rows.n), 600)
    dose, X = rows.sites.dose[sample], rows.sites.X[sample]
    columns = np.flatnonzero(~rows.layout.moved & (np.ptp(X, axis=0) > 0))[:MAX_CHECKED_COLUMNS]
    if not dose.std() or not len(columns) or len(sample) < 2 * len(columns) + 20:
        return
    U, t = Scaler(X[:, columns], drop=False)(X[:, columns]), (dose - dose.mean()) / dose.std()
    with np.errstate(all="ignore"):
        curves = np.array([t**0, t, t**2, t**3, np.log(dose), np.log1p(dose), np.sqrt(dose), np.exp(dose), 1 / dose])
    curves = curves[np.isfinite(curves).all(1) & np.isfinite(curves).any(1)]
    curves = curves / np.maximum(np.abs(curves).max(1, keepdims=True), 1e-300)
    products = Scaler(t[:, None] * U, drop=False)(t[:, None] * U)
    likeness = np.abs(U.T @ U) + np.abs(U.T @ products) - 4 * len(U) * np.eye(len(columns))

    def explains(j: int, *terms: Array) -> bool:
        basis = np.column_stack(terms)
        return bool(np.std(U[:, j] - basis @ np.linalg.lstsq(basis, U[:, j], rcond=1e-12)[0]) < 1e-5)

    for j in reversed(range(len(columns))):
        # Only the likeliest partners: a regression on all columns for each column would be slow.
        partners = np.setdiff1d(np.argsort(-likeness[j])[:5], j)
        varied = len(np.unique(U[:, j])) >= 10
        if varied and explains(j, curves.T, U[:, partners], products[:, partners]) and not explains(j, U[:, partners]):
            raise ValueError(
                f"The covariate {rows.layout.names[columns[j]]!r} is a function of {rows.layout.treatments[0]!r}, "
                f"perhaps with another covariate, and cannot stay fixed while that moves. {NO_OVERLAP} {USE_FEATURES}"
            )
