"""Confidence limits and p-values.

They are Wald's, skewed for an outcome that counts events, on the log scale for a risk ratio, or else Fieller's.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from rieszlib.inference.estimate import Estimate, Ratio, Relative, linear_combination

LARGEST_STATISTIC = 1e6  # where the search for a limit or a p-value ends
LARGEST_LOGARITHM = 30.0  # of a ratio of risks: past it, a limit is 0 or infinite
SEARCHED_ANGLES = 200  # that map the whole line, in the search for rejected values
SEARCH_FACTOR = 4.0  # by which the search for Fieller's limit reaches further


def interval(estimate: Estimate, level: float) -> tuple[float, float]:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return limit(estimate, 0.5 - level / 2), limit(estimate, 0.5 + level / 2)


def confidence_set(estimate: Estimate, level: float) -> list[tuple[float, float]]:
    """The interval, less any stretch of it that the test of a ratio rejects."""
    whole = interval(estimate, level)
    if estimate.ratio is None or whole != (-np.inf, np.inf):
        return [whole]

    def at(angle: float) -> float:
        return estimate.value + estimate.std_error * np.tan(angle)

    def room(angle: float) -> float:
        return p_value(replace(estimate, null=at(angle))) - (1 - level)

    angles = np.linspace(-np.pi / 2, np.pi / 2, SEARCHED_ANGLES + 2)[1:-1]
    is_rejected = np.array([room(angle) < 0 for angle in angles])
    edges = [float(at(brentq(room, angles[i], angles[i + 1]))) for i in np.flatnonzero(np.diff(is_rejected))]
    return [(-np.inf, edges[0]), (edges[1], np.inf)] if len(edges) == 2 and not is_rejected[0] else [whole]


def limit(estimate: Estimate, probability: float) -> float:
    """The confidence limit below which θ lies with this probability."""
    if relative := estimate.relative:
        own_probability = probability if relative.slope > 0 else 1 - probability
        return relative.shift + relative.slope * _relative_limit(relative.basis, own_probability)
    if estimate.ratio and estimate.std_error > 0:
        return _fieller_limit(estimate, estimate.ratio, probability)
    return estimate.value + margin(estimate, stdtrit(estimate.degrees_of_freedom, probability))


def margin(estimate: Estimate, quantile: float) -> float:
    """From the estimate to the limit at a quantile of the t distribution. It has the quantile's sign."""
    binomials = [binomial for events in estimate.events if events.skewed for binomial in events.binomials]
    symmetric = quantile**2 * sum(binomial.variance + binomial.variance_lacking for binomial in binomials)
    skewed = sum(binomial.margin(quantile) ** 2 for binomial in binomials)
    square = quantile**2 * estimate.variance
    if skewed >= symmetric:  # events that were not seen add their full variance, whatever the covariates explain
        square += skewed - symmetric
    else:
        square *= skewed / symmetric
    return float(np.sign(quantile) * np.sqrt(square))


def p_value(estimate: Estimate) -> float:
    """Two-sided. It is under 1 − level just when the interval at that level leaves the null value out."""
    if estimate.relative:
        return _relative_p_value(estimate.relative, estimate.null)
    if estimate.ratio:
        return p_value(_excess(estimate.ratio, estimate.null))
    distance = estimate.null - estimate.value
    with np.errstate(all="ignore"):
        statistic = np.divide(distance, estimate.std_error)
    if distance and np.isfinite(statistic) and any(events.skewed for events in estimate.events):
        statistic = np.sign(distance) * LARGEST_STATISTIC
        if abs(margin(estimate, statistic)) > abs(distance):
            statistic = brentq(lambda quantile: margin(estimate, quantile) - distance, 0, statistic)
    return float(2 * stdtr(estimate.degrees_of_freedom, -abs(statistic)))


def _relative_limit(basis: Estimate | Ratio, probability: float) -> float:
    if isinstance(basis, Estimate):
        logarithm = limit(basis, probability)
        return np.inf if logarithm > LARGEST_LOGARITHM else float(np.exp(logarithm))

    def excess_limit(logarithm: float) -> float:
        """Fieller's idea, among positive values only."""
        return limit(_excess(basis, np.exp(logarithm)), probability)

    at_ends = [excess_limit(end) > 0 for end in (-LARGEST_LOGARITHM, LARGEST_LOGARITHM)]
    if at_ends != [True, False]:
        return np.inf if probability > 0.5 else 0.0
    return float(np.exp(brentq(excess_limit, -LARGEST_LOGARITHM, LARGEST_LOGARITHM)))


def _relative_p_value(relative: Relative, null: float) -> float:
    ratio = (null - relative.shift) / relative.slope
    if isinstance(relative.basis, Ratio):
        return p_value(_excess(relative.basis, ratio))
    return p_value(replace(relative.basis, null=np.log(ratio))) if ratio > 0 else 0.0


def _excess(ratio: Ratio, value: float) -> Estimate:
    """numerator − value · denominator, which is zero at the true ratio."""
    return linear_combination([1, -value], ratio)


def _fieller_limit(estimate: Estimate, ratio: Ratio, probability: float) -> float:
    """The end of the values at which the excess may be zero. It has none if the denominator may be zero."""
    denominator = ratio.denominator
    side = np.sign(probability - 0.5)
    if limit(denominator, probability) * limit(denominator, 1 - probability) <= 0:
        return float(side * np.inf)
    toward_zero = probability if denominator.value > 0 else 1 - probability

    def room(standard_errors: float) -> float:
        """Positive inside the interval."""
        excess = _excess(ratio, estimate.value + side * standard_errors * estimate.std_error)
        return side * np.sign(denominator.value) * limit(excess, toward_zero)

    far = SEARCH_FACTOR
    while room(far) > 0:
        far *= SEARCH_FACTOR
        if far > LARGEST_STATISTIC:
            return float(side * np.inf)
    standard_errors = brentq(room, 0, far, xtol=1e-9) if room(0) > 0 else 0
    return float(estimate.value + side * estimate.std_error * standard_errors)
