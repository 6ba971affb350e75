"""Refusing arms that leave nothing to learn from, in the whole table or in a fold."""

from collections.abc import Sequence

import numpy as np

from rieszlib._types import Array, Column
from rieszlib.core.sampling.splitting import Split
from rieszlib.core.stages import Stage
from rieszlib.inference.events import Events


def require_variation(stage: Stage, outcome: Array, name: Column) -> None:
    """An amount that is constant where the estimand looks would get no width. Events have a variance of their own."""
    is_visited = np.isin(stage.arm[stage.rows.is_observed], stage.visited_arms)
    seen = outcome[is_visited & stage.has_outcome]
    if len(seen) and not np.ptp(seen) and Events.in_outcome(outcome) is None:
        raise ValueError(
            f"The outcome {name!r} is {seen[0]:g} in all {len(seen)} rows at the levels that the estimand "
            "sets, so the data show nothing of its spread."
        )


def require_every_arm_in_training(stage: Stage, splits: Sequence[Split]) -> None:
    training_sets = [train for split in splits for folds in split for train in folds.train]
    for arm in stage.visited_arms:
        inside = (stage.arm[stage.rows.is_observed] == arm) & stage.has_outcome
        if not all(np.any(train & inside) for train in training_sets):
            where = f" with {stage.regressors.label(arm)}" if stage.has_arms else ""
            raise ValueError(f"One of the folds holds out every row{where} that has an outcome. Shuffle the folds.")
