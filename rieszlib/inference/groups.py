"""How the target varies with the covariates: the score, regressed on groups or on linear terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.encoding import Category, Encoder
from rieszlib.data.table import is_discrete, levels, listing, suggest
from rieszlib.from_r import on_tables, row_name

if TYPE_CHECKING:
    from rieszlib.inference.result import Result

MAX_TERMS = 200
MIN_GROUP_ROWS = 5  # for each sign of α
DRAWS = 40_000


def simultaneous(results: Mapping[Any, Result], level: float = 0.95) -> pd.DataFrame:
    """Several results on the same rows, such as a curve of shifts, with a band that covers all at once.

    The table has `Result.tidy`'s columns, then ``band_low`` and ``band_high``. The band's width comes from
    the largest of the correlated t statistics.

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
    usable = [part for part in parts if part.std_error > 0]
    critical = 0.0
    if usable:
        units = np.array([part._sample.contributions(part._influences.mean(0, keepdims=True))[0] for part in usable])
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        spectrum, vectors = np.linalg.eigh(units @ units.T)
        rng, dof = np.random.default_rng(0), min(part._dof for part in usable)
        draws = rng.normal(size=(DRAWS, len(usable))) @ (vectors * np.sqrt(np.maximum(spectrum, 0))) @ vectors.T
        scale = np.sqrt(rng.chisquare(dof, DRAWS) / dof) if np.isfinite(dof) else 1.0
        critical = float(np.quantile(np.abs(draws).max(1) / scale, level))
    margin = np.maximum(critical * table["std_error"], table["conf_high"] - table["estimate"])
    return table.assign(band_low=table["estimate"] - margin, band_high=table["estimate"] + margin)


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
            part = replace(part, _influences=part._influences * np.nan)
        parts[row_name(label)] = replace(part, _dof=sample.degrees_of_freedom(inside))
    rows = np.bincount(np.where(codes < 0, len(found), codes))
    return simultaneous(parts, level).assign(rows=rows).rename_axis(groups.name)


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
    return simultaneous(dict(zip(names, _regress(result, basis), strict=True)), level).rename_axis("term")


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
    """The β that solves E[b(numerator − share · b′β)] = 0, as one result a term."""
    fit, weights = result._fitted("by"), result._sample.weights / len(basis)
    coefs, influences = [], []
    for scores in fit.repeats:
        numerator, share = scores.numerators[fit.method], scores.shares[fit.method]
        gram = (basis.T * (weights * share)) @ basis
        # A group with none of the rows to average over has no estimate.
        inverse = np.linalg.inv(gram) if gram.diagonal().all() else gram * np.nan
        coefs.append(inverse @ (basis.T @ (weights * numerator)))
        influences.append(inverse @ basis.T * scores.errors(fit.method, basis @ coefs[-1]))
    valid = np.nan if np.isnan(result.std_error) else 1.0
    return [
        replace(
            result, estimate=float(each.mean()), _influences=valid * rows, _deviations=each - each.mean(), _fit=None
        )
        for each, rows in zip(np.transpose(coefs), np.swapaxes(influences, 0, 1), strict=True)
    ]
