"""What one split into folds leaves for inference: a few values for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rieszlib._types import Array
from rieszlib.core.score import Correction
from rieszlib.inference.events import Events

WITH_STANDARD_ERROR = ("one-step", "tmle")


@dataclass(frozen=True, eq=False)
class Scores:
    """For each estimator, θ = E[score] / E[share]; or with a ``denominator``, the ratio to that one's θ."""

    by_method: dict[str, Array]
    share: Array  # α₀
    corrections: Sequence[Correction]  # of the one-step estimator: one a stage
    m_alpha: Array  # α₀·m(α), at the first stage
    added_error: Array  # what the residuals cannot show: it enters the influence function, and not the estimate
    events: Events | None = None
    denominator: Scores | None = None

    @property
    def outcome_weights(self) -> Array:
        """What multiplies each unit's outcome: the last clever covariate."""
        return self.corrections[-1].clever_covariate

    def over(self, denominator: Scores | None) -> Scores:
        return replace(self, denominator=denominator)

    def divisor(self, method: str) -> Array:
        return self.denominator.by_method[method] if self.denominator else self.share

    def estimating_function(self, method: str, theta: Array) -> Array:
        """Each unit's score less its fitted θ."""
        errors = self.by_method[method] + self.added_error - theta * self.divisor(method)
        return errors - theta * self.denominator.added_error if self.denominator else errors

    def corrections_at(self, theta: Array) -> Sequence[Correction]:
        """Those in the estimating function. A ratio's two parts share their clever covariates."""
        if self.denominator is None:
            return self.corrections
        return [
            Correction(top.clever_covariate, top.residual - theta * bottom.residual)
            for top, bottom in zip(self.corrections, self.denominator.corrections, strict=True)
        ]
