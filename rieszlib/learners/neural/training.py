"""The settings with which a network is trained. They can be named without importing torch."""

from dataclasses import dataclass

from rieszlib.settings import with_whole_numbers


@dataclass(frozen=True)
class Training:
    """One phase of Adam, stopped early on held-out loss. It ends at its best weights.

    Parameters
    ----------
    weight_decay
        On weight matrices only: as in AdamW or, if not ``decoupled``, added to the gradient.
    batch_size
        In units. By default 256, or what makes between 8 and 40 steps an epoch.
    patience, tolerance
        How many epochs may pass without the held-out loss a row falling by more than the tolerance.
    halve_after
        Halves the learning rate after this many such epochs.
    averaging
        The weight of the past in the moving average of the network that is evaluated and kept.

    Examples
    --------
    >>> patient = rl.RieszMLP(training=rl.Training(learning_rate=1e-3, patience=30))
    """

    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    decoupled: bool = True
    batch_size: int | None = None
    max_epochs: int = 300
    patience: int = 10
    tolerance: float = 0.0
    halve_after: int | None = None
    averaging: float = 0.9

    def __post_init__(self) -> None:
        with_whole_numbers(self, in_place=True)
        sizes = [self.max_epochs, self.patience, *(n for n in (self.batch_size, self.halve_after) if n is not None)]
        if not (self.learning_rate > 0 and self.weight_decay >= 0 and min(sizes) >= 1 and 0 <= self.averaging < 1):
            raise ValueError(f"{self!r} needs a positive rate and sizes, and an averaging in [0, 1).")
