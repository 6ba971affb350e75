"""A family's and a target's derivatives in θ, row by row, from autograd."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rieszlib._types import Array
from rieszlib.structural_models.families import Family

MAX_NEWTON_STEPS = 200  # an exponential mean moves its index by about 1 a step
STEP_LENGTHS = 0.25 ** np.arange(30)  # of the line search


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

    def hessian_depends_on_theta(self, t: Array) -> bool:
        """A user's own family can only be tried."""
        theta = self._some_theta(t)
        return not np.allclose(self.expected_hessian(t, theta), self.expected_hessian(t, theta / 2), 1e-9, 0)

    def slope_depends_on_treatment(self, t: Array) -> bool:
        """Whether H_θ does."""
        at_lowest, at_highest = (self.H(np.full_like(t, end), self._some_theta(t))[1] for end in (t.min(), t.max()))
        return not np.allclose(at_lowest, at_highest, 1e-9, 0)

    def _some_theta(self, t: Array) -> Array:
        """With an index near 1, where no link is flat."""
        return np.random.default_rng(0).uniform(0.5, 1, (len(t), self.family.n_parameters)) / (1 + np.abs(t).max())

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

        def for_all(theta: Array) -> Array:
            return np.tile(theta, (len(y), 1))

        def mean_loss(theta: Array) -> list[Array]:
            """With its gradient and its Hessian."""
            return [np.average(each, 0, weights) for each in self.loss(y, t, for_all(theta))]

        theta = np.zeros(self.family.n_parameters)
        value, gradient, hessian = mean_loss(theta)
        for _ in range(MAX_NEWTON_STEPS):
            step = _newton_step(gradient, hessian)
            for length in STEP_LENGTHS:
                tried = mean_loss(theta - length * step)
                if tried[0] <= value:
                    break
            else:
                break
            theta = theta - length * step
            gain = value - tried[0]
            value, gradient, hessian = tried
            if gain <= 1e-14 * abs(value):
                break
        return theta, np.average(self.expected_hessian(t, for_all(theta)), 0, weights)


def _newton_step(gradient: Array, hessian: Array) -> Array:
    """Free of the parameters' units, and downhill even where the loss is not convex."""
    units = np.sqrt(np.abs(hessian.diagonal())) + 1e-150
    spectrum, vectors = np.linalg.eigh(hessian / np.outer(units, units))
    along_vectors = vectors.T @ (gradient / units) / np.maximum(np.abs(spectrum), 1e-13)
    return vectors @ along_vectors / units
