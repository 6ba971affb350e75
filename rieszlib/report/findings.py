"""The further fits and tables behind a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib._types import Column
from rieszlib.data.table import is_discrete
from rieszlib.inference import groups
from rieszlib.inference.derivation import Derivation
from rieszlib.inference.estimate import Estimate
from rieszlib.inference.estimates import COLUMNS, Estimates
from rieszlib.inference.fit import Fit
from rieszlib.inference.sensitivity import Sensitivity, sensitivity
from rieszlib.learners.kernel.learner import RieszKernel
from rieszlib.learners.linear.learner import RieszLinear
from rieszlib.learners.trees.boosting import RieszBoost
from rieszlib.report.accounts import Account, Exhibit, account_of
from rieszlib.report.code import Origin

LEVEL = 0.95
OTHER_LEARNERS = {"lasso": RieszLinear, "boosted trees": RieszBoost, "kernel ridge": RieszKernel}
MIN_GROUP_ROWS = 10  # a smaller group's estimate would come close to showing one person's outcome
N_BENCHMARKS = 2
CONFOUNDER = 0.03  # the share of both the outcome and the weights that the report's example explains


@dataclass(frozen=True)
class Findings:
    """Where a result is a function of several fits, only its own estimate is reported."""

    result: Any  # as users meet it: only a design's own exhibits ask anything of it
    target: Estimates
    source: Fit | Derivation
    by: Sequence[Column] = ()
    benchmarks: Sequence[Column] = ()
    units: str = ""
    origin: Origin | None = None

    @classmethod
    def of(
        cls,
        result: Any,
        target: Estimates,
        source: Fit | Derivation,
        by: Any = (),
        benchmarks: Any = (),
        units: str = "",
    ) -> Self:
        """``by`` and ``benchmarks`` may each be one name."""
        by, benchmarks = ([each] if isinstance(each, str | int) else list(each) for each in (by, benchmarks))
        return cls(result, target, source, by, benchmarks, units)

    @property
    def estimate(self) -> Estimate:
        return self.target.entries[0]

    @property
    def fit(self) -> Fit | None:
        return self.source if isinstance(self.source, Fit) else None

    @cached_property
    def accounts(self) -> list[Account]:
        fits = [self.source] if isinstance(self.source, Fit) else self.source.fits
        return [account_of(fit, self.origin.policy if self.origin else "") for fit in fits]

    @cached_property
    def exhibits(self) -> list[Exhibit]:
        return self.accounts[0].exhibits(self.result) if self.fit else []

    @cached_property
    def unadjusted(self) -> Estimates | None:
        try:
            fit = self.fit and self.accounts[0].unadjusted()
        except ValueError:  # some targets have no meaning without their covariates
            return None
        return fit.target() if fit else None

    @cached_property
    def opinions(self) -> dict[str, Estimates | str]:
        """For each other learner, its estimate or why it has none."""
        if not self.fit or not self.fit.n_folds or "riesz" not in self.fit.call.keywords:
            return {}
        alone = {"joint": None} if "joint" in self.fit.call.keywords else {}
        opinions: dict[str, Estimates | str] = {}
        for name, learner in OTHER_LEARNERS.items():
            try:
                opinions[name] = self.fit.again(riesz=learner(), regression=learner(), repeats=1, **alone).target()
            except ValueError as error:
                opinions[name] = str(error)
        return opinions

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The main estimate, those of other learners, and those of other estimators on the main fit."""
        found = {"main analysis": self.target} | self.opinions
        lines = [each.tidy(LEVEL).set_axis([name]) for name, each in found.items() if isinstance(each, Estimates)]
        if self.fit:
            lines.append(self.fit.by_method().tidy(LEVEL).drop(self.fit.method).rename({"tmle": "TMLE"}))
        return pd.concat(lines)

    @property
    def gaps(self) -> pd.Series:
        """Of the other learners from the main estimate, in the root mean square of their standard errors."""
        others = self.comparison[self.comparison.index.isin(list(self.opinions))]
        spread = np.sqrt((others["std_error"] ** 2 + self.estimate.variance) / 2)
        return ((others["estimate"] - self.estimate.value).abs() / spread).dropna()

    @cached_property
    def groups(self) -> dict[Column, pd.DataFrame]:
        """By each level of a covariate, or by the quartiles of an amount."""
        if self.by and not self.fit:
            raise ValueError(f"by belongs to a single fit, and this result is {self.target.labels[0]}. Ask its parts.")
        tables = {}
        for name in self.by:
            assert self.fit
            groups.covariates_named(self.fit.sample, [name], "by")
            table = groups.by(self.fit, partial(_grouped, name=name)).table(LEVEL).drop(columns="note", errors="ignore")
            table.loc[table["conf_low"].isna() | (table["rows"] < MIN_GROUP_ROWS), table.columns != "rows"] = np.nan
            tables[name] = table.set_axis(["(missing)" if pd.isna(label) else str(label) for label in table.index])
        return tables

    @cached_property
    def balance(self) -> pd.DataFrame | None:
        if not self.fit or not self.fit.comparison:
            return None
        table = self.fit.comparison.table(min_rows=MIN_GROUP_ROWS)
        return table if len(table) else None

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        """A mean is set against the observed one."""
        account = self.accounts[0]
        if not self.fit or not self.estimate.std_error > 0 or not (linear := account.for_sensitivity()):
            return None
        null = account.observed_mean if account.is_mean else 0.0
        benchmarks = self.benchmarks or _likeliest_confounders(linear)
        return sensitivity(linear, linear.target().entries[0], CONFOUNDER, CONFOUNDER, 1.0, LEVEL, null, benchmarks)

    @property
    def estimates(self) -> pd.DataFrame:
        """Every estimate in the report, the main one first."""
        unadjusted = [self.unadjusted.tidy(LEVEL).set_axis(["unadjusted"])] if self.unadjusted else []
        parts = [self.comparison.iloc[:1], *unadjusted, self.comparison.iloc[1:]]
        parts = [part.assign(analysis=part.index, group="") for part in parts if len(part)]
        tables = {each.title.lower(): each.table for each in self.exhibits if each.table is not None}
        tables |= {f"by {name}": table for name, table in self.groups.items()}
        parts += [table.assign(analysis=name, group=table.index.astype(str)) for name, table in tables.items()]
        return pd.concat(parts, ignore_index=True)[["analysis", "group", *COLUMNS]]


def _likeliest_confounders(fit: Fit) -> list[Column]:
    """By their imbalance, times how much the fitted outcome varies with them."""
    gaps, strengths = fit.diagnosis.balance["before"].abs(), {}
    covariates = fit.sample.covariates
    for name in covariates if len(gaps) else ():
        # A term is a covariate's name, perhaps followed by a level or an arm.
        strengths[name] = gaps[(gaps.index + " ").str.startswith(f"{name} ")].max()
        if fit.stages:
            g = pd.Series(fit.stages[-1].held_out["g"])
            strengths[name] *= (
                g.groupby(_grouped(covariates, name).set_axis(g.index), observed=True).transform("mean").std()
            )
    return pd.Series(strengths, dtype=float).dropna().nlargest(N_BENCHMARKS).index.tolist()


def _grouped(covariates: pd.DataFrame, name: Column) -> pd.Series:
    """A covariate's levels, or its quartiles. Those are labelled by their cuts, which show no one's extreme value."""
    values = covariates[name]
    if is_discrete(values) and (values.dtype.kind not in "Mm" or values.nunique() <= len(values) / MIN_GROUP_ROWS):
        return values
    cuts = values.quantile([0.25, 0.5, 0.75]).drop_duplicates()
    shown = [_cut_label(cut) for cut in cuts]
    between = [f"over {low}, up to {high}" for low, high in pairwise(shown)]
    labels = [f"up to {shown[0]}", *between, f"over {shown[-1]}"]
    codes = np.where(values.isna(), -1, sum((values > cut).fillna(False).to_numpy(int) for cut in cuts))
    return pd.Series(pd.Categorical.from_codes(codes, labels, ordered=True), values.index, name=name)


def _cut_label(cut: Any) -> str:
    if not isinstance(cut, float):
        return str(cut)
    return f"{cut:,.4g}" if abs(cut) < 1e4 else f"{cut:,.0f}"
