"""What every design's account has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rieszlib._types import Column, TooFewCovariates
from rieszlib.data.table import levels, numbers
from rieszlib.inference.fit import Fit
from rieszlib.report.wording import joined, level_words, quoted


class Exhibit(NamedTuple):
    """A section of the report."""

    title: str
    text: str
    table: pd.DataFrame | None = None  # of estimates
    draw: Callable[[Any], Any] | None = None  # on the axes that it is given


class Assumption(NamedTuple):
    name: str
    text: str


@dataclass(frozen=True)
class Account(ABC):
    fit: Fit
    typed_policy: str = ""

    @property
    def arguments(self) -> dict[str, Any]:
        return self.fit.call.keywords

    @property
    def data(self) -> pd.DataFrame:
        return self.arguments["data"]

    @property
    def covariates(self) -> list[Column]:
        return list(self.fit.sample.covariates)

    @property
    def treatment(self) -> Column:
        return self.arguments["treatment"]

    @property
    def heading(self) -> str:
        return f"{self.treatment} and {self.fit.outcome_name}"

    @cached_property
    def outcome(self) -> pd.Series:
        return pd.Series(numbers(self.data[self.arguments["outcome"]], "outcome"), self.data.index)

    @property
    def is_chance(self) -> bool:
        """Whether the estimate is a chance or a difference of chances, to be given in per cent."""
        return set(self.outcome.dropna().unique()) == {0, 1}

    @property
    def measured(self) -> str:
        """The outcome, to follow "the effect on"."""
        name = self.arguments["outcome"]
        if not self.is_chance:
            return quoted(name)
        return f"the chance that {quoted(name)} is {level_words(levels(self.data[name])[-1])}"

    @property
    def is_mean(self) -> bool:
        """Whether it is the outcome's mean under some policy."""
        return False

    @property
    def is_effect(self) -> bool:
        """A user's own target may be neither."""
        return not self.is_mean

    @property
    def observed_mean(self) -> float:
        """What a mean is set against. NaN, if nothing."""
        return np.nan

    @property
    @abstractmethod
    def question(self) -> str:
        """The target, to follow "What is" and "We estimated"."""

    @abstractmethod
    def assumptions(self) -> list[Assumption]:
        """Apart from independence."""

    @property
    def weights_shown(self) -> str:
        """A sentence, if the report shows only some of the weights."""
        return ""

    def method(self) -> list[str]:
        """Sentences on what is particular to this design."""
        return []

    def exhibits(self, result: Any) -> list[Exhibit]:
        """From the public methods of this design's own result."""
        return []

    def arms(self) -> pd.DataFrame | None:
        """For each level of the treatment: its rows, those with an outcome, and their mean."""
        return None

    def unadjusted(self) -> Fit | None:
        """The same estimand with no covariates."""
        return self.fit.again(covariates=TooFewCovariates(), repeats=1) if self.covariates else None

    def for_sensitivity(self) -> Fit | None:
        """The linear target whose bias is bounded."""
        return self.fit if self.fit.repeats[0].squares and not self.fit.is_ratio else None

    @property
    def alike(self) -> str:
        return f"Among those who are alike in {joined(self.covariates)}" if self.covariates else "With no adjustment"
