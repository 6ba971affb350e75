"""Bounds on the bias from an omitted confounder (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022).

The bias is at most abs(ρ) · √(c_y · c_d / (1 − c_d)) · √(E[(Y − g)²] · E[α²]).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtrit

from rieszlib._types import Array, Column, TooFewCovariates
from rieszlib.core.sampling.design import Sampling
from rieszlib.data.table import suggest
from rieszlib.display import plots
from rieszlib.display.text import Displayed
from rieszlib.inference.arithmetic import multiply, power
from rieszlib.inference.estimate import Estimate, linear_combination
from rieszlib.inference.fit import Fit
from rieszlib.inference.intervals import margin
from rieszlib.inference.risks import Measure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEARLY_ALL = 1 - 1e-9  # the largest share that a confounder may explain, at which the bound is still finite


@dataclass(frozen=True, repr=False)
class Sensitivity(Displayed):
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
        furthest = max(self.robustness_value, np.max(list(marks.values())), 0.01)
        grid = np.linspace(0, min(0.95, 1.5 * furthest), 80)
        bias = self.largest_bias * _strength(grid[:, None], grid, self.scenario["rho"])
        if self.estimate > self.null:
            return plots.contours(grid, self.estimate - bias, self.null, marks, "lower bound")
        return plots.contours(grid, self.estimate + bias, self.null, marks, "upper bound")

    def _sections(self) -> list[str | pd.DataFrame]:
        c_y, c_d, rho, level = self.scenario.values()
        table = pd.DataFrame(
            [self.bounds, self.confidence_bounds], ["bounds", f"{level:.0%} confidence"], ["lower", "upper"]
        )
        sections = [
            f"Under a confounder that explains {c_y:.1%} of the outcome's residual variance and {c_d:.1%} of the "
            f"representer's, with ρ = {rho:g}:",
            table,
            f"One that explains {self.robustness_value:.1%} of both could move the estimate to {self.null:g}; one that "
            f"explains {self.confidence_robustness_value:.1%} could move its confidence bound there.",
        ]
        if len(self.benchmarks):
            sections += ["The strength that observed covariates show:", self.benchmarks]
        return sections


def _strength(c_y: Any, c_d: Any, rho: float) -> Any:
    return abs(rho) * np.sqrt(c_y * c_d / (1 - c_d))


def _mean(values: Array, sampling: Sampling, share: Array | float = 1.0) -> Estimate:
    """Of values that are repeats by rows."""
    means = np.array([sampling.mean(row) for row in values])
    influence = values - means[:, None] * share
    contributions = np.array([sampling.contributions(row) for row in influence])
    return Estimate.of_repeats(means, influence, contributions, sampling)


def _second_moments(fit: Fit) -> tuple[Estimate, Estimate]:
    """σ² = E[(Y − g)²] and ν² = E[α²]."""
    sampling = fit.sample.sampling
    repeats = [scores.squares for scores in fit.repeats if scores.squares]
    plain = np.array([each.alpha for each in repeats])
    orthogonal = np.array([2 * each.m_alpha - each.alpha for each in repeats])
    squares = orthogonal if np.all(orthogonal @ sampling.weights > 0) else plain
    noise = _mean(np.array([each.residual for each in repeats]), sampling)
    # α is divided by the estimated mean share, whose error enters twice.
    return noise, _mean(squares, sampling, share=2 * fit.repeats[0].share - 1)


def sensitivity(
    fit: Fit,
    estimate: Estimate,
    c_y: float,
    c_d: float,
    rho: float,
    level: float,
    null: float,
    benchmarks: Any,
) -> Sensitivity:
    if fit.repeats[0].squares is None:
        raise ValueError(f"The bound is for a target with one regression, and this one has {len(fit.stages)}.")
    if fit.is_ratio:
        raise ValueError("LATE is a ratio, and the bound is for a linear target. Ask it of the instrument's ATE.")
    if fit.measure is not Measure.DIFFERENCE:
        raise ValueError(f"The bound is for a linear target, not a {fit.measure}. Use e_value(), or ask it of the ATE.")
    if np.isnan(estimate.std_error):
        raise ValueError(f"sensitivity needs a standard error, and the {fit.method} estimator has none. Use one-step.")
    if not (0 <= c_y < 1 and 0 <= c_d < 1 and 0 < abs(rho) <= 1 and 0.5 <= level < 1):
        raise ValueError("c_y and c_d must lie in [0, 1), rho in [−1, 1] but not 0, and level in [0.5, 1).")
    largest_bias = power(multiply(*_second_moments(fit)), 0.5)

    def bound(strength: float, side: int, quantile: float) -> float:
        shifted = linear_combination([1, side * strength], [estimate, largest_bias])
        return shifted.value + margin(shifted, side * quantile)

    def robustness_value(quantile: float) -> float:
        side = 1 if estimate.value < null else -1

        def gap(explained: float) -> float:
            return side * (null - bound(_strength(explained, explained, rho), side, quantile))

        if gap(0) <= 0:
            return 0.0
        return 1.0 if gap(NEARLY_ALL) > 0 else brentq(gap, 0, NEARLY_ALL)

    strength = _strength(c_y, c_d, rho)
    quantile = stdtrit(estimate.degrees_of_freedom, level)
    benchmarks = [benchmarks] if isinstance(benchmarks, str | int) else benchmarks
    return Sensitivity(
        estimate=estimate.value,
        null=null,
        scenario={"c_y": c_y, "c_d": c_d, "rho": rho, "level": level},
        largest_bias=largest_bias.value,
        bounds=(bound(strength, -1, 0), bound(strength, 1, 0)),
        confidence_bounds=(bound(strength, -1, quantile), bound(strength, 1, quantile)),
        robustness_value=robustness_value(0),
        confidence_robustness_value=robustness_value(quantile),
        benchmarks=_benchmarks(fit, benchmarks),
    )


def _benchmarks(fit: Fit, benchmarks: Sequence[Column | Sequence[Column]]) -> pd.DataFrame:
    """Fit again without each covariate, or each list of them."""
    covariates, rows = fit.sample.covariates.columns, {}
    for entry in benchmarks:
        names = [entry] if isinstance(entry, str | int) else list(entry)
        for name in names:
            if name not in covariates:
                raise ValueError(f"The benchmark {name!r} is not a covariate of the fit. {suggest(name, covariates)}")
        short = fit.again(covariates=TooFewCovariates(name for name in covariates if name not in names))
        short = replace(short, measure=fit.measure)
        rows[", ".join(map(str, names))] = _strength_shown(fit, short)
    return pd.DataFrame(list(rows.values()), list(rows), ["c_y", "c_d", "rho", "change"], float)


def _strength_shown(long: Fit, short: Fit) -> tuple[float, float, float, float]:
    """c_y, c_d, ρ and the change in the estimate, between a fit and one with fewer covariates."""
    noise, size = (moment.value for moment in _second_moments(long))
    short_noise, short_size = (moment.value for moment in _second_moments(short))
    explained = np.maximum([short_noise - noise, size - short_size], 0)
    c_y, c_d = np.minimum(explained / [noise, short_size], 1)
    change = short.target().entries[0].value - long.target().entries[0].value
    rho = np.clip(change / np.sqrt(explained.prod()), -1, 1) if explained.all() else np.sign(change)
    return c_y, c_d, rho, change
