"""An estimate with its influence values, and the questions that can be put to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from scipy.special import stdtrit

from rieszlib._types import Array, Column
from rieszlib.inference import display, groups, plots
from rieszlib.inference.diagnostics import Diagnosis
from rieszlib.inference.projection import Term, project_scores
from rieszlib.inference.sample import Sample
from rieszlib.inference.scores import WITH_STANDARD_ERROR, Scores
from rieszlib.inference.sensitivity import Sensitivity, sensitivity
from rieszlib.inference.uncertainty import Uncertainty

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WEAK_FIRST_STAGE = 10.0  # the usual rule of thumb for the F statistic
LARGEST_STATISTIC = 1e6  # where the search for a limit or a p-value ends
FEW_DEGREES_OF_FREEDOM = 30  # below it, the interval is visibly wider than two standard errors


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
    numbers. The standard error then comes from the delta method, and a ratio's interval from Fieller's. A result
    keeps its table, to fit benchmarks, so pickling it saves the table too.

    ``estimate``
        The mean over the repeats.
    ``null``
        The value that ``p_value`` tests: 1 for a ratio of two results, and otherwise 0.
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
    _uncertainty: Uncertainty
    _sample: Sample
    null: float = 0.0
    _fit: Fit | None = None
    _parts: Sequence[str] = ()  # the titles of the fits that arithmetic has combined
    _fraction: tuple[Result, Result] | None = None  # for a ratio: the numerator and the denominator

    __array_ufunc__ = None  # so that a numpy number leaves arithmetic to this class

    @classmethod
    def of(cls, fit: Fit, sample: Sample, notes: Sequence[str] = ()) -> Result:
        (result,) = cls._projected(fit, sample, None)
        notes = [*notes, *result.notes]
        if fit.method not in WITH_STANDARD_ERROR:
            notes.append(
                f"The {fit.method} estimator has no valid standard error. Use one-step or tmle for an interval."
            )
        elif result._fraction:
            first_stage = result._fraction[1]
            strength = first_stage.estimate**2 / max(first_stage.std_error**2, 1e-300)
            if strength < WEAK_FIRST_STAGE:
                notes.append(
                    f"The instrument is weak (F = {strength:.1f}). The interval allows for that, and may be "
                    "unbounded; the standard error does not."
                )
        return replace(result, notes=notes, _fit=fit)

    @classmethod
    def _projected(cls, fit: Fit, sample: Sample, basis: Array | None) -> list[Result]:
        """`project_scores`, as one result a term."""

        def results(repeats: Sequence[Scores]) -> list[Result]:
            return [cls._of_term(fit.name, term, sample) for term in project_scores(repeats, fit.method, sample, basis)]

        denominators = [scores.denominator for scores in fit.repeats if scores.denominator]
        if not denominators or (basis is not None and basis.shape[1] > 1):
            return results(fit.repeats)
        (effect,), (first_stage,) = results([scores.over(None) for scores in fit.repeats]), results(denominators)
        return [replace(effect / first_stage, name=fit.name, null=0.0)]

    @classmethod
    def _of_term(cls, name: str, term: Term, sample: Sample) -> Result:
        unit = "row" if sample.cluster is None else "cluster"
        notes = [f"No standard error: it rests on one {unit}, whose own error nothing shows."]
        return cls(name, term.estimate, notes if term.rests_on_one_cluster else [], term.uncertainty, sample)

    @property
    def std_error(self) -> float:
        """The root of the mean variance over the repeats plus the spread between them; NaN if there is none."""
        return math.sqrt(self._uncertainty.variance)

    @property
    def degrees_of_freedom(self) -> float:
        """Of the t distribution behind the interval. Infinite with no clusters or weights."""
        return self._uncertainty.degrees_of_freedom

    @property
    def p_value(self) -> float:
        """Two-sided, for θ = ``null``. It is under 0.05 just when the 95% interval leaves that value out."""
        if self._fraction:
            return self._excess_over(self.null).p_value
        distance = self.null - self.estimate
        with np.errstate(all="ignore"):
            statistic = np.divide(distance, self.std_error)
        if self._uncertainty.is_skewed and distance and np.isfinite(statistic):
            statistic = np.sign(distance) * LARGEST_STATISTIC
            if abs(self._uncertainty.margin(statistic)) > abs(distance):
                statistic = brentq(lambda quantile: self._uncertainty.margin(quantile) - distance, 0, statistic)
        return float(2 * stats.t.sf(abs(statistic), self.degrees_of_freedom))

    def conf_int(self, level: float = 0.95) -> tuple[float, float]:
        """The interval's ends, from normal quantiles, or with clusters or weights from t quantiles.

        It is not symmetric for a ratio, or for an outcome that counts events.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        return self._limit(0.5 - level / 2), self._limit(0.5 + level / 2)

    def _limit(self, probability: float) -> float:
        """The confidence limit below which θ lies with this probability."""
        if not (self._fraction and self.std_error > 0):
            return self.estimate + self._uncertainty.margin(stdtrit(self.degrees_of_freedom, probability))
        # Fieller: the ratios r for which numerator − r · denominator may be zero.
        denominator, side = self._fraction[1], np.sign(probability - 0.5)
        if denominator._limit(probability) * denominator._limit(1 - probability) <= 0:
            return float(side * np.inf)
        toward_zero = probability if denominator.estimate > 0 else 1 - probability

        def gap(distance: float) -> float:
            excess = self._excess_over(self.estimate + side * distance * self.std_error)
            return side * np.sign(denominator.estimate) * excess._limit(toward_zero)

        far = 4.0
        while gap(far) > 0:
            if (far := 4 * far) > LARGEST_STATISTIC:
                return float(side * np.inf)
        return float(self.estimate + side * self.std_error * (brentq(gap, 0, far, xtol=1e-9) if gap(0) > 0 else 0))

    def _excess_over(self, ratio: float) -> Result:
        """numerator − ratio · denominator, which is zero at the true ratio."""
        assert self._fraction
        numerator, denominator = self._fraction
        value = numerator.estimate - ratio * denominator.estimate
        return self._linearised(self.name, value, (1, numerator), (-ratio, denominator))

    @property
    def influence(self) -> pd.Series:
        """Each row's influence value, before any sampling weight. The estimate's error is about their mean."""
        return self._sample.series(self._uncertainty.influences.mean(0), "influence")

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

        The columns are those of `simultaneous`, and ``rows``. A group gets no standard error if an arm has under five
        rows or lies in one cluster, and a column ``note`` then says so.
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

    def _linearised(self, name: str, estimate: float, *slopes: tuple[float, Result], curved: bool = False) -> Result:
        """A smooth function of results, from its value and its derivative in each."""
        uncertainty = Uncertainty.of_sum([(slope, result._uncertainty) for slope, result in slopes], curved)
        parts = [title for _, result in slopes for title in ([result._fit.title] if result._fit else result._parts)]
        notes = list(dict.fromkeys(note for _, result in slopes for note in result.notes))
        return Result(name, float(estimate), notes, uncertainty, self._sample, _parts=parts)

    def _arithmetic(self, symbol: str, other: Any, reflected: bool = False) -> Result:
        number = float(other) if isinstance(other, Real) else None
        if number is not None:
            other = Result(f"{number:g}", number, (), Uncertainty.none(), self._sample, null=number)
        if not isinstance(other, Result):
            return NotImplemented
        self._sample.require_same(other._sample)
        left, right = (other, self) if reflected else (self, other)
        a, b = left.estimate, right.estimate
        if symbol == "/":
            if not b:
                raise ZeroDivisionError(f"{right.name} is zero, so {left.name} cannot be divided by it.")
            value, in_a, in_b = a / b, 1 / b, -a / b**2
        else:
            value, in_a, in_b = {"+": (a + b, 1, 1), "−": (a - b, 1, -1), "×": (a * b, b, a)}[symbol]
        name = f" {symbol} ".join(f"({part.name})" if " " in part.name else part.name for part in (left, right))
        is_ratio = symbol == "/" and (number is None or reflected)
        is_curved = is_ratio or (symbol == "×" and number is None)
        result = self._linearised(name, value, (in_a, left), (in_b, right), curved=is_curved)

        if is_ratio:
            null = left.null / right.null if left.null and right.null else 1.0
            return replace(result, null=null, _fraction=(left, right))
        if symbol in "×/":
            result = replace(result, null=left.null * (right.null if symbol == "×" else in_a))
        if number is not None and self._fraction:  # shift + slope · ratio is a ratio too, as an efficacy is
            slope, (numerator, denominator) = in_b if reflected else in_a, self._fraction
            shift = value - slope * self.estimate
            result = replace(result, _fraction=(slope * numerator + shift * denominator, denominator))
        return result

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
        result = self._linearised(f"({self.name})^{power:g}", value, (power * value / self.estimate, self), curved=True)
        return replace(result, null=self.null**power if self.null > 0 else 0.0)

    def log(self) -> Result:
        """The logarithm, with the delta method's interval."""
        if self.estimate <= 0:
            raise ValueError(f"{self.name} is {self.estimate:.3g}, which has no logarithm.")
        result = self._linearised(f"log({self.name})", math.log(self.estimate), (1 / self.estimate, self), curved=True)
        return replace(result, null=math.log(self.null) if self.null > 0 else 0.0)

    def __neg__(self) -> Result:
        return -1 * self

    def _sections(self) -> list[str | pd.DataFrame]:
        fit, sample = self._fit, self._sample
        titles = [fit.title] if fit else [f"{self.name}, from:", *dict.fromkeys(self._parts)]
        table = display.rounded(self.tidy(), self.null)
        facts = [f"{len(sample):,} rows" + (f" in {sample.n_clusters:,} clusters" if sample.n_clusters else "")]
        if np.ptp(sample.weights):
            facts.append("sampling weights")
        if self.degrees_of_freedom < FEW_DEGREES_OF_FREEDOM and self.std_error > 0:
            facts.append(f"{self.degrees_of_freedom:.1f} degrees of freedom")
        facts += [f"{fit.method} estimator", *fit.facts] if fit else ["delta method"]
        return [
            *titles,
            table,
            ", ".join(facts) + ".",
            *(f"Note: {note}" for note in self.notes),
        ]
