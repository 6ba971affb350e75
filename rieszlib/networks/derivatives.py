"""A family's and a target's derivatives in θ, row by row, from autograd."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rieszlib._types import Array
from rieszlib.families import Family


def _gradient(values: Tensor, wrt: Tensor) -> Tensor:
    if not values.requires_grad:
        return torch.zeros_like(wrt)
    return torch.autograd.grad(values.sum(), wrt, create_graph=True, materialize_grads=True)[0]


def _derivatives(function: Callable[[Tensor], Tensor], theta: Array, order: int) -> list[Array]:
    """A function's value for each row of θ, then its gradient and perhaps its Hessian."""
    with torch.enable_grad():
        point = torch.tensor(theta, requires_grad=True)
        found = [function(point)]
        if np.shape(found[0]) != (len(theta),):
            raise ValueError(f"A loss, mean or target must give one value a row, not shape {np.shape(found[0])}.")
        found.append(_gradient(found[0], point))
        if order == 2:
            found.append(torch.stack([_gradient(column, point) for column in found[1].T], dim=1))
    return [each.detach().numpy() for each in found]


@dataclass(frozen=True)
class Calculus:
    """Arrays in and out. ``target`` is a name, or a function H(t, θ) of tensors."""

    family: Family
    target: Any
    binary: bool

    def mean(self, t: Array, theta: Array) -> Array:
        return self.family.mean(torch.tensor(t), torch.tensor(theta)).numpy()

    def loss(self, y: Array, t: Array, theta: Array, order: int = 2) -> list[Array]:
        return _derivatives(lambda point: self.family.loss(torch.tensor(y), torch.tensor(t), point), theta, order)

    def expected_hessian(self, t: Array, theta: Array) -> Array:
        """E[ℓ_θθ | T = t, X]. The loss is linear in y, so its mean can stand in for it."""
        return self.loss(self.mean(t, theta), t, theta)[2]

    def per_residual(self, t: Array, theta: Array) -> Array:
        """The v with ℓ_θ = −v·(y − mean)."""
        mean = self.mean(t, theta)
        step = 1 + np.abs(mean)
        return (self.loss(mean, t, theta, 1)[1] - self.loss(mean + step, t, theta, 1)[1]) / step[:, None]

    def H(self, t: Array, theta: Array) -> list[Array]:
        """The target and its gradient."""
        return _derivatives(lambda point: self._target(torch.tensor(t, requires_grad=True), point), theta, 1)

    def _target(self, t: Tensor, theta: Tensor) -> Tensor:
        if callable(self.target):
            return self.target(t, theta)
        if self.target == "slope":
            return theta[:, 1]
        if self.binary:
            return self.family.mean(torch.ones_like(t), theta) - self.family.mean(torch.zeros_like(t), theta)
        return _gradient(self.family.mean(t, theta), t)

    def constant(self, y: Array, t: Array, weights: Array) -> tuple[Array, Array]:
        """The best θ that ignores the covariates, by Newton's method, and the Hessian there."""
        theta = np.zeros(self.family.n_parameters)

        def at(theta: Array) -> list[Array]:
            return [np.average(each, 0, weights) for each in self.loss(y, t, np.tile(theta, (len(y), 1)))]

        value, gradient, hessian = at(theta)
        for _ in range(200):
            units = np.sqrt(np.abs(hessian.diagonal())) + 1e-150
            spectrum, vectors = np.linalg.eigh(hessian / np.outer(units, units))
            step = vectors @ (vectors.T @ (gradient / units) / np.maximum(np.abs(spectrum), 1e-13)) / units
            for length in 0.25 ** np.arange(30):
                if (tried := at(theta - length * step))[0] <= value:
                    break
            else:
                break
            theta, gain, (value, gradient, hessian) = theta - length * step, value - tried[0], tried
            if gain <= 1e-14 * abs(value):
                break
        return theta, np.average(self.expected_hessian(t, np.tile(theta, (len(y), 1))), 0, weights)
