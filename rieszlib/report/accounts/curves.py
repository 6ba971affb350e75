"""The accounts of `dose_response`, `arm_means` and `partially_linear`."""

from collections.abc import Mapping
from typing import Any

from rieszlib._types import Column
from rieszlib.inference.fit import Fit
from rieszlib.report.accounts.base import Account, Assumption, Exhibit
from rieszlib.report.accounts.one_treatment import OneTreatment
from rieszlib.report.code import Script
from rieszlib.report.wording import quoted


class Titled(OneTreatment):
    """Of a design whose title is its question."""

    @property
    def treatment(self) -> Column:
        return self.arguments["treatment"]

    @property
    def question(self) -> str:
        return self.fit.title[0].lower() + self.fit.title[1:]

    @property
    def is_chance(self) -> bool:
        return False

    def unadjusted(self) -> Fit | None:
        return Account.unadjusted(self)


class Curve(Titled):
    def method(self) -> list[str]:
        return [
            "The curve is the regression of a doubly robust pseudo-outcome on the dose (Kennedy et al. 2017), by a "
            "local parabola, at about a third of the bandwidth that predicted best.",
            *super().method(),
        ]

    def exhibits(self, result: Any) -> list[Exhibit]:
        if not isinstance(result, Mapping):
            return []
        table = result.tidy().rename(index="{:.4g}".format)  # type: ignore[attr-defined]
        return [Exhibit("At each dose", "The band holds the whole curve at once.", table, result.plot)]  # type: ignore[attr-defined]


class SeveralArms(OneTreatment):
    def exhibits(self, result: Any) -> list[Exhibit]:
        if not isinstance(result, Mapping):
            return super().exhibits(result)
        return [Exhibit("Every arm", "The last interval holds all the lines at once.", result.tidy(), result.plot)]  # type: ignore[attr-defined]

    def unadjusted(self) -> Fit | None:
        return Account.unadjusted(self)


class PartiallyLinear(Titled):
    def assumptions(self) -> list[Assumption]:
        instrument = self.arguments["instrument"]
        chosen = quoted(self.treatment if instrument is None else instrument)
        found = [
            Assumption("No unmeasured confounding", f"{self.alike}, {chosen} is as good as randomly assigned."),
            Assumption("Overlap", f"The covariates leave some of the variation in {chosen} unexplained."),
            Assumption("One slope", "The effect is the same for all. If it is not, the answer is a weighted mean."),
        ]
        if instrument is not None:
            found.append(Assumption("A valid instrument", f"{chosen} affects the outcome only through the treatment."))
        return found

    def method(self) -> list[str]:
        given = [self.arguments[name] for name in ("regression", "treatment_regression")]
        learners = dict.fromkeys(Script().source(each, type(each).__name__) for each in given if each is not None)
        by = " and ".join([*(["a stack of flexible learners"] if given[0] is None else []), *learners])
        return [f"The covariates were partialled out (Robinson 1988), by regressions that were learned by {by}."]

    def for_sensitivity(self) -> Fit | None:
        return Account.for_sensitivity(self)
