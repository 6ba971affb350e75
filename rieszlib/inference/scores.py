"""The per-row vectors from which all inference follows."""

from dataclasses import dataclass, replace

from rieszlib._types import Array
from rieszlib.inference.events import Events

WITH_STANDARD_ERROR = ("one-step", "tmle")


@dataclass(frozen=True)
class Scores:
    """One split's scores. For each method, θ = E[numerator] / E[share], or the ratio to a ``denominator``'s θ."""

    numerators: dict[str, Array]
    share: Array
    alpha: Array  # zero where the outcome is missing
    m_alpha: Array
    residual: Array
    unseen: Array  # error that the residuals cannot show: it adds to the influence values, not to the estimate
    events: Events | None = None
    denominator: Scores | None = None

    def over(self, denominator: Scores | None) -> Scores:
        return replace(self, denominator=denominator)

    def divisor(self, method: str) -> Array:
        return self.denominator.numerators[method] if self.denominator else self.share

    def errors(self, method: str, fitted: Array) -> tuple[Array, Array]:
        """At a fitted θ: each row's part of the estimating equation, and the residual that α multiplies there."""
        errors = self.numerators[method] + self.unseen - fitted * self.divisor(method)
        if self.denominator is None:
            return errors, self.residual
        return errors - fitted * self.denominator.unseen, self.residual - fitted * self.denominator.residual
