"""Functions of estimates, by the delta method. Each also says which value a p-value should test."""

import math
from dataclasses import replace

from rieszlib.inference.estimate import Estimate, Ratio, Relative, delta_method, linear_combination


def add(left: Estimate, right: Estimate) -> Estimate:
    return linear_combination([1, 1], [left, right])


def subtract(left: Estimate, right: Estimate) -> Estimate:
    return linear_combination([1, -1], [left, right])


def multiply(left: Estimate, right: Estimate) -> Estimate:
    product = delta_method(left.value * right.value, [right.value, left.value], [left, right], curved=True)
    return replace(product, null=left.null * right.null)


def divide(left: Estimate, right: Estimate) -> Estimate:
    if _has_log_scale(left) and _has_log_scale(right):
        return exponential(subtract(logarithm(left), logarithm(right)))
    gradient = [1 / right.value, -left.value / right.value**2]
    quotient = delta_method(left.value / right.value, gradient, [left, right], curved=True)
    null = left.null / right.null if left.null and right.null else 1.0
    return replace(quotient, null=null, ratio=Ratio(left, right))


def with_number(estimate: Estimate, symbol: str, number: float) -> Estimate:
    """estimate + number, estimate − number, and so on."""
    if symbol in "+−":
        return _affine(estimate, slope=1, shift=number if symbol == "+" else -number)
    slope = number if symbol == "×" else 1 / number
    return replace(_affine(estimate, slope, shift=0), null=slope * estimate.null)


def number_with(number: float, symbol: str, estimate: Estimate) -> Estimate:
    """number + estimate, number − estimate, and so on."""
    if symbol == "/" and _has_log_scale(estimate):
        return with_number(power(estimate, -1), "×", number)
    if symbol == "/":
        return divide(Estimate.known(number, estimate.sampling), estimate)
    if symbol == "−":
        return _affine(estimate, slope=-1, shift=number)
    return with_number(estimate, symbol, number)


def _affine(estimate: Estimate, slope: float, shift: float) -> Estimate:
    """shift + slope · estimate. Of a ratio that is a ratio too, as a vaccine's efficacy is."""
    result = delta_method(shift + slope * estimate.value, [slope], [estimate])
    if (inner := estimate.relative) and slope:
        return replace(result, relative=Relative(inner.basis, slope * inner.slope, shift + slope * inner.shift))
    if estimate.ratio is None:
        return result
    numerator = linear_combination([slope, shift], estimate.ratio)
    return replace(result, ratio=Ratio(numerator, estimate.ratio.denominator))


def power(estimate: Estimate, exponent: float) -> Estimate:
    if _has_log_scale(estimate):
        return exponential(with_number(logarithm(estimate), "×", exponent))
    value = math.pow(estimate.value, exponent)
    result = delta_method(value, [exponent * value / estimate.value], [estimate], curved=True)
    return replace(result, null=estimate.null**exponent if estimate.null > 0 else 0.0)


def logarithm(estimate: Estimate) -> Estimate:
    result = delta_method(math.log(estimate.value), [1 / estimate.value], [estimate], curved=True)
    return replace(result, null=math.log(estimate.null) if estimate.null > 0 else 0.0)


def exponential(estimate: Estimate) -> Estimate:
    """It keeps the interval and the test of its logarithm."""
    value = math.exp(estimate.value)
    result = delta_method(value, [value], [estimate], curved=True)
    return replace(result, null=math.exp(estimate.null), relative=Relative(estimate))


def _has_log_scale(estimate: Estimate) -> bool:
    if estimate.relative is None:
        return False
    basis, slope, shift = estimate.relative
    return isinstance(basis, Estimate) and slope > 0 and not shift
