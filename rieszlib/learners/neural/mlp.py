"""A neural network on any loss. torch is imported only when one is fitted."""

from typing import Any

from rieszlib.core.losses import Loss
from rieszlib.core.nuisances import Model
from rieszlib.estimands import Estimand
from rieszlib.learners.neural.training import Training
from rieszlib.learners.parts import LossLearner
from rieszlib.learners.problem import Problem

LONG_EPOCH_ROWS = 6_000  # past them an epoch has so many steps that less patience will do


class RieszMLP(LossLearner):
    """A multilayer perceptron, or your own network, trained with AdamW and stopped early on held-out units.

    It minimises E[α² − 2m(α)], or another loss (Chernozhukov, Newey, Quintas-Martínez and Syrgkanis 2021).
    All folds train as one batched model. It needs torch: ``pip install ".[torch]"``. The default loss is
    chosen as for `RieszBoost`.

    Parameters
    ----------
    hidden
        The width of each hidden layer.
    module
        A ``torch.nn.Module`` in place of the perceptron, or a function from the number of columns to one.
        It maps a batch of standardised, encoded rows to one score each. It is copied, never changed.
    training
        A `Training`, for the learning rate, the patience and so on. By default the patience is 10 epochs, or 5 past
        6,000 rows.
    device
        Where to train, such as ``"cuda"``. The fitted model is kept on the CPU.

    Examples
    --------
    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.RieszMLP(rl.ATE("a")).fit(design.Z)
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
    True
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
        training: Training | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.loss = loss
        self.features = features
        self.hidden = hidden
        self.module = module
        self.training = training
        self.device = device
        self.random_state = random_state

    def _solve(self, problem: Problem) -> Model:
        from rieszlib.learners.neural.networks.index import fit_index

        training = self.training or (Training(patience=5) if (problem.D > 0).sum() > LONG_EPOCH_ROWS else Training())
        return fit_index(problem, self.hidden, self.module, training, self.device)
