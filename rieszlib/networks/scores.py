"""A network for one problem's score η: the fit behind `RieszMLP`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from rieszlib._types import Array
from rieszlib.learners.base import Model
from rieszlib.learners.dictionary import Scaler
from rieszlib.learners.parts import Problem
from rieszlib.networks.batched import Copies, Perceptrons, evaluate, inputs, session, train
from rieszlib.rows import Sites
from rieszlib.training import Training


@dataclass(frozen=True)
class NetworkScores:
    start: Model
    scaler: Scaler
    scale: float
    network: nn.Module
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        output = evaluate(self.network, inputs(self.scaler, sites.X))[which, :, 0].T
        return self.start(sites, which) + self.scale * np.clip(output, *self.limits)


def fit_scores(problem: Problem, hidden: Sequence[int], module: Any, training: Training, device_name: str) -> Model:
    """Minimise the problem's loss. Its gradient in η comes from the loss itself, the rest from autograd."""
    members, loss, seed = len(problem.folds), problem.loss, problem.folds.seed
    scaler, start = Scaler(problem.sites.X, drop=False), problem.constant()
    X, offset = inputs(scaler, problem.sites.X), start(problem.sites, range(members)).T
    D, C, held_out = problem.train * problem.D, problem.train * problem.C, np.unique(np.concatenate(problem.test))
    residual = problem.C - problem.D * offset[0]
    scale = natural_size(X.numpy(), problem.sites.unit, problem.D, residual) if loss.unbounded else 1.0

    trained_on = np.flatnonzero(problem.train.any(0))

    def backward(network: nn.Module, batch: Array) -> None:
        rows = trained_on[batch]
        output = network(X[rows])[..., 0]
        eta = offset[:, rows] + scale * output.detach().cpu().numpy()
        gradient = loss.derivatives(eta, D[:, rows], C[:, rows])[0] / (scale * len(rows))
        output.backward(torch.from_numpy(gradient.astype("f4")).to(device))

    def held_out_losses(network: nn.Module) -> dict[str, float]:
        eta = offset.copy()
        eta[:, held_out] += scale * evaluate(network, X[torch.from_numpy(held_out)])[..., 0]
        total = sum(problem.held_out_loss(eta[k, test, None], k)[0] for k, test in enumerate(problem.test))
        return {"loss": total / max(len(held_out), 1)}

    with session(seed, device_name) as device:
        network = (
            Perceptrons(members, [X.shape[1], *hidden, 1]) if module is None else Copies(members, module, X.shape[1])
        )
        if isinstance(network, Copies) and network.outputs != 1:
            raise ValueError(f"module must return one score a row, not {network.outputs}.")
        X = X.to(device)
        best = train(
            network.to(device), problem.sites.unit[trained_on], backward, held_out_losses, training, problem.folds
        )[0]
        scores = NetworkScores(start, scaler, scale, best.cpu())
        if not problem.is_representer:
            return scores
        # A network extrapolates freely, and a representer must not: keep it to its range on the observed rows.
        low, high = np.quantile(evaluate(best, X.cpu())[:, problem.D > 0], [0.002, 0.998])
    return replace(scores, limits=(low, high))


def natural_size(U: Array, unit: Array, D: Array, residual: Array) -> float:
    """Roughly how far α lies from its constant, so that a network can work in units of one."""
    return float(max(np.linalg.norm(residual @ U), np.abs(np.bincount(unit, residual)).sum()) / D.sum()) or 1.0
