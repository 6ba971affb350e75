"""An estimate as users meet it, and the questions that can be put to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Column
from rieszlib.core.diagnostics import Diagnosis
from rieszlib.data.table import as_table
from rieszlib.display import plots
from rieszlib.display.text import Displayed, rounded
from rieszlib.heterogeneity.cate import CATE
from rieszlib.heterogeneity.policy import Goal, Policy, learn_policy
from rieszlib.heterogeneity.regression import ScoreRegression
from rieszlib.inference import arithmetic, groups, intervals
from rieszlib.inference.balance import Comparison
from rieszlib.inference.contrasts import GroupDifferences
from rieszlib.inference.derivation import Derivation
from rieszlib.inference.estimate import Estimate
from rieszlib.inference.estimates import Estimates
from rieszlib.inference.fit import Fit
from rieszlib.inference.risks import Measure, e_values
from rieszlib.inference.sensitivity import Sensitivity, sensitivity
from rieszlib.report import Findings, write_report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FEW_DEGREES_OF_FREEDOM = 30  # below it, the interval is visibly wider than two standard errors
IN_PYTHON = {"−": "-", "×": "*"}
OPERATIONS = {"+": arithmetic.add, "−": arithmetic.subtract, "×": arithmetic.multiply, "/": arithmetic.divide}


@dataclass(frozen=True, repr=False, eq=False)
class Result(Displayed):
    """An estimate and its uncertainty.

    Results on the same rows can be added, subtracted, multiplied and divided, with each other or with
    numbers. The standard error then comes from the delta method, and a ratio's interval from Fieller's. A result
    keeps its table and its fitted models, so pickling it saves those too.

    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> one, zero = (rl.dml(design.data, estimand=rl.TSM("a", level), **roles) for level in (1, 0))
    >>> (one - zero).tidy().columns.tolist()
    ['estimate', 'std_error', 'conf_low', 'conf_high', 'p_value']
    """

    _estimates: Estimates  # just one
    _source: Fit | Derivation

    __array_ufunc__ = None  # so that a numpy number leaves arithmetic to this class

    @property
    def _fit(self) -> Fit | None:
        return self._source if isinstance(self._source, Fit) else None

    @property
    def _fits(self) -> list[Fit]:
        return [self._source] if isinstance(self._source, Fit) else self._source.fits

    @property
    def _entry(self) -> Estimate:
        return self._estimates.entries[0]

    @property
    def name(self) -> str:
        return str(self._estimates.labels[0])

    @property
    def estimate(self) -> float:
        """The mean over the repeats."""
        return self._entry.value

    @property
    def std_error(self) -> float:
        """The root of the mean variance over the repeats plus the spread between them; NaN if there is none."""
        return self._entry.std_error

    @property
    def degrees_of_freedom(self) -> float:
        """Of the t distribution behind the interval. Infinite with no clusters or weights."""
        return self._entry.degrees_of_freedom

    @property
    def null(self) -> float:
        """The value that ``p_value`` tests: 1 for a ratio of risks, odds or results, and otherwise 0."""
        return self._entry.null

    @property
    def p_value(self) -> float:
        """Two-sided, for θ = ``null``. It is under 0.05 just when the 95% interval leaves that value out."""
        return intervals.p_value(self._entry)

    @property
    def notes(self) -> list[str]:
        """Anything that needs attention. They are printed with the result."""
        return list(self._entry.notes)

    def conf_int(self, level: float = 0.95) -> tuple[float, float]:
        """The interval's ends, from normal quantiles, or with clusters or weights from t quantiles.

        It is not symmetric for a ratio, or for an outcome that counts events.
        """
        return intervals.interval(self._entry, level)

    def conf_set(self, level: float = 0.95) -> list[tuple[float, float]]:
        """The values that the test does not reject, as one interval or two. With an instrument, Anderson and Rubin's.

        If a ratio's denominator may be zero, as when an instrument is weak, `conf_int` is the whole line, and this
        may still leave out a stretch between two rays.
        """
        return intervals.confidence_set(self._entry, level)

    @property
    def influence(self) -> pd.Series:
        """Each row's score less the estimate, before any sampling weight. The estimate's error is about their mean."""
        return self._estimates.sample.series(self._entry.influence.mean(0), "influence")

    @property
    def representer(self) -> pd.Series:
        """Each row's out-of-fold α, after any balancing. It is zero where the outcome is missing."""
        fit = self._fitted("representer")
        return fit.sample.series(np.mean([scores.outcome_weights for scores in fit.repeats], axis=0), "representer")

    def nuisances(self, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The fitted ``g`` and ``alpha`` of the first repeat, out of fold, for the rows that were used.

        For another ``table`` of the treatment and the covariates, it gives the mean of the folds' models, before
        any balancing. That is not possible after `structural`, or where some levels' effects were absorbed.
        """
        fit = self._fitted("nuisances")
        if not fit.stages:
            raise ValueError(f"{self.name} is a sum of many comparisons, each with its own g and α.")
        stage = fit.stages[-1]
        if table is None:
            return pd.DataFrame(stage.held_out, fit.sample.index[fit.sample.kept])
        if stage.models is None:
            raise ValueError(
                "This fit has g and α for its own rows only, since it is structural or has absorbed effects. "
                "Call nuisances() with no table."
            )
        table = as_table(table)
        return pd.DataFrame(stage.models.predict(table), table.index)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row: ``estimate``, ``std_error``, ``conf_low``, ``conf_high`` and ``p_value``."""
        return self._estimates.tidy(level)

    def compare(self, level: float = 0.95) -> pd.DataFrame:
        """The plug-in, weighted, one-step and TMLE estimates from the same g and α."""
        return self._fitted("compare").by_method().tidy(level).rename_axis("method")

    def risks(self, level: float = 0.95) -> pd.DataFrame:
        """For an outcome of 0 and 1: each arm's adjusted risk, their difference, their ratio and their odds ratio."""
        table = self._fitted("risks").risks().tidy(level)
        table.iloc[:2] = table.iloc[:2].clip(0, 1).assign(p_value=np.nan)
        return table

    def e_value(self, level: float = 0.95) -> pd.Series:
        """The least risk ratio that a confounder needs with both treatment and outcome, to explain the effect away.

        It is given for the ``estimate``, and for the ``confidence_limit`` nearer to no effect (VanderWeele and Ding
        2017). It always comes from the risk ratio, and so needs no rare outcome to be right for an odds ratio.
        """
        risks = self._fitted("e_value").risks()
        return pd.Series(e_values(risks.entries[risks.labels.index(Measure.RISK_RATIO)], level), name="E-value")

    def balance(self) -> pd.DataFrame:
        """A paper's first table: each arm's means or shares, and their difference before and after weighting.

        ``smd_before`` and ``smd_after`` are in standard deviations before weighting, as in R's cobalt: pooled over the
        arms, or for an effect on the treated their own. A policy's mean sets the rows that followed it beside all.
        """
        return self._comparison("balance").table()

    def plot_balance(self, ax: "Axes | None" = None) -> "Figure":
        """A love plot of `balance`."""
        return plots.love(self.balance(), ax)

    def plot_overlap(self, ax: "Axes | None" = None) -> "Figure":
        """Each arm's chances of treatment, as the representer implies them; or else how its weight is concentrated."""
        return self._fitted("plot_overlap").plot_overlap(ax)

    def report(
        self,
        path: str | Path = "report.html",
        *,
        by: Column | Sequence[Column] = (),
        benchmarks: Column | Sequence[Column] = (),
        units: str = "",
    ) -> Path:
        """Write an HTML report with a methods paragraph and the code, and the estimates as CSV beside it.

        ``by`` names covariates to give the estimate by, and ``benchmarks`` those to judge a hidden confounder by: by
        default, the two likeliest. ``units`` are the outcome's. Its checks take about six more fits.
        """
        return write_report(Findings.of(self, self._estimates, self._source, by, benchmarks, units), path)[0]

    def by(self, column: Column | Callable[[pd.DataFrame], Any], level: float = 0.95) -> pd.DataFrame:
        """The target within each level of a covariate, or of a function of the covariates' table.

        The columns are those of `simultaneous`, and ``rows``. A group gets no standard error if an arm has under five
        rows or lies in one cluster, and a column ``note`` then says so.
        """
        return from_r.with_row_names(self._groups(from_r.adapted(column)).table(level))

    def differences(self, column: Column | Callable[[pd.DataFrame], Any], reference: Any = None) -> GroupDifferences:
        """The test that the groups of `by` are alike, and each one's contrast with the first or with a ``reference``.

        Ratios of risks are compared by their ratio.
        """
        are_ratios = self._fitted("differences").measure is not Measure.DIFFERENCE
        return GroupDifferences.of(self._groups(from_r.adapted(column)).estimates, reference, are_ratios)

    def _groups(self, column: Column | Callable[[pd.DataFrame], Any]) -> groups.Groups:
        return groups.by(self._fitted("by"), column)

    def cate(self, columns: Column | Sequence[Column] | None = None, learner: Any = None) -> CATE:
        """A model of the target given all the covariates, or only some ``columns``, that predicts for new rows.

        By default it blends several regressions of the scores with the fit's own g, by their held-out loss. A
        ``learner``, ours or scikit-learn's, takes their place. For a ratio of risks, it is of their difference.
        """
        regression = ScoreRegression.of(self._fitted("cate"), columns, learner, "cate")
        return CATE(regression, regression.model())

    def policy(
        self,
        columns: Column | Sequence[Column] | None = None,
        depth: int | None = 2,
        cost: float = 0.0,
        budget: float | None = None,
        minimise: bool = False,
        learner: Any = None,
    ) -> Policy:
        """A rule for whom to treat, learned on half of the rows and valued on the other half.

        It is a tree of some ``depth`` in the ``columns``, or for None a threshold on the predicted effect. It treats
        those whose gain exceeds the ``cost``, in the outcome's units, and at most the share ``budget``. A larger
        outcome is better, unless it is to ``minimise``.
        """
        goal = Goal(depth, cost, budget, minimise)
        return learn_policy(ScoreRegression.of(self._fitted("policy"), columns, learner, "policy"), goal)

    def project(self, columns: Column | Sequence[Column], level: float = 0.95) -> pd.DataFrame:
        """The best linear summary of how the target varies with some covariates, with `simultaneous`'s columns."""
        return groups.project(self._fitted("project"), columns, level)

    def sensitivity(
        self,
        c_y: float = 0.03,
        c_d: float = 0.03,
        rho: float = 1.0,
        level: float = 0.95,
        null: float = 0.0,
        benchmarks: Sequence[Column | Sequence[Column]] = (),
    ) -> Sensitivity:
        """How far an omitted confounder could move the estimate: its bounds, and the strength that would undo it.

        It explains the share ``c_y`` of the outcome's residual variance and ``c_d`` of the true representer's
        second moment; ``rho`` is the correlation of the two errors. Each of the ``benchmarks``, a covariate or
        a list of them, costs one more fit. ``level`` is that of the one-sided confidence bounds, and ``null`` is the
        value to which the robustness value would move the estimate.
        """
        return sensitivity(self._fitted("sensitivity"), self._entry, c_y, c_d, rho, level, null, benchmarks)

    def diagnose(self) -> Diagnosis:
        """The out-of-fold Riesz loss, the weights and their balance, in the first repeat."""
        return self._fitted("diagnose").diagnosis

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The estimate with its 95% interval, beside the other estimators'."""
        return plots.plot_estimates(self.compare() if self._fit else self.tidy(), ax, f"{self.name}, with 95% interval")

    @property
    def history(self) -> pd.DataFrame:
        """A network's held-out losses by epoch, in the first repeat. ``fit.history.plot()`` draws them."""
        if (history := self._fitted("history").history) is None:
            raise ValueError("Only a result of RieszNet or of structural has a training history.")
        return history

    def log(self) -> Result:
        """The logarithm, with the delta method's interval."""
        if self.estimate <= 0:
            raise ValueError(f"{self.name} is {self.estimate:.3g}, which has no logarithm.")
        return self._apply(arithmetic.logarithm, f"log({self.name})", "{}.log()")

    def __pow__(self, power: float) -> Result:
        return self._apply(partial(arithmetic.power, exponent=power), f"({self.name})^{power:g}", f"{{}} ** {power}")

    def __add__(self, other: Result | float) -> Result:
        return _operation(self, "+", other)

    def __radd__(self, other: float) -> Result:
        return _operation(other, "+", self)

    def __sub__(self, other: Result | float) -> Result:
        return _operation(self, "−", other)

    def __rsub__(self, other: float) -> Result:
        return _operation(other, "−", self)

    def __mul__(self, other: Result | float) -> Result:
        return _operation(self, "×", other)

    def __rmul__(self, other: float) -> Result:
        return _operation(other, "×", self)

    def __truediv__(self, other: Result | float) -> Result:
        return _operation(self, "/", other)

    def __rtruediv__(self, other: float) -> Result:
        return _operation(other, "/", self)

    def __neg__(self) -> Result:
        return -1 * self

    def _apply(self, function: Callable[[Estimate], Estimate], name: str, template: str) -> Result:
        return Result(self._estimates.apply(function, name), Derivation(template, [self._source]))

    def _comparison(self, what: str) -> Comparison:
        if (comparison := self._fitted(what).comparison) is None:
            raise ValueError(f"{what} sets two groups side by side, and {self.name} has none. Use diagnose().balance.")
        return comparison

    def _fitted(self, what: str) -> Fit:
        if self._fit is None:
            raise ValueError(f"{what} belongs to a single fit, and this result is {self.name}. Ask its parts.")
        return self._fit

    def _sections(self) -> list[str | pd.DataFrame]:
        fit, sample = self._fit, self._estimates.sample
        titles = [fit.title] if fit else [f"{self.name}, from:", *dict.fromkeys(each.title for each in self._fits)]
        facts = sample.sampling.describe(sample.noun)
        if self.degrees_of_freedom < FEW_DEGREES_OF_FREEDOM and self.std_error > 0:
            facts.append(f"{self.degrees_of_freedom:.1f} degrees of freedom")
        facts += [f"{fit.method} estimator", *fit.facts] if fit else ["delta method"]
        notes = [f"Note: {note}" for note in self.notes]
        return [*titles, rounded(self.tidy(), self.null), *self._on_risks(), ", ".join(facts) + ".", *notes]

    def _on_risks(self) -> list[str]:
        if self._fit is None or self._fit.measure is Measure.DIFFERENCE or np.isnan(self.p_value):
            return []
        treated, control = self.risks()["estimate"].iloc[:2]
        return [
            f"The risks are {treated:.3g} if treated and {control:.3g} if not. "
            "The E-value is {:.2f}, and {:.2f} for the interval.".format(*self.e_value())
        ]


def result_of(fit: Fit, notes: Sequence[str]) -> Result:
    return Result(fit.target(notes), fit)


def _operation(left: Any, symbol: str, right: Any) -> Result:
    """Of two results, or of a result and a number."""
    if not all(isinstance(each, Result | Real) for each in (left, right)):
        return NotImplemented
    names = [each.name if isinstance(each, Result) else f"{float(each):g}" for each in (left, right)]
    if symbol == "/" and not (right.estimate if isinstance(right, Result) else right):
        raise ZeroDivisionError(f"{names[1]} is zero, so {names[0]} cannot be divided by it.")
    name = f" {symbol} ".join(f"({each})" if " " in each else each for each in names)
    operands = ["{}" if isinstance(each, Result) else repr(float(each)) for each in (left, right)]
    template = f" {IN_PYTHON.get(symbol, symbol)} ".join(operands)

    if isinstance(left, Result) and isinstance(right, Result):
        both = Estimates.joined([left._estimates, right._estimates])
        return Result(both.apply(OPERATIONS[symbol], name), Derivation(template, [left._source, right._source]))
    if isinstance(left, Result):
        return left._apply(partial(arithmetic.with_number, symbol=symbol, number=float(right)), name, template)
    return right._apply(partial(arithmetic.number_with, float(left), symbol), name, template)
