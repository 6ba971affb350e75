"""Structural models: a loss in a few parameters θ, which a network lets vary with the covariates.

The functions take torch tensors: y and t with one value a row, and θ with a last axis of parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rieszlib._types import TINY, HoldsFunctions


@dataclass(frozen=True)
class Family(HoldsFunctions):
    """A model for `structural`. Derivatives come from autograd.

    Parameters
    ----------
    loss
        ℓ(y, t, θ). It must be linear in y, apart from terms without θ, as in every exponential family.
    mean
        E[Y | T = t] as a function of (t, θ).
    n_parameters
        The length of θ.
    support
        The least and the greatest outcome that the loss allows.

    Examples
    --------
    >>> def curve(t, theta):
    ...     return theta[..., 0] + theta[..., 1] * t + theta[..., 2] * t**2
    >>> quadratic = Family(lambda y, t, theta: (y - curve(t, theta)) ** 2, curve, n_parameters=3)
    """

    loss: Callable[[Any, Any, Any], Any]
    mean: Callable[[Any, Any], Any]
    n_parameters: int = 2
    support: tuple[float, float] = (-float("inf"), float("inf"))


def _of_index(loss: Callable[[Any, Any], Any], mean: Callable[[Any], Any], low: float, high: float) -> Family:
    """A family in the index η = θ₀ + θ₁t."""

    def index(t: Any, theta: Any) -> Any:
        return theta[..., 0] + theta[..., 1] * t

    return Family(
        lambda y, t, theta: loss(y, index(t, theta)),
        lambda t, theta: mean(index(t, theta)),
        n_parameters=2,
        support=(low, high),
    )


def _softplus(eta: Any) -> Any:
    return eta.logaddexp(eta.new_zeros(()))


def _normal_cdf(eta: Any) -> Any:
    return (-eta / 2**0.5).erfc() / 2 + TINY


def _probit(y: Any, eta: Any) -> Any:
    return -y * _normal_cdf(eta).log() - (1 - y) * _normal_cdf(-eta).log()


_INF = float("inf")
FAMILIES = {
    "linear": _of_index(lambda y, eta: (y - eta) ** 2 / 2, lambda eta: eta, -_INF, _INF),
    "logit": _of_index(lambda y, eta: _softplus(eta) - y * eta, lambda eta: eta.sigmoid(), 0, 1),
    "probit": _of_index(_probit, _normal_cdf, 0, 1),
    "poisson": _of_index(lambda y, eta: eta.exp() - y * eta, lambda eta: eta.exp(), 0, _INF),
    "gamma": _of_index(lambda y, eta: y * (-eta).exp() + eta, lambda eta: eta.exp(), 0, _INF),
    # With size 1. The true size changes the weight of each row, but not which mean is fitted.
    "negative binomial": _of_index(lambda y, eta: (y + 1) * _softplus(eta) - y * eta, lambda eta: eta.exp(), 0, _INF),
}
