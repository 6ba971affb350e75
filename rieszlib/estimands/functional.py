"""A user's own estimand, whose evaluation points are found by calling it with stand-ins for g."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.table import MIN_ROWS_A_LEVEL, complete_column, is_discrete, listing, row_values, show, suggest
from rieszlib.estimands.base import Estimand, Point, Terms
from rieszlib.estimands.landing import require_support_for_masses, spread_masses
from rieszlib.estimands.levels import treatment_levels

MAX_CALLS = 200  # of g by m: each adds an evaluation point for every row
ATOM = 0.25  # of the rows: so many set to one value of a continuous column ask for g at that very value
NOT_LINEAR = (
    "m is not linear in g, row by row: it may add values of g and multiply them by known numbers, but not "
    "transform them or mix rows. For a ratio or another function of means, estimate each mean and use "
    "arithmetic on the results, as in fit_a / fit_b."
)


@dataclass(frozen=True, repr=False)
class Functional(Estimand):
    """Any target E[m(g, data)] with m linear in g.

    ``m`` calls ``g`` on the table, or on copies with some columns changed, and returns one number a row.
    It may read any column, the outcome too. ``given`` picks the rows to average over, from the treatment and the
    covariates. It may read another column only to pick a target population, whose rows have no outcome.

    >>> ate = Functional(lambda g, d: g(d.assign(a=1)) - g(d.assign(a=0)))
    >>> att = Functional(lambda g, d: d.y - g(d.assign(a=0)), given=lambda d: d.a == 1)
    """

    m: Callable[[Callable[[pd.DataFrame], pd.Series], pd.DataFrame], Any]
    given: Callable[[pd.DataFrame], Any] | None = None

    def bind(self, data: pd.DataFrame) -> Self:
        if not callable(self.m) or not (self.given is None or callable(self.given)):
            raise TypeError("m must be a function of (g, table), and given a function of the table.")
        terms = self._trace(data)
        points = terms.points
        self._refuse_sample_summaries(data, points)
        for name in terms.treatments:
            observed = complete_column(data, name, "column that m sets")
            new = pd.concat([pd.Series(point.changes[name]) for point in points if name in point.changes])
            if new.isna().any():
                raise ValueError(f"m sets {name!r} to a missing value.")
            if observed.nunique() <= 2 or not pd.api.types.is_numeric_dtype(observed):
                treatment_levels(data, name, new.unique())
        require_support_for_masses(points, data)
        for point in spread_masses(points, data, np.random.default_rng(0)):
            for name, values in point.changes.items():
                if not is_discrete(data[name]):
                    _refuse_atoms(name, pd.Series(values), data[name])
        return self

    def _refuse_sample_summaries(self, data: pd.DataFrame, points: Sequence[Point]) -> None:
        """Weights scaled by a mean of the table would get the standard error of a known constant."""
        some = np.flatnonzero(np.random.default_rng(0).random(len(data)) < 2 / 3)
        try:
            fewer = self._trace(data.iloc[some]).points
        except ValueError, IndexError:  # m holds arrays of the table's length
            return
        for whole, part in zip(points, fewer, strict=False):
            before = np.asarray(whole.weight)[some]
            if before.any() and np.mean(~np.isclose(before, part.weight, 1e-6, 0)[before != 0]) > 0.5:
                raise ValueError(
                    "m mixes rows: its weights use a summary of the table, such as a mean, whose own error would "
                    "be missed. To average over some rows, use given=. For a ratio of means, use arithmetic on "
                    "results. For a known constant, compute it outside m."
                )

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        terms = self._trace(data)
        return replace(terms, points=spread_masses(terms.points, data, rng))

    def rules(self, data: pd.DataFrame) -> dict[str, Any]:
        return {} if self.given is None else {"given": row_values(self.given, data, "given")}

    def _trace(self, data: pd.DataFrame) -> Terms:
        share = np.ones(len(data), bool) if self.given is None else row_values(self.given, data, "given")
        if not np.isin(share, (0, 1)).all():
            raise ValueError("given must return True or False for each row.")
        share = share.astype(bool)

        changes: list[dict[Column, Any]] = []

        def recording(table: pd.DataFrame) -> float:
            changes.append(_changes(data, table))
            return 1.0

        # With g = 1, m is finite even if it divides by g, so a gap comes from the table.
        at_one = self._call(data, recording)
        if not 0 < len(changes) <= MAX_CALLS:
            raise ValueError(f"m must call g from 1 to {MAX_CALLS} times, but called it {len(changes)} times.")

        def given_values(values: Sequence[Any] | Array) -> Array:
            supply = iter(values)
            return np.where(share, self._call(data, lambda table: next(supply, np.nan)), 0.0)

        probe = np.random.default_rng(0).normal(size=(len(changes), len(data)))
        if gaps := int(np.sum(np.isnan(at_one) & np.isnan(given_values(np.abs(probe))))):
            columns = data.columns[data[np.isnan(at_one) & share].isna().all()].tolist()
            if not columns:
                raise ValueError(f"m is missing in {gaps} rows. Either it reads missing values, or {NOT_LINEAR}")
            raise ValueError(
                f"m is missing in {gaps} rows, in which these are missing too: {listing(columns)}. "
                "To adjust for a missing outcome, write g(d) in its place."
            )
        offset = given_values(np.zeros(len(changes)))
        size = 2.0 ** np.ceil(np.log2(1 + np.abs(offset).max()))  # large enough not to drown in the offset
        with np.errstate(all="ignore"):
            weights = [(given_values(unit * size) - offset) / size for unit in np.eye(len(changes))]
            for values in (probe * size, probe * 1e6 * size, probe * 1e-3):
                parts = np.vstack([offset, weights * values])
                error = np.abs(given_values(values) - parts.sum(0))
                if not np.all(error <= 1e-9 * (np.abs(parts).sum(0) + np.abs(parts).mean())):
                    raise ValueError(NOT_LINEAR)
        return Terms([Point(*point) for point in zip(weights, changes, strict=True)], offset, share)

    def _call(self, data: pd.DataFrame, g: Callable[[pd.DataFrame], Any]) -> Array:
        def stand_in(table: pd.DataFrame) -> pd.Series:
            return pd.Series(g(table), index=data.index, dtype=float)

        try:
            with np.errstate(all="ignore"):
                result = self.m(stand_in, data.copy(deep=False))
        except (KeyError, AttributeError) as error:
            raise ValueError(f"m failed on a table with columns {listing(data.columns)}: {error!r}") from error
        if np.shape(result) != (len(data),):
            raise ValueError(f"m returned shape {np.shape(result)}, not one number a row. {NOT_LINEAR}")
        if isinstance(result, pd.Series) and not result.index.equals(data.index):
            raise ValueError(NOT_LINEAR)
        return pd.Series(result).to_numpy(dtype=float, na_value=np.nan)

    @property
    def formula(self) -> str:
        name = getattr(self.m, "__name__", "m").replace("<lambda>", "m")
        return f"E[{name}(g, W){'' if self.given is None else ' | given(W)'}]"


def _changes(data: pd.DataFrame, table: pd.DataFrame) -> dict[Column, Any]:
    """The columns in which a table that g was called on differs from the data."""
    if not isinstance(table, pd.DataFrame) or not table.index.equals(data.index):
        raise ValueError(
            "m must call g on the whole table with its rows in order, as in g(d.assign(a=1)). "
            "To average over some rows only, use given=."
        )
    if len(unknown := table.columns.difference(data.columns, sort=False)):
        raise ValueError(f"m sets {unknown[0]!r}, which is not a column. {suggest(unknown[0], data.columns)}")
    return {name: table[name].to_numpy(copy=True) for name in table if not table[name].equals(data[name])}


def _refuse_atoms(name: Column, new: pd.Series, observed: pd.Series) -> None:
    """g at one exact value of a continuous column has no representer, unless many rows have that value."""
    value, share = next(iter(new.value_counts(normalize=True).items()))
    if share > ATOM and np.sum(observed == value) < MIN_ROWS_A_LEVEL:
        raise ValueError(
            f"m sets {name!r} to exactly {show(value)} in {share:.0%} of the rows, but that column is "
            "continuous. Use AdditiveShift, AverageDerivative or StochasticIntervention."
        )
