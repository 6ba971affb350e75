"""Training a batched network with Adam, in a seeded state that is afterwards undone."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from math import ceil
from threading import RLock

import numpy as np
import torch
from torch import nn

from rieszlib._types import Array
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.errors import Diverged
from rieszlib.learners.neural.training import Training

BATCH_SIZE = 256  # units
STEPS_PER_EPOCH = (8, 40)  # so that patience means about the same on a small table and a large one
_ONE_AT_A_TIME = RLock()  # torch has one random state for all threads


@contextmanager
def seeded(seed: int, device_name: str, needs: torch.dtype = torch.float32) -> Iterator[torch.device]:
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
    unit = np.unique(unit, return_inverse=True)[1]
    rng = np.random.default_rng(folds.seed)
    optimiser = _optimiser(network, settings)
    average = deepcopy(network)
    current = [parameter.detach() for parameter in network.parameters()]
    averaged = [parameter.detach() for parameter in average.parameters()]

    history = [held_out_losses(average)]
    best_loss, best_network, waited = history[0]["loss"], deepcopy(average), 0
    for _ in range(settings.max_epochs):
        network.train()
        for rows in _batches(unit, settings.batch_size, rng):
            folds.workers.tick()
            optimiser.zero_grad()
            backward(network, rows)
            optimiser.step()
            torch._foreach_lerp_(averaged, current, 1 - settings.averaging)
        for buffer, source in zip(average.buffers(), network.buffers(), strict=True):
            buffer.copy_(source)

        history.append(held_out_losses(average))
        loss = history[-1]["loss"]
        if not np.isfinite(loss):
            raise Diverged(f"The network diverged under {settings!r}. Lower the learning rate.")
        waited = 0 if loss < best_loss - settings.tolerance else waited + 1
        if loss < best_loss:
            best_loss, best_network = loss, deepcopy(average)
        if waited >= settings.patience:
            break
        if waited and settings.halve_after and waited % settings.halve_after == 0:
            for group in optimiser.param_groups:
                group["lr"] /= 2
    return best_network, history


def _optimiser(network: nn.Module, settings: Training) -> torch.optim.Optimizer:
    matrices, others = [], []
    for name, parameter in network.named_parameters():
        if "weight" in name and parameter.ndim > 1:
            matrices.append(parameter)
        else:
            others.append(parameter)
    groups = [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": others, "weight_decay": 0.0}]
    adam = torch.optim.AdamW if settings.decoupled else torch.optim.Adam
    return adam(groups, settings.learning_rate, fused=True)


def _batches(unit: Array, batch_size: int | None, rng: np.random.Generator) -> list[Array]:
    """The rows of each, for one epoch."""
    n_units = unit.max() + 1
    steps = ceil(n_units / batch_size) if batch_size else int(np.clip(n_units / BATCH_SIZE, *STEPS_PER_EPOCH))
    batch = (rng.permutation(n_units) % steps)[unit]
    return np.split(np.argsort(batch, kind="stable"), np.cumsum(np.bincount(batch))[:-1])
