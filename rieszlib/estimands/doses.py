"""Estimands that move a dose: shifts and random policies."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.doses import nearest, on_a_grid
from rieszlib.data.encoding import check_size
from rieszlib.data.table import complete_column, is_numeric, numbers, per_row
from rieszlib.estimands.base import Estimand, Point, Terms, describe
from rieszlib.estimands.landing import require_support_for_masses, spread_masses
from rieszlib.estimands.levels import treatment_levels
from rieszlib.settings import whole

NOTED_SHARE_OUTSIDE = 0.02  # of the new doses, outside the observed range: more than the tails account for
REFUSED_SHARE_OUTSIDE = 0.5  # past it, the answer would be mostly extrapolation
ROUNDING_ERROR = 1e-6  # standard deviations: a new dose this near to an observed one is that dose
NEGLIGIBLE_CHANCE = 1e-9  # where the sum over a discrete policy ends


def doses_in(data: pd.DataFrame, treatment: Column) -> Array:
    return numbers(complete_column(data, treatment, "treatment"), "treatment")


def require_dose(estimand: Estimand, data: pd.DataFrame, treatment: Column) -> Array:
    values = complete_column(data, treatment, "treatment")
    if not is_numeric(values) or values.nunique() <= 2:
        kind = f"has only {values.nunique()} values" if is_numeric(values) else "is not numeric"
        raise ValueError(
            f"{type(estimand).__name__} needs a numeric dose, but {treatment!r} {kind}. "
            "To compare its levels, use ATE, ATT or TSM."
        )
    return doses_in(data, treatment)


def snap(moved: Array, doses: Array) -> Array:
    """Undo rounding, so that 0.1 + 0.2 is the observed dose 0.3."""
    distinct = np.unique(doses)
    closest = distinct[nearest(moved, distinct)]
    return np.where(np.abs(closest - moved) < ROUNDING_ERROR * doses.std(), closest, moved)


def outside(moved: Array, doses: Array) -> float:
    return float(np.mean((moved < doses.min()) | (moved > doses.max())))


def _past_the_doses(share: float, treatment: Column, remedy: str) -> str:
    return f"{share:.0%} of the new doses lie outside the observed range of {treatment!r}. {remedy}"


def _notes_on_range(share: float, treatment: Column, remedy: str) -> list[str]:
    return [_past_the_doses(share, treatment, remedy)] if share > NOTED_SHARE_OUTSIDE else []


def require_number(value: Any, name: str) -> None:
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
        return snap(doses + self.delta, doses)

    def _share_outside(self, doses: Array) -> float:
        return outside(self._moved(doses)[self._averaged_over(doses)], doses)

    def bind(self, data: pd.DataFrame) -> Self:
        require_number(self.delta, "delta")
        doses = require_dose(self, data, self.treatment)
        moved = self._moved(doses)
        if not np.any((moved != doses) & self._averaged_over(doses)):
            raise ValueError(f"{self!r} moves nobody: {self.treatment!r} runs {doses.min():g} to {doses.max():g}.")
        if (share := self._share_outside(doses)) > REFUSED_SHARE_OUTSIDE:
            raise ValueError(_past_the_doses(share, self.treatment, self._remedy))
        if on_a_grid(doses) and not np.isin(moved[moved != doses], doses).any():
            raise ValueError(
                f"A shift of {self.delta:g} gives doses of {self.treatment!r} that never occur. Use "
                "AdditiveShift by a whole step between its values, or ATE between two of them."
            )
        require_support_for_masses([Point(self._averaged_over(doses), {self.treatment: moved})], data)
        return self

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        doses = doses_in(data, self.treatment)
        rows = self._averaged_over(doses)
        share = self._share_outside(doses) if rows.any() else 0.0
        notes = _notes_on_range(share, self.treatment, self._remedy)
        moved = spread_masses([Point(1, {self.treatment: self._moved(doses)})], data, rng)
        return Terms([*moved, Point(-1, {})], share=rows, notes=notes)

    @property
    def _contrast(self) -> str:
        sign = "−" if self.delta < 0 else "+"
        return f"g({self.treatment} {sign} {abs(self.delta):g}, X) − g({self.treatment}, X)"


@dataclass(frozen=True, repr=False)
class AdditiveShift(_Shift):
    """The effect of adding ``delta`` to every dose, E[g(A + δ, X) − g(A, X)].

    A unit that would leave ``bounds``, a pair (lower, upper) in which either may be None, keeps its dose. Where
    many units have one value of a continuous dose, such as zero, g at their new dose is its mean over a narrow window.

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
        require_number(self.threshold, "threshold")
        return doses < self.threshold

    @property
    def formula(self) -> str:
        return f"E[{self._contrast} | {self.treatment} < {self.threshold:g}]"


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
        distribution = self.policy(data.copy(deep=False)) if callable(self.policy) else self.policy
        if not hasattr(distribution, "dist"):
            raise TypeError("policy must be, or return, a frozen scipy distribution such as norm(0, 1).")
        per_row(distribution.support()[0], data, "policy (are its parameters valid?)")
        return distribution

    def bind(self, data: pd.DataFrame) -> Self:
        if not isinstance(nodes := whole(self.nodes), int | np.integer) or nodes < 1:
            raise ValueError(f"nodes must be a positive whole number, not {self.nodes!r}.")
        doses, policy = doses_in(data, self.treatment), self._distribution(data)
        if hasattr(policy.dist, "pmf"):
            covered = sum(np.mean(policy.pmf(level)) for level in np.unique(doses))
            if not on_a_grid(doses) or covered < 1 - NOTED_SHARE_OUTSIDE:
                draws = policy.ppf(np.linspace(0.001, 0.999, 200)[:, None])
                treatment_levels(data, self.treatment, np.unique(draws))
        elif on_a_grid(doses):
            raise ValueError(
                f"{self.treatment!r} takes only certain values, so StochasticIntervention needs a discrete "
                "policy, such as scipy.stats.bernoulli or binom."
            )
        elif (share := self._share_outside(policy, doses)) > REFUSED_SHARE_OUTSIDE:
            raise ValueError(_past_the_doses(share, self.treatment, self._remedy))
        return self if nodes is self.nodes else replace(self, nodes=int(nodes))

    def rules(self, data: pd.DataFrame) -> dict[str, Any]:
        probabilities = np.random.default_rng(0).uniform(0.01, 0.99, len(data))
        return {"policy": self._distribution(data).ppf(probabilities)} if callable(self.policy) else {}

    def _share_outside(self, policy: Any, doses: Array) -> float:
        return float(np.mean(policy.cdf(doses.min()) + policy.sf(doses.max())))

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        doses, policy = doses_in(data, self.treatment), self._distribution(data)
        if hasattr(policy.dist, "pmf"):
            values = np.arange(np.min(policy.ppf(NEGLIGIBLE_CHANCE)), np.max(policy.isf(NEGLIGIBLE_CHANCE)) + 1)
            check_size(len(values) * len(data), 1)
            return Terms([Point(policy.pmf(value), {self.treatment: value}) for value in values])
        check_size(self.nodes * len(data), 1)
        # Each row draws its own nodes: a tree would learn the position of shared ones.
        quantiles = (np.arange(self.nodes)[:, None] + rng.random((self.nodes, len(data)))) / self.nodes
        share = self._share_outside(policy, doses)
        notes = _notes_on_range(share, self.treatment, self._remedy)
        points = [Point(1 / self.nodes, {self.treatment: draws}) for draws in policy.ppf(quantiles)]
        return Terms(points, notes=notes)

    @property
    def formula(self) -> str:
        policy = "policy(X)" if callable(self.policy) else describe(self.policy)
        return f"E[g({self.treatment}, X)] with {self.treatment} drawn from {policy}"
