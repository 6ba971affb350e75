"""Bregman–Riesz losses, each written once for all learners.

A learner fits an index η, and the loss's link turns it into α. A row has the weight D as an observation
and the weight C as an evaluation point. For a convex F, the loss of a row is D·(αF′(α) − F(α)) − C·F′(α).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from rieszlib._types import Array, HoldsFunctions

MAX_INDEX = 30.0  # keeps exp η finite and positive
INSIDE = 1e-6  # how far inside its range an α is pulled, for a finite η


def _softplus(eta: Array) -> Array:
    return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))


class Loss(ABC):
    """A loss for an α between ``lower`` and ``upper``. The link follows from that range."""

    lower: float = -np.inf
    upper: float = np.inf

    @abstractmethod
    def value(self, eta: Array, D: Array, C: Array) -> Array:
        """The loss of each row."""

    @abstractmethod
    def derivatives(self, eta: Array, D: Array, C: Array) -> tuple[Array, Array]:
        """The gradient in η, and a non-negative second derivative: exact, or else Gauss–Newton."""

    @property
    def unbounded(self) -> bool:
        """Whether α is η itself."""
        return self.lower == -np.inf

    @property
    def for_ratios(self) -> bool:
        """Whether α = exp η. Learners then fit each sign of the representer as a density ratio."""
        return (self.lower, self.upper) == (0, np.inf)

    def alpha(self, eta: Array) -> Array:
        """The link."""
        if self.unbounded:
            return eta
        eta = np.clip(eta, -MAX_INDEX, MAX_INDEX)
        return np.exp(eta) if self.for_ratios else self.lower + (self.upper - self.lower) * expit(eta)

    def slope(self, alpha: Array) -> Array:
        """dα/dη."""
        if self.unbounded:
            return np.ones_like(alpha)
        return alpha if self.for_ratios else (alpha - self.lower) * (self.upper - alpha) / (self.upper - self.lower)

    def eta(self, alpha: Array) -> Array:
        """The inverse of the link, for an α pulled just inside the range."""
        if self.unbounded:
            return alpha
        if self.for_ratios:
            return np.log(np.maximum(alpha, INSIDE))
        position = (alpha - self.lower) / (self.upper - self.lower)
        return logit(np.clip(position, INSIDE, 1 - INSIDE))


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """The Riesz loss, Dα² − 2Cα, with α = η.

    >>> print(rl.SquaredLoss().value(2.0, 1, 3))  # η, D, C
    -8.0
    """

    def value(self, eta: Array, D: Array, C: Array) -> Array:
        alpha = self.alpha(eta)
        return (D * alpha - 2 * C) * alpha

    def derivatives(self, eta: Array, D: Array, C: Array) -> tuple[Array, Array]:
        return 2 * (D * eta - C), 2 * D


@dataclass(frozen=True)
class BoundedSquaredLoss(SquaredLoss):
    """The squared loss with α = lower + (upper − lower)·σ(η), so that no weight leaves that box.

    >>> print(rl.BoundedSquaredLoss(0, 4).value(0.0, 1, 3))  # η, D, C
    -8.0
    """

    lower: float = field()
    upper: float = field()

    def __post_init__(self) -> None:
        if not -np.inf < self.lower < self.upper < np.inf:
            raise ValueError(f"{self!r} needs finite bounds with lower < upper.")

    def derivatives(self, eta: Array, D: Array, C: Array) -> tuple[Array, Array]:
        alpha = self.alpha(eta)
        slope = self.slope(alpha)
        return 2 * (D * alpha - C) * slope, 2 * D * slope**2


@dataclass(frozen=True)
class KLLoss(Loss):
    """Dα − C log α, with α = exp η: positive weights, and the Poisson loss for a count outcome.

    >>> print(rl.KLLoss().value(0.0, 1, 3))  # η, D, C
    1.0
    """

    lower = 0.0

    def value(self, eta: Array, D: Array, C: Array) -> Array:
        return D * self.alpha(eta) - C * np.minimum(eta, MAX_INDEX)

    def derivatives(self, eta: Array, D: Array, C: Array) -> tuple[Array, Array]:
        expected = D * self.alpha(eta)
        return expected - C, expected


@dataclass(frozen=True)
class LogisticLoss(Loss):
    """D log(1 + α) + C log(1 + 1/α), with α = exp η: it tells evaluation points from observed rows.

    No row can dominate it, so it learns a density ratio more steadily than the squared or KL loss.

    >>> print(rl.LogisticLoss().value(0.0, 1, 3))  # η, D, C
    2.772...
    """

    lower = 0.0

    def value(self, eta: Array, D: Array, C: Array) -> Array:
        return (D + C) * _softplus(eta) - C * eta

    def derivatives(self, eta: Array, D: Array, C: Array) -> tuple[Array, Array]:
        return BernoulliLoss().derivatives(eta, D + C, C)


@dataclass(frozen=True)
class BernoulliLoss(Loss):
    """D softplus(η) − Cη, with α = σ(η): the log loss of a binary outcome, or of an α within (0, 1).

    >>> print(rl.BernoulliLoss().value(0.0, 1, 1))  # η, D, C
    0.693...
    """

    lower, upper = 0.0, 1.0

    def value(self, eta: Array, D: Array, C: Array) -> Array:
        return D * _softplus(eta) - C * eta

    def derivatives(self, eta: Array, D: Array, C: Array) -> tuple[Array, Array]:
        alpha = 0.5 + 0.5 * np.tanh(0.5 * eta)  # σ(η), and faster than expit
        expected = D * alpha
        return expected - C, expected * (1 - alpha)


@dataclass(frozen=True)
class BregmanLoss(Loss, HoldsFunctions):
    """A loss of your own, from a convex function F of α and its first two derivatives.

    F is defined on all numbers, on (0, ∞) with ``lower=0``, or between two finite bounds.

    >>> itakura_saito = BregmanLoss(lambda a: -np.log(a), lambda a: -1 / a, lambda a: a**-2.0, lower=0)
    """

    F: Callable[[Array], Array]
    dF: Callable[[Array], Array]
    d2F: Callable[[Array], Array]
    lower: float = -np.inf
    upper: float = np.inf

    def __post_init__(self) -> None:
        box = -np.inf < self.lower < self.upper < np.inf
        if not (box or (self.lower in (0, -np.inf) and self.upper == np.inf)):
            raise ValueError("The range of a BregmanLoss is all numbers, (0, ∞), or two finite bounds.")
        alpha = self.alpha(np.array([-1.1, -0.3, 0.4, 1.2]))  # any few values will do
        step = 1e-6 * min(1, self.upper - self.lower)
        for name, function, derivative in (("dF", self.F, self.dF), ("d2F", self.dF, self.d2F)):
            numerical = (function(alpha + step) - function(alpha - step)) / (2 * step)
            if not np.allclose(derivative(alpha), numerical, rtol=1e-3, atol=1e-6):
                raise ValueError(f"{name} does not match the numerical derivative. Check it, and the range.")
        if np.any(self.d2F(alpha) <= 0):
            raise ValueError("F must be strictly convex: d2F is not positive.")

    def value(self, eta: Array, D: Array, C: Array) -> Array:
        alpha = self.alpha(eta)
        return (D * alpha - C) * self.dF(alpha) - D * self.F(alpha)

    def derivatives(self, eta: Array, D: Array, C: Array) -> tuple[Array, Array]:
        alpha = self.alpha(eta)
        slope = self.slope(alpha)
        curvature = self.d2F(alpha) * slope
        return (D * alpha - C) * curvature, D * curvature * slope
