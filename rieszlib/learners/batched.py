"""Training one torch network a fold, all as a single batched model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rieszlib._types import Array
from rieszlib.learners.base import Model
from rieszlib.learners.dictionary import Scaler
from rieszlib.learners.parts import Problem
from rieszlib.rows import Sites

try:
    import torch
    from torch import Tensor, nn
except ImportError as error:
    raise ImportError("Neural networks need torch. Install it with: pip install torch") from error

if TYPE_CHECKING:
    from rieszlib.learners.network import RieszMLP

STEPS_PER_EPOCH = (8, 40)  # batches shrink or grow to stay in this range
CHUNK = 20_000  # rows evaluated at once
AVERAGING = 0.9  # of the weights, from step to step


class Perceptrons(nn.Module):
    """Independent perceptrons, from rows to members by rows. Each starts at zero."""

    def __init__(self, members: int, widths: Sequence[int]) -> None:
        super().__init__()
        shapes = list(pairwise([*widths, 1]))
        self.weights = nn.ParameterList(torch.randn(members, i, o) * (0.5 * i**-0.5) for i, o in shapes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, o) for _, o in shapes)
        nn.init.zeros_(self.weights[-1])

    def forward(self, X: Tensor) -> Tensor:
        hidden = X.expand(len(self.weights[0]), *X.shape)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, nn.functional.silu(hidden) if layer else hidden, weight)
        return hidden[..., 0]


class Copies(nn.Module):
    """Copies of a user's module, with the interface of `Perceptrons`."""

    def __init__(self, members: int, module: Any, width: int) -> None:
        super().__init__()
        make = (lambda: deepcopy(module)) if isinstance(module, nn.Module) else (lambda: module(width))
        self.copies = nn.ModuleList(make().float() for _ in range(members))
        try:
            with torch.no_grad():
                shapes = [copy.eval()(torch.zeros(3, width)).shape for copy in self.copies]
        except RuntimeError as error:
            raise ValueError(f"module must take rows of {width} encoded columns: {error}") from error
        if shapes[0] not in {(3,), (3, 1)}:
            raise ValueError(f"module must return one score a row, but 3 rows gave shape {tuple(shapes[0])}.")

    def forward(self, X: Tensor) -> Tensor:
        return torch.stack([copy(X).reshape(len(X)) for copy in self.copies])


@contextmanager
def isolated(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and hold it to one thread, and afterwards leave it as it was."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def _evaluate(network: nn.Module, X: Tensor) -> Array:
    with torch.no_grad():
        return torch.cat([network.eval()(chunk) for chunk in X.split(CHUNK)], dim=1).double().cpu().numpy()


def _inputs(scaler: Scaler, X: Array) -> Tensor:
    return torch.from_numpy(np.clip(scaler(X), -8, 8).astype("f4", order="C"))


@dataclass(frozen=True)
class NetworkScores:
    start: Model
    scaler: Scaler
    scale: float
    network: nn.Module
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        output = np.clip(_evaluate(self.network, _inputs(self.scaler, sites.X))[which].T, *self.limits)
        return self.start(sites, which) + self.scale * output


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"device={name!r} is not available: {error}") from error


def fit_scores(settings: "RieszMLP", problem: Problem) -> Model:
    """Minimise the problem's loss. Its gradient in η comes from the loss itself, the rest from autograd."""
    device, members, loss = _device(settings.device), len(problem.folds), problem.loss
    scaler, start = Scaler(problem.sites.X, drop=False), problem.constant()
    X, offset = _inputs(scaler, problem.sites.X).to(device), start(problem.sites, range(members)).T
    D, C = problem.train * problem.D, problem.train * problem.C
    scale = _natural_size(problem, offset[0]) if loss.unbounded else 1.0
    unit = np.unique(problem.sites.unit, return_inverse=True)[1]
    steps = int(np.clip((unit.max() + 1) / settings.batch_size, *STEPS_PER_EPOCH))
    rng, held_out = np.random.default_rng(problem.folds.seed), np.unique(np.concatenate(problem.test))

    def held_out_loss(network: nn.Module) -> float:
        eta = offset.copy()
        eta[:, held_out] += scale * _evaluate(network, X[held_out])
        return sum(problem.held_out_loss(eta[k, test, None], k)[0] for k, test in enumerate(problem.test))

    with isolated(problem.folds.seed, device):
        width = X.shape[1]
        network = (
            Perceptrons(members, [width, *settings.hidden])
            if settings.module is None
            else Copies(members, settings.module, width)
        )
        network.to(device)
        average = torch.optim.swa_utils.AveragedModel(
            network, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(AVERAGING)
        )
        optimiser = torch.optim.AdamW(
            network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        best, best_network, waited = np.inf, network, 0
        for _ in range(settings.max_epochs):
            network.train()
            batch = rng.permutation(unit.max() + 1)[unit] % steps  # a unit's rows stay together
            for rows in (np.flatnonzero(batch == step) for step in range(min(steps, unit.max() + 1))):
                output = network(X[rows])
                eta = offset[:, rows] + scale * output.detach().cpu().numpy()
                gradient = loss.derivatives(eta, D[:, rows], C[:, rows])[0] / (scale * len(rows))
                optimiser.zero_grad()
                output.backward(torch.from_numpy(gradient.astype("f4")).to(device))
                optimiser.step()
                average.update_parameters(network)
            if (value := held_out_loss(average.module)) < best:
                best, best_network, waited = value, deepcopy(average.module), 0
            elif (waited := waited + 1) >= settings.patience:
                break
    scores = NetworkScores(start, scaler, scale, best_network.cpu())
    if not problem.is_representer:
        return scores
    # A network extrapolates freely, and a representer must not: keep it to its range on the observed rows.
    low, high = np.quantile(_evaluate(scores.network, X.cpu()[problem.D > 0]), [0.002, 0.998])
    return replace(scores, limits=(low, high))


def _natural_size(problem: Problem, constant: Array) -> float:
    """Roughly how far α lies from its constant, so that the network can work in units of one."""
    U, residual = Scaler(problem.sites.X)(problem.sites.X), problem.C - problem.D * constant
    slopes = np.linalg.norm(residual @ U) / problem.D.sum()
    return float(max(slopes, np.abs(np.bincount(problem.sites.unit, residual)).sum() / problem.D.sum())) or 1.0
