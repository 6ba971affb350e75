"""From an estimand and a user's table to a stage."""

from dataclasses import replace

import numpy as np

from rieszlib.core.stages import Stage
from rieszlib.core.workers import one_core
from rieszlib.estimands import Estimand
from rieszlib.estimation.fixed_effects.coding import plan_fixed_effects
from rieszlib.estimation.inputs import Inputs


def stage_of(inputs: Inputs, estimand: Estimand, seed: int, may_recode: bool = True) -> Stage:
    """For a bound estimand. ``may_recode`` is false where the user's own models must see the covariates as they are."""
    with one_core():
        terms = estimand.terms(inputs.data.copy(deep=False), np.random.default_rng(seed))
        inputs.require_distinct([name for name in terms.treatments if name == inputs.outcome])
        fixed_effects, codings = plan_fixed_effects(inputs, terms.treatments, optional=may_recode)
        stage = Stage.build(inputs.data, inputs.covariates, terms, inputs.has_outcome, estimand, codings)
    return replace(stage, fixed_effects=fixed_effects)
