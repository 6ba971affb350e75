"""What one split into folds leaves for inference: a few values for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rieszlib._types import Array
from rieszlib.core.score import Correction
from rieszlib.inference.events import Events

WITH_STANDARD_ERROR = ("one-step", "tmle")


@dataclass(frozen=True, eq=False)
class Squares:
    """For each unit, what bounds the bias from an omitted confounder. Over several terms of a score, they add up."""

    residual: Array  # R·(Y − g)²
    alpha: Array  # R·α²
    m_alpha: Array  # α₀·m(α), whose mean is that of α² too

    @classmethod
    def of(cls, correction: Correction, m_alpha: Array) -> Squares:
        return cls(correction.residual**2, correction.clever_covariate**2, m_alpha)


class Arms(NamedTuple):
    treated: Scores
    control: Scores
    are_risks: bool


@dataclass(frozen=True, eq=False)
class Scores:
    """For each estimator, θ = E[score] / E[share]; or with a ``denominator``, the ratio to that one's θ."""

    by_method: dict[str, Array]
    share: Array  # α₀
    corrections: Sequence[Correction]  # of the one-step estimator: one a stage
    squares: Squares | None  # None, with several stages
    events: Events | None = None
    shrinkage: Array | float = 0.0  # what fitting fixed effects took from the scores, which the variance gets back
    denominator: Scores | None = None
    plug_in_has_outcome: bool = False  # whether it holds the share's own residuals, as noisy as the corrections'
    arms: Arms | None = None  # of each arm's mean, if these scores are of the difference between two

    @property
    def outcome_weights(self) -> Array:
        """What multiplies each unit's outcome: the last clever covariate."""
        return self.corrections[-1].clever_covariate

    def over(self, denominator: Scores | None) -> Scores:
        return replace(self, denominator=denominator)

    def corrected(self, correction: Correction) -> Scores:
        """With one more term, which belongs to no stage."""
        by_method = {name: values + correction.value * (name != "plug-in") for name, values in self.by_method.items()}
        return replace(self, by_method=by_method, corrections=[correction, *self.corrections])

    def times(self, factor: Array, shift: Array | float = 0.0) -> Scores:
        """Those of the mean of factor · target + shift, where both are known functions of the covariates."""
        by_method = {name: factor * values + shift * self.share for name, values in self.by_method.items()}
        corrections = [replace(each, clever_covariate=factor * each.clever_covariate) for each in self.corrections]
        events = self.events.times(factor) if self.events and self.events.has_weights else self.events
        return Scores(by_method, self.share, corrections, None, events, factor * self.shrinkage)

    def plus(self, other: Scores) -> Scores:
        """Those of the sum of two targets that share their last regression."""
        *ours, last = self.corrections
        *theirs, their_last = other.corrections
        both = replace(last, clever_covariate=last.clever_covariate + their_last.clever_covariate)
        by_method = {name: values + other.by_method[name] for name, values in self.by_method.items()}
        shrinkage = self.shrinkage + other.shrinkage
        return replace(self, by_method=by_method, corrections=[*ours, *theirs, both], shrinkage=shrinkage)

    def divisor(self, method: str) -> Array:
        return self.denominator.by_method[method] if self.denominator else self.share

    def estimating_function(self, method: str, theta: Array) -> Array:
        """Each unit's score less its fitted θ."""
        return self.by_method[method] - theta * self.divisor(method)

    def shrinkage_at(self, theta: Array) -> Array | float:
        """That of the estimating function."""
        return self.shrinkage - theta * self.denominator.shrinkage if self.denominator else self.shrinkage

    def corrections_at(self, theta: Array) -> Sequence[Correction]:
        """Those in the estimating function. A denominator has the first stages, with the same clever covariates."""
        corrections = list(self.corrections)
        for t, bottom in enumerate(self.denominator.corrections if self.denominator else ()):
            corrections[t] = replace(corrections[t], residual=corrections[t].residual - theta * bottom.residual)
        return corrections
