"""The two functions that a stage needs, g and α, each as a problem that any learner can solve.

A stacked row has the weight D as an observation and C as an evaluation point, and both nuisances minimise
Σ D·f² − 2·C·f. For α that is the Riesz loss. For g, with C = D·Y, it is least squares.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rieszlib._types import Array
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.stages import Stage, normalised_share

# Some folds' fits at some rows, as an array of rows by folds.
type Model = Callable[[StackedRows, Sequence[int]], Array]

THREADED_FROM = 10_000  # rows: fewer are predicted in less time than a thread takes to start


@dataclass(frozen=True, eq=False)
class Nuisance(ABC):
    stage: Stage
    weights: Array  # sampling weights, one a unit, with mean 1

    @property
    def rows(self) -> StackedRows:
        return self.stage.rows

    @cached_property
    def D(self) -> Array:
        return self.rows.on_observed(self.weights * self.stage.has_outcome)

    @property
    @abstractmethod
    def C(self) -> Array: ...

    @abstractmethod
    def squared_loss(self, values: Array) -> float:
        """The mean loss of a function, from its values on the stacked rows."""

    def imbalance(self, values: Array) -> Array:
        """C − D·f. At the true function, its sum against any other has mean zero."""
        return self.C - self.D * values


@dataclass(frozen=True, eq=False)
class OutcomeRegression(Nuisance):
    """g = E[outcome | Z, R = 1]."""

    outcome: Array  # zero where R = 0

    @classmethod
    def of(cls, stage: Stage, weights: Array, outcome: Array) -> Self:
        return cls(stage, weights, np.where(stage.has_outcome, outcome, 0.0))

    @cached_property
    def C(self) -> Array:
        return self.D * self.rows.on_observed(self.outcome)

    @property
    def known_outcomes(self) -> Array:
        return self.outcome[self.stage.has_outcome]

    @cached_property
    def is_binary(self) -> bool:
        return len(np.unique(self.known_outcomes)) == 2

    def mean_and_spread(self) -> tuple[float, float]:
        y = self.known_outcomes
        return float(y.mean()), float(y.std()) or 1.0

    def lowest_and_span(self) -> tuple[float, float]:
        y = self.known_outcomes
        return float(y.min()), float(np.ptp(y)) or 1.0

    def squared_loss(self, values: Array) -> float:
        residual = self.stage.residual(self.outcome, values)
        return float(np.average(residual**2, weights=self.D[self.rows.is_observed]))


@dataclass(frozen=True, eq=False)
class Representer(Nuisance):
    """The α that minimises E[R·α² − 2·previous·m(W; α)]."""

    previous: Array  # for each unit: the clever covariate of the stage before, or at the first stage α₀
    is_first: bool

    @classmethod
    def first(cls, stage: Stage, weights: Array) -> Self:
        return cls(stage, weights, normalised_share(stage, weights), is_first=True)

    @cached_property
    def point_weights(self) -> Array:
        return self.previous[self.rows.unit] * self.stage.point_weights

    @cached_property
    def C(self) -> Array:
        return self.point_weights * self.weights[self.rows.unit]

    @cached_property
    def is_density_ratio(self) -> bool:
        """Whether α is one in each arm, up to its sign: the evaluation points there all weigh the same way."""
        is_point = ~self.rows.is_observed
        arm, weights = self.stage.arm[is_point], self.point_weights[is_point]
        arms_with_both_signs = np.intersect1d(arm[weights > 0], arm[weights < 0])
        return bool(is_point.any()) and not len(arms_with_both_signs)

    def squared_loss(self, values: Array) -> float:
        return float((self.D * values - 2 * self.C) @ values / self.stage.n)


@dataclass(frozen=True, eq=False)
class Fitted:
    """A nuisance as each fold learned it, and on each stacked row the value from the fold that held that row out."""

    nuisance: Nuisance
    model: Model
    held_out: Array
    notes: Sequence[str] = ()
    _unadjusted: Array | None = None
    _unbalanced: Array | None = None

    @classmethod
    def of(cls, nuisance: Nuisance, model: Model, folds: Folds, notes: Sequence[str] = ()) -> Self:
        return cls(nuisance, model, held_out_values(model, nuisance.rows, folds), notes)

    @classmethod
    def of_values(cls, nuisance: Nuisance, held_out: Array) -> Self:
        """Values that were put together from several models, and so are known on these rows alone."""
        return cls(nuisance, _on_no_other_rows, held_out)

    def adjusted(self, held_out: Array) -> Self:
        """After a step on the whole sample, which the model knows nothing of."""
        return replace(self, held_out=held_out, _unadjusted=self.as_learned)

    @property
    def as_learned(self) -> Array:
        """The held-out values before any such step."""
        return self.held_out if self._unadjusted is None else self._unadjusted

    def balanced(self, weights: Array) -> Self:
        """After the balancing step, which moves the observations' weights alone."""
        return replace(self.adjusted(weights), _unbalanced=self.held_out)

    @property
    def is_balanced(self) -> bool:
        return self._unbalanced is not None

    @property
    def unbalanced(self) -> Array:
        """The values before that step: still one function on all the stacked rows, which its loss can judge."""
        return self.held_out if self._unbalanced is None else self._unbalanced


def held_out_values(model: Model, rows: StackedRows, folds: Folds) -> Array:
    """Each row's value from the fold that held its unit out."""
    held_out = np.zeros(len(rows))

    def predict(k: int) -> None:
        if len(index := np.flatnonzero(folds.test[k][rows.unit])):
            held_out[index] = model(rows.take(index), [k])[:, 0]

    folds.map(predict, range(len(folds)), heavy=len(rows) > THREADED_FROM)
    return held_out


def _on_no_other_rows(rows: StackedRows, which: Sequence[int]) -> Array:
    raise ValueError("This nuisance has values for its own rows only.")
