"""The two networks of a structural model: one for θ(x), and one for Λ(x) = E[ℓ_θθ | x]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rieszlib._types import Array
from rieszlib.folds import Folds
from rieszlib.learners.dictionary import Scaler
from rieszlib.networks.batched import Perceptrons, evaluate, forward, inputs, session, train
from rieszlib.networks.derivatives import Calculus
from rieszlib.training import Training

NODES = 8  # quantiles of the treatment, for the starting values of Λ and of E[H_θ | x]


@dataclass(frozen=True)
class StructuralNetworks:
    calculus: Calculus
    X: Array
    t: Array
    y: Array
    weights: Array
    observed: Array
    hidden: Sequence[int]
    training: Training
    device: str

    def _fit(
        self, folds: Folds, outputs: int, row_loss: Callable[..., Tensor], *columns: Array
    ) -> tuple[Array, pd.DataFrame]:
        """Minimise ``row_loss(output, *columns)``. Returns each fold's output at every row, and the history.

        The columns have the folds as their first axis, or an axis of one there.
        """
        with session(folds.seed, self.device, needs=torch.float64) as device:
            X = inputs(Scaler(self.X, drop=False), self.X).to(device)
            data = [torch.tensor(column, device=device) for column in columns]
            on_train, on_test = (torch.tensor(each * self.weights, device=device) for each in (folds.train, folds.test))

            def backward(network: nn.Module, batch: Array) -> None:
                index = torch.from_numpy(batch).to(device)
                losses = row_loss(network(X[index]).double(), *(column[:, index] for column in data))
                ((losses * on_train[:, index]).sum() / len(batch)).backward()

            def held_out_losses(network: nn.Module) -> dict[str, float]:
                return {"loss": float((row_loss(forward(network, X).double(), *data) * on_test).sum() / on_test.sum())}

            network = Perceptrons(len(folds), [X.shape[1], *self.hidden, outputs]).to(device)
            best, history = train(network, np.arange(len(X)), backward, held_out_losses, self.training, folds)
            return evaluate(best, X), pd.DataFrame(history).rename_axis("epoch")

    def parameters(self, folds: Folds) -> tuple[Array, pd.DataFrame]:
        """θ by fold and row. The network moves it from the best constant, in steps that are free of units."""
        seen = self.observed
        start, hessian = self.calculus.constant(self.y[seen], self.t[seen], self.weights[seen])
        try:
            whiten = np.linalg.inv(np.linalg.cholesky(hessian))
        except np.linalg.LinAlgError as error:
            raise ValueError("The data do not identify the family's parameters: its Hessian is singular.") from error
        gradients = self.calculus.loss(self.y[seen], self.t[seen], np.tile(start, (seen.sum(), 1)), 1)[1]
        noise = np.mean((gradients @ whiten.T) ** 2)
        steps = np.sqrt(noise) * whiten

        def row_loss(output: Tensor, y: Tensor, t: Tensor, observed: Tensor) -> Tensor:
            theta = output.new_tensor(start) + output @ output.new_tensor(steps)
            return self.calculus.family.loss(y, t, theta) * observed / noise

        output, history = self._fit(folds, len(start), row_loss, self.y[None], self.t[None], seen[None] * 1.0)
        return start + output @ steps, history

    def curvature(self, folds: Folds, thetas: Array) -> tuple[Array, Array]:
        """Λ and E[H_θ | x] by fold and row, from a regression of each row's own values on the covariates.

        Both start from what they would be under a randomised treatment. The network gives a triangular factor of
        Λ⁻¹, and its loss, tr(Λ⁻¹ℓ_θθ) + log det Λ, is least at the conditional mean.
        """
        calculus, (count, n, size) = self.calculus, thetas.shape
        flat, t = thetas.reshape(-1, size), np.tile(self.t, count)
        nodes = [np.full(len(flat), node.mean()) for node in np.array_split(np.sort(self.t), NODES)]
        if calculus.binary:
            nodes, odds = [0 * t, 0 * t + 1], [1 - self.t.mean(), self.t.mean()]
        else:
            odds = [1] * NODES
        typical = np.average([calculus.expected_hessian(node, flat) for node in nodes], 0, odds)
        slope = np.average([calculus.H(node, flat)[1] for node in nodes], 0, odds)
        whiten = np.linalg.inv(np.linalg.cholesky(typical * self.observed.mean()))
        hessians = (
            whiten @ calculus.expected_hessian(t, flat) @ whiten.mT * np.tile(self.observed, count)[:, None, None]
        )
        scale = np.linalg.norm(whiten @ slope[..., None], axis=1, keepdims=True)
        scale = np.maximum(scale, np.median(scale)) + 1e-300
        excess = whiten @ (calculus.H(t, flat)[1] - slope)[..., None] / scale

        def factor(output: Tensor) -> Tensor:
            # Unit lower triangular times a positive diagonal: invertible whatever the network says.
            square = output[..., size:].unflatten(-1, (size, size))
            diagonal = (3 * torch.tanh(square.diagonal(dim1=-2, dim2=-1) / 3)).exp()
            return (square.triu(1) + torch.eye(size, device=output.device)) * diagonal[..., None, :]

        def row_loss(output: Tensor, hessians: Tensor, excess: Tensor) -> Tensor:
            root = factor(output)
            fit = (root[..., :, None, :] * root[..., None, :, :] * hessians[..., None]).sum((-1, -2, -3))
            return (
                fit - 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1) + ((output[..., :size] - excess) ** 2).sum(-1)
            )

        output = self._fit(
            folds, size + size**2, row_loss, hessians.reshape(count, n, size, size), excess.reshape(thetas.shape)
        )[0]
        output = output.reshape(len(flat), -1)
        root = np.linalg.inv(whiten.mT @ factor(torch.tensor(output)).numpy())
        slope += np.linalg.solve(whiten, scale * output[:, :size, None])[..., 0]
        return (root.mT @ root).reshape(count, n, size, size), slope.reshape(thetas.shape)
