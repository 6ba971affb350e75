"""Training `RieszNet` on its three-part loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression, Representer
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.data.scaling import Scaler
from rieszlib.learners.base import Averaged
from rieszlib.learners.joint import JointFit
from rieszlib.learners.neural.networks.batched import evaluate, forward, inputs, natural_size
from rieszlib.learners.neural.networks.heads import Architecture, Heads
from rieszlib.learners.neural.networks.optimising import seeded, train
from rieszlib.learners.neural.training import Training

RIESZ_LOSS_ALONE = (0, 1, 0)  # weights of the square, Riesz and targeted losses


@dataclass(frozen=True)
class Objective:
    """As in `RieszNet`."""

    riesz_weight: float
    targeted_weight: float
    relative: bool


@dataclass(frozen=True, eq=False)
class Scales:
    """How rows enter the network, and how its two outputs become g and α. Both start from each arm's best constant."""

    scaler: Scaler
    n_arms: int  # 1, for a dose
    outcome_mean: float
    outcome_spread: float
    outcome_range: tuple[float, float]  # a binary outcome's
    alpha_size: float
    g_start: Array  # folds by arms, for the standardised outcome
    alpha_start: Array  # folds by arms, in units of its size
    is_visited: Array  # for each arm: α is zero in one that the estimand never visits

    def arm(self, rows: StackedRows) -> Array:
        return rows.arm if self.n_arms > 1 else np.zeros(len(rows), int)

    def inputs(self, rows: StackedRows) -> Tensor:
        indicators = torch.from_numpy(np.eye(self.n_arms, dtype="f4")[self.arm(rows)])
        return torch.cat([inputs(self.scaler, rows.X), indicators], dim=1)

    def standardised(self, rows: StackedRows, output: Array) -> tuple[Array, Array]:
        """g before targeting, and α, by fold and row."""
        arm = self.arm(rows)
        return self.g_start[:, arm] + output[..., 0], self.alpha_start[:, arm] + self.is_visited[arm] * output[..., 1]

    def in_own_units(self, rows: StackedRows, output: Array, epsilon: Array) -> tuple[Array, Array]:
        """g + εα, and α."""
        g, alpha = self.standardised(rows, output)
        targeted = self.outcome_mean + self.outcome_spread * (g + epsilon * alpha)
        return np.clip(targeted, *self.outcome_range), self.alpha_size * alpha


@dataclass(frozen=True, eq=False)
class Head:
    """One of a trained network's two functions, as a model."""

    network: nn.Module
    scales: Scales
    epsilon: Array
    position: int  # 0 for g, and 1 for α

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        output = evaluate(self.network, self.scales.inputs(rows))
        return self.scales.in_own_units(rows, output, self.epsilon)[self.position][which].T


class JointTraining:
    """With no cross-fitting, an ``ensemble`` of networks is averaged, each stopped on its own inner fold."""

    def __init__(self, regression: OutcomeRegression, representer: Representer, outer: Folds, ensemble: int) -> None:
        self.regression, self.representer, self.rows = regression, representer, regression.rows
        self.outer = outer
        self.folds = outer.for_tuning(ensemble, refit=False) if outer.in_sample else outer
        mean, spread = regression.mean_and_spread()
        self.y = self.rows.on_observed((regression.outcome - mean) / spread)
        self.scales = self._scales(mean, spread)
        self.history: list[dict[str, float]] = []

    def _scales(self, mean: float, spread: float) -> Scales:
        stage, rows, D, C = self.regression.stage, self.rows, self.regression.D, self.representer.C
        n_arms = stage.regressors.n_arms if stage.has_arms else 1
        in_arm = np.eye(n_arms)[stage.arm]
        trains = self.folds.train[:, rows.unit]
        mass = np.maximum((trains * D) @ in_arm, 1e-9)
        g_start = (trains * (D * self.y)) @ in_arm / mass
        alpha_start = (trains * C) @ in_arm / mass

        scaler, size = Scaler(rows.X, drop=False), 1.0
        if not stage.has_arms:
            size = natural_size(inputs(scaler, rows.X).numpy(), rows.unit, D, C - D * alpha_start[0, 0])
        known = self.regression.known_outcomes
        limits = (known.min(), known.max()) if self.regression.is_binary else (-np.inf, np.inf)
        is_visited = np.abs(C) @ in_arm > 0
        return Scales(scaler, n_arms, mean, spread, limits, size, g_start, alpha_start / size, is_visited)

    def fit(
        self, architecture: Architecture, objective: Objective, phases: Sequence[Training], device_name: str
    ) -> JointFit:
        with seeded(self.folds.seed, device_name) as device:
            losses = _Losses(self, device)
            network: nn.Module = Heads(architecture, len(self.folds), self.rows.X.shape[1], self.scales.n_arms)
            network = network.to(device)
            if architecture.sharing == "frozen":
                network = self._minimise(network, losses, RIESZ_LOSS_ALONE, phases, relative=False)
                for part in ("trunks", "riesz"):
                    network.get_submodule(part).requires_grad_(False)
            weights = (1, objective.riesz_weight, objective.targeted_weight)
            network = self._minimise(network, losses, weights, phases, objective.relative)
            output = evaluate(network, losses.X)
            network = network.cpu()
        epsilon = network.get_parameter("epsilon").detach().numpy()
        if not objective.targeted_weight:
            epsilon = self._least_squares_epsilon(output)

        def fitted(nuisance: Nuisance, position: int, values: Array) -> Fitted:
            model: Model = Head(network, self.scales, epsilon, position)
            if self.outer.in_sample:
                model = Averaged(model, range(len(self.folds)))
            return Fitted(nuisance, model, self.outer.pick(values, self.rows.unit))

        g, alpha = self.scales.in_own_units(self.rows, output, epsilon)
        history = pd.DataFrame(self.history).rename_axis("epoch")
        return JointFit(fitted(self.regression, 0, g), fitted(self.representer, 1, alpha), history)

    def _minimise(
        self, network: nn.Module, losses: _Losses, weights: Sequence[float], phases: Sequence[Training], relative: bool
    ) -> nn.Module:
        mixture = losses.tensor(np.array(weights))

        def backward(network: nn.Module, batch: Array) -> None:
            training_units = self.folds.train.mean() * self.rows.is_observed[batch].sum()
            (losses.in_training(network, batch) @ mixture / training_units).backward()

        def held_out_losses(network: nn.Module) -> dict[str, float]:
            square, riesz, targeted = (losses.held_out(network) / self.folds.test.sum()).tolist()
            total = np.dot(weights, [square, riesz, targeted])
            if relative:
                # The gradient of this total is that of the plain one, with λ₁ times the residual variance.
                mixture[1] = weights[1] * square
                total = np.dot(weights, [np.log(square + 1e-12), riesz, np.log(targeted + 1e-12)])
            return {"loss": total, "square": square, "Riesz": riesz, "targeted": targeted}

        for phase in phases:
            reseeded = replace(self.folds, seed=self.folds.seed + len(self.history))
            network, epochs = train(network, self.rows.unit, backward, held_out_losses, phase, reseeded)
            self.history.extend(epochs)
        return network

    def _least_squares_epsilon(self, output: Array) -> Array:
        """Targeting after training: each fold's regression of the residual on α."""
        g, alpha = self.scales.standardised(self.rows, output)
        weighted = self.outer.train[:, self.rows.unit] * self.regression.D * alpha
        return np.sum(weighted * (self.y - g), axis=1, keepdims=True) / np.sum(weighted * alpha, axis=1, keepdims=True)


class _Losses:
    """The totals of the square, Riesz and targeted losses, with all that they need on the device."""

    def __init__(self, training: JointTraining, device: torch.device) -> None:
        rows, scales = training.rows, training.scales
        arm = scales.arm(rows)
        self.device = device
        self.X = scales.inputs(rows).to(device)
        self.starts = self.tensor(np.stack([scales.g_start[:, arm], scales.alpha_start[:, arm]], axis=2))
        self.is_free = self.tensor(np.column_stack([np.ones(len(rows)), scales.is_visited[arm]]))
        self.columns = self.tensor(
            np.array([training.y, training.regression.D, training.representer.C / scales.alpha_size])
        )
        self.trains = self.tensor(training.folds.train[:, rows.unit])
        self.holds_out = self.tensor(training.folds.test[:, rows.unit])

    def tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def in_training(self, network: nn.Module, batch: Array) -> Tensor:
        index = torch.from_numpy(batch).to(self.device)
        return self._totals(network(self.X[index]), network.get_parameter("epsilon"), index, self.trains)

    def held_out(self, network: nn.Module) -> Tensor:
        epsilon = network.get_parameter("epsilon").detach()
        return self._totals(forward(network, self.X), epsilon, slice(None), self.holds_out)

    def _totals(self, output: Tensor, epsilon: Tensor, index: Tensor | slice, among: Tensor) -> Tensor:
        g, alpha = (self.starts[:, index] + self.is_free[index] * output).unbind(2)
        y, D, C = self.columns[:, index]
        square = D * (y - g) ** 2
        riesz = (D * alpha - 2 * C) * alpha
        targeted = D * (y - g - epsilon * alpha) ** 2
        return (torch.stack([square, riesz, targeted]) * among[:, index]).sum((1, 2))
