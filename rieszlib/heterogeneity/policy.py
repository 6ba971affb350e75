"""Learning whom to treat on half of the units, and valuing that very rule on the other half."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, HoldsFunctions
from rieszlib.data.table import as_table
from rieszlib.display.text import Displayed
from rieszlib.heterogeneity.regression import ScoreRegression
from rieszlib.heterogeneity.trees import Binned, lines
from rieszlib.inference.estimate import Estimate
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.groups import with_notes
from rieszlib.inference.projection import project_scores
from rieszlib.inference.scores import Scores
from rieszlib.settings import whole

MAX_DEPTH = 4
BISECTIONS = 10  # of the price at which a tree keeps to its budget


@dataclass(frozen=True)
class Goal:
    """`Result.policy`'s arguments."""

    depth: int | None
    cost: float
    budget: float | None
    minimise: bool

    def __post_init__(self) -> None:
        if self.depth is not None and whole(self.depth) not in range(1, MAX_DEPTH + 1):
            raise ValueError(f"depth must be from 1 to {MAX_DEPTH}, or None for a threshold, not {self.depth!r}.")
        if not isinstance(self.cost, Real) or not np.isfinite(float(self.cost)):
            raise ValueError(f"cost must be a number, in the outcome's units, not {self.cost!r}.")
        if self.budget is not None and not (isinstance(self.budget, Real) and 0 < float(self.budget) <= 1):
            raise ValueError(f"budget must be the share that can be treated, from 0 to 1, not {self.budget!r}.")

    @property
    def sign(self) -> int:
        return -1 if self.minimise else 1


@dataclass(frozen=True, repr=False, eq=False)
class Policy(Displayed, HoldsFunctions):
    """What `Result.policy` returns. Print it, or let it `predict`.

    ``rule``
        In words, or as nested conditions.
    ``share``
        Of the held-out units, those that it treats.
    """

    rule: str
    share: float
    _treats: Callable[[pd.DataFrame], Array]
    _estimates: Estimates
    _n_tested: int

    def predict(self, table: Any) -> pd.Series:
        """For each row of a table of the covariates, whether to treat it."""
        table = as_table(table)
        return pd.Series(self._treats(table), table.index, name="treat")

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """The rule's ``value``, which is the mean outcome under it, and its gains over treating no one and everyone.

        A gain is net of the cost, and is positive if the rule is better. Only an effect of two levels has a value.
        """
        return with_notes(self._estimates.tidy(level), self._estimates)

    def _sections(self) -> list[str | pd.DataFrame]:
        tested = f"{self._n_tested:,} {self._estimates.sample.noun} that did not choose it"
        return [f"It treats {self.share:.0%} of the {tested}:", self.tidy().drop(columns="p_value")]

    def __repr__(self) -> str:
        return f"{self.rule}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.rule)}</pre>{super()._repr_html_()}"


def learn_policy(regression: ScoreRegression, goal: Goal) -> Policy:
    if regression.fit.is_ratio:
        raise ValueError(
            "A rule sets the treatment for all, and this effect is of some. Ask it of the instrument's ATE."
        )
    chooses = regression.whole.deal(2, salt=3) == 0
    model, table = regression.model(chooses), regression.table[chooses]
    weights = regression.fit.sample.sampling.weights[chooses]
    gains = goal.sign * model(table) - goal.cost

    if goal.depth is None:
        least = goal.cost + _price(lambda price: gains > price, gains, weights, goal.budget)
        rule = f"treat if the predicted effect is {'below' if goal.minimise else 'above'} {goal.sign * least:z.3g}"

        def treats(table: pd.DataFrame) -> Array:
            return goal.sign * model(table) > least
    else:
        regressors = regression.regressors
        X = regressors.encoder.encode(table)
        binned, depth = Binned.of(X, weights * gains), int(goal.depth)
        price = _price(lambda price: binned.tree(weights * (gains - price), depth)(X), gains, weights, goal.budget)
        tree = binned.tree(weights * (gains - price), depth)
        is_indicator = ~np.isin(regressors.names, list(map(str, table)))
        rule = "\n".join(lines(tree, regressors.names, is_indicator))

        def treats(table: pd.DataFrame) -> Array:
            return tree(regressors.encoder.encode(table))

    is_treated = treats(regression.table)
    share = np.average(is_treated[~chooses], weights=regression.fit.sample.sampling.weights[~chooses])
    return Policy(rule, float(share), treats, _valued(regression, is_treated, ~chooses, goal), int(np.sum(~chooses)))


def _price(treats_at: Callable[[float], Array], gains: Array, weights: Array, budget: float | None) -> float:
    """The least further cost of treating at which the rule keeps to the budget."""

    def is_affordable(price: float) -> bool:
        return budget is None or np.average(treats_at(price), weights=weights) <= budget

    if is_affordable(0.0):
        return 0.0
    low, high = 0.0, float(gains.max())
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_affordable(middle) else (middle, high)
    return high


def _valued(regression: ScoreRegression, is_treated: Array, is_tested: Array, goal: Goal) -> Estimates:
    fit = regression.fit

    def mean(repeats: list[Scores]) -> Estimate:
        return project_scores(repeats, "one-step", fit.sample.sampling, is_tested[:, None].astype(float))[0]

    def gain(changed: Array) -> Estimate:
        """From giving the treatment to some, or for a negative factor from taking it away."""
        net = [each.times(goal.sign * changed, shift=-goal.cost * changed) for each in fit.repeats]
        return mean(net) if changed[is_tested].any() else Estimate.known(0.0, fit.sample.sampling)

    entries = {"gain over no one": gain(1.0 * is_treated), "gain over everyone": gain(is_treated - 1.0)}
    if arms := [each.arms for each in fit.repeats if each.arms]:
        under_rule = [each.treated.times(1.0 * is_treated).plus(each.control.times(1.0 * ~is_treated)) for each in arms]
        entries = {"value": mean(under_rule)} | entries
    return Estimates(list(entries), list(entries.values()), fit.sample)
