"""How the target varies with the covariates: the score, regressed on groups or on linear terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from rieszlib._types import Array, Column
from rieszlib.data.encoding import Category, Encoder
from rieszlib.data.table import is_discrete, levels, listing, suggest
from rieszlib.from_r import on_tables, row_name

if TYPE_CHECKING:
    from rieszlib.inference.result import Result

MAX_TERMS = 200
MIN_GROUP_ROWS = 5  # for each sign of α
DRAWS = 40_000


def simultaneous(results: "Mapping[Any, Result]", level: float = 0.95) -> pd.DataFrame:
    """Several results on the same rows, such as a curve of shifts, with a band that covers all at once.

    The table has `Result.tidy`'s columns, then ``band_low`` and ``band_high``. The band's width comes from
    the largest of the correlated statistics, and each result keeps its own degrees of freedom.

    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> means = {level: rl.dml(design.data, estimand=rl.TSM("a", level), **roles) for level in (0, 1)}
    >>> table = rl.simultaneous(means)
    >>> print((table.band_high > table.conf_high).all())
    True
    """
    if not isinstance(results, Mapping) or not results:
        raise TypeError("results must be a dict of results, keyed by their labels.")
    parts = list(results.values())
    for part in parts[1:]:
        parts[0]._sample.require_same(part._sample)
    table = pd.concat([part.tidy(level) for part in parts]).set_axis(pd.Index(list(results), tupleize_cols=False))
    usable = [part._uncertainty.contributions.mean(0) for part in parts if part.std_error > 0]
    pointwise = max(level, _pointwise_level(np.array(usable), level)) if len(usable) > 1 else level
    low, high = np.transpose([part.conf_int(pointwise) for part in parts])
    return table.assign(band_low=low, band_high=high)


def _pointwise_level(contributions: Array, level: float) -> float:
    """The level for each of some correlated intervals at which all cover at once."""
    units = contributions / np.maximum(np.linalg.norm(contributions, axis=1, keepdims=True), 1e-300)
    correlations = units @ units.T
    np.fill_diagonal(correlations, 1)
    spectrum, vectors = np.linalg.eigh(correlations)
    root = (vectors * np.sqrt(np.maximum(spectrum, 0))) @ vectors.T
    draws = np.random.default_rng(0).normal(size=(DRAWS, len(units))) @ root
    return float(2 * ndtr(np.quantile(np.abs(draws).max(1), level)) - 1)


def by(result: Result, column: Column | Callable[[pd.DataFrame], Any], level: float) -> pd.DataFrame:
    sample, alpha = result._sample, result._fitted("by").repeats[0].alpha
    if callable(column):
        groups = pd.Series(on_tables(column)(sample.covariates.copy(deep=False)), index=sample.covariates.index)
    else:
        groups = _covariates(result, [column], "by")[column]
    found = levels(groups)
    if len(found) > MAX_TERMS or (not is_discrete(groups) and len(groups) < 40 * len(found)):
        raise ValueError(
            f"{groups.name!r} has {len(found):,} values, too many to be groups. Use project({groups.name!r}), or "
            f"cut it into bins: by(lambda d: pandas.qcut(d[{groups.name!r}], 4))."
        )
    codes, parts = Category("", found).codes(groups), {}
    for code, label in [*enumerate(found), *[(-1, np.nan)] * bool(groups.isna().any())]:
        inside = codes == code
        (part,) = _regress(result, inside[:, None] * 1.0)
        if any(np.any(signs) and np.sum(signs[inside]) < MIN_GROUP_ROWS for signs in (alpha > 0, alpha < 0)):
            note = f"No standard error: an arm has under {MIN_GROUP_ROWS} rows."
            part = replace(part, _uncertainty=part._uncertainty.unknown(), notes=[note])
        parts[row_name(label)] = part
    rows = np.bincount(np.where(codes < 0, len(found), codes))
    return _with_notes(simultaneous(parts, level).assign(rows=rows), parts).rename_axis(groups.name)


def project(result: Result, columns: Column | Sequence[Column], level: float) -> pd.DataFrame:
    table = _covariates(result, [columns] if isinstance(columns, str | int) else list(columns), "project")
    encoder = Encoder(table, table.columns)
    # The first of three or more levels is the reference.
    references = [encoder.slices[c.name].start for c in encoder.codings.values() if len(getattr(c, "levels", ())) > 2]
    basis = np.column_stack([np.ones(len(table)), np.delete(encoder.encode(table), references, axis=1)])
    names = ["intercept", *np.delete(encoder.names, references).tolist()]
    if len(names) > MAX_TERMS:
        raise ValueError(f"project takes at most {MAX_TERMS} terms, and these columns make {len(names):,}.")
    if np.linalg.matrix_rank(basis / np.maximum(np.linalg.norm(basis, axis=0), 1e-300)) < len(names):
        raise ValueError(f"{listing(table.columns)} are constant or collinear. Leave one out.")
    parts = dict(zip(names, _regress(result, basis), strict=True))
    return _with_notes(simultaneous(parts, level), parts).rename_axis("term")


def _with_notes(table: pd.DataFrame, parts: Mapping[Any, Result]) -> pd.DataFrame:
    """With a column of reasons, if some line has no standard error."""
    notes = [" ".join(part.notes) for part in parts.values()]
    return table.assign(note=notes) if any(notes) else table


def _covariates(result: Result, columns: list[Column], what: str) -> pd.DataFrame:
    result._fitted(what)
    sample = result._sample
    for name in columns:
        if name in sample.treatments:
            raise ValueError(
                f"{what} cannot use the treatment {name!r}: the estimand sets it. For the treated, use ATT."
            )
        if name not in sample.covariates:
            raise ValueError(
                f"{what} needs a covariate of the fit, since the score is unbiased only given those, and {name!r} is "
                f"not one. {suggest(name, sample.covariates.columns)}"
            )
    return sample.covariates[columns]


def _regress(result: Result, basis: Array) -> list[Result]:
    return result._projected(result._fitted("by"), result._sample, basis)
