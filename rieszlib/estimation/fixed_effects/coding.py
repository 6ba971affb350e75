"""What learners see of a covariate with fixed effects: its levels' means, in place of the levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.absorbing import solve_gram
from rieszlib.core.stages import FixedEffects
from rieszlib.data.dummies import from_dummies, sets_of_dummies
from rieszlib.data.encoding import Coding, Dummy, Encoder, is_amount
from rieszlib.data.grouping import group_means, varies_within
from rieszlib.data.scaling import standardised
from rieszlib.estimation.fixed_effects.levels import levels_to_absorb
from rieszlib.estimation.inputs import Inputs


@dataclass(frozen=True, eq=False)
class LevelMeans:
    """A level as its mean treatment, and the part of that which its rows' other covariates explain."""

    name: Column
    levels: pd.Index
    mean: pd.DataFrame
    expected: pd.DataFrame
    as_amount: Coding | None  # a code keeps its own column too

    @property
    def names(self) -> list[str]:
        own = self.as_amount.names if self.as_amount else []
        return [*own, *self.mean.columns, *self.expected.columns]

    def encode(self, values: pd.Series) -> Array:
        means = np.hstack([self.mean, self.expected])[self.levels.get_indexer(values)]
        return np.hstack([self.as_amount.encode(values), means]) if self.as_amount else means


def plan_fixed_effects(
    inputs: Inputs, treatments: Sequence[Column], optional: bool
) -> tuple[list[FixedEffects], list[Coding]]:
    """The fixed effects, and how to encode their covariates. A set of dummies counts as one covariate."""
    if not treatments or not (optional or inputs.sampling.cluster is not None):
        return [], []
    covariates = [name for name in inputs.covariates if name not in treatments]
    sets = {f"{each[0]} to {each[-1]}": each for each in sets_of_dummies(inputs.data, covariates)}
    if sets:
        joined = pd.DataFrame({name: from_dummies(inputs.data[dummies]) for name, dummies in sets.items()})
        dummies = {name for each in sets.values() for name in each}
        covariates = [*(name for name in covariates if name not in dummies), *sets]
        inputs = replace(inputs, data=pd.concat([inputs.data, joined], axis=1), covariates=covariates)
    levels = levels_to_absorb(inputs, treatments, optional)

    fixed_effects = []
    codings: list[Coding] = []
    for coding in _level_means(inputs, treatments, levels):
        fixed_effects.append(FixedEffects(coding.name, levels[coding.name], list(coding.mean.columns)))
        if members := sets.get(str(coding.name)):
            codings += [Dummy(name, members, coding) for name in members]
        else:
            codings.append(coding)
    return fixed_effects, codings


def _level_means(inputs: Inputs, treatments: Sequence[Column], absorbed: Mapping[Column, Array]) -> list[LevelMeans]:
    if not absorbed:
        return []
    data = inputs.data
    encoder = Encoder(data, treatments)
    treatment = encoder.encode(data)
    other_names = [name for name in inputs.covariates if name not in {*absorbed, *treatments}]
    others = standardised(Encoder(data, other_names).encode(data))

    codings = []
    for name, levels in absorbed.items():
        mean_treatment, mean_others = group_means(treatment, levels), group_means(others, levels)
        within = others - mean_others[levels]
        slopes = solve_gram(within.T @ within, within.T @ treatment, len(within))
        # A level whose treatment never varies is set beside the nearest in which it does.
        varying = mean_treatment[varies_within(treatment, levels)]
        mean = np.clip(mean_treatment, varying.min(0), varying.max(0))
        codings.append(
            LevelMeans(
                name,
                levels=pd.Index(pd.factorize(data[name], use_na_sentinel=False)[1]),
                mean=pd.DataFrame(mean, columns=[f"{name}: mean {each}" for each in encoder.names]),
                expected=pd.DataFrame(
                    mean_others @ slopes, columns=[f"{name}: expected {each}" for each in encoder.names]
                ),
                as_amount=Encoder(data, [name]).codings[name] if is_amount(data[name]) else None,
            )
        )
    return codings
