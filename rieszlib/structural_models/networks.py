"""The two networks of a structural model: one for θ(x), and one for Λ(x) = E[ℓ_θθ | x]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rieszlib._types import TINY, Array
from rieszlib.core.sampling.folds import Folds
from rieszlib.data.scaling import Scaler
from rieszlib.learners.neural.networks.batched import Perceptrons, evaluate, forward, inputs
from rieszlib.learners.neural.networks.optimising import seeded, train
from rieszlib.learners.neural.training import Training
from rieszlib.structural_models.derivatives import Calculus

NODES = 8  # quantiles of the treatment, for the starting values of Λ and of E[H_θ | x]
MAX_LOG_SCALE = 3  # of Λ's factor against its start, so that no Λ is near singular by the network's doing


@dataclass(frozen=True)
class StructuralNetworks:
    calculus: Calculus
    X: Array
    t: Array
    y: Array
    weights: Array
    has_outcome: Array
    hidden: Sequence[int]
    training: Training
    device: str

    def _fit(
        self, folds: Folds, outputs: int, row_loss: Callable[..., Tensor], *columns: Array
    ) -> tuple[Array, pd.DataFrame]:
        """Minimise ``row_loss(output, *columns)``. Returns each fold's output at every row, and the history.

        The columns have the folds as their first axis, or an axis of one there.
        """
        with seeded(folds.seed, self.device, needs=torch.float64) as device:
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
        seen = self.has_outcome
        start, hessian = self.calculus.constant(self.y[seen], self.t[seen], self.weights[seen])
        try:
            whiten = np.linalg.inv(np.linalg.cholesky(hessian))
        except np.linalg.LinAlgError as error:
            raise ValueError("The data do not identify the family's parameters: its Hessian is singular.") from error
        gradients = self.calculus.loss(self.y[seen], self.t[seen], np.tile(start, (seen.sum(), 1)), 1)[1]
        noise = np.mean((gradients @ whiten.T) ** 2)
        steps = np.sqrt(noise) * whiten

        def row_loss(output: Tensor, y: Tensor, t: Tensor, has_outcome: Tensor) -> Tensor:
            theta = output.new_tensor(start) + output @ output.new_tensor(steps)
            return self.calculus.family.loss(y, t, theta) * has_outcome / noise

        output, history = self._fit(folds, len(start), row_loss, self.y[None], self.t[None], seen[None].astype(float))
        return start + output @ steps, history

    def curvature(self, folds: Folds, thetas: Array) -> tuple[Array, Array]:
        """Λ and E[H_θ | x] by fold and row, from a regression of each row's own values on the covariates.

        Both start from what they would be under a randomised treatment. The network gives a triangular factor of
        Λ⁻¹, and its loss, tr(Λ⁻¹ℓ_θθ) + log det Λ, is least at the conditional mean.
        """
        calculus = self.calculus
        n_folds, n, size = thetas.shape
        theta, t = thetas.reshape(-1, size), np.tile(self.t, n_folds)
        typical, slope = self._if_randomised(theta)

        # In the coordinates in which the starting Λ is the identity.
        whiten = np.linalg.inv(np.linalg.cholesky(typical * self.has_outcome.mean()))
        has_outcome = np.tile(self.has_outcome, n_folds)[:, None, None]
        hessians = whiten @ calculus.expected_hessian(t, theta) @ whiten.mT * has_outcome
        scale = np.linalg.norm(whiten @ slope[..., None], axis=1, keepdims=True)
        scale = np.maximum(scale, np.median(scale)) + TINY
        excess = whiten @ (calculus.H(t, theta)[1] - slope)[..., None] / scale

        def row_loss(output: Tensor, hessians: Tensor, excess: Tensor) -> Tensor:
            root = _triangular_factor(output, size)
            trace = (root[..., :, None, :] * root[..., None, :, :] * hessians[..., None]).sum((-1, -2, -3))
            log_determinant = 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1)
            return trace - log_determinant + ((output[..., :size] - excess) ** 2).sum(-1)

        columns = hessians.reshape(n_folds, n, size, size), excess.reshape(thetas.shape)
        output = self._fit(folds, size + size**2, row_loss, *columns)[0].reshape(len(theta), -1)
        root = np.linalg.inv(whiten.mT @ _triangular_factor(torch.tensor(output), size).numpy())
        slope += np.linalg.solve(whiten, scale * output[:, :size, None])[..., 0]
        return (root.mT @ root).reshape(n_folds, n, size, size), slope.reshape(thetas.shape)

    def _if_randomised(self, theta: Array) -> tuple[Array, Array]:
        """Λ and E[H_θ | x], had the treatment been drawn from its marginal distribution."""
        if self.calculus.binary:
            doses, shares = [0.0, 1.0], np.array([1 - self.t.mean(), self.t.mean()])
        else:
            doses, shares = [part.mean() for part in np.array_split(np.sort(self.t), NODES)], np.ones(NODES)
        nodes = [np.full(len(theta), dose) for dose in doses]
        hessians = [self.calculus.expected_hessian(node, theta) for node in nodes]
        slopes = [self.calculus.H(node, theta)[1] for node in nodes]
        return np.average(hessians, 0, shares), np.average(slopes, 0, shares)


def _triangular_factor(output: Tensor, size: int) -> Tensor:
    """Unit upper triangular times a positive diagonal: invertible whatever the network says."""
    square = output[..., size:].unflatten(-1, (size, size))
    log_diagonal = MAX_LOG_SCALE * torch.tanh(square.diagonal(dim1=-2, dim2=-1) / MAX_LOG_SCALE)
    return (square.triu(1) + torch.eye(size, device=output.device)) * log_diagonal.exp()[..., None, :]
