"""A neural network on any loss. torch is imported only when one is fitted."""

from typing import Any

from rieszlib.estimands import Estimand
from rieszlib.learners.base import Model
from rieszlib.learners.parts import LossLearner, Problem
from rieszlib.losses import Loss


class RieszMLP(LossLearner):
    """A multilayer perceptron, or your own network, trained with AdamW and stopped early on held-out units.

    All folds train as one batched model. It needs torch: ``pip install ".[torch]"``. The default loss is
    chosen as for `RieszBoost`.

    Parameters
    ----------
    hidden
        The width of each hidden layer.
    module
        A ``torch.nn.Module`` in place of the perceptron, or a function from the number of columns to one.
        It maps a batch of standardised, encoded rows to one score each. It is copied, never changed.
    patience
        How many epochs may pass without a lower held-out loss.
    device
        Where to train, such as ``"cuda"``. The fitted model is kept on the CPU.
    """

    _tuning_folds = 1
    _refits = False

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        hidden: tuple[int, ...] = (64, 64),
        module: Any = None,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.1,
        batch_size: int = 256,
        max_epochs: int = 300,
        patience: int = 10,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.hidden = hidden
        self.module = module
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.device = device
        self.random_state = random_state

    def _solve(self, problem: Problem) -> Model:
        self._require(
            learning_rate=self.learning_rate > 0,
            batch_size=self.batch_size > 0,
            max_epochs=self.max_epochs > 0,
        )
        from rieszlib.learners.batched import fit_scores

        return fit_scores(self, problem)
