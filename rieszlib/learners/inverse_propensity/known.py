"""A trial's known chances of each level of the treatment, as `PropensityRiesz` takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.rows import StackedRows
from rieszlib.core.stages import Stage
from rieszlib.data.encoding import LevelsOfDose
from rieszlib.data.table import complete_column, is_ordered, listing, numbers, show
from rieszlib.estimands import ATE
from rieszlib.learners.errors import Unsuitable

type Chance = float | str  # a number, or the name of a column
type KnownPropensity = Chance | Mapping[Any, Chance]

ROUNDING = 0.02  # how far from one the chances may add up to, as three of 0.33 do


@dataclass(frozen=True)
class KnownChance:
    """The sum of some chances or, as the ``remainder``, what they leave."""

    parts: Sequence[Chance]
    remainder: bool = False

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        total = sum(_at(rows, part) for part in self.parts)
        return np.repeat(np.reshape(1 - total if self.remainder else total, (-1, 1)), len(which), axis=1)


def _at(rows: StackedRows, chance: Chance) -> Array:
    if isinstance(chance, str):
        values = numbers(complete_column(rows.data, chance, "propensity"), "propensity")[rows.unit]
    else:
        values = np.full(len(rows), float(chance))
    if outside := int(np.sum(~((values > 0) & (values < 1)))):
        raise ValueError(f"The propensity {chance!r} is not strictly between 0 and 1 in {outside} rows.")
    return values


def known_chances(propensity: KnownPropensity, stage: Stage) -> list[KnownChance]:
    """The chance of each arm."""
    regressors = stage.regressors
    if len(regressors.arm_codings) > 1:
        raise Unsuitable(f"propensity= is for one treatment, and the estimand sets {listing(regressors.treatments)}.")
    (coding,) = regressors.arm_codings
    by_level = dict(propensity) if isinstance(propensity, Mapping) else {_level_meant(propensity, stage): propensity}
    if isinstance(coding, LevelsOfDose):  # only the doses that the estimand sets need a chance
        by_level = {level: chance for level, chance in by_level.items() if level in coding.levels[:-1]}
    # R's names, and so its levels, are always text.
    as_text = {show(level): level for level in coding.levels}
    by_level = {key if key in coding.levels else as_text.get(key, key): chance for key, chance in by_level.items()}
    left_out = [level for level in coding.levels if level not in by_level]
    if unknown := [level for level in by_level if level not in coding.levels]:
        raise ValueError(f"propensity= names {listing(unknown)}, but {coding.name!r} has {listing(coding.levels)}.")
    if len(left_out) > 1:
        raise ValueError(f"propensity= may leave out one level of {coding.name!r}, and lacks {listing(left_out)}.")
    remainder = KnownChance(list(by_level.values()), remainder=True)
    left = remainder(stage.rows, [0])
    if np.any(left <= 0 if left_out else np.abs(left) > ROUNDING):
        raise ValueError(f"The chances in propensity= must add up to one over the levels {listing(coding.levels)}.")
    return [KnownChance([by_level[level]]) if level in by_level else remainder for level in coding.levels]


def _level_meant(propensity: Chance, stage: Stage) -> Any:
    """The level that a bare chance is for: the larger of two, or the one that the estimand calls treated."""
    (coding,) = stage.regressors.arm_codings
    if len(coding.levels) == 2 and not isinstance(coding, LevelsOfDose):
        if is_ordered(stage.rows.data[coding.name]) or propensity == 0.5:
            return coding.levels[1]
        if isinstance(stage.estimand, ATE):
            return stage.estimand.treated
    raise ValueError(
        f"{coding.name!r} has the levels {listing(coding.levels)}. Say which each chance is for, as in "
        f"propensity={{{show(coding.levels[0])}: {propensity!r}}}."
    )
