"""RieszNet: one network for both nuisances."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator

from rieszlib.core.nuisances import OutcomeRegression, Representer
from rieszlib.core.sampling.folds import TUNING_FOLDS, Folds
from rieszlib.learners.joint import JointFit, JointLearner
from rieszlib.learners.neural.training import Training
from rieszlib.settings import require

ACTIVATIONS = ("silu", "elu", "relu", "gelu", "tanh")
DEFAULT_TRAINING = Training(learning_rate=1e-2, weight_decay=0.5, patience=15)


class RieszNet(BaseEstimator, JointLearner):
    """A shared trunk with a linear head for α and a head for g, as ``dml(..., joint=RieszNet())``.

    After Chernozhukov, Newey, Quintas-Martínez and Syrgkanis (2022). With Y standardised, it minimises
    E[(Y − g)²] + λ₁ E[α² − 2m(α)] + λ₂ E[(Y − g − εα)²] under a weight penalty that leaves ε alone, and
    its regression is g + εα. All folds train as one batched model. The result keeps the ``history``.

    Parameters
    ----------
    hidden, head
        The widths of the trunk's layers, and of the hidden layers in each arm's regression head.
    trunk
        A ``torch.nn.Module`` in place of the trunk, or a function from the number of columns to one.
    riesz_weight, targeted_weight
        λ₁ and λ₂. With λ₂ = 0, ε is fitted after training.
    relative
        Whether λ₁ is multiplied by the residual variance, so that the Riesz loss cannot drown a precise outcome.
    sharing
        ``"shared"``; ``"separate"`` for two trunks; or ``"frozen"`` to fit the trunk on the Riesz loss alone.
    riesz_by_arm
        Whether α, too, has a head for each arm.
    training
        A `Training`, or several to run in turn.
    ensemble
        With ``folds=1``: how many networks to average, from 1 to 5. Each stops on another fifth of the rows.

    Examples
    --------
    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> fit = rl.dml(design.data, estimand=rl.ATE("a"), joint=rl.RieszNet(), **roles)
    >>> abs(fit.estimate - design.theta) < 3 * fit.std_error < 0.4
    True
    """

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (32, 32),
        head: Sequence[int] = (),
        trunk: Any = None,
        activation: str = "silu",
        riesz_weight: float = 0.05,
        targeted_weight: float = 1.0,
        relative: bool = True,
        sharing: str = "shared",
        riesz_by_arm: bool = True,
        training: Training | Sequence[Training] = DEFAULT_TRAINING,
        ensemble: int = 5,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.head = head
        self.trunk = trunk
        self.activation = activation
        self.riesz_weight = riesz_weight
        self.targeted_weight = targeted_weight
        self.relative = relative
        self.sharing = sharing
        self.riesz_by_arm = riesz_by_arm
        self.training = training
        self.ensemble = ensemble
        self.device = device

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The paper's settings for IHDP, with any ``changes``. The paper uses them with ``folds=1``."""
        common: dict[str, Any] = {"weight_decay": 1e-3, "decoupled": False, "batch_size": 64, "tolerance": 1e-4}
        common |= {"halve_after": 5, "averaging": 0.0}
        phases = [
            Training(1e-4, max_epochs=100, patience=2, **common),
            Training(1e-5, max_epochs=600, patience=40, **common),
        ]
        network: dict[str, Any] = {
            "hidden": (200, 200, 200),
            "head": (100, 100),
            "activation": "elu",
            "riesz_by_arm": False,
        }
        network |= {"riesz_weight": 0.1, "training": phases, "ensemble": 1, "relative": False}
        return cls(**network | changes)

    def _train_jointly(self, regression: OutcomeRegression, representer: Representer, folds: Folds) -> JointFit:
        require(self, sharing=self.sharing in ("shared", "separate", "frozen"))
        require(self, ensemble=self.ensemble in range(1, TUNING_FOLDS + 1))
        require(self, riesz_weight=self.riesz_weight > 0, targeted_weight=self.targeted_weight >= 0)
        require(self, hidden=len(self.hidden) > 0, activation=self.activation in ACTIVATIONS)
        from rieszlib.learners.neural.networks.heads import Architecture
        from rieszlib.learners.neural.networks.joint import JointTraining, Objective

        architecture = Architecture(
            self.hidden, self.head, self.trunk, self.activation, self.sharing, self.riesz_by_arm
        )
        objective = Objective(self.riesz_weight, self.targeted_weight, self.relative)
        phases = [self.training] if isinstance(self.training, Training) else self.training
        training = JointTraining(regression, representer, folds, self.ensemble)
        return training.fit(architecture, objective, phases, self.device)
