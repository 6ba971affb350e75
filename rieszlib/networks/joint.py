"""The network behind `RieszNet`, and its three-part loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rieszlib._types import Array
from rieszlib.folds import Folds
from rieszlib.learners.dictionary import Scaler
from rieszlib.learners.parts import is_binary, outcome_units
from rieszlib.networks.batched import Copies, Perceptrons, evaluate, forward, inputs, session, train
from rieszlib.networks.scores import natural_size
from rieszlib.rows import Rows
from rieszlib.training import Training

if TYPE_CHECKING:
    from rieszlib.learners.riesznet import RieszNet


class Heads(nn.Module):
    """From a row, followed by its arm's indicators, to (g, α). Each arm has its own regression head."""

    def __init__(self, settings: RieszNet, members: int, width: int, arms: int) -> None:
        super().__init__()
        self.arms, self.by_arm = arms, settings.riesz_by_arm

        def trunk() -> nn.Module:
            if settings.trunk is None:
                return Perceptrons(members, [width, *settings.hidden], settings.activation, trunk=True)
            return Copies(members, settings.trunk, width)

        self.trunks = nn.ModuleList(trunk() for _ in range(1 + (settings.sharing == "separate")))
        features = evaluate(self.trunks[0], torch.zeros(2, width)).shape[2]
        self.riesz = Perceptrons(members, [features, arms if self.by_arm else 1])
        widths = [features, *settings.head, 1] if settings.head else [features, arms]
        self.regressions = nn.ModuleList(
            Perceptrons(members, widths, settings.activation) for _ in range(arms // widths[-1])
        )
        self.epsilon = nn.Parameter(torch.zeros(members, 1))

    def forward(self, X: Tensor) -> Tensor:
        arm, hidden = X[:, -self.arms :], [trunk(X[:, : -self.arms]) for trunk in self.trunks]
        g = (torch.cat([head(hidden[0]) for head in self.regressions], dim=2) * arm).sum(2)
        return torch.stack([g, (self.riesz(hidden[-1]) * arm).sum(2)], dim=2)


def fit_jointly(
    settings: RieszNet, rows: Rows, outer: Folds, stages: Sequence[Training]
) -> tuple[Array, Array, pd.DataFrame]:
    """g + εα and α at the sites, and the held-out losses by epoch."""
    assert rows.outcome is not None
    folds = outer.for_tuning(settings.ensemble, refit=False) if outer.in_sample else outer
    sites, D, C = rows.sites, rows.D, rows.c * rows.weights[rows.sites.unit]
    centre, spread = outcome_units(rows, to_unit_range=False)
    y = np.pad((rows.outcome - centre) / spread, (0, len(sites) - rows.n))
    arm = np.eye(rows.layout.n_arms if rows.separate_arms else 1)[sites.arm * rows.separate_arms]
    U, train_on, test_on = (
        inputs(Scaler(sites.X, drop=False), sites.X),
        folds.train[:, sites.unit],
        folds.test[:, sites.unit],
    )
    # Both heads start from the best constant for each arm.
    g0, alpha0 = (((train_on * w) @ arm / np.maximum((train_on * D) @ arm, 1e-9)) @ arm.T for w in (D * y, C))
    size = 1.0 if rows.separate_arms else natural_size(U.numpy(), sites.unit, D, C - D * alpha0[0])
    reached = arm @ (np.abs(C) @ arm > 0)  # α is zero in an arm that the estimand never visits

    with session(folds.seed, settings.device) as device:

        def tensor(values: Array) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        X = torch.cat([U.to(device), tensor(arm)], dim=1)
        starts, masks = (
            tensor(np.stack([g0, alpha0 / size], axis=2)),
            tensor(np.column_stack([0 * reached + 1, reached])),
        )
        columns, on_train, on_test = tensor(np.array([y, D, C / size])), tensor(train_on), tensor(test_on)

        def losses(output: Tensor, epsilon: Tensor, index: Tensor | slice, among: Tensor) -> Tensor:
            """The totals of the square, Riesz and targeted losses."""
            g, alpha = (starts[:, index] + masks[index] * output).unbind(2)
            y, D, C = columns[:, index]
            terms = [D * (y - g) ** 2, (D * alpha - 2 * C) * alpha, D * (y - g - epsilon * alpha) ** 2]
            return (torch.stack(terms) * among[:, index]).sum((1, 2))

        def run(network: nn.Module, weights: Sequence[float]) -> nn.Module:
            mixture = tensor(np.array(weights))

            def backward(network: nn.Module, batch: Array) -> None:
                index = torch.from_numpy(batch).to(device)
                total = losses(network(X[index]), network.get_parameter("epsilon"), index, on_train) @ mixture
                (total / (folds.train.mean() * np.sum(batch < rows.n))).backward()

            def held_out_losses(network: nn.Module) -> dict[str, float]:
                each = losses(forward(network, X), network.get_parameter("epsilon").detach(), slice(None), on_test)
                square, riesz, targeted = (each / folds.test.sum()).tolist()
                total = np.dot(weights, [square, riesz, targeted])
                if settings.relative and weights[0]:
                    # The gradient of this total is that of the plain one, with λ₁ times the residual variance.
                    mixture[1] = weights[1] * square
                    total = np.dot(weights, [np.log(square + 1e-12), riesz, np.log(targeted + 1e-12)])
                return {"loss": total, "square": square, "Riesz": riesz, "targeted": targeted}

            for stage in stages:
                network, epochs = train(
                    network,
                    sites.unit,
                    backward,
                    held_out_losses,
                    stage,
                    replace(folds, seed=folds.seed + len(history)),
                )
                history.extend(epochs)
            return network

        history: list[dict[str, float]] = []
        network: nn.Module = Heads(settings, len(folds), U.shape[1], arm.shape[1]).to(device)
        if settings.sharing == "frozen":
            network = run(network, [0, 1, 0])
            for part in ("trunks", "riesz"):
                network.get_submodule(part).requires_grad_(False)
        network = run(network, [1, settings.riesz_weight, settings.targeted_weight])
        output, epsilon = evaluate(network, X), network.get_parameter("epsilon").detach().cpu().numpy()

    g, alpha = g0 + output[..., 0], alpha0 / size + reached * output[..., 1]
    if not settings.targeted_weight:  # targeting after training: least squares of the residual on α
        weighted = outer.train[:, sites.unit] * D * alpha
        epsilon = np.sum(weighted * (y - g), 1, keepdims=True) / np.sum(weighted * alpha, 1, keepdims=True)
    g = centre + spread * (g + epsilon * alpha)
    if is_binary(rows):
        g = np.clip(g, rows.outcome[rows.observed].min(), rows.outcome[rows.observed].max())
    return outer.pick(g, sites.unit), outer.pick(size * alpha, sites.unit), pd.DataFrame(history).rename_axis("epoch")
