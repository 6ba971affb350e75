"""What a result keeps of the fit that made it, to answer later questions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from rieszlib._types import TINY, Array, HoldsFunctions
from rieszlib.core.diagnostics import Diagnosis
from rieszlib.display import plots
from rieszlib.estimands import Estimand
from rieszlib.inference import arithmetic
from rieszlib.inference.balance import Comparison
from rieszlib.inference.estimate import Estimate
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.projection import project_scores
from rieszlib.inference.risks import Measure, relative_effect
from rieszlib.inference.sample import Sample
from rieszlib.inference.scores import WITH_STANDARD_ERROR, Scores
from rieszlib.inference.stage_fit import StageFit

WEAK_FIRST_STAGE = 10.0  # the usual rule of thumb for the F statistic


class Part(NamedTuple):
    """Where a result lies among those of its call."""

    label: Hashable
    attribute: str | None = None

    def of(self, results: Any) -> Any:
        return (getattr(results, self.attribute) if self.attribute else results)[self.label]

    @property
    def code(self) -> str:
        return f"{f'.{self.attribute}' if self.attribute else ''}[{self.label!r}]"


@dataclass(frozen=True, eq=False)
class Fit(HoldsFunctions):
    name: str
    title: str
    method: str
    facts: Sequence[str]  # on how it was made
    sample: Sample
    repeats: Sequence[Scores]
    stages: Sequence[StageFit]  # this and the next two are the first repeat's
    diagnosis: Diagnosis
    history: pd.DataFrame | None
    call: partial[Any]  # the user's, with every argument by name
    comparison: Comparison | None  # None, if the target sets no two groups side by side
    n_folds: int  # 0, if nothing was learned
    estimand: Estimand | None = None  # as bound to the table
    measure: Measure = Measure.DIFFERENCE  # how two arms' risks are compared, if the target has them
    part: Part | None = None  # if the call gives several results

    @property
    def design(self) -> str:
        """The name of its entry point."""
        return self.call.func.__name__

    @property
    def outcome_name(self) -> str:
        return str(self.call.keywords.get("outcome", self.call.keywords.get("event")))

    def plot_overlap(self, ax: Any) -> Any:
        if self.comparison is None or self.comparison.chance is None:
            return plots.concentration(self.diagnosis.values, ax)
        return plots.overlap(self.comparison.chances(), ax)

    def again(self, **changes: Any) -> Fit:
        """The same call, with some other arguments."""
        result = self.call(**changes)
        return (result if self.part is None else self.part.of(result))._fit

    @property
    def has_risks(self) -> bool:
        return (arms := self.repeats[0].arms) is not None and arms.are_risks

    @property
    def is_ratio(self) -> bool:
        return self.repeats[0].denominator is not None

    def target(self, notes: Sequence[str] = ()) -> Estimates:
        """The estimate on the whole sample."""
        (estimate,) = self._project(None)
        notes = [*notes, *estimate.notes, *self._caveats(estimate)]
        return Estimates([self.name], [replace(estimate, notes=notes)], self.sample)

    def projection(self, basis: Array, labels: Sequence[Hashable]) -> Estimates:
        """The target's regression on the columns of a basis."""
        return Estimates(labels, self._project(basis), self.sample)

    def by_method(self) -> Estimates:
        methods = list(self.repeats[0].by_method)
        return Estimates.joined([replace(self, method=method).target() for method in methods], methods)

    def risks(self) -> Estimates:
        """Each arm's, and then each measure that compares them."""
        if not self.has_risks:
            raise ValueError("Risks belong to an ATE, an ATT or a ratio, of a risk or of an outcome that is 0 or 1.")
        measures = [replace(self, measure=measure)._project(None)[0] for measure in Measure]
        labels = ["risk if treated", "risk if not", *map(str, Measure)]
        return Estimates(labels, [*self.arms(), *measures], self.sample)

    def arms(self, basis: Array | None = None) -> list[Estimate]:
        by_arm = zip(*((each.arms.treated, each.arms.control) for each in self.repeats if each.arms), strict=True)
        return [project_scores(repeats, self.method, self.sample.sampling, basis)[0] for repeats in by_arm]

    def _project(self, basis: Array | None) -> list[Estimate]:
        def project(repeats: Sequence[Scores]) -> list[Estimate]:
            return project_scores(repeats, self.method, self.sample.sampling, basis)

        if self.measure is not Measure.DIFFERENCE:
            if basis is not None and basis.shape[1] > 1:
                raise ValueError(f"A {self.measure} is not a mean, and has no linear summary. Use by(), or ATE.")
            treated, control = self.arms(basis)
            return [relative_effect(treated, control, self.measure)]
        if not self.is_ratio or (basis is not None and basis.shape[1] > 1):
            return project(self.repeats)
        # One ratio keeps its two parts, for Fieller's interval.
        (effect,) = project([scores.over(None) for scores in self.repeats])
        (first_stage,) = project([scores.denominator for scores in self.repeats if scores.denominator])
        if not first_stage.value:
            raise ZeroDivisionError(f"The first stage of {self.name} is zero, so the effect cannot be divided by it.")
        return [replace(arithmetic.divide(effect, first_stage), null=0.0)]

    def _caveats(self, estimate: Estimate) -> list[str]:
        if self.method not in WITH_STANDARD_ERROR:
            return [f"The {self.method} estimator has no valid standard error. Use one-step or tmle for an interval."]
        if estimate.ratio is None or len(self.stages) > 1:  # then the denominator is a share, not an effect
            return []
        first_stage = estimate.ratio.denominator
        strength = first_stage.value**2 / max(first_stage.variance, TINY)
        if strength < WEAK_FIRST_STAGE:
            return [
                f"The instrument is weak (F = {strength:.1f}). The interval allows for that, and may be "
                "unbounded; the standard error does not."
            ]
        return []
