"""What every estimand is: a set of weighted evaluation points."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column, HoldsFunctions
from rieszlib.data.doses import DoseScale
from rieszlib.data.table import show


class Point(NamedTuple):
    """The term ``weight * g(row with changes)``. Each value is a scalar or has one entry a row."""

    weight: Array | float
    changes: dict[Column, Any]


@dataclass(frozen=True)
class Terms:
    """m(W; g) = share · (offset + Σ weight · g(point)), and θ = E[m] / E[share].

    ``notes`` are sentences that the result should show. On the ``scale``, if there is one, the dose is easier to learn.
    """

    points: Sequence[Point]
    offset: Array | float = 0.0
    share: Array | float = 1.0
    notes: Sequence[str] = ()
    scale: DoseScale | None = None

    @property
    def treatments(self) -> list[Column]:
        """The columns that the points set."""
        return list(dict.fromkeys(name for point in self.points for name in point.changes))

    def matches(self, other: Terms) -> bool:
        """Whether both average over the same rows, and have the same points with the same weights."""
        if len(self.points) != len(other.points) or not same_values(self.share, other.share):
            return False
        return all(
            same_values(ours.weight, theirs.weight)
            and ours.changes.keys() == theirs.changes.keys()
            and all(same_values(ours.changes[name], theirs.changes[name]) for name in ours.changes)
            for ours, theirs in zip(self.points, other.points, strict=True)
        )


def same_values(first: Any, second: Any) -> bool:
    """Numbers up to rounding, and labels exactly."""
    first, second = np.asarray(first), np.asarray(second)
    if first.dtype.kind == second.dtype.kind == "f":
        return bool(np.allclose(first, second, rtol=1e-9, atol=0))
    return bool(np.all(first == second))


@dataclass(frozen=True, repr=False)
class Estimand(ABC, HoldsFunctions):
    """The base class of estimands. A new one is a frozen dataclass with ``terms`` and ``formula``."""

    _reads_only_treatment: ClassVar[bool] = False

    def __init_subclass__(cls, reads_only_treatment: bool = False) -> None:
        """A class may declare that its weights read no other column. A subclass must declare it anew."""
        cls._reads_only_treatment = reads_only_treatment

    @abstractmethod
    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        """The evaluation points for each row of the table."""

    @property
    @abstractmethod
    def formula(self) -> str:
        """The target in symbols."""

    def bind(self, data: pd.DataFrame) -> Self:
        """Check that the table can answer, and fix the settings that depend on it."""
        return self

    def rules(self, data: pd.DataFrame) -> dict[str, Any]:
        """By name, the values for each row that must follow from its treatment and covariates alone."""
        return {"share": self.terms(data, np.random.default_rng(0)).share}

    def __str__(self) -> str:
        return f"{type(self).__name__}: {self.formula}"

    def __repr__(self) -> str:
        given = [
            (f.name, getattr(self, f.name)) for f in fields(self) if f.repr and getattr(self, f.name) is not f.default
        ]
        return f"{type(self).__name__}({', '.join(f'{name}={describe(value)}' for name, value in given)})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __sklearn_clone__(self) -> Self:
        return self


def describe(value: Any) -> str:
    """An argument in a few characters: a function by its name, a scipy distribution as its call."""
    if hasattr(value, "dist"):
        arguments = [*map(describe, value.args), *(f"{k}={describe(v)}" for k, v in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    if isinstance(value, np.ndarray | pd.Series):
        return "…"
    return getattr(value, "__name__", type(value).__name__) if callable(value) else show(value)
