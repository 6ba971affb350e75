"""The entry point for a treatment with several arms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Column
from rieszlib.core.balancing.stages import Balancer
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.core.stages import Stage, Treatment
from rieszlib.data.table import is_ordered, listing
from rieszlib.estimands import ATE, TSM, Estimand, Point, Terms
from rieszlib.estimands.levels import treatment_levels
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.arms import ArmFits, is_zero_or_one
from rieszlib.estimation.estimators import require_method
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.routes import separate_learners
from rieszlib.estimation.stages import terms_of
from rieszlib.inference.fit import Part
from rieszlib.inference.scores import Arms
from rieszlib.inference.stage_fit import StageFit
from rieszlib.results.result import Result
from rieszlib.results.sets import Results


@dataclass(frozen=True, repr=False, eq=False)
class ArmMeans(Results):
    """What `arm_means` returns: `Results` for each level, and for each contrast under a label such as ``"b − a"``.

    ``means``, ``contrasts``
        Each of those alone, by level, with a band of its own.
    """

    means: Results = field(kw_only=True)
    contrasts: Results = field(kw_only=True)


@dataclass(frozen=True, repr=False)
class EveryLevel(Estimand, reads_only_treatment=True):
    """The sum of the arms' means. Its representer is each arm's own on that arm's rows."""

    treatment: Column
    levels: Sequence[Any]

    def terms(self, data: pd.DataFrame, rng: np.random.Generator) -> Terms:
        return Terms([Point(1, {self.treatment: level}) for level in self.levels])

    @property
    def formula(self) -> str:
        return f"Σ E[g({self.treatment}=level, X)]"


def arm_means(
    data: pd.DataFrame,
    *,
    outcome: Column,
    treatment: Column,
    covariates: Sequence[Column],
    control: Any = None,
    riesz: Any = None,
    regression: Any = None,
    method: str = "one-step",
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    strata: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> ArmMeans:
    """Each arm's mean and its contrast with a ``control``, from one fit, with bands that hold them all at once.

    The control of ordered levels is by default the lowest. The other arguments are as in `dml`.

    Examples
    --------
    >>> design = rl.datasets.make_levels(1000)
    >>> arms = rl.arm_means(design.data, outcome="y", treatment="a", covariates=design.covariates, control="none")
    >>> len(arms.means), len(arms.contrasts)
    (3, 2)
    """
    call = partial(arm_means, **locals())
    require_method(method)
    learners = separate_learners(*from_r.adapted([riesz, regression]))
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    inputs = Inputs.check(data, outcome, covariates, cluster, weights, strata)
    inputs.require_distinct([treatment])
    levels = treatment_levels(inputs.data, treatment, [] if control is None else [control])
    if control is None and not is_ordered(inputs.data[treatment]):
        raise ValueError(f"{treatment!r} has the levels {listing(levels)}. Choose with control=.")
    control = levels[0 if control is None else levels.index(control)]

    every = EveryLevel(treatment, levels)
    stage = Stage.build(inputs.data, inputs.covariates, terms_of(every, inputs.data, 0), inputs.has_outcome, every)
    if stage.regressors.n_arms != len(levels):
        raise ValueError(f"{treatment!r} has {len(levels):,} values, too many to be arms. Use dose_response.")
    stage = replace(stage, treatment=Treatment.ARMS)
    analysis = Analysis(inputs, [stage], cross_fitting)
    arm_of = {stage.regressors.levels_of(arm)[treatment]: arm for arm in range(len(levels))}
    fitted: dict[int, ArmFits] = {}

    def fit(split: Split) -> ArmFits:
        (alpha,), ((g,),) = learners.learn(analysis, split)
        if learners.balances:  # each arm's mean is a target of its own
            balancer, weights = Balancer(g, analysis.sampling), alpha.held_out
            for arm in arm_of.values():
                weights = balancer(alpha.nuisance, weights, support=stage.arm == arm)
            alpha = alpha.balanced(weights)
        return ArmFits(analysis.target, g, alpha, analysis.absorbers[stage])

    def route(estimand: TSM | ATE, split: Split) -> Repeat:
        fits = fitted[id(split)] = fitted.get(id(split)) or fit(split)
        if isinstance(estimand, TSM):
            factors, arms = {arm_of[estimand.level]: 1}, None
        else:
            factors = {arm_of[estimand.treated]: 1, arm_of[control]: -1}
            treated, untreated = (fits.scores({arm: 1}) for arm in factors)
            arms = Arms(treated, untreated, are_risks=is_zero_or_one(inputs.y))
        own, alpha = fits.restricted(factors)
        notes = [*fits.alpha.notes, *fits.g.notes]
        stages = [StageFit.of_values(own, fits.g.held_out, alpha.held_out)]
        return Repeat(replace(fits.scores(factors), arms=arms), stages, alpha, notes, represented=own)

    def result(label: Any, estimand: TSM | ATE) -> Result:
        title = f"{estimand}, where g is the regression of {outcome}"
        return analysis.result(partial(route, estimand), str(label), title, method, call, estimand, part=Part(label))

    means = {level: result(level, TSM(treatment, level)) for level in levels}
    labels = {level: f"{level} − {control}" for level in levels if level != control}
    contrasts = {level: result(label, ATE(treatment, level, control)) for level, label in labels.items()}
    title = f"The mean of {outcome} with {treatment} set to each level for everyone"
    return ArmMeans(
        means | {labels[level]: each for level, each in contrasts.items()},
        f"{title}, and the contrasts with {control}.",
        means=Results(means, f"{title}."),
        contrasts=Results(contrasts, f"The effect on {outcome} of each level of {treatment}, against {control}."),
    )
