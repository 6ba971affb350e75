"""Refusing a rule that reads a column outside the treatment and the covariates.

g knows nothing of such a column, so the rows that the rule picks would get the effect of all who look like them.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rieszlib._types import Column
from rieszlib.core.stages import Stage
from rieszlib.estimands.base import same_values


def require_rules_of_covariates(stage: Stage) -> None:
    """Shuffle the other columns, and see whether what a rule gives changes."""
    data, estimand = stage.rows.data, stage.estimand
    # A rule may mark a target population by any column.
    marks_population = stage.population is None and not np.any(stage.has_outcome & (stage.terms.share != 0))
    if estimand is None or marks_population:
        return
    rules = estimand.rules(data.copy(deep=False))
    others = [name for name in data.columns.unique() if name not in stage.regressors.columns]

    def changes(rule: str, shuffled: Sequence[Column]) -> bool:
        return not same_values(rules[rule], estimand.rules(_with_shuffled(data, shuffled))[rule])

    for rule, values in rules.items():
        # A rule that draws at random changes with nothing shuffled.
        if np.ndim(values) and changes(rule, others) and not changes(rule, []):
            name = next((name for name in others if changes(rule, [name])), others[0])
            raise ValueError(
                f"{rule} reads {name!r}, which is not a covariate, so the regression cannot tell which rows it picks. "
                "List it in covariates or, if it is measured after the treatment, write the rule without it."
            )


def _with_shuffled(data: pd.DataFrame, names: Sequence[Column]) -> pd.DataFrame:
    order, shuffled = np.random.default_rng(0).permutation(len(data)), data.copy(deep=False)
    for position in np.flatnonzero(data.columns.isin(names)):
        shuffled.isetitem(position, data.iloc[:, position].array.take(order))
    return shuffled
