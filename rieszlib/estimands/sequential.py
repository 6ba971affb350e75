"""A user's own nested functional."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Column, HoldsFunctions
from rieszlib.estimands.base import Estimand, Terms


@dataclass(frozen=True)
class Stage(HoldsFunctions):
    """One step of a `Sequential`: a regression g, and a functional ``m`` of it as in `Functional`.

    g regresses the next stage's m, or at the last stage the outcome, on the covariates and the columns ``on``.
    ``among`` may pick the rows that it is fitted on, as a function of the table.
    """

    m: Callable[[Callable[[pd.DataFrame], pd.Series], pd.DataFrame], Any]
    on: Column | Sequence[Column] = ()
    among: Callable[[pd.DataFrame], Any] | None = None


@dataclass(frozen=True, repr=False)
class Sequential(Estimand):
    """A target of nested regressions, E[m₁(g₁)], where each gₜ regresses the next stage's m.

    The stages are in the order of time. This is the front-door formula for E[Y(1)], where ``m`` carries all of the
    effect of ``a``: the treated keep their outcomes, and the others get the mediator of the treated.

    >>> front_door = rl.Sequential([
    ...     rl.Stage(lambda g, d: d.a * d.y + (1 - d.a) * g(d.assign(a=1)), on="a"),
    ...     rl.Stage(lambda g, d: g(d.assign(a=0)), on=["a", "m"]),
    ... ])
    >>> print(front_door)
    Sequential: E[m₁(g₁)] over 2 stages
    """

    stages: Sequence[Stage]

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        raise ValueError("Sequential has a representer for each stage, and none of its own. Pass it to dml.")

    @property
    def formula(self) -> str:
        return f"E[m₁(g₁)] over {len(self.stages)} stages"
