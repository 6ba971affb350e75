"""The default learner: several learners, combined on their held-out loss."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.estimands import Estimand
from rieszlib.folds import Folds
from rieszlib.learners.base import Diverged, Learner, Model, Trained, Unsuitable, require
from rieszlib.learners.blending import Blend, blend
from rieszlib.learners.boosting import RieszBoost
from rieszlib.learners.external import as_learner
from rieszlib.learners.kernel import RieszKernel
from rieszlib.learners.linear import RieszLinear
from rieszlib.learners.propensity import Flows, PropensityRiesz
from rieszlib.losses import LogisticLoss, Loss
from rieszlib.rows import Rows, Sites

SCREENED_FROM = 40_000  # rows
TRIAL_ROWS = 8_000
MIN_TRIAL_EVENTS = 100
MIN_TRIAL_SHARE = 0.1


@dataclass(frozen=True)
class Stacked:
    models: Sequence[Model]
    blend: Blend

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        return self.blend(np.array([model(sites, which) for model in self.models]))


class RieszStack(Learner):
    """The default for both nuisances: a combination of learners, weighted once on their held-out values.

    It is Σ wⱼαⱼ, with the non-negative weights that minimise the held-out loss.
    The default members are `RieszBoost`, a ridge `RieszLinear` and `RieszKernel`. For the representer of
    a discrete treatment they learn the propensity, on its log loss, for `PropensityRiesz` to invert: that
    is steadier than the squared Riesz loss. For a derivative's representer, only smooth
    learners take part. A member that diverges is left out, with a note. Past 40,000 rows, a kernel is
    fitted only if a trial on a sample earns it a tenth of the weight.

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
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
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

    def _members(self, rows: Rows) -> Sequence[Any]:
        if self.learners is not None:
            require(self, learners=len(self.learners) > 0, loss=self.loss is None)
            return self.learners
        if self.loss is not None:
            return [RieszBoost(loss=self.loss), RieszLinear(loss=self.loss, degree=1, penalty="l2")]
        if rows.outcome is None and rows.separate_arms:
            with suppress(Unsuitable):
                Flows.of(rows)
                return [PropensityRiesz()]
        is_ratio = rows.outcome is None and rows.ratio_like
        is_dose = len(rows.sites) > rows.n and not rows.separate_arms
        if rows.outcome is None and is_dose and not is_ratio:
            # A slope. Real doses heap on a few values, and a learner that can follow the heaps weighs only those.
            return [RieszLinear(), RieszLinear(degree=1, penalty="l2"), RieszKernel(n_landmarks=200, metric_rounds=0)]
        members = [RieszBoost(), RieszLinear(loss=LogisticLoss() if is_ratio else None, degree=1, penalty="l2")]
        kernel = partial(RieszKernel, n_landmarks=200, undersmooth=rows.outcome is not None)
        return [*members, kernel(by_arm=False), *[kernel(by_arm=True)] * rows.separate_arms]

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        fits: list[Trained] = []
        notes: list[str] = []
        screens = self.learners is None and rows.n > SCREENED_FROM
        for member in self._members(rows):
            learner = as_learner(member, rows)
            try:
                if not (screens and fits and isinstance(learner, RieszKernel)) or _helps(learner, fits, rows, folds):
                    fits.append(learner.cross_fit(rows, folds))
            except Diverged as error:
                notes.append(f"Left out of the stack: {error}")
        if not fits:
            raise Diverged(f"Every member of RieszStack diverged. {' '.join(notes)}")
        notes += [note for fit in fits for note in fit.notes]
        if len(fits) == 1:
            return replace(fits[0], notes=notes)
        values = np.array([fit.held_out for fit in fits])
        combination = blend(rows, values, convex=self.loss is not None)
        members = list(zip(combination.weights / (combination.weights.sum() or 1), values, strict=True))
        return Trained(Stacked([fit.model for fit in fits], combination), combination(values), notes, members)


def _helps(learner: Learner, fits: Sequence[Trained], rows: Rows, folds: Folds) -> bool:
    """Whether a trial on a sample earns a costly learner some weight beside the fits so far."""
    drawn = folds.draw(TRIAL_ROWS)
    if rows.outcome is not None and np.sum(rows.outcome[drawn] != np.median(rows.outcome[drawn])) < MIN_TRIAL_EVENTS:
        return True
    trial = learner.cross_fit(rows, replace(folds, train=folds.train & drawn, test=folds.test & drawn))
    values = np.array([fit.held_out for fit in [*fits, trial]])
    weights = blend(replace(rows, weights=rows.weights * drawn), values, convex=False).weights
    return bool(weights[-1] > MIN_TRIAL_SHARE * weights.sum())
