"""A model of the conditional effect, with checks on rows that it has not seen.

Ordinary cross-fitting will not do for a check: each fold both trains and tests, so the folds' statistics are dependent,
and the test rejects too often. Here the units are cut into parts, and each is ranked by a model of the parts before
it alone (Wager 2024).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.display import plots
from rieszlib.display.text import Displayed, typeset_p_value
from rieszlib.heterogeneity.regression import EffectModel, ScoreRegression
from rieszlib.inference import arithmetic
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.groups import with_notes
from rieszlib.settings import whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

N_PARTS = 4  # the first only trains, so a quarter of the units are never tested
MAX_GROUPS = 20
TOP_SHARES = np.linspace(0.05, 0.95, 19)  # at which the curve is drawn


@dataclass(frozen=True, eq=False)
class Ranking:
    """For each unit, from a model that did not see it. All are zero for the first part."""

    is_tested: Array
    centred_effect: Array  # less its part's mean
    rank: Array  # the share of its part with a larger effect; ties fall at random


@dataclass(frozen=True, repr=False, eq=False)
class CATE(Displayed):
    """What `Result.cate` returns: a model that can `predict`, and checks that there is something to predict.

    The checks fit three more models, the first time that one is asked for.
    """

    _regression: ScoreRegression
    _model: EffectModel

    def predict(self, table: Any = None) -> pd.Series:
        """The effect for each row of a table of the covariates; by default, the fit's own."""
        rows = self._regression.table if table is None else table
        effects = self._model(rows)
        return pd.Series(effects, rows.index if isinstance(rows, pd.DataFrame) else None, name="effect")

    def calibration(self, level: float = 0.95) -> pd.DataFrame:
        """The regression of the scores on held-out predictions: the mean effect, and a slope.

        A slope above 0 shows that the effect varies as predicted, and one near 1 that it does so by that much.
        """
        ranking = self._ranking
        if ranking.centred_effect.any():
            return self._on([ranking.is_tested, ranking.centred_effect], ["mean effect", "slope"]).tidy(level)
        return self._on([ranking.is_tested], ["mean effect"]).tidy(level).reindex(["mean effect", "slope"])

    def groups(self, count: int = 4, level: float = 0.95) -> pd.DataFrame:
        """The effect in equal groups of held-out units, from the lowest predictions to the highest, with a band."""
        if (count := whole(count)) not in range(2, MAX_GROUPS + 1):
            raise ValueError(f"count must be a whole number from 2 to {MAX_GROUPS}, not {count!r}.")
        group = np.where(self._ranking.is_tested, count - np.floor(count * self._ranking.rank), 0)
        estimates = Estimates.joined([self._on([group == number], [number]) for number in range(1, count + 1)])
        return with_notes(estimates.with_band(level), estimates).rename_axis("group")

    def autoc(self, level: float = 0.95) -> pd.DataFrame:
        """The area under the curve that `plot` draws (Yadlowsky and others 2025). It is 0 if the ranking is useless."""
        tested = self._ranking.is_tested
        return self._covariance_with(-np.log(np.where(tested, self._ranking.rank, 1)), "AUTOC").tidy(level)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The targeting curve: how much the effect in the top-ranked share exceeds the mean, with a band."""
        points = [self._covariance_with((self._ranking.rank < share) / share, share) for share in TOP_SHARES]
        return plots.targeting(Estimates.joined(points).with_band(0.95), ax)

    @cached_property
    def _ranking(self) -> Ranking:
        regression, weights = self._regression, self._regression.fit.sample.sampling.weights
        part, rng = regression.whole.deal(N_PARTS, salt=2), np.random.default_rng(regression.seed)
        centred, rank = np.zeros((2, len(part)))
        for number in range(1, N_PARTS):
            units = rng.permutation(np.flatnonzero(part == number))
            effects = regression.model(part < number)(regression.table.iloc[units])
            centred[units] = effects - np.average(effects, weights=weights[units]) if np.ptp(effects) else 0.0
            units = units[np.argsort(-effects, kind="stable")]
            rank[units] = (np.cumsum(weights[units]) - weights[units] / 2) / weights[units].sum()
        return Ranking(part > 0, centred, rank)

    def _on(self, columns: list[Array], labels: list[Any]) -> Estimates:
        return self._regression.fit.projection(np.column_stack(columns).astype(float), labels)

    def _covariance_with(self, values: Array, label: Any) -> Estimates:
        """Of the effect, among the tested units: its slope on the values, times their variance."""
        tested = self._ranking.is_tested
        weights = self._regression.fit.sample.sampling.weights * tested
        centred = tested * (values - np.average(values, weights=weights))
        both = self._on([tested, centred], ["mean", "slope"])
        covariance = arithmetic.with_number(both.entries[1], "×", float(np.average(centred**2, weights=weights)))
        return replace(both, labels=[label], entries=[covariance])

    def _sections(self) -> list[str | pd.DataFrame]:
        low, median, high = self.predict().quantile([0.1, 0.5, 0.9])
        checks = pd.concat([self.calibration().loc[["slope"]].set_axis(["calibration slope"]), self.autoc()])
        is_found = checks.at["AUTOC", "conf_low"] > 0
        return [
            f"{self._regression.fit.title}, given {self._regression.table.shape[1]:,} of the covariates. The median "
            f"prediction is {median:.3g}, and eight in ten lie from {low:.3g} to {high:.3g}. On held-out rows:",
            checks.assign(p_value=checks["p_value"].map(typeset_p_value)),
            "The ranking has found effects that differ."
            if is_found
            else "These rows do not show that the effect varies, so the predictions' spread may be noise.",
        ]
