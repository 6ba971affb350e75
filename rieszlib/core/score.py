"""The score, ψ = α₀V₁ + Σₜ Rₜαₜ(V_{t+1} − gₜ). Its mean is θ if every g is right, or if every α is."""

from collections.abc import Sequence
from dataclasses import dataclass

from rieszlib._types import Array
from rieszlib.core.stages import Target


@dataclass(frozen=True, eq=False)
class Correction:
    """One stage's term, for each unit."""

    clever_covariate: Array  # Rₜαₜ
    residual: Array  # V_{t+1} − gₜ

    @property
    def value(self) -> Array:
        return self.clever_covariate * self.residual


@dataclass(frozen=True, eq=False)
class Score:
    plug_in: Array  # α₀V₁
    corrections: Sequence[Correction]

    @property
    def value(self) -> Array:
        return self.plug_in + sum(correction.value for correction in self.corrections)


def score(target: Target, regressions: Sequence[Array], representers: Sequence[Array]) -> Score:
    """From each stage's g and α on its stacked rows."""
    stages = target.stages
    pseudo_outcomes = [stage.pseudo_outcome(g) for stage, g in zip(stages, regressions, strict=True)]
    pseudo_outcomes.append(target.outcome)

    corrections = []
    for t, stage in enumerate(stages):
        clever_covariate = stage.clever_covariate(representers[t])
        residual = stage.residual(pseudo_outcomes[t + 1], regressions[t])
        corrections.append(Correction(clever_covariate, residual))
    return Score(target.share * pseudo_outcomes[0], corrections)
