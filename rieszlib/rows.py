"""A table and an estimand as learners see them: encoded rows, each with two weights.

The first n rows are the observed ones. The rest are the evaluation points that differ from their unit's
observed row. D weighs a row as an observation and C as an evaluation point, so that the Riesz loss is
Σ Dα² − 2Cα, and outcome regression is the case C = D·Y.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.encoding import Category, Coding, Encoder, LevelsOfDose, check_size
from rieszlib.data.table import (
    MIN_ROWS_A_LEVEL,
    is_discrete,
    is_numeric,
    is_ordered,
    levels,
    listing,
    show,
    with_values,
)
from rieszlib.estimands import Estimand, Point, Terms

CHUNK = 4_096  # sites whose terms are built at once: few enough to stay in the cache
MAX_ARMS = 100
MAX_SEPARATE_DOSES = 5  # an estimand that visits more levels of a number is better served by a curve


@dataclass(frozen=True)
class Sites:
    """Places at which to evaluate a function: units of ``data``, perhaps with ``changes``."""

    X: Array
    arm: Array  # the level of a discrete treatment, or 0
    dose: Array  # the one encoded column that the points move, or the arm if there are several
    unit: Array
    data: pd.DataFrame
    changes: dict[Column, Array]

    def __len__(self) -> int:
        return len(self.X)

    def chunks(self) -> Iterator[Sites]:
        return (self._at(slice(start, start + CHUNK)) for start in range(0, len(self), CHUNK))

    def take(self, index: Array) -> Sites:
        """The sites at some positions. A run of neighbours is a view, not a copy."""
        is_run = len(index) and index[-1] - index[0] == len(index) - 1 and np.all(np.diff(index) == 1)
        return self._at(slice(index[0], index[-1] + 1) if is_run else index)

    def _at(self, index: Array | slice) -> Sites:
        changes = {name: values[index] for name, values in self.changes.items()}
        X = self.X[index] if isinstance(index, slice) else _rows_of(self.X, index)
        return Sites(X, self.arm[index], self.dose[index], self.unit[index], self.data, changes)

    def table(self) -> pd.DataFrame:
        """The sites in the user's own columns and labels."""
        return with_values(self.data.iloc[self.unit].reset_index(drop=True), self.changes)


class Layout:
    """How a table becomes `Sites`: the encoding of Z, and the arms if the points move among a few levels."""

    def __init__(
        self, data: pd.DataFrame, covariates: Sequence[Column], points: Sequence[Point], given: Sequence[Coding] = ()
    ) -> None:
        self.treatments = treatments_of(points)
        self.columns = [*(name for name in self.treatments if name not in covariates), *covariates]
        discrete = [_treatment_coding(data[name], points) for name in self.treatments]
        codings = [coding for coding in discrete if coding is not None]
        as_levels = [
            coding
            for coding in codings
            if len(coding.levels) == 2 or isinstance(coding, LevelsOfDose) or not is_numeric(data[coding.name])
        ]
        self.encoder = Encoder(data, self.columns, [*given, *as_levels])
        self.names = self.encoder.names
        self.moved = np.zeros(len(self.names), bool)  # which columns of X the points change
        for name in self.treatments:
            self.moved[self.encoder.slices[name]] = True
        self.arm_codings = codings if len(codings) == len(discrete) else []
        self.n_arms = int(np.prod([len(coding.levels) for coding in self.arm_codings]))
        if self.n_arms > MAX_ARMS:
            raise ValueError(f"{listing(self.treatments)} has {self.n_arms} levels; the limit is {MAX_ARMS}.")

    def but(self, **changes: Any) -> Self:
        """A copy with some attributes replaced, to describe sites that were derived from this layout's."""
        layout = copy(self)
        vars(layout).update(changes)
        return layout

    def arm(self, data: pd.DataFrame) -> Array:
        arm = np.zeros(len(data), int)
        for coding in self.arm_codings:
            codes = coding.codes(data[coding.name])
            if codes.min(initial=0) < 0:
                value = data[coding.name].iloc[codes.argmin()]
                raise ValueError(f"{coding.name!r} holds {show(value)}, but its levels are {listing(coding.levels)}.")
            arm = arm * len(coding.levels) + codes
        return arm

    def levels_of(self, arm: int) -> dict[Column, Any]:
        codes = np.unravel_index(arm, [len(coding.levels) for coding in self.arm_codings])
        return {coding.name: coding.levels[int(code)] for coding, code in zip(self.arm_codings, codes, strict=True)}

    def label(self, arm: int) -> str:
        return ", ".join(
            f"any other {coding.name}"
            if isinstance(coding, LevelsOfDose) and level == coding.levels[-1]
            else f"{coding.name} = {show(level)}"
            for coding, level in zip(self.arm_codings, self.levels_of(arm).values(), strict=True)
        )

    def dose(self, X: Array, arm: Array) -> Array:
        return X[:, self.moved.argmax()] if self.moved.sum() == 1 else arm

    def covariates_only(self, sites: Sites) -> Sites:
        """The same sites without the treatment."""
        no_arm = np.zeros(len(sites), int)
        return replace(sites, X=sites.X[:, ~self.moved], arm=no_arm, dose=no_arm)

    def sites(self, data: pd.DataFrame) -> Sites:
        X = self.encoder.encode(data)
        arm = self.arm(data)
        return Sites(X, arm, self.dose(X, arm), np.arange(len(data)), data, {})


@dataclass(frozen=True)
class Rows:
    """One fitting problem. ``c`` holds the points' weights divided by the mean share, so E[m] = θ."""

    sites: Sites
    layout: Layout
    c: Array
    weights: Array  # sampling weights, one a unit, with mean 1
    observed: Array  # whether each unit has its outcome
    estimand: Estimand | None
    terms: Terms
    mean_share: float
    outcome: Array | None = None  # set when the problem is to fit g, not α

    @classmethod
    def build(
        cls,
        data: pd.DataFrame,
        covariates: Sequence[Column],
        estimand: Estimand | None,
        seed: int,
        weights: Array | None = None,
        observed: Array | None = None,
        layout: Layout | None = None,
        codings: Callable[[list[Column]], Sequence[Coding]] = lambda treatments: (),
    ) -> Self:
        """The Riesz problem of a bound estimand, in the layout of an earlier fit or in a new one.

        Once the treatments are known, ``codings`` may say how a new one should encode some covariates.
        """
        n = len(data)
        weights = np.ones(n) if weights is None else weights / weights.mean()
        terms = Terms([]) if estimand is None else estimand.terms(data.copy(deep=False), np.random.default_rng(seed))
        mean_share = float(np.mean(weights * terms.share))
        if mean_share == 0:
            raise ValueError(f"{estimand!r} averages over none of the {n} rows.")
        points = [Point(np.broadcast_to(terms.share * np.float64(1) * w, n), to) for w, to in terms.points]
        if not all(np.isfinite(point.weight).all() for point in points):
            raise ValueError(f"{estimand!r} gives some rows an infinite or missing weight.")
        layout = layout or Layout(data, covariates, points, codings(treatments_of(points)))
        sites, c = _with_points(layout, data, points)
        observed = np.ones(n, bool) if observed is None else observed
        return cls(sites, layout, c / mean_share, weights, observed, estimand, terms, mean_share)

    def regression(self, outcome: Array) -> Self:
        """The problem of fitting g to an outcome on the same sites."""
        return replace(self, outcome=np.where(self.observed, outcome, 0.0))

    def of_covariates(self) -> Self:
        """The observed rows without the treatment, ready for a regression on the covariates alone."""
        old = self.layout
        layout = old.but(
            columns=[name for name in old.columns if name not in old.treatments],
            names=list(np.compress(~old.moved, old.names)),
            moved=old.moved[~old.moved],
            treatments=[],
            arm_codings=[],
            n_arms=1,
        )
        sites = self.layout.covariates_only(self.sites.take(np.arange(self.n)))
        return replace(self, sites=sites, layout=layout, c=np.zeros(self.n), estimand=None, terms=Terms([]))

    @property
    def n(self) -> int:
        return len(self.weights)

    @cached_property
    def D(self) -> Array:
        return np.pad(self.weights * self.observed, (0, len(self.sites) - self.n))

    @cached_property
    def C(self) -> Array:
        if self.outcome is None:
            return self.c * self.weights[self.sites.unit]
        return self.D * np.pad(self.outcome, (0, len(self.sites) - self.n))

    @property
    def strata(self) -> Array:
        return 2 * self.sites.arm[: self.n] + self.observed

    @cached_property
    def separate_arms(self) -> bool:
        """Whether the treatment has a few unrelated levels, as opposed to being a dose."""
        is_number = all(is_numeric(self.sites.data[name]) for name in self.layout.treatments)
        visited = len(np.unique(self.sites.arm[self.c != 0]))
        return self.layout.n_arms > 1 and (visited <= MAX_SEPARATE_DOSES or not is_number)

    @cached_property
    def ratio_like(self) -> bool:
        """Whether α is a density ratio in each arm: the points that move have one sign there."""
        arm, c = self.sites.arm[self.n :] * self.separate_arms, self.c[self.n :]
        return bool(len(c)) and not len(np.intersect1d(arm[c > 0], arm[c < 0]))

    def m(self, values: Array) -> Array:
        """Each unit's m(f), without the offset, from the values of f at the sites."""
        return np.bincount(self.sites.unit, self.c * values, self.n)

    def squared_loss(self, values: Array) -> float:
        """The mean Riesz loss of a representer, or the mean squared error of a regression."""
        if self.outcome is None:
            return float((self.D * values - 2 * self.C) @ values / self.n)
        return float(np.average((self.outcome - values[: self.n]) ** 2, weights=self.D[: self.n]))


def treatments_of(points: Sequence[Point]) -> list[Column]:
    """The columns that the points set."""
    return list(dict.fromkeys(name for point in points for name in point.changes))


def _rows_of(X: Array, index: Array) -> Array:
    """Matrices are stored by column, since that is how every learner reads them."""
    taken = np.empty((len(index), X.shape[1]), order="F")
    for column, source in zip(taken.T, X.T, strict=True):
        source.take(index, out=column, mode="clip")
    return taken


def _treatment_coding(values: pd.Series, points: Sequence[Point]) -> Category | None:
    """The levels of a column, if it is discrete and the points stay on them."""
    if not is_discrete(values):
        return _populated_doses(values, points)
    coding = Category(values.name, levels(values))
    total = np.zeros(len(coding.levels))
    for weight, changes in points:
        if values.name in changes:
            codes = np.broadcast_to(coding.codes(pd.Series(changes[values.name])), len(values))
            if np.any((codes < 0) & (weight != 0)):
                return None
            total += np.bincount(np.maximum(codes, 0), weight, len(total))
    if is_ordered(values):
        return coding
    # Text has no order, so the treated level goes last, where it would be as a number.
    return replace(coding, levels=[coding.levels[i] for i in np.argsort(total, kind="stable").tolist()])


def _populated_doses(values: pd.Series, points: Sequence[Point]) -> LevelsOfDose | None:
    """The doses that the points move rows to, if they are few and many rows have each."""
    visited: set[Any] = set()
    for weight, changes in points:
        if values.name in changes:
            new = np.broadcast_to(changes[values.name], len(values))
            visited.update(pd.unique(new[(weight != 0) & (new != values.to_numpy())])[:MAX_SEPARATE_DOSES].tolist())
    if not 0 < len(visited) < MAX_SEPARATE_DOSES or any((values == dose).sum() < MIN_ROWS_A_LEVEL for dose in visited):
        return None
    return LevelsOfDose(values.name, [*sorted(visited), values[~values.isin(visited)].min()])


def _with_points(layout: Layout, data: pd.DataFrame, points: Sequence[Point]) -> tuple[Sites, Array]:
    """The observed rows, then the points that move. A point that stays is merged with its row."""
    treatments = data[layout.treatments]
    units, weights, tables = [np.arange(len(data))], [np.zeros(len(data))], [treatments]
    for weight, changes in points:
        table = with_values(treatments, changes)
        stays = np.ones(len(data), bool)
        for name in changes:
            stays &= table[name].to_numpy() == treatments[name].to_numpy()
        weights[0] += weight * stays
        moves = np.flatnonzero(~stays & (weight != 0))
        units.append(moves)
        weights.append(np.asarray(weight)[moves])
        tables.append(table.iloc[moves])
        check_size(sum(map(len, units)), len(layout.names))
    observed = layout.sites(data)
    if not layout.treatments:
        return observed, weights[0]
    unit, moved = np.concatenate(units), pd.concat(tables, ignore_index=True).infer_objects()
    X, arm = _rows_of(observed.X, unit), layout.arm(moved)
    for name in layout.treatments:
        X[:, layout.encoder.slices[name]] = layout.encoder.codings[name].encode(moved[name])
    columns = {name: moved[name].to_numpy() for name in layout.treatments}
    for coding in layout.arm_codings:  # the column's own labels, where a policy said True for 1
        if not isinstance(coding, LevelsOfDose):
            columns[coding.name] = pd.Series(coding.levels).to_numpy()[coding.codes(moved[coding.name])]
    return Sites(X, arm, layout.dose(X, arm), unit, data, columns), np.concatenate(weights)
