"""What is fitted by default, for each kind of problem.

    g                       boosting, a ridge and a kernel, which with arms is one for each
    α of arms               the inverse of a propensity from boosting and a ridge, if the estimand allows it
    α of a population       the odds of being in it, which are learned as a propensity is
    α of a slope            a lasso, a ridge and a kernel: only smooth learners
    a fit's scores          boosting, a ridge and a kernel, for the conditional effect
    any other α             boosting, a ridge and a kernel; with arms, also a kernel for each arm

Each member picks its own loss, in `LossLearner._default_loss`: the log loss for a binary outcome, the logistic loss
for a density ratio, and otherwise the squared loss. Kernels always take the squared loss.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rieszlib.core.losses import LogisticLoss, Loss
from rieszlib.core.nuisances import Fitted, Nuisance, Representer
from rieszlib.core.sampling.folds import Folds
from rieszlib.core.stages import Stage, Treatment
from rieszlib.estimands import Estimand
from rieszlib.learners.base import Learner
from rieszlib.learners.errors import Unsuitable
from rieszlib.learners.external.adapter import Adapter
from rieszlib.learners.external.choosing import learner_for
from rieszlib.learners.features import View, tidied
from rieszlib.learners.inverse_propensity.inverting import InversePropensity
from rieszlib.learners.inverse_propensity.transfers import ArmTransfers
from rieszlib.learners.kernel.learner import RieszKernel
from rieszlib.learners.linear.learner import RieszLinear
from rieszlib.learners.stack.stacking import Candidate, fit_stack
from rieszlib.learners.trees.boosting import RieszBoost
from rieszlib.settings import require

LANDMARKS = 200  # of a kernel: beside the other members, more add time and little else
KERNELS_ON_TRIAL_FROM = 10_000  # rows: past them, a kernel takes a third of the time


def default_members(nuisance: Nuisance) -> list[Learner]:
    stage = nuisance.stage
    if not isinstance(nuisance, Representer):
        return [RieszBoost(), _ridge(), RieszKernel(n_landmarks=LANDMARKS, undersmooth=True)]
    if stage.only_transports or (stage.treatment is Treatment.ARMS and _follows_from_propensity(nuisance)):
        # The log loss of a propensity is steadier than the squared Riesz loss.
        return [InversePropensity(RieszStack(learners=[RieszBoost(refit=False), _ridge()]))]
    if nuisance.is_density_ratio:
        return [RieszBoost(), _ridge(LogisticLoss()), *_kernels(stage)]
    if stage.treatment is Treatment.DOSE:
        # A slope. Real doses heap on a few values, and a learner that can follow the heaps weighs only those.
        return [RieszLinear(), _ridge(), RieszKernel(n_landmarks=LANDMARKS, metric_rounds=0)]
    return [RieszBoost(), _ridge(), *_kernels(stage)]


def members_for_scores() -> list[Learner]:
    """For the regression of a fit's scores on its covariates."""
    return [RieszBoost(), _ridge(), RieszKernel(n_landmarks=LANDMARKS)]


def _ridge(loss: Loss | None = None) -> RieszLinear:
    return RieszLinear(loss=loss, degree=1, penalty="l2")


def _kernels(stage: Stage) -> list[RieszKernel]:
    kernels = [RieszKernel(n_landmarks=LANDMARKS, by_arm=False)]
    if stage.has_arms:
        kernels.append(RieszKernel(n_landmarks=LANDMARKS, by_arm=True))
    return kernels


def _follows_from_propensity(representer: Representer) -> bool:
    try:
        ArmTransfers.of(representer)
    except Unsuitable:
        return False
    return True


class RieszStack(Learner):
    """The default for both nuisances: a combination of learners, weighted once on their held-out values.

    It is Σ wⱼαⱼ, with non-negative weights that are fitted to the held-out loss under a weak prior. For a binary
    outcome the sum is of log odds, with an intercept, and perhaps a floor and a ceiling.
    The default members are `RieszBoost`, a ridge `RieszLinear` and `RieszKernel`. For the representer of
    a discrete treatment the first two learn the propensity, on its log loss, for `PropensityRiesz` to invert:
    that is steadier than the squared Riesz loss. For a derivative's representer, only smooth
    learners take part. A covariate's few values that lie five times as far out as all its others are drawn in, and
    a dose's mass at one value gets an indicator, unless a member is a model of your own. A member that
    diverges is left out, with a note. Past 10,000 rows, a kernel is fitted only if a trial on a sample earns it a tenth
    of the weight. As ``riesz=``, with no settings of your own, its weights are then balanced on the whole sample.

    Parameters
    ----------
    learners
        Your own members. For a regression, they may be scikit-learn models.
    loss
        Trains the default members that can take it, in place of their own choice. The rest are left out.

    Examples
    --------
    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.RieszStack(rl.ATE("a")).fit(design.Z)
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
    True
    """

    _refits = False

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        learners: Sequence[Any] | None = None,
        loss: Loss | None = None,
        features: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.learners = learners
        self.loss = loss
        self.features = features
        self.random_state = random_state

    @property
    def is_default(self) -> bool:
        return self.learners is None and self.loss is None and self.features is None

    def _candidates(self, nuisance: Nuisance) -> list[Candidate]:
        if self.learners is not None:
            require(self, learners=len(self.learners) > 0, loss=self.loss is None)
            return [Candidate(learner_for(nuisance, member)) for member in self.learners]
        if self.loss is not None:
            return [Candidate(RieszBoost(loss=self.loss)), Candidate(_ridge(self.loss))]
        is_large = nuisance.stage.n > KERNELS_ON_TRIAL_FROM
        return [Candidate(each, is_large and isinstance(each, RieszKernel)) for each in default_members(nuisance)]

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        candidates = self._candidates(nuisance)
        has_users_model = any(isinstance(each.learner, Adapter) for each in candidates)
        view = View(nuisance.stage) if has_users_model else tidied(nuisance)
        fitted = fit_stack(candidates, replace(nuisance, stage=view.stage), folds, convex=self.loss is not None)
        return view.undone(fitted, nuisance)
