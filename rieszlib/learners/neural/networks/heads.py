"""The network behind `RieszNet`: a trunk, with heads for g and α."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rieszlib.learners.neural.networks.batched import Copies, Perceptrons, evaluate


@dataclass(frozen=True)
class Architecture:
    """As in `RieszNet`."""

    hidden: Sequence[int]
    head: Sequence[int]
    trunk: Any
    activation: str
    sharing: str
    riesz_by_arm: bool


class Heads(nn.Module):
    """From a row, followed by its arm's indicators, to (g, α). Each arm has its own regression head."""

    def __init__(self, architecture: Architecture, members: int, width: int, n_arms: int) -> None:
        super().__init__()
        self.n_arms = n_arms
        activation = architecture.activation

        def trunk() -> nn.Module:
            if architecture.trunk is None:
                return Perceptrons(members, [width, *architecture.hidden], activation, trunk=True)
            return Copies(members, architecture.trunk, width)

        self.trunks = nn.ModuleList([trunk(), trunk()] if architecture.sharing == "separate" else [trunk()])
        features = evaluate(self.trunks[0], torch.zeros(2, width)).shape[2]
        self.riesz = Perceptrons(members, [features, n_arms if architecture.riesz_by_arm else 1])
        if architecture.head:
            heads = [Perceptrons(members, [features, *architecture.head, 1], activation) for _ in range(n_arms)]
        else:  # one linear layer serves every arm
            heads = [Perceptrons(members, [features, n_arms], activation)]
        self.regressions = nn.ModuleList(heads)
        self.epsilon = nn.Parameter(torch.zeros(members, 1))

    def forward(self, X: Tensor) -> Tensor:
        row, arm = X[:, : -self.n_arms], X[:, -self.n_arms :]
        hidden = [trunk(row) for trunk in self.trunks]
        g = torch.cat([head(hidden[0]) for head in self.regressions], dim=2)
        alpha = self.riesz(hidden[-1])
        return torch.stack([(g * arm).sum(2), (alpha * arm).sum(2)], dim=2)
