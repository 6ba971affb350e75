"""Estimands that set a treatment to one of its levels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.table import (
    MIN_ROWS_A_LEVEL,
    complete_column,
    is_discrete,
    is_numeric,
    is_ordered,
    levels,
    listing,
    row_values,
    show,
)
from rieszlib.estimands.base import Estimand, Point, Terms


def treatment_levels(data: pd.DataFrame, treatment: Column, wanted: Iterable[Any] = ()) -> list[Any]:
    """The levels of a discrete treatment, which must include the ``wanted`` ones."""
    values = complete_column(data, treatment, "treatment")
    wanted, counts = list(wanted), values.value_counts().to_dict()
    if not is_discrete(values) and not (wanted and all(counts.get(level, 0) >= MIN_ROWS_A_LEVEL for level in wanted)):
        raise ValueError(
            f"The treatment {treatment!r} is continuous ({len(counts):,} values), so a level can be asked about only "
            f"if it is named and at least {MIN_ROWS_A_LEVEL} rows have it. Use AdditiveShift, AverageDerivative or "
            "StochasticIntervention, or if the values are codes, convert them with .astype('category')."
        )
    found = levels(values)
    if len(found) < 2:
        raise ValueError(f"The treatment {treatment!r} is {show(found[0])} in every row. It must vary.")
    if absent := [level for level in wanted if level not in found]:
        raise ValueError(f"{treatment!r} is never {listing(absent)}. Its levels are {listing(found)}.")
    return found


@dataclass(frozen=True, repr=False)
class ATE(Estimand, reads_only_treatment=True):
    """The average treatment effect, E[g(treated, X) − g(control, X)].

    Of two ordered levels, the larger is the treated one. Text needs ``treated``, and more than two
    levels need ``treated`` and ``control``.

    >>> print(ATE("dose", treated="high", control="none"))
    ATE: E[g(dose='high', X) − g(dose='none', X)]
    """

    treatment: Column
    treated: Any = None
    control: Any = None

    def bind(self, data: pd.DataFrame) -> Self:
        named = [level for level in (self.treated, self.control) if level is not None]
        found = treatment_levels(data, self.treatment, named)
        others = [level for level in found if level not in named]
        if len(named) == 2 and self.treated == self.control:
            raise ValueError(f"treated and control are both {show(self.treated)}. Name two different levels.")
        if len(named) < 2 and (len(found) > 2 or not (named or is_ordered(data[self.treatment]))):
            ask = "treated= and control=" if len(found) > 2 else "treated="
            raise ValueError(f"{self.treatment!r} has the levels {listing(found)}. Choose with {ask}.")
        treated = others.pop() if self.treated is None else self.treated
        return replace(self, treated=treated, control=others.pop() if self.control is None else self.control)

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        return Terms([Point(1, {self.treatment: self.treated}), Point(-1, {self.treatment: self.control})])

    def _at(self, role: str) -> str:
        level = getattr(self, role)
        return f"{self.treatment}={role if level is None else show(level)}"

    @property
    def formula(self) -> str:
        return f"E[g({self._at('treated')}, X) − g({self._at('control')}, X)]"


@dataclass(frozen=True, repr=False)
class ATT(ATE, reads_only_treatment=True):
    """The effect on the treated, E[g(treated, X) − g(control, X) | A = treated]. Levels are as in `ATE`.

    >>> print(rl.ATT("a", 1, 0))
    ATT: E[g(a=1, X) − g(a=0, X) | a=1]
    """

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        return replace(super().terms(data, rng), share=data[self.treatment].to_numpy() == self.treated)

    @property
    def formula(self) -> str:
        return f"{super().formula[:-1]} | {self._at('treated')}]"


@dataclass(frozen=True, repr=False)
class TSM(Estimand, reads_only_treatment=True):
    """The treatment-specific mean, E[g(level, X)]: the mean outcome had everyone received ``level``.

    >>> print(rl.TSM("arm", "drug"))
    TSM: E[g(arm='drug', X)]
    """

    treatment: Column
    level: Any

    def bind(self, data: pd.DataFrame) -> Self:
        treatment_levels(data, self.treatment, [self.level])
        return self

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        return Terms([Point(1, {self.treatment: self.level})])

    @property
    def formula(self) -> str:
        return f"E[g({self.treatment}={show(self.level)}, X)]"


@dataclass(frozen=True, repr=False)
class PolicyValue(Estimand):
    """The mean outcome under a rule, E[g(policy(X), X)]. ``policy`` maps the table to a level for each row.

    >>> print(PolicyValue("a", lambda d: d.age > 50))
    PolicyValue: E[g(a=policy(X), X)]
    """

    treatment: Column
    policy: Callable[[pd.DataFrame], Any]

    def bind(self, data: pd.DataFrame) -> Self:
        if not callable(self.policy):
            raise TypeError("policy must be a function of the table. For one level in every row, use TSM.")
        treatment_levels(data, self.treatment, pd.unique(row_values(self.policy, data, "policy")))
        return self

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        return Terms([Point(1, {self.treatment: row_values(self.policy, data, "policy")})])

    def rules(self, data: pd.DataFrame) -> dict[str, Any]:
        return {"policy": row_values(self.policy, data, "policy")}

    @property
    def formula(self) -> str:
        return f"E[g({self.treatment}=policy(X), X)]"


@dataclass(frozen=True, repr=False)
class LATE(Estimand):
    """The effect on compliers: the instrument's ATE on the outcome over its ATE on the treatment.

    With a treatment of many values, it is the average causal response to one more unit, among those whom the instrument
    moves. An instrument of several levels is compared between ``high`` and ``low``: by default its ends, which move the
    most. The interval is Anderson and Rubin's. The ratio is not linear in g, so only `dml` takes it.

    >>> print(rl.LATE("enrolled", instrument="offered"))
    LATE: ATE of offered on the outcome / ATE of offered on enrolled
    """

    treatment: Column
    instrument: Column
    high: Any = None
    low: Any = None

    def bind(self, data: pd.DataFrame) -> Self:
        if self.treatment == self.instrument:
            raise ValueError(f"{self.treatment!r} cannot be its own instrument. Use ATE.")
        taken, offered = (complete_column(data, getattr(self, role), role) for role in ("treatment", "instrument"))
        if taken.nunique() < 2 or not is_ordered(taken):
            raise ValueError(
                f"LATE needs a treatment with ordered levels, such as 0 and 1, but {self.treatment!r} has "
                f"{listing(levels(taken))}. Recode it."
            )
        if self.high is None and self.low is None:
            if not is_discrete(offered):
                raise ValueError(f"The instrument {self.instrument!r} is continuous. Use partially_linear.")
            if not is_ordered(offered):
                raise ValueError(
                    f"{self.instrument!r} has the levels {listing(levels(offered))}. Choose with high= and low=."
                )
        found = treatment_levels(data, self.instrument, [each for each in (self.high, self.low) if each is not None])
        high = next(each for each in reversed(found) if each != self.low) if self.high is None else self.high
        low = next(each for each in found if each != high) if self.low is None else self.low
        return self if len(found) == 2 and self.high is self.low is None else replace(self, high=high, low=low)

    @property
    def of_instrument(self) -> ATE:
        return ATE(self.instrument, self.high, self.low)

    def amounts_taken(self, data: pd.DataFrame) -> Array:
        """Two levels are 0 and 1, and ordered labels count their steps."""
        taken = data[self.treatment]
        if is_numeric(taken) and taken.nunique() > 2:
            return taken.to_numpy(float)
        return pd.Index(levels(taken)).get_indexer(taken).astype(float)

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        raise ValueError(
            "LATE is a ratio of two effects and has no representer of its own. Pass it to dml, or give the "
            f"learner ATE({self.instrument!r}), whose representer serves both."
        )

    @property
    def formula(self) -> str:
        between = "" if self.high is None else f", from {show(self.low)} to {show(self.high)}"
        return f"ATE of {self.instrument} on the outcome / ATE of {self.instrument} on {self.treatment}{between}"


@dataclass(frozen=True, repr=False)
class RiskRatio(Estimand):
    """The risk of an outcome of 0 and 1 had everyone been treated, over that had no one been. Levels are as in `ATE`.

    Its interval and test are made on the log scale. The ratio is not linear in g, so only `dml` takes it.

    >>> print(rl.RiskRatio("a", 1, 0))
    RiskRatio: E[g(a=1, X)] / E[g(a=0, X)]
    """

    treatment: Column
    treated: Any = None
    control: Any = None

    @property
    def difference(self) -> ATE:
        return ATE(self.treatment, self.treated, self.control)

    def bind(self, data: pd.DataFrame) -> Self:
        bound = self.difference.bind(data)
        return replace(self, treated=bound.treated, control=bound.control)

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        raise ValueError(
            f"{type(self).__name__} is a ratio and has no representer of its own. Pass it to dml, or give the learner "
            f"ATE({self.treatment!r}), whose representer serves both arms."
        )

    def _risk(self, role: str) -> str:
        return f"E[g({self.difference._at(role)}, X)]"

    @property
    def formula(self) -> str:
        return f"{self._risk('treated')} / {self._risk('control')}"


@dataclass(frozen=True, repr=False)
class OddsRatio(RiskRatio):
    """The ratio of the odds of those two risks.

    It is the marginal odds ratio. A logistic regression gives a conditional one, which is further from 1 even with no
    confounding.

    >>> print(rl.OddsRatio("a", 1, 0))
    OddsRatio: odds(E[g(a=1, X)]) / odds(E[g(a=0, X)])
    """

    @property
    def formula(self) -> str:
        return f"odds({self._risk('treated')}) / odds({self._risk('control')})"
