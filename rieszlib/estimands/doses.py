"""Estimands that move a dose: shifts, derivatives and random policies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.encoding import check_size
from rieszlib.data.table import complete_column, is_discrete, is_numeric, numbers, per_row
from rieszlib.estimands.base import Estimand, Point, Terms, describe
from rieszlib.estimands.levels import treatment_levels
from rieszlib.from_r import whole

NOTED_SHARE_OUTSIDE = 0.02
REFUSED_SHARE_OUTSIDE = 0.5
STEP_IN_STANDARD_DEVIATIONS = 0.1


def _doses(data: pd.DataFrame, treatment: Column) -> Array:
    return numbers(complete_column(data, treatment, "treatment"), "treatment")


def require_dose(estimand: Estimand, data: pd.DataFrame, treatment: Column) -> Array:
    values = complete_column(data, treatment, "treatment")
    if not is_numeric(values) or values.nunique() <= 2:
        kind = f"has only {values.nunique()} values" if is_numeric(values) else "is not numeric"
        raise ValueError(
            f"{type(estimand).__name__} needs a numeric dose, but {treatment!r} {kind}. "
            "To compare its levels, use ATE, ATT or TSM."
        )
    return _doses(data, treatment)


def _on_a_grid(doses: Array) -> bool:
    """Whether only some doses can occur: a few values, or whole numbers that repeat."""
    distinct = np.unique(doses)
    return len(distinct) < len(doses) / 2 and (is_discrete(pd.Series(distinct)) or not (distinct % 1).any())


def _in_clumps(doses: Array) -> bool:
    """Whether gaps far wider than chance take up half of the middle of the range."""
    gaps = np.diff(np.sort(doses))[len(doses) // 20 : -len(doses) // 20]
    return not _on_a_grid(doses) and gaps[gaps > 20 * gaps.sum() / max(len(gaps), 1)].sum() > gaps.sum() / 2


def _snap(moved: Array, doses: Array) -> Array:
    """Undo rounding, so that 0.1 + 0.2 is the observed dose 0.3."""
    distinct = np.unique(doses)
    nearest = distinct[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, moved)]
    return np.where(np.abs(nearest - moved) < 1e-6 * doses.std(), nearest, moved)


def _outside(moved: Array, doses: Array) -> float:
    return float(np.mean((moved < doses.min()) | (moved > doses.max())))


def _past_the_doses(share: float, treatment: Column, remedy: str) -> str:
    return f"{share:.0%} of the new doses lie outside the observed range of {treatment!r}. {remedy}"


def _require_number(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")


@dataclass(frozen=True, repr=False)
class _Shift(Estimand):
    treatment: Column
    delta: float

    _remedy = "Use a smaller shift, or AdditiveShift with bounds=."

    def _averaged_over(self, doses: Array) -> Array:
        return np.ones(len(doses), bool)

    def _moved(self, doses: Array) -> Array:
        return _snap(doses + self.delta, doses)

    def _share_outside(self, doses: Array) -> float:
        return _outside(self._moved(doses)[self._averaged_over(doses)], doses)

    def bind(self, data: pd.DataFrame) -> Self:
        _require_number(self.delta, "delta")
        doses = require_dose(self, data, self.treatment)
        moved = self._moved(doses)
        if not np.any((moved != doses) & self._averaged_over(doses)):
            raise ValueError(f"{self!r} moves nobody: {self.treatment!r} runs {doses.min():g} to {doses.max():g}.")
        if (share := self._share_outside(doses)) > REFUSED_SHARE_OUTSIDE:
            raise ValueError(_past_the_doses(share, self.treatment, self._remedy))
        if _on_a_grid(doses) and not np.isin(moved[moved != doses], doses).any():
            raise ValueError(
                f"A shift of {self.delta:g} gives doses of {self.treatment!r} that never occur. Use "
                "AdditiveShift by a whole step between its values, or ATE between two of them."
            )
        return self

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        doses = _doses(data, self.treatment)
        rows = self._averaged_over(doses)
        share = self._share_outside(doses) if rows.any() else 0.0
        notes = [_past_the_doses(share, self.treatment, self._remedy)] * (share > NOTED_SHARE_OUTSIDE)
        return Terms([Point(1, {self.treatment: self._moved(doses)}), Point(-1, {})], share=rows, notes=notes)

    @property
    def _contrast(self) -> str:
        sign = "−" if self.delta < 0 else "+"
        return f"g({self.treatment} {sign} {abs(self.delta):g}, X) − g({self.treatment}, X)"


@dataclass(frozen=True, repr=False)
class AdditiveShift(_Shift):
    """The effect of adding ``delta`` to every dose, E[g(A + δ, X) − g(A, X)].

    A unit that would leave ``bounds``, a pair (lower, upper) in which either may be None, keeps its dose.

    >>> print(AdditiveShift("dose", 0.5, bounds=(0, 10)))
    AdditiveShift: E[g(dose + 0.5, X) − g(dose, X)], staying within (0, 10)
    """

    bounds: tuple[float | None, float | None] | None = None

    def _moved(self, doses: Array) -> Array:
        moved = super()._moved(doses)
        if self.bounds is None:
            return moved
        if np.array(self.bounds).shape != (2,):
            raise ValueError(f"bounds must be a pair (lower, upper), not {self.bounds!r}.")
        lower, upper = np.array(self.bounds, dtype=float)  # None becomes NaN, which stops nobody
        return np.where((moved < lower) | (moved > upper), doses, moved)

    @property
    def formula(self) -> str:
        return f"E[{self._contrast}]" + ("" if self.bounds is None else f", staying within {self.bounds}")


@dataclass(frozen=True, repr=False)
class LocalShift(_Shift):
    """The effect of the shift on those with a low dose, E[g(A + δ, X) − g(A, X) | A < threshold].

    >>> print(rl.LocalShift("dose", 0.5, threshold=2))
    LocalShift: E[g(dose + 0.5, X) − g(dose, X) | dose < 2]
    """

    threshold: float

    def _averaged_over(self, doses: Array) -> Array:
        _require_number(self.threshold, "threshold")
        return doses < self.threshold

    @property
    def formula(self) -> str:
        return f"E[{self._contrast} | {self.treatment} < {self.threshold:g}]"


@dataclass(frozen=True, repr=False)
class AverageDerivative(Estimand):
    """The mean slope in the dose, E[w · ∂g/∂a]. On a binary outcome, the average marginal effect.

    ``weight`` is a column name or a function of the table, and is not normalised. The slope is the
    central difference over ± ``step``: by default a tenth of the dose's standard deviation, or for
    a dose on a grid, the nearest whole number of its gaps.

    >>> print(rl.AverageDerivative("price"))
    AverageDerivative: E[∂g(price, X) / ∂price]
    """

    treatment: Column
    weight: Column | Callable[[pd.DataFrame], Any] | None = None
    step: float | None = None

    def bind(self, data: pd.DataFrame) -> Self:
        doses = require_dose(self, data, self.treatment)
        step, gap = STEP_IN_STANDARD_DEVIATIONS * float(doses.std()), float(np.median(np.diff(np.unique(doses))))
        if self.step is not None:
            _require_number(step := self.step, "step")
        elif _on_a_grid(doses):
            step = gap * max(1, round(step / gap))
        if step <= 0:
            raise ValueError(f"step must be positive, not {step!r}.")
        if _on_a_grid(doses) and step < gap / 2:
            raise ValueError(
                f"The values of {self.treatment!r} lie {gap:g} apart, so the data show no slope over ± {step:.3g}. "
                f"Leave step out, or use AdditiveShift({self.treatment!r}, {gap:g})."
            )
        return replace(self, step=step)

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        assert self.step is not None, "bind fixes the step"
        doses, weight = _doses(data, self.treatment), np.ones(len(data))
        if callable(self.weight):
            weight = per_row(self.weight(data), data, "weight").astype(float)
        elif self.weight is not None:
            weight = numbers(complete_column(data, self.weight, "weight"), "weight")
        ends = {step: _snap(doses + step, doses) for step in (self.step, -self.step)}
        share = _outside(np.concatenate(list(ends.values())), doses)
        notes = [_past_the_doses(share, self.treatment, "AdditiveShift with bounds= stays inside it.")]
        notes *= share > NOTED_SHARE_OUTSIDE
        if _in_clumps(doses):
            notes.append(
                f"The values of {self.treatment!r} fall in clumps, between which the data show no slope. If the dose "
                "was set for groups, such as regions, pass them as cluster=, or the interval will be too narrow."
            )
        points = [Point(weight / (2 * step), {self.treatment: moved}) for step, moved in ends.items()]
        return Terms(points, notes=notes)

    @property
    def formula(self) -> str:
        weight = "" if self.weight is None else "weight · "
        step = "" if self.step is None else f", by a central difference over ± {self.step:.3g}"
        return f"E[{weight}∂g({self.treatment}, X) / ∂{self.treatment}]{step}"


@dataclass(frozen=True, repr=False)
class StochasticIntervention(Estimand):
    """The mean outcome when the treatment is drawn from a policy, E[∫ g(a, X) q(a | X) da].

    ``policy`` is a frozen scipy distribution, or maps the table to one with a parameter for each row.
    A discrete policy is summed exactly. A continuous one is averaged over ``nodes`` stratified draws
    for each row, and the standard error includes their noise.

    >>> from scipy.stats import bernoulli
    >>> print(StochasticIntervention("a", bernoulli(0.3)))
    StochasticIntervention: E[g(a, X)] with a drawn from bernoulli(0.3)
    """

    treatment: Column
    policy: Any
    nodes: int = 6

    _remedy = "Use a policy that stays closer to the observed doses."

    def _distribution(self, data: pd.DataFrame) -> Any:
        distribution = self.policy(data) if callable(self.policy) else self.policy
        if not hasattr(distribution, "dist"):
            raise TypeError("policy must be, or return, a frozen scipy distribution such as norm(0, 1).")
        per_row(distribution.support()[0], data, "policy (are its parameters valid?)")
        return distribution

    def bind(self, data: pd.DataFrame) -> Self:
        if not isinstance(nodes := whole(self.nodes), int | np.integer) or nodes < 1:
            raise ValueError(f"nodes must be a positive whole number, not {self.nodes!r}.")
        doses, policy = _doses(data, self.treatment), self._distribution(data)
        if hasattr(policy.dist, "pmf"):
            covered = sum(np.mean(policy.pmf(level)) for level in np.unique(doses))
            if not _on_a_grid(doses) or covered < 1 - NOTED_SHARE_OUTSIDE:
                draws = policy.ppf(np.linspace(0.001, 0.999, 200)[:, None])
                treatment_levels(data, self.treatment, np.unique(draws))
        elif _on_a_grid(doses):
            raise ValueError(
                f"{self.treatment!r} takes only certain values, so StochasticIntervention needs a discrete "
                "policy, such as scipy.stats.bernoulli or binom."
            )
        elif (share := self._share_outside(policy, doses)) > REFUSED_SHARE_OUTSIDE:
            raise ValueError(_past_the_doses(share, self.treatment, self._remedy))
        return self if nodes is self.nodes else replace(self, nodes=int(nodes))

    def _share_outside(self, policy: Any, doses: Array) -> float:
        return float(np.mean(policy.cdf(doses.min()) + policy.sf(doses.max())))

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        doses, policy = _doses(data, self.treatment), self._distribution(data)
        if hasattr(policy.dist, "pmf"):
            values = np.arange(np.min(policy.ppf(1e-9)), np.max(policy.isf(1e-9)) + 1)
            check_size(len(values) * len(data), 1)
            return Terms([Point(policy.pmf(value), {self.treatment: value}) for value in values])
        check_size(self.nodes * len(data), 1)
        # Each row draws its own nodes: a tree would learn the position of shared ones.
        quantiles = (np.arange(self.nodes)[:, None] + rng.random((self.nodes, len(data)))) / self.nodes
        share = self._share_outside(policy, doses)
        notes = [_past_the_doses(share, self.treatment, self._remedy)] * (share > NOTED_SHARE_OUTSIDE)
        points = [Point(1 / self.nodes, {self.treatment: draws}) for draws in policy.ppf(quantiles)]
        return Terms(points, notes=notes)

    @property
    def formula(self) -> str:
        policy = "policy(X)" if callable(self.policy) else describe(self.policy)
        return f"E[g({self.treatment}, X)] with {self.treatment} drawn from {policy}"
