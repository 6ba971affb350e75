"""The per-row vectors from which all inference follows."""

from dataclasses import dataclass, replace

from rieszlib._types import Array


@dataclass(frozen=True)
class Scores:
    """One split's scores. For each method, θ = E[numerator] / E[share]."""

    numerators: dict[str, Array]
    shares: dict[str, Array]
    alpha: Array  # zero where the outcome is missing
    m_alpha: Array
    residual: Array
    unseen: Array  # error that the residuals cannot show: it adds to the influence values, not to the estimate
    unseen_in_share: Array | float = 0.0
    is_ratio: bool = False

    def errors(self, method: str, fitted: Array | float) -> Array:
        """Each row's part of the estimating equation, at a fitted θ."""
        return self.numerators[method] + self.unseen - fitted * (self.shares[method] + self.unseen_in_share)

    def over(self, denominator: Scores) -> Scores:
        """The ratio of two effects: the second one's score takes the place of the share."""
        return replace(self, shares=denominator.numerators, unseen_in_share=denominator.unseen, is_ratio=True)
