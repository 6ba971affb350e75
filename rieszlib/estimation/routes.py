"""From learners to scores, on one split into folds: a learner for each nuisance, or one model for both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from rieszlib.core.balancing.stages import Balancer
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.passes import backward_pass, forward_pass
from rieszlib.core.sampling.splitting import Split
from rieszlib.data.table import as_table
from rieszlib.estimands import Estimand
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.arms import ArmFits, is_zero_or_one
from rieszlib.estimation.checks.separation import refuse_separation
from rieszlib.estimation.estimators import scores
from rieszlib.inference.scores import Scores
from rieszlib.inference.stage_fit import StageFit
from rieszlib.learners.base import Learner
from rieszlib.learners.defaults import RieszStack
from rieszlib.learners.external.choosing import regression_learner, riesz_learner
from rieszlib.learners.joint import JointLearner
from rieszlib.learners.parts import LossLearner


def choose_learners(riesz: Any, regression: Any, joint: Any, double: bool) -> Separate | Joint:
    """From an entry point's arguments."""
    if joint is None:
        return separate_learners(riesz, regression)
    if not isinstance(joint, JointLearner):
        raise TypeError(f"joint must be RieszNet() or MomentForest(), not {joint!r}.")
    if riesz is not None or regression is not None or double:
        raise ValueError("joint fits both nuisances on the same rows, so it goes without riesz, regression and double.")
    return Joint(joint)


def separate_learners(riesz: Any, regression: Any) -> Separate:
    return Separate(
        riesz=riesz_learner(RieszStack() if riesz is None else riesz),
        regression=regression_learner(RieszStack() if regression is None else regression),
        may_recode=riesz is None or regression is None or _is_ours(regression),
        balances=riesz is None or (isinstance(riesz, RieszStack) and riesz.is_default),
    )


@dataclass(frozen=True)
class Separate:
    riesz: Learner
    regression: Learner
    may_recode: bool  # whether covariates may be replaced by their levels' means where that is optional
    balances: bool  # whether the weights take the balancing step, as the default's do

    def require_estimand(self, estimand: Estimand, data: pd.DataFrame) -> None:
        _require_same_estimand(self.riesz, estimand, data)

    def fit(self, analysis: Analysis, split: Split) -> Repeat:
        representers, regressions = self.learn(analysis, split)
        stages = analysis.target.stages

        def balance(representer: Representer) -> Fitted:
            t, absorber = stages.index(representer.stage), analysis.absorbers[representer.stage]
            alpha, g = representers[t], regressions[0][t]
            weights = Balancer(g, analysis.sampling)(representer, alpha.held_out)
            return alpha.balanced(absorber.balanced(representer, weights))

        final = forward_pass(analysis.target, balance) if self.balances else representers
        return _repeat(analysis, split, regressions, final)

    def learn(self, analysis: Analysis, split: Split) -> tuple[list[Fitted], list[list[Fitted]]]:
        """Each stage's α, before any balancing, and a backward pass for each of the analysis's targets."""
        takes_any_outcome = _is_ours(self.regression) and self.regression.get_params()["loss"] is None

        def fit_representer(representer: Representer) -> Fitted:
            alpha = self.riesz.cross_fit(representer, split.for_alpha)
            if isinstance(self.riesz, RieszStack):
                refuse_separation(representer, alpha.held_out)
            return alpha.adjusted(analysis.absorbers[representer.stage].balanced(representer, alpha.held_out))

        def fit_regression(regression: OutcomeRegression) -> Fitted:
            absorber, to_learn = analysis.absorbers[regression.stage], regression
            if takes_any_outcome and not regression.is_binary:
                to_learn = absorber.without_effects(regression)
            g = self.regression.cross_fit(to_learn, split.for_g)
            return g.adjusted(absorber.with_effects(regression, g.held_out))

        passes = [partial(forward_pass, analysis.target, fit_representer)]
        passes += [partial(backward_pass, target, fit_regression) for target in analysis.targets]
        representers, *regressions = split.for_g.map(call, passes)
        return representers, regressions


@dataclass(frozen=True)
class Joint:
    """For a target with one stage, where neither pass has an earlier fit to wait for."""

    learner: JointLearner
    may_recode = True

    def require_estimand(self, estimand: Estimand, data: pd.DataFrame) -> None:
        _require_same_estimand(self.learner, estimand, data)

    def fit(self, analysis: Analysis, split: Split) -> Repeat:
        if len(analysis.target.stages) > 1:
            raise ValueError("joint fits one regression, and this target has several. Use riesz= and regression=.")
        (stage,) = analysis.target.stages
        absorber = analysis.absorbers[stage]
        representer = Representer.first(stage, analysis.target.weights)
        fits, regressions = [], []
        for target in analysis.targets:
            regression = OutcomeRegression.of(stage, target.weights, target.outcome)
            to_learn = regression if regression.is_binary else absorber.without_effects(regression)
            fits.append(self.learner.cross_fit_jointly(to_learn, representer, split.for_g))
            g = fits[-1].g
            regressions.append([g.adjusted(absorber.with_effects(regression, g.held_out))])
        alpha = fits[0].alpha
        refuse_separation(representer, alpha.held_out)
        representers = [alpha.adjusted(absorber.balanced(representer, alpha.held_out))]
        return _repeat(analysis, split, regressions, representers, fits[0].history)


def _repeat(
    analysis: Analysis,
    split: Split,
    regressions: Sequence[Sequence[Fitted]],
    representers: Sequence[Fitted],
    history: pd.DataFrame | None = None,
) -> Repeat:
    """``regressions`` has a backward pass for each of the analysis's targets."""
    found = [
        scores(target, backward, representers[: len(backward)], analysis.absorbers)
        for target, backward in zip(analysis.targets, regressions, strict=True)
    ]
    if len(found) == len(representers) == 1:
        target = analysis.target
        fits = ArmFits(target, regressions[0][0], representers[0], analysis.absorbers[target.stages[0]])
        found = [replace(found[0], arms=fits.of_contrast(are_risks=is_zero_or_one(target.outcome)))]
    stages = [
        StageFit.of(stage, g, alpha, len(split.for_g))
        for stage, g, alpha in zip(analysis.target.stages, regressions[0], representers, strict=True)
    ]
    notes = [note for fitted in [*representers, *regressions[0]] for note in fitted.notes]
    return Repeat(_effect_or_ratio(*found), stages, representers[0], notes, history)


def _effect_or_ratio(effect: Scores, denominator: Scores | None = None) -> Scores:
    return effect.over(denominator)


def _is_ours(learner: Any) -> bool:
    return isinstance(learner, LossLearner | RieszStack)


def _require_same_estimand(learner: Any, estimand: Estimand, data: pd.DataFrame) -> None:
    """Of a learner and all those inside it. Functions cannot be compared, so their evaluation points are."""
    if not isinstance(learner, Learner):
        return
    if learner.estimand is not None:
        own = learner.estimand.bind(as_table(data)).terms(as_table(data), np.random.default_rng(0))
        if not own.matches(estimand.terms(as_table(data), np.random.default_rng(0))):
            raise ValueError(
                f"riesz= has the estimand {learner.estimand!r}, but the call needs another: {estimand!r}. "
                "Leave the learner's out."
            )
    for value in learner.get_params(deep=False).values():
        for inner in value if isinstance(value, list | tuple) else [value]:
            _require_same_estimand(inner, estimand, data)
