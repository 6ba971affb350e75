"""From an estimand and a user's table to a stage."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rieszlib.core.stages import Stage
from rieszlib.core.workers import one_core
from rieszlib.data.table import column, row_values
from rieszlib.estimands import Estimand, Functional, Sequential, Terms, sequential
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


def nested_stages(inputs: Inputs, estimand: Sequential, seed: int) -> list[Stage]:
    """A later stage's m is needed only for the rows that the stage before it is fitted on."""
    steps = estimand.stages
    if (
        not isinstance(steps, list | tuple)
        or not steps
        or not all(isinstance(each, sequential.Stage) for each in steps)
    ):
        raise TypeError("Sequential takes a list of stages, as in Sequential([Stage(m, on='a'), Stage(...)]).")
    stages, given = [], None
    for number, step in enumerate(steps, 1):
        on = [step.on] if isinstance(step.on, str | int) else list(step.on)
        for name in on:
            column(inputs.data, name, f"column of stage {number}")
        inputs.require_distinct([name for name in on if name == inputs.outcome])
        functional = Functional(step.m, given).bind(inputs.data)
        known = inputs.has_outcome if number == len(steps) else np.ones(len(inputs.y), bool)
        if step.among is not None:
            known = known & row_values(step.among, inputs.data, "among").astype(bool)
        terms = terms_of(functional, inputs.data, seed)
        covariates = [name for name in dict.fromkeys([*on, *inputs.covariates]) if name not in terms.treatments]
        stages.append(Stage.build(inputs.data, covariates, terms, known, functional))
        given = step.among
    return stages
