"""The fits behind a report. Each keeps summaries only."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

import rieszlib as rl
from analyses.reporting.question import Question
from rieszlib._types import TooFewCovariates
from rieszlib.data.table import is_discrete, numbers

OTHER_LEARNERS = {"lasso": rl.RieszLinear, "boosted trees": rl.RieszBoost, "kernel ridge": rl.RieszKernel}
MIN_GROUP_ROWS = 10  # a smaller group's estimate would come close to showing one person's outcome


@dataclass(frozen=True)
class Findings:
    question: Question

    @cached_property
    def fit(self) -> rl.Result:
        return self.question.fit()

    @cached_property
    def outcome(self) -> pd.Series:
        return pd.Series(numbers(self.question.data[self.question.roles["outcome"]], "outcome"))

    @cached_property
    def observed_mean(self) -> float:
        weights = self.question.data.get(self.question.roles.get("weights"), pd.Series(1, self.outcome.index))
        return float(np.average(self.outcome.dropna(), weights=weights[self.outcome.notna()]))

    @cached_property
    def unadjusted(self) -> rl.Result:
        """The same estimand with no covariates: a difference in means, or for a dose a straight line."""
        line = rl.RieszLinear(features=FunctionTransformer(), loss=rl.SquaredLoss(), strength=0)
        return self.question.fit(covariates=TooFewCovariates(), riesz=line, regression=line, folds=1, repeats=1)

    @cached_property
    def opinions(self) -> dict[str, rl.Result | str]:
        """For each other learner, its fit or why it has none."""
        opinions: dict[str, rl.Result | str] = {}
        for name, learner in OTHER_LEARNERS.items():
            try:
                opinions[name] = self.question.fit(riesz=learner(), regression=learner(), repeats=1)
            except ValueError as error:
                opinions[name] = str(error)
        return opinions

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The main estimate, those of other learners, and those of other estimators on the main fit."""
        fits = {"main analysis": self.fit} | {k: fit for k, fit in self.opinions.items() if isinstance(fit, rl.Result)}
        methods = self.fit.compare().loc[["tmle", "plug-in", "weighted"]].rename({"tmle": "TMLE"})
        return pd.concat([*(fit.tidy().set_axis([name]) for name, fit in fits.items()), methods])

    @cached_property
    def groups(self) -> dict[str, pd.DataFrame]:
        """By each level of a column, or by the quartiles of an amount."""
        tables = {}
        for name in self.question.by:
            values = self.question.data[name]
            table = self.fit.by(name if is_discrete(values) else lambda d, name=name: _quartiles(d[name]))  # type: ignore[misc]
            table = table.drop(columns="note", errors="ignore")
            table.loc[table["std_error"].isna() | (table["rows"] < MIN_GROUP_ROWS), table.columns != "rows"] = np.nan
            tables[name] = table.set_axis(["(missing)" if pd.isna(label) else str(label) for label in table.index])
        return tables

    @cached_property
    def sensitivity(self) -> rl.Sensitivity:
        """A mean is set against the observed one. For the LATE, it is the instrument's effect that is questioned."""
        estimand: Any = self.question.target.estimand
        fit = self.question.fit(estimand=rl.ATE(estimand.instrument)) if isinstance(estimand, rl.LATE) else self.fit
        null = self.observed_mean if self.question.target.is_mean else 0.0
        return fit.sensitivity(null=null, benchmarks=self.question.benchmarks or self._strongest(2))

    def _strongest(self, count: int) -> list[str]:
        """The likeliest confounders: by their imbalance, times how much the mean outcome varies with them."""
        gaps, strengths = self.fit.diagnose().balance["before"].abs(), {}
        for name in self.question.roles["covariates"]:
            values = self.question.data[name]
            groups = self.outcome.groupby(values if is_discrete(values) else _quartiles(values), observed=True)
            # A term is a covariate's name, perhaps followed by a level or an arm.
            strengths[name] = gaps[(gaps.index + " ").str.startswith(f"{name} ")].max() * groups.transform("mean").std()
        return pd.Series(strengths, dtype=float).dropna().nlargest(count).index.tolist()

    @property
    def estimates(self) -> pd.DataFrame:
        """Every estimate in the report, the main one first."""
        parts = [self.comparison.iloc[:1], self.unadjusted.tidy().set_axis(["unadjusted"]), self.comparison.iloc[1:]]
        parts = [part.assign(analysis=part.index, group="") for part in parts]
        parts += [table.assign(analysis=f"by {name}", group=table.index) for name, table in self.groups.items()]
        return pd.concat(parts, ignore_index=True)[["analysis", "group", *self.fit.tidy().columns]]


def _quartiles(values: pd.Series) -> pd.Series:
    """Labelled by the cuts between them, so that no one's extreme value is shown."""
    cuts = values.quantile([0.25, 0.5, 0.75]).drop_duplicates()
    shown = [
        f"{cut:,.4g}"
        if isinstance(cut, float) and abs(cut) < 1e4
        else f"{cut:,.0f}"
        if isinstance(cut, float)
        else str(cut)
        for cut in cuts
    ]
    labels = [
        f"up to {shown[0]}",
        *(f"over {low}, up to {high}" for low, high in pairwise(shown)),
        f"over {shown[-1]}",
    ]
    codes = np.where(values.isna(), -1, sum((values > cut).fillna(False).to_numpy(int) for cut in cuts))
    return pd.Series(pd.Categorical.from_codes(codes, labels, ordered=True), values.index, name=values.name)
