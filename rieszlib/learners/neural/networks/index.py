"""A network for one problem's index η: the fit behind `RieszMLP`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from rieszlib._types import Array
from rieszlib.core.nuisances import Model
from rieszlib.core.rows import StackedRows
from rieszlib.data.scaling import Scaler
from rieszlib.learners.neural.networks.batched import Copies, Perceptrons, evaluate, inputs, natural_size
from rieszlib.learners.neural.networks.optimising import seeded, train
from rieszlib.learners.neural.training import Training
from rieszlib.learners.problem import Problem
from rieszlib.learners.unbounded import Range

WILD_SHARE = 0.002  # of the observed rows, at each end: a network extrapolates even to those


@dataclass(frozen=True, eq=False)
class NetworkIndex:
    start: Model
    scaler: Scaler
    network: nn.Module
    range: Range  # of the network's output
    scale: float

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        output = evaluate(self.network, inputs(self.scaler, rows.X))[which, :, 0].T
        return self.start(rows, which) + self.scale * self.range.clip(output, which)


def fit_index(problem: Problem, hidden: Sequence[int], module: Any, training: Training, device_name: str) -> Model:
    """Minimise the problem's loss. Its gradient in η comes from the loss itself, the rest from autograd."""
    n_folds, loss, rows = len(problem.folds), problem.loss, problem.sites
    scaler, start = Scaler(rows.X, drop=False), problem.constant()
    X = inputs(scaler, rows.X)
    start_eta = start(rows, problem.every_fold).T
    scale = 1.0
    if loss.unbounded:
        scale = natural_size(X.numpy(), rows.unit, problem.D, problem.C - problem.D * start_eta[0])
    D, C = problem.train * problem.D, problem.train * problem.C
    trained_on = np.flatnonzero(problem.train.any(0))
    held_out = np.unique(np.concatenate(problem.test))

    def backward(network: nn.Module, batch: Array) -> None:
        index = trained_on[batch]
        output = network(X[index])[..., 0]
        eta = start_eta[:, index] + scale * output.detach().cpu().numpy()
        gradient = loss.derivatives(eta, D[:, index], C[:, index])[0] / (scale * len(index))
        output.backward(torch.from_numpy(gradient.astype("f4")).to(device))

    def held_out_losses(network: nn.Module) -> dict[str, float]:
        eta = start_eta.copy()
        eta[:, held_out] += scale * evaluate(network, X[torch.from_numpy(held_out)])[..., 0]
        total = sum(problem.judge.held_out_loss(eta[k, test, None], k)[0] for k, test in enumerate(problem.test))
        return {"loss": total / max(len(held_out), 1)}

    with seeded(problem.folds.seed, device_name) as device:
        network = _network(n_folds, X.shape[1], hidden, module).to(device)
        X = X.to(device)
        best = train(network, rows.unit[trained_on], backward, held_out_losses, training, problem.folds)[0].cpu()
        seen = Range.unlimited(n_folds)
        if problem.is_representer:
            seen = Range.spanning(evaluate(best, X.cpu())[:, problem.D > 0], n_folds, trim=WILD_SHARE)
    return NetworkIndex(start, scaler, best, seen, scale)


def _network(n_folds: int, width: int, hidden: Sequence[int], module: Any) -> nn.Module:
    if module is None:
        return Perceptrons(n_folds, [width, *hidden, 1])
    network = Copies(n_folds, module, width)
    if network.outputs != 1:
        raise ValueError(f"module must return one score a row, not {network.outputs}.")
    return network
