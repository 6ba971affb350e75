"""One network a fold, all held and evaluated as a single batched model."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rieszlib._types import Array
from rieszlib.data.scaling import Scaler

CHUNK = 20_000  # rows evaluated at once
TRIM = 8  # standard deviations: an outlier beyond them would throw a network's first steps


class Perceptrons(nn.Module):
    """Independent perceptrons, from rows to members by rows by outputs.

    A trunk ends in its activation. Any other ends in a linear layer that starts at zero.
    """

    def __init__(self, members: int, widths: Sequence[int], activation: str = "silu", trunk: bool = False) -> None:
        super().__init__()
        if not all(isinstance(width, int | np.integer) and width > 0 for width in widths[1:]):
            raise ValueError(f"The widths of layers must be positive whole numbers, not {widths[1:]}.")
        self.activation = activation
        self.trunk = trunk
        shapes = list(pairwise(widths))
        self.weights = nn.ParameterList(torch.randn(members, i, o) * (0.5 * max(i, 1) ** -0.5) for i, o in shapes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, o) for _, o in shapes)
        if not trunk:
            nn.init.zeros_(self.weights[-1])

    def forward(self, X: Tensor) -> Tensor:
        activate = getattr(nn.functional, self.activation)
        parameters = list(self.parameters())  # faster than indexing the two lists
        depth = len(parameters) // 2
        hidden = X.expand(len(parameters[0]), -1, -1)
        for layer in range(depth):
            weight, bias = parameters[layer], parameters[depth + layer]
            hidden = torch.baddbmm(bias, activate(hidden) if layer else hidden, weight)
        return activate(hidden) if self.trunk else hidden


class Copies(nn.Module):
    """Copies of a user's module, or of what their function makes of the width, with `Perceptrons`' interface."""

    def __init__(self, members: int, module: Any, width: int) -> None:
        super().__init__()
        copies = (deepcopy(module) if isinstance(module, nn.Module) else module(width) for _ in range(members))
        self.copies = nn.ModuleList(copy.float().cpu() for copy in copies)
        try:
            self.outputs = evaluate(self, torch.zeros(3, width)).shape[2]
        except RuntimeError as error:
            raise ValueError(f"The module must take rows of {width} encoded columns: {error}") from error

    def forward(self, X: Tensor) -> Tensor:
        return torch.stack([copy(X).reshape(len(X), -1) for copy in self.copies])


def inputs(scaler: Scaler, X: Array) -> Tensor:
    return torch.from_numpy(np.clip(scaler(X), -TRIM, TRIM).astype("f4", order="C"))


def forward(network: nn.Module, X: Tensor) -> Tensor:
    """The network's output, with no gradient and no dropout."""
    with torch.no_grad():
        return torch.cat([network.eval()(chunk) for chunk in X.split(CHUNK)], dim=1)


def evaluate(network: nn.Module, X: Tensor) -> Array:
    return forward(network, X).cpu().double().numpy()


def natural_size(U: Array, unit: Array, D: Array, residual: Array) -> float:
    """Roughly how far α lies from its constant, so that a network can work in units of one."""
    along_columns = np.linalg.norm(residual @ U)
    by_unit = np.abs(np.bincount(unit, residual)).sum()
    return float(max(along_columns, by_unit) / D.sum()) or 1.0
