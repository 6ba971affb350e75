"""Two treatments in turn, with dropout, against the g-formula by enumeration.

The table has a row for each history, weighted by its probability, so every mean on it is exact.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rieszlib as rl
from rieszlib.core.absorbing import Absorber
from rieszlib.core.nuisances import Fitted
from rieszlib.core.passes import backward_pass, forward_pass
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.splitting import CrossFitting
from rieszlib.core.stages import Stage, Target
from rieszlib.estimation.analysis import Analysis
from rieszlib.estimation.estimators import scores
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.routes import choose_learners
from tests.helpers import error_against_constant

# In the order of time: each variable's chance of being 1, given those before it.
CHANCES = {
    "x": lambda d: 0.4,
    "a1": lambda d: expit(-0.5 + 1.5 * d.x),
    "l": lambda d: expit(-1 + 1.5 * d.a1 + d.x),
    "a2": lambda d: expit(1 - 2 * d.l + 0.5 * d.a1),
    "stays": lambda d: expit(2 - d.l - 0.5 * d.a2),
    "y": lambda d: expit(-2 + d.a1 + 1.2 * d.a2 * d.l + 1.5 * d.l - d.x),
}


def chance(d, name):
    """Of the value that each row has."""
    return np.where(d[name] == 1, CHANCES[name](d), 1 - CHANCES[name](d))


HISTORIES = pd.DataFrame(list(product([0, 1], repeat=len(CHANCES))), columns=list(CHANCES))
PROBABILITY = np.prod([chance(HISTORIES, name) for name in CHANCES], axis=0)

# The first treatment's estimand, then the second's: treat again those with l = 1.
SECOND = rl.PolicyValue("a2", lambda d: d.l)
FIRST = {"a mean": rl.TSM("a1", 1), "a contrast": rl.ATE("a1", 1, 0), "among the treated": rl.ATT("a1", 1, 0)}


def g_formula(first):
    def mean_given(x, a1):
        d = pd.DataFrame({"x": x, "a1": a1, "l": [0, 1], "a2": [0, 1]})
        return chance(d, "l") @ CHANCES["y"](d)

    by_x = pd.DataFrame({"x": [0, 1], "a1": 1})
    population = chance(by_x, "x") * (chance(by_x, "a1") if isinstance(first, rl.ATT) else 1)
    values = [mean_given(x, 1) - (0 if isinstance(first, rl.TSM) else mean_given(x, 0)) for x in (0, 1)]
    return np.average(values, weights=population)


def stages_of(data, first):
    def stage(covariates, estimand, has_outcome):
        return Stage.build(data, covariates, estimand.terms(data, None), has_outcome, estimand)

    return [stage(["x"], first, np.ones(len(data), bool)), stage(["x", "a1", "l"], SECOND, data.stays.to_numpy() == 1)]


def right(nuisance):
    """The exact minimiser: ΣC / ΣD in each cell of the regressors."""
    cell = np.unique(nuisance.rows.X, axis=0, return_inverse=True)[1]
    return Fitted(nuisance, None, (np.bincount(cell, nuisance.C) / np.bincount(cell, nuisance.D))[cell])


def wrong(nuisance):
    X = nuisance.rows.X
    return Fitted(nuisance, None, 0.5 + 0.4 * np.sin(X @ np.arange(1, X.shape[1] + 1)))


def exact_estimates(first, fit_g, fit_alpha):
    """Each argument has a way to fit for each stage."""
    sampling = Sampling.of(len(HISTORIES), PROBABILITY)
    stages = stages_of(HISTORIES, first)
    target = Target(stages, HISTORIES.y.where(HISTORIES.stays == 1).to_numpy(), sampling.weights)
    g = backward_pass(target, lambda problem: fit_g[stages.index(problem.stage)](problem))
    alpha = forward_pass(target, lambda problem: fit_alpha[stages.index(problem.stage)](problem))
    found = scores(target, g, alpha, {stage: Absorber(stage, sampling) for stage in stages})
    return {method: sampling.mean(values) for method, values in found.by_method.items()}, found


RIGHT, WRONG = (right, right), (wrong, wrong)


@pytest.mark.parametrize("first", FIRST.values(), ids=list(FIRST))
@pytest.mark.parametrize(
    ("fit_g", "fit_alpha", "exact"),
    [
        (RIGHT, RIGHT, {"plug-in", "weighted", "one-step", "tmle"}),
        (WRONG, RIGHT, {"weighted", "one-step", "tmle"}),
        (RIGHT, WRONG, {"plug-in", "one-step", "tmle"}),
        ((wrong, right), (right, wrong), {"one-step", "tmle"}),
        (WRONG, WRONG, set()),
    ],
    ids=["both right", "g wrong", "α wrong", "one right at each stage", "both wrong"],
)
def test_which_estimators_are_exact(first, fit_g, fit_alpha, exact):
    errors = {
        method: abs(value - g_formula(first)) for method, value in exact_estimates(first, fit_g, fit_alpha)[0].items()
    }
    assert {method for method, error in errors.items() if error < 1e-10} == exact
    assert all(errors[method] > 1e-3 for method in errors.keys() - exact)


def inverse_probability_weights(d):
    first = (d.a1 == 1) / chance(d, "a1")
    return first, first * (d.a2 == d.l) / chance(d, "a2") * d.stays / chance(d, "stays")


def test_the_clever_covariates_are_the_cumulative_inverse_probability_weights():
    found = exact_estimates(FIRST["a mean"], RIGHT, RIGHT)[1]
    for correction, expected in zip(found.corrections, inverse_probability_weights(HISTORIES), strict=True):
        np.testing.assert_allclose(correction.clever_covariate, expected, atol=1e-12)


@pytest.mark.parametrize("cluster", [None, np.arange(4_000) // 2], ids=["rows", "clusters"])
def test_a_design_that_states_two_stages_reaches_the_efficiency_bound(cluster):
    """With the default learners, on a sample."""
    first = FIRST["a mean"]
    data = HISTORIES.sample(4_000, weights=PROBABILITY, replace=True, random_state=0, ignore_index=True)
    inputs = Inputs.check(data.assign(y=data.y.where(data.stays == 1)), "y", ["x"], cluster, None)
    analysis = Analysis(inputs, stages_of(inputs.data, first), CrossFitting.of(5, 1, False, 0, 1))
    route = partial(choose_learners(None, None, None, False).fit, analysis)
    result = analysis.result(route, "mean", "Two stages", "one-step", partial(dict, data=data))

    score = exact_estimates(first, RIGHT, RIGHT)[1].by_method["one-step"]
    bound = np.sqrt(PROBABILITY @ (score - g_formula(first)) ** 2 / len(data))
    assert result.estimate == pytest.approx(g_formula(first), abs=3 * bound)
    assert result.std_error == pytest.approx(bound, rel=0.1)
    assert error_against_constant(result.representer, inverse_probability_weights(data)[1], data.a2) < 0.05
