"""Two arms' risks of a binary outcome: their ratio, their odds ratio, and the E-value."""

import math
from dataclasses import replace
from enum import StrEnum

import numpy as np

from rieszlib.inference import arithmetic
from rieszlib.inference.estimate import Estimate, Ratio, Relative, delta_method
from rieszlib.inference.intervals import interval

ROUNDING = 1e-9  # of a rate of events


class Measure(StrEnum):
    DIFFERENCE = "risk difference"
    RISK_RATIO = "risk ratio"
    ODDS_RATIO = "odds ratio"


def relative_effect(treated: Estimate, control: Estimate, measure: Measure) -> Estimate:
    """A ratio whose interval and test are made on the log scale, wherever that exists."""
    treated, control = _as_risk(treated), _as_risk(control)
    parts = Ratio(treated, control)
    if measure is Measure.ODDS_RATIO:
        parts = Ratio(_times_complement(treated, control), _times_complement(control, treated))
    if all(part.value > 0 for part in parts):
        return arithmetic.exponential(arithmetic.subtract(*map(arithmetic.logarithm, parts)))

    value = math.inf if parts.numerator.value > 0 else 0.0 if parts.denominator.value > 0 else math.nan
    blank = replace(arithmetic.subtract(treated, control), value=value, null=1.0, events=())
    if math.isnan(value):
        return blank.without_standard_error(f"No {measure}: the outcome does not vary in either arm.")
    note = f"An arm's risk is 0 or 1, so the {measure} has no logarithm or standard error. The interval is Fieller's."
    has_errors = treated.std_error > 0 and control.std_error > 0
    return replace(blank.without_standard_error(note), relative=Relative(parts) if has_errors else None)


def _as_risk(mean: Estimate) -> Estimate:
    """Within 0 and 1. In an arm whose outcomes are all alike it is that outcome, whatever the other arm taught g."""
    if math.isnan(mean.value):
        return mean
    rates = [binomial.rate for binomial in mean.binomials]
    is_constant = bool(rates) and all(min(rate, 1 - rate) < ROUNDING for rate in rates)
    return replace(mean, value=float(np.clip(round(mean.value) if is_constant else mean.value, 0, 1)))


def _times_complement(risk: Estimate, other: Estimate) -> Estimate:
    """risk · (1 − other). Near zero it is linear in the factor that is, and so keeps the skew of its events."""
    return delta_method(risk.value * (1 - other.value), [1 - other.value, -risk.value], [risk, other])


def e_values(risk_ratio: Estimate, level: float) -> dict[str, float]:
    """For the estimate, and for the confidence limit that is nearer to 1 (VanderWeele and Ding 2017)."""
    low, high = interval(risk_ratio, level)
    return {"estimate": _e_value(risk_ratio.value), "confidence_limit": _e_value(float(np.clip(1, low, high)))}


def _e_value(ratio: float) -> float:
    ratio = max(ratio, 1 / ratio) if ratio else math.inf
    return ratio + math.sqrt(ratio * (ratio - 1))
