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
    unseen: Array  # noise that thin overlap hides: it adds to the influence values, not to the estimate
    is_ratio: bool = False

    def over(self, denominator: "Scores") -> "Scores":
        """The ratio of two effects: the second one's score takes the place of the share."""
        return replace(self, shares=denominator.numerators, is_ratio=True)
