"""One network a fold, all held and trained as a single batched model."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rieszlib._types import Array
from rieszlib.folds import Folds
from rieszlib.learners.base import Diverged
from rieszlib.learners.dictionary import Scaler
from rieszlib.training import Training

STEPS_PER_EPOCH = (8, 40)
CHUNK = 20_000  # rows evaluated at once
_ONE_AT_A_TIME = RLock()  # torch has one random state for all threads


class Perceptrons(nn.Module):
    """Independent perceptrons, from rows to members by rows by outputs.

    A trunk ends in its activation. Any other ends in a linear layer that starts at zero.
    """

    def __init__(self, members: int, widths: Sequence[int], activation: str = "silu", trunk: bool = False) -> None:
        super().__init__()
        if not all(isinstance(width, int | np.integer) and width > 0 for width in widths[1:]):
            raise ValueError(f"The widths of layers must be positive whole numbers, not {widths[1:]}.")
        shapes, self.activation, self.trunk = list(pairwise(widths)), activation, trunk
        self.weights = nn.ParameterList(torch.randn(members, i, o) * (0.5 * max(i, 1) ** -0.5) for i, o in shapes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, o) for _, o in shapes)
        if not trunk:
            nn.init.zeros_(self.weights[-1])

    def forward(self, X: Tensor) -> Tensor:
        layers, activate = list(self.parameters()), getattr(nn.functional, self.activation)
        depth, hidden = len(layers) // 2, X.expand(len(layers[0]), -1, -1)
        for layer in range(depth):
            hidden = torch.baddbmm(layers[depth + layer], activate(hidden) if layer else hidden, layers[layer])
        return activate(hidden) if self.trunk else hidden


class Copies(nn.Module):
    """Copies of a user's module, or of what their function makes of the width, with `Perceptrons`' interface."""

    def __init__(self, members: int, module: Any, width: int) -> None:
        super().__init__()
        make = (lambda: deepcopy(module)) if isinstance(module, nn.Module) else (lambda: module(width))
        self.copies = nn.ModuleList(make().float().cpu() for _ in range(members))
        try:
            self.outputs = evaluate(self, torch.zeros(3, width)).shape[2]
        except RuntimeError as error:
            raise ValueError(f"The module must take rows of {width} encoded columns: {error}") from error

    def forward(self, X: Tensor) -> Tensor:
        return torch.stack([copy(X).reshape(len(X), -1) for copy in self.copies])


@contextmanager
def session(seed: int, device_name: str, needs: torch.dtype = torch.float32) -> Iterator[torch.device]:
    """Seed torch, hold it to one thread and to single precision, and afterwards leave it as it was."""
    try:
        device = torch.zeros(1, device=device_name, dtype=needs).device
        generator = torch.Generator(device).manual_seed(seed)
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device={device_name!r} is not available: {reason}") from error
    on_cpu = device.type == "cpu"
    forked = torch.random.fork_rng([] if on_cpu else [device], device_type=device.type)
    with _ONE_AT_A_TIME, forked, torch.enable_grad():
        with ThreadPoolExecutor(1) as fresh:  # this thread is already held to one, and would report that
            threads = fresh.submit(torch.get_num_threads).result()
        dtype = torch.get_default_dtype()
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            torch.get_device_module(device).set_rng_state(generator.get_state(), device)
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
        try:
            yield device
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)


def inputs(scaler: Scaler, X: Array) -> Tensor:
    return torch.from_numpy(np.clip(scaler(X), -8, 8).astype("f4", order="C"))


def forward(network: nn.Module, X: Tensor) -> Tensor:
    """The network's output, with no gradient and no dropout."""
    with torch.no_grad():
        return torch.cat([network.eval()(chunk) for chunk in X.split(CHUNK)], dim=1)


def evaluate(network: nn.Module, X: Tensor) -> Array:
    return forward(network, X).cpu().double().numpy()


def train(
    network: nn.Module,
    unit: Array,
    backward: Callable[[nn.Module, Array], None],
    held_out_losses: Callable[[nn.Module], dict[str, float]],
    settings: Training,
    folds: Folds,
) -> tuple[nn.Module, list[dict[str, float]]]:
    """The network at the epoch where the held-out ``loss`` of all folds is least, and the held-out losses by epoch.

    ``backward`` takes the gradient on some rows. Rows with the same ``unit`` share a batch.
    """
    unit, rng = np.unique(unit, return_inverse=True)[1], np.random.default_rng(folds.seed)
    units = unit.max() + 1
    steps = -(-units // settings.batch_size) if settings.batch_size else int(np.clip(units / 256, *STEPS_PER_EPOCH))
    named = list(network.named_parameters())
    matrices = [p for name, p in named if "weight" in name and p.ndim > 1]
    others = [p for name, p in named if not ("weight" in name and p.ndim > 1)]
    groups = [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": others, "weight_decay": 0.0}]
    optimiser = (torch.optim.AdamW if settings.decoupled else torch.optim.Adam)(
        groups, settings.learning_rate, fused=True
    )
    average = deepcopy(network)
    now, past = ([p.detach() for p in each.parameters()] for each in (network, average))
    history = [held_out_losses(average)]
    best, best_network, waited = history[0]["loss"], deepcopy(average), 0
    for _ in range(settings.max_epochs):
        network.train()
        batch = (rng.permutation(units) % steps)[unit]
        for rows in np.split(np.argsort(batch, kind="stable"), np.cumsum(np.bincount(batch))[:-1]):
            folds.workers.tick()
            optimiser.zero_grad()
            backward(network, rows)
            optimiser.step()
            torch._foreach_lerp_(past, now, 1 - settings.averaging)
        for buffer, source in zip(average.buffers(), network.buffers(), strict=True):
            buffer.copy_(source)
        history.append(held_out_losses(average))
        if not np.isfinite(value := history[-1]["loss"]):
            raise Diverged(f"The network diverged under {settings!r}. Lower the learning rate.")
        waited = 0 if value < best - settings.tolerance else waited + 1
        if value < best:
            best, best_network = value, deepcopy(average)
        if waited >= settings.patience:
            break
        for group in optimiser.param_groups if settings.halve_after and waited else ():
            group["lr"] /= 1 + (waited % (settings.halve_after or 1) == 0)
    return best_network, history
