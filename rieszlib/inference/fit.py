"""What a result keeps of the fit that made it, to answer later questions."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rieszlib._types import TINY, Array
from rieszlib.core.diagnostics import Diagnosis
from rieszlib.inference import arithmetic
from rieszlib.inference.estimate import Estimate
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.projection import project_scores
from rieszlib.inference.sample import Sample
from rieszlib.inference.scores import WITH_STANDARD_ERROR, Scores
from rieszlib.inference.stage_fit import StageFit

WEAK_FIRST_STAGE = 10.0  # the usual rule of thumb for the F statistic


@dataclass(frozen=True, eq=False)
class Fit:
    name: str
    title: str
    method: str
    facts: Sequence[str]  # on how it was made
    sample: Sample
    repeats: Sequence[Scores]
    stages: Sequence[StageFit]  # this and the next two are the first repeat's
    diagnosis: Diagnosis
    history: pd.DataFrame | None
    refit: Callable[..., Any]  # the user's call, to make again with other arguments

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

    def _project(self, basis: Array | None) -> list[Estimate]:
        def project(repeats: Sequence[Scores]) -> list[Estimate]:
            return project_scores(repeats, self.method, self.sample.sampling, basis)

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
