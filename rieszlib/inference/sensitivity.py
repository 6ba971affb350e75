"""Bounds on the bias from an omitted confounder (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022).

The bias is at most abs(ρ) · √(c_y · c_d / (1 − c_d)) · √(E[(Y − g)²] · E[α²]).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq

from rieszlib._types import Array, Column, TooFewCovariates
from rieszlib.data.table import suggest
from rieszlib.inference import display, plots
from rieszlib.inference.uncertainty import Uncertainty

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rieszlib.inference.result import Result


@dataclass(frozen=True, repr=False)
class Sensitivity(display.Displayed):
    """What `Result.sensitivity` returns. Print it, `plot` it, or read its attributes.

    ``bounds``, ``confidence_bounds``
        The range of θ under the stated confounder; and the same widened by one-sided intervals.
    ``robustness_value``, ``confidence_robustness_value``
        The common value of c_y and c_d at which a bound, or a confidence bound, reaches ``null``.
    ``benchmarks``
        For each named covariate, the c_y, c_d and ρ that leaving it out shows, and the change in the estimate.
    """

    estimate: float
    null: float
    scenario: dict[str, float]
    largest_bias: float  # the bias when the confounding strength is 1
    bounds: tuple[float, float]
    confidence_bounds: tuple[float, float]
    robustness_value: float
    confidence_robustness_value: float
    benchmarks: pd.DataFrame

    def plot(self) -> "Figure":
        """Contours of the bound nearest to ``null``, with the scenario and the benchmarks."""
        marks = {"scenario": (self.scenario["c_d"], self.scenario["c_y"])}
        marks |= {name: (row["c_d"], row["c_y"]) for name, row in self.benchmarks.iterrows()}
        grid = np.linspace(0, min(0.95, 1.5 * max(self.robustness_value, np.max(list(marks.values())), 0.01)), 80)
        bias = self.largest_bias * _strength(grid[:, None], grid, self.scenario["rho"])
        side = "lower" if self.estimate > self.null else "upper"
        return plots.contours(
            grid, self.estimate + (bias if side == "upper" else -bias), self.null, marks, f"{side} bound"
        )

    def _sections(self) -> list[str | pd.DataFrame]:
        c_y, c_d, rho, level = self.scenario.values()
        table = pd.DataFrame(
            [self.bounds, self.confidence_bounds], ["bounds", f"{level:.0%} confidence"], ["lower", "upper"]
        )
        return [
            f"Under a confounder that explains {c_y:.1%} of the outcome's residual variance and {c_d:.1%} of the "
            f"representer's, with ρ = {rho:g}:",
            table,
            f"One that explains {self.robustness_value:.1%} of both could move the estimate to {self.null:g}; one that "
            f"explains {self.confidence_robustness_value:.1%} could move its confidence bound there.",
            *(["The strength that observed covariates show:", self.benchmarks] if len(self.benchmarks) else []),
        ]


def _strength(c_y: Any, c_d: Any, rho: float) -> Any:
    return abs(rho) * np.sqrt(c_y * c_d / (1 - c_d))


def _second_moments(result: Result) -> tuple[Result, Result]:
    """E[(Y − g)²] and E[α²], with their influence values."""
    fit, weights = result._fitted("sensitivity"), result._sample.weights

    def mean(values: Array, known_share: Array | float = 1.0) -> Result:
        each = values @ weights / len(weights)
        influences = values - each[:, None] * known_share
        contributions = np.array([result._sample.totals(weights * row) for row in influences]) / len(weights)
        uncertainty = Uncertainty(influences, contributions, each - each.mean())
        return replace(result, estimate=float(each.mean()), _uncertainty=uncertainty)

    alpha, m_alpha, residual = (
        np.array([getattr(s, name) for s in fit.repeats]) for name in ("alpha", "m_alpha", "residual")
    )
    orthogonal = 2 * m_alpha - alpha**2
    squares = orthogonal if np.all(orthogonal @ weights > 0) else alpha**2
    # α is divided by the estimated mean share, whose error enters twice.
    return mean(residual**2), mean(squares, 2 * fit.repeats[0].share - 1)


def sensitivity(
    result: Result, c_y: float, c_d: float, rho: float, level: float, null: float, benchmarks: Any
) -> Sensitivity:
    fit = result._fitted("sensitivity")
    if fit.repeats[0].denominator:
        raise ValueError("LATE is a ratio, and the bound is for a linear target. Ask it of the instrument's ATE.")
    if np.isnan(result.std_error):
        raise ValueError(f"sensitivity needs a standard error, and the {fit.method} estimator has none. Use one-step.")
    if not (0 <= c_y < 1 and 0 <= c_d < 1 and 0 < abs(rho) <= 1 and 0.5 <= level < 1):
        raise ValueError("c_y and c_d must lie in [0, 1), rho in [−1, 1] but not 0, and level in [0.5, 1).")
    noise, size = _second_moments(result)
    bias, quantile = (noise * size) ** 0.5, stats.t.ppf(level, result.degrees_of_freedom)

    def bound(strength: float, side: int, quantile: float) -> float:
        shifted = result + side * strength * bias
        return shifted.estimate + shifted._uncertainty.margin(side * quantile)

    def robustness(quantile: float) -> float:
        side = 1 if result.estimate < null else -1

        def gap(c: float) -> float:
            return side * (null - bound(_strength(c, c, rho), side, quantile))

        return 0.0 if gap(0) <= 0 else 1.0 if gap(1 - 1e-9) > 0 else brentq(gap, 0, 1 - 1e-9)

    strength = _strength(c_y, c_d, rho)
    return Sensitivity(
        result.estimate,
        null,
        {"c_y": c_y, "c_d": c_d, "rho": rho, "level": level},
        bias.estimate,
        (bound(strength, -1, 0), bound(strength, 1, 0)),
        (bound(strength, -1, quantile), bound(strength, 1, quantile)),
        robustness(0),
        robustness(quantile),
        _benchmarks(result, [benchmarks] if isinstance(benchmarks, str | int) else benchmarks),
    )


def _benchmarks(result: Result, benchmarks: Sequence[Column | Sequence[Column]]) -> pd.DataFrame:
    """Fit again without each covariate, or each list of them."""
    covariates, rows = result._sample.covariates.columns, {}
    noise, size = (moment.estimate for moment in _second_moments(result))
    for entry in benchmarks:
        names = [entry] if isinstance(entry, str | int) else list(entry)
        for name in (name for name in names if name not in covariates):
            raise ValueError(f"The benchmark {name!r} is not a covariate of the fit. {suggest(name, covariates)}")
        kept = TooFewCovariates(name for name in covariates if name not in names)
        short = result._fitted("sensitivity").refit(covariates=kept)
        short_noise, short_size = (moment.estimate for moment in _second_moments(short))
        explained, change = np.maximum([short_noise - noise, size - short_size], 0), short.estimate - result.estimate
        rho = np.clip(change / np.sqrt(explained.prod()), -1, 1) if explained.all() else np.sign(change)
        rows[", ".join(map(str, names))] = (*np.minimum(explained / [noise, short_size], 1), rho, change)
    return pd.DataFrame(list(rows.values()), list(rows), ["c_y", "c_d", "rho", "change"], float)
