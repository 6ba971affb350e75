"""The accounts of `dml` and `structural`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Column, TooFewCovariates
from rieszlib.core.losses import SquaredLoss
from rieszlib.data.table import is_discrete
from rieszlib.estimands import LATE
from rieszlib.inference.fit import Fit
from rieszlib.inference.risks import Measure
from rieszlib.learners.linear.learner import RieszLinear
from rieszlib.report.accounts.base import Account, Assumption, Exhibit
from rieszlib.report.wording import MEANS, change_words, joined, quoted


class OneTreatment(Account):
    @property
    def treatment(self) -> Column:
        return getattr(self.fit.estimand, "treatment", None) or joined(self.fit.sample.treatments or ["a target"])

    @property
    def is_mean(self) -> bool:
        return isinstance(self.fit.estimand, MEANS)

    @property
    def is_effect(self) -> bool:
        return not self.is_mean and self.fit.estimand is not None and change_words(self.fit.estimand) is not None

    @property
    def observed_mean(self) -> float:
        sample = self.fit.sample
        y = self.outcome.to_numpy()[sample.kept]
        return float(np.average(y[~np.isnan(y)], weights=sample.sampling.weights[~np.isnan(y)]))

    @property
    def question(self) -> str:
        assert self.fit.estimand
        where = ", in the target population" if self.arguments.get("population") is not None else ""
        if (change := change_words(self.fit.estimand, self.typed_policy)) is None:
            return f"{self.fit.estimand.formula}, where g is the regression of {self.measured}{where}"
        if self.is_mean:
            return f"{'' if self.measured.startswith('the ') else 'the mean of '}{self.measured} with {change}{where}"
        if self.fit.measure is not Measure.DIFFERENCE:
            return f"the {self.fit.measure} for {self.measured}, of {change}{where}"
        return f"the average effect on {self.measured} of {change}{where}"

    def assumptions(self) -> list[Assumption]:
        estimand = self.fit.estimand
        chosen = quoted(estimand.instrument if isinstance(estimand, LATE) else self.treatment)
        settled = " None of those is affected by it." if self.covariates else ""
        found = [
            Assumption(
                "No unmeasured confounding", f"{self.alike}, {chosen} is as good as randomly assigned.{settled}"
            ),
            Assumption("Overlap", f"The values of {chosen} that the question asks about occur in every kind of row."),
            Assumption(
                "One treatment, and no spillover",
                "Each value of the treatment means the same thing for everyone, and one row's treatment does not "
                "change another's outcome.",
            ),
        ]
        if isinstance(estimand, LATE):
            text = f"{chosen} affects the outcome only through the treatment, and leads no one away from it."
            found.append(Assumption("A valid instrument", text))
        if self.arguments.get("population") is not None:
            text = f"{self.alike}, the outcome would respond in the target population as it does in the study."
            found.append(Assumption("A study that carries over", text))
        elif self._missing_outcomes:
            text = (
                "Given the treatment and the covariates, whether the outcome is missing says nothing about its value."
            )
            found.append(Assumption("Missing at random", text))
        return found

    @property
    def _missing_outcomes(self) -> int:
        return int(self.outcome[self.fit.sample.kept].isna().sum()) if "outcome" in self.arguments else 0

    def method(self) -> list[str]:
        if self.arguments.get("population") is not None:
            return [
                "The estimate was carried to the target population by the odds of being in it, given the covariates."
            ]
        if self._missing_outcomes:
            return [f"Missing outcomes ({self._missing_outcomes:,}) were adjusted for as missing at random."]
        return []

    def exhibits(self, result: Any) -> list[Exhibit]:
        if not self.fit.has_risks:
            return []
        text = "The first two lines are the adjusted risks, as shares of 1, and the others compare them."
        if not (e_values := result.e_value()).hasnans:
            text += (
                " The E-value is {:.2f}: to explain the risk ratio away, a confounder would need at least that risk "
                "ratio with both the treatment and the outcome. For the interval it is {:.2f}."
            ).format(*e_values)
        return [Exhibit("Each arm's risk", text, result.risks())]

    def arms(self) -> pd.DataFrame | None:
        if self.treatment not in self.data or not is_discrete(treatment := self.data[self.treatment]):
            return None
        return self.outcome.groupby(treatment, observed=True).agg(["size", "count", "mean"])

    def unadjusted(self) -> Fit | None:
        """A difference in means, or for a dose a straight line."""
        from sklearn.preprocessing import FunctionTransformer  # slow to import

        line = RieszLinear(features=FunctionTransformer(), loss=SquaredLoss(), strength=0)
        simplest = {"riesz": line, "regression": line, "joint": None, "folds": 1, "double": False, "repeats": 1}
        return self.fit.again(covariates=TooFewCovariates(), method="one-step", **simplest)

    def for_sensitivity(self) -> Fit | None:
        """For the LATE it is the instrument's effect that is questioned, and for a ratio of risks their difference."""
        if isinstance(self.fit.estimand, LATE):
            return self.fit.again(estimand=self.fit.estimand.of_instrument)
        linear = super().for_sensitivity()
        return linear and replace(linear, measure=Measure.DIFFERENCE)


class Structural(OneTreatment):
    @property
    def treatment(self) -> Column:
        return self.arguments["treatment"]

    @property
    def question(self) -> str:
        family, target = self.fit.title.removeprefix("Structural model, ").split(": ", 1)
        return f"{target}, in a structural model of the {family}"

    def assumptions(self) -> list[Assumption]:
        text = "Given the covariates, the outcome depends on the treatment as the family says."
        return [*super().assumptions(), Assumption("The right model", text)]

    def method(self) -> list[str]:
        network = "The model's parameters were learned as functions of the covariates by a neural network"
        return [f"{network} (Farrell, Liang and Misra 2021).", *super().method()]

    def unadjusted(self) -> Fit | None:
        return None
