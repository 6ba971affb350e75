"""An estimate with its influence values, and the questions that can be put to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from rieszlib._types import Array, Column
from rieszlib.inference import display, groups, plots
from rieszlib.inference.diagnostics import Diagnosis
from rieszlib.inference.sample import Sample
from rieszlib.inference.scores import Scores
from rieszlib.inference.sensitivity import Sensitivity, sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WITH_STANDARD_ERROR = ("one-step", "tmle")
WEAK_FIRST_STAGE = 10.0  # the usual rule of thumb for the F statistic


@dataclass(frozen=True)
class Fit:
    """What a result keeps of the fit that made it."""

    name: str
    title: str
    method: str
    facts: Sequence[str]
    repeats: Sequence[Scores]
    diagnosis: Diagnosis
    history: pd.DataFrame | None
    refit: Callable[..., Result]  # the same call, with other arguments


@dataclass(frozen=True, repr=False, eq=False)
class Result(display.Displayed):
    """An estimate and its uncertainty.

    Results on the same rows can be added, subtracted, multiplied and divided, with each other or with
    numbers. The standard error then comes from the delta method. A result keeps its table, to fit
    benchmarks, so pickling it saves the table too.

    ``estimate``
        The mean over the repeats.
    ``notes``
        Anything that needs attention. They are printed with the result.

    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> one, zero = (rl.dml(design.data, estimand=rl.TSM("a", level), **roles) for level in (1, 0))
    >>> (one - zero).tidy().columns.tolist()
    ['estimate', 'std_error', 'conf_low', 'conf_high', 'p_value']
    """

    name: str
    estimate: float
    notes: Sequence[str]
    _influences: Array  # repeats by rows; NaN for a method with no valid standard error
    _deviations: Array  # each repeat's estimate, less their mean
    _sample: Sample
    _dof: float  # of the t distribution; infinite without clusters
    _fit: Fit | None = None
    _parts: Sequence[str] = ()  # the titles of the fits that arithmetic has combined

    __array_ufunc__ = None  # so that a numpy number leaves arithmetic to this class

    @classmethod
    def of(cls, fit: Fit, sample: Sample, notes: Sequence[str] = ()) -> Result:
        numerators = np.array([scores.numerators[fit.method] for scores in fit.repeats])
        shares = np.array([scores.shares[fit.method] for scores in fit.repeats])
        mean_shares = shares @ sample.weights / len(sample)
        estimates = numerators @ sample.weights / len(sample) / mean_shares
        errors = np.array(
            [scores.errors(fit.method, each) for scores, each in zip(fit.repeats, estimates, strict=True)]
        )
        influences = (errors - errors @ sample.weights[:, None] / len(sample)) / mean_shares[:, None]
        if fit.method not in WITH_STANDARD_ERROR:
            influences[:] = np.nan
            notes = [
                *notes,
                f"The {fit.method} estimator has no valid standard error. Use one-step or tmle for an interval.",
            ]
        elif fit.repeats[0].is_ratio:
            strength = mean_shares[0] ** 2 / np.sum(sample.contributions(shares[:1] - mean_shares[0]) ** 2).clip(1e-300)
            if strength < WEAK_FIRST_STAGE:
                notes = [
                    *notes,
                    f"The instrument is weak (F = {strength:.1f}), so the interval cannot be trusted.",
                ]
        return cls(
            fit.name,
            float(estimates.mean()),
            notes,
            influences,
            estimates - estimates.mean(),
            sample,
            sample.degrees_of_freedom(),
            fit,
        )

    @property
    def std_error(self) -> float:
        """The root of the mean variance over the repeats plus the spread between them; NaN if there is none."""
        variances = np.sum(self._sample.contributions(self._influences) ** 2, axis=1)
        return float(np.sqrt(np.mean(variances + self._deviations**2)))

    @property
    def p_value(self) -> float:
        """Two-sided, for θ = 0."""
        with np.errstate(all="ignore"):
            return float(2 * stats.t.sf(np.abs(self.estimate) / self.std_error, self._dof))

    def conf_int(self, level: float = 0.95) -> tuple[float, float]:
        """The interval's ends: from normal quantiles, or with clusters from t quantiles."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        margin = float(stats.t.ppf(0.5 + level / 2, self._dof)) * self.std_error
        return self.estimate - margin, self.estimate + margin

    @property
    def influence(self) -> pd.Series:
        """Each row's influence value, before any sampling weight. The estimate's error is about their mean."""
        return self._sample.series(self._influences.mean(0), "influence")

    @property
    def representer(self) -> pd.Series:
        """Each row's out-of-fold α, which is zero where the outcome is missing."""
        repeats = self._fitted("representer").repeats
        return self._sample.series(np.mean([scores.alpha for scores in repeats], axis=0), "representer")

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row: ``estimate``, ``std_error``, ``conf_low``, ``conf_high`` and ``p_value``."""
        row = [self.estimate, self.std_error, *self.conf_int(level), self.p_value]
        return pd.DataFrame([row], [self.name], ["estimate", "std_error", "conf_low", "conf_high", "p_value"])

    def compare(self, level: float = 0.95) -> pd.DataFrame:
        """The plug-in, weighted, one-step and TMLE estimates from the same g and α."""
        fit = self._fitted("compare")
        methods = pd.Index(list(fit.repeats[0].numerators), name="method")
        return pd.concat([Result.of(replace(fit, method=m), self._sample).tidy(level) for m in methods]).set_axis(
            methods
        )

    def by(self, column: Column | Callable[[pd.DataFrame], Any], level: float = 0.95) -> pd.DataFrame:
        """The target within each level of a covariate, or of a function of the covariates' table.

        The columns are those of `simultaneous`, and ``rows``. A group with under five rows in an arm gets no
        standard error.
        """
        return groups.by(self, column, level)

    def project(self, columns: Column | Sequence[Column], level: float = 0.95) -> pd.DataFrame:
        """The best linear summary of how the target varies with some covariates, with `simultaneous`'s columns."""
        return groups.project(self, columns, level)

    def sensitivity(
        self,
        c_y: float = 0.03,
        c_d: float = 0.03,
        rho: float = 1.0,
        level: float = 0.95,
        null: float = 0.0,
        benchmarks: Sequence[Column | Sequence[Column]] = (),
    ) -> Sensitivity:
        """How far an omitted confounder could move the estimate.

        It explains the share ``c_y`` of the outcome's residual variance and ``c_d`` of the true representer's
        second moment; ``rho`` is the correlation of the two errors. Each of the ``benchmarks``, a covariate or
        a list of them, costs one more fit.
        """
        return sensitivity(self, c_y, c_d, rho, level, null, benchmarks)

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

    def _fitted(self, what: str) -> Fit:
        if self._fit is None:
            raise ValueError(f"{what} belongs to a single fit, and this result is {self.name}. Ask its parts.")
        return self._fit

    def _linearised(self, name: str, estimate: float, *slopes: tuple[float, Result]) -> Result:
        """A smooth function of results, from its value and its derivative in each."""
        counts = {len(result._deviations) for _, result in slopes}
        if len(counts - {1}) > 1:
            raise ValueError("These results have different numbers of repeats. Fit both with the same repeats=.")
        influences = sum(slope * result._influences for slope, result in slopes)
        deviations = sum(slope * result._deviations for slope, result in slopes)
        parts = [title for _, result in slopes for title in ([result._fit.title] if result._fit else result._parts)]
        notes = list(dict.fromkeys(note for _, result in slopes for note in result.notes))
        return Result(
            name,
            float(estimate),
            notes,
            np.asarray(influences),
            np.asarray(deviations),
            self._sample,
            self._dof,
            None,
            parts,
        )

    def _arithmetic(self, symbol: str, other: Any, reflected: bool = False) -> Result:
        if isinstance(other, Real):
            other = Result(
                f"{float(other):g}", float(other), (), np.zeros((1, 1)), np.zeros(1), self._sample, self._dof
            )
        if not isinstance(other, Result):
            return NotImplemented
        self._sample.require_same(other._sample)
        left, right = (other, self) if reflected else (self, other)
        a, b = left.estimate, right.estimate
        if symbol == "/":
            value, in_a, in_b = a / b, 1 / b, -a / b**2
        else:
            value, in_a, in_b = {"+": (a + b, 1, 1), "−": (a - b, 1, -1), "×": (a * b, b, a)}[symbol]
        names = [f"({part.name})" if " " in part.name else part.name for part in (left, right)]
        return self._linearised(f" {symbol} ".join(names), value, (in_a, left), (in_b, right))

    def __add__(self, other: Result | float) -> Result:
        return self._arithmetic("+", other)

    def __radd__(self, other: float) -> Result:
        return self._arithmetic("+", other, reflected=True)

    def __sub__(self, other: Result | float) -> Result:
        return self._arithmetic("−", other)

    def __rsub__(self, other: float) -> Result:
        return self._arithmetic("−", other, reflected=True)

    def __mul__(self, other: Result | float) -> Result:
        return self._arithmetic("×", other)

    def __rmul__(self, other: float) -> Result:
        return self._arithmetic("×", other, reflected=True)

    def __truediv__(self, other: Result | float) -> Result:
        return self._arithmetic("/", other)

    def __rtruediv__(self, other: float) -> Result:
        return self._arithmetic("/", other, reflected=True)

    def __pow__(self, power: float) -> Result:
        value = math.pow(self.estimate, power)
        return self._linearised(f"({self.name})^{power:g}", value, (power * value / self.estimate, self))

    def log(self) -> Result:
        """The logarithm. For a ratio, the exponential of its interval is more accurate than the ratio's own."""
        if self.estimate <= 0:
            raise ValueError(f"{self.name} is {self.estimate:.3g}, which has no logarithm.")
        return self._linearised(f"log({self.name})", math.log(self.estimate), (1 / self.estimate, self))

    def __neg__(self) -> Result:
        return -1 * self

    def _sections(self) -> list[str | pd.DataFrame]:
        fit, sample = self._fit, self._sample
        titles = [fit.title] if fit else [f"{self.name}, from:", *dict.fromkeys(self._parts)]
        # For a ratio, the test of zero is rarely the one that is wanted.
        table = display.rounded(self.tidy()).drop(columns=["  p-value"] * ("/" in self.name), errors="ignore")
        facts = [f"{len(sample):,} rows" + (f" in {sample.n_clusters:,} clusters" if sample.n_clusters else "")]
        facts += ["sampling weights"] * bool(np.ptp(sample.weights))
        facts += [f"{fit.method} estimator", *fit.facts] if fit else ["delta method"]
        return [
            *titles,
            table,
            ", ".join(facts) + ".",
            *(f"Note: {note}" for note in self.notes),
        ]
