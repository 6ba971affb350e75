"""One estimate with its influence function, in a form that adds and scales as the estimate does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rieszlib._types import Array
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.leverage import Precision
from rieszlib.inference.events import Binomial, Events, events_of_sum


class Ratio(NamedTuple):
    numerator: Estimate
    denominator: Estimate


class Relative(NamedTuple):
    """shift + slope · a ratio that cannot be negative, such as that of two risks."""

    basis: Estimate | Ratio  # the ratio's logarithm; or its two parts, if one of them is zero
    slope: float = 1.0
    shift: float = 0.0


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float  # the mean over the repeats
    deviations: Array  # each repeat's estimate, less that mean
    influence: Array  # repeats by rows
    contributions: Array  # for each repeat, as `Sampling` gives them. NaN if there is no standard error.
    sampling: Sampling
    precisions: Sequence[Precision] = ()  # one for each way of clustering; none, for normal quantiles
    events: Sequence[Events] = ()  # one for each outcome that counts events
    notes: Sequence[str] = ()
    null: float = 0.0  # the value that a p-value tests
    ratio: Ratio | None = None  # its parts, if it is one
    relative: Relative | None = None  # if it is a risk ratio or the like

    @classmethod
    def of_repeats(cls, values: Array, influence: Array, contributions: Array, sampling: Sampling) -> Self:
        return cls(float(values.mean()), values - values.mean(), influence, contributions, sampling)

    @classmethod
    def known(cls, number: float, sampling: Sampling) -> Self:
        return cls(number, np.zeros(1), np.zeros((1, 1)), np.zeros((1, 1)), sampling, null=number)

    def without_standard_error(self, *notes: str) -> Self:
        return replace(self, contributions=self.contributions * np.nan, notes=notes, relative=None)

    @property
    def binomials(self) -> list[Binomial]:
        return [binomial for events in self.events for binomial in events.binomials]

    @cached_property
    def variance(self) -> float:
        """The mean over the repeats, plus the spread between them."""
        within_repeats = [self.sampling.covariance(each[None]).item() for each in self.contributions]
        from_rows = np.mean(within_repeats + self.deviations**2)
        return float(from_rows + sum(binomial.variance_lacking for binomial in self.binomials))

    @property
    def std_error(self) -> float:
        return math.sqrt(self.variance)

    @cached_property
    def degrees_of_freedom(self) -> float:
        return min((each.degrees_of_freedom for each in self.precisions), default=np.inf)


def delta_method(
    value: float, gradient: Sequence[float], arguments: Sequence[Estimate], curved: bool = False
) -> Estimate:
    """A smooth function of estimates on the same rows, from its value and its derivative in each.

    It is exact unless the function is ``curved``.
    """
    if len({len(each.deviations) for each in arguments} - {1}) > 1:
        raise ValueError("These results have different numbers of repeats. Fit both with the same repeats=.")

    def combined(parts: Sequence[Array]) -> Array:
        return np.asarray(sum(slope * part for slope, part in zip(gradient, parts, strict=True)))

    slopes = [slope for slope, each in zip(gradient, arguments, strict=True) if each.precisions]
    by_way = zip(*(each.precisions for each in arguments if each.precisions), strict=True)
    return Estimate(
        value=float(value),
        deviations=combined([each.deviations for each in arguments]),
        influence=combined([each.influence for each in arguments]),
        contributions=combined([each.contributions for each in arguments]),
        sampling=arguments[0].sampling,
        precisions=[Precision.of_sum(slopes, one_way) for one_way in by_way],
        events=events_of_sum(gradient, [each.events for each in arguments], curved),
        notes=list(dict.fromkeys(note for each in arguments for note in each.notes)),
    )


def linear_combination(slopes: Sequence[float], arguments: Sequence[Estimate]) -> Estimate:
    value = sum(slope * each.value for slope, each in zip(slopes, arguments, strict=True))
    return delta_method(value, slopes, arguments)
