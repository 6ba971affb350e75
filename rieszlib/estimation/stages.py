"""From an estimand and a user's table to a stage."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rieszlib.core.stages import Stage
from rieszlib.core.workers import one_core
from rieszlib.estimands import Estimand, Terms
from rieszlib.estimation.fixed_effects.coding import plan_fixed_effects
from rieszlib.estimation.inputs import Inputs


def stage_of(inputs: Inputs, estimand: Estimand, seed: int, may_recode: bool = True) -> Stage:
    """For a bound estimand. ``may_recode`` is false where the user's own models must see the covariates as they are."""
    return stage_with_terms(inputs, terms_of(estimand, inputs.data, seed), estimand, may_recode)


def terms_of(estimand: Estimand, data: pd.DataFrame, seed: int) -> Terms:
    return estimand.terms(data.copy(deep=False), np.random.default_rng(seed))


def stage_with_terms(inputs: Inputs, terms: Terms, estimand: Estimand, may_recode: bool) -> Stage:
    inputs.require_distinct([name for name in terms.treatments if name == inputs.outcome])
    with one_core():
        fixed_effects, codings = plan_fixed_effects(inputs, terms.treatments, optional=may_recode)
        stage = Stage.build(inputs.data, inputs.covariates, terms, inputs.has_outcome, estimand, codings)
    return replace(stage, fixed_effects=fixed_effects)
