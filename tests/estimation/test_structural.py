import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rieszlib as rl
from analyses.families import FAMILIES, make_family, propensity
from tests.helpers import assert_same, fit, oracle


def structural(design, data=None, **changes):
    roles = {"outcome": "y", "treatment": "a", "covariates": design.covariates, "n_jobs": 1}
    return rl.structural(design.data if data is None else data, **roles | changes)


@pytest.fixture(scope="module")
def linear():
    return make_family("linear", 600, 0)


def true_hessian(d):
    p = propensity(d).to_numpy()
    return np.transpose([[p**0, p], [p, p]], (2, 0, 1))


def test_the_bridge(linear):
    """For the linear model, the structural correction is α(Y − g), row by row, for any θ."""

    def theta(d):
        return np.column_stack([np.sin(d.x0), 2 + d.x1])

    ours = structural(linear, parameters=theta, hessian=true_hessian)
    d = linear.data
    correction = linear.alpha(d) * (d.y - np.sin(d.x0) - (2 + d.x1) * d.a)
    np.testing.assert_allclose(ours.influence + ours.estimate - (2 + d.x1), correction, atol=1e-10)
    np.testing.assert_allclose(ours.representer, linear.alpha(d))


@pytest.mark.parametrize("family", FAMILIES)
def test_with_the_propensity_every_family_implies_the_ate_s_representer(family):
    design = make_family(family, 600, 0)
    ours = structural(design, family=family, classifier=rl.Fixed(propensity))
    expected = fit(design, riesz=rl.PropensityRiesz(classifier=rl.Fixed(propensity)), regression=rl.Fixed(design.g))
    # Except where a probit makes the outcome certain.
    assert np.mean(np.isclose(ours.representer, expected.representer, rtol=1e-5)) > 0.99
    assert abs(ours.estimate - expected.estimate) < 0.7 * expected.std_error
    assert "condition numbers" in str(ours).replace("\n", " ")


@pytest.fixture(scope="module")
def doses():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4_000)
    a = rng.normal(0.7 * x)
    return pd.DataFrame({"x": x, "a": a, "y": rng.binomial(1, expit(0.8 * a - x))})


def test_a_dose_s_slope_and_marginal_effect(doses):
    p = expit(0.8 * doses.a - doses.x)
    for target, theta in [
        ("slope", 0.8),
        ("ame", np.mean(0.8 * p * (1 - p))),
        (lambda t, theta: theta[:, 1] ** 2, 0.64),
    ]:
        result = rl.structural(doses, outcome="y", treatment="a", covariates=["x"], family="logit", target=target)
        assert abs(result.estimate - theta) < 3 * result.std_error < 0.4 * theta
        assert "further split" in str(result).replace("\n", " ")


def test_the_score_is_orthogonal_when_the_target_depends_on_the_dose(doses):
    """An error in θ moves the plug-in, and hardly the estimate."""
    roles = {"outcome": "y", "treatment": "a", "covariates": ["x"], "family": "logit", "target": "ame"}
    right, wrong = (
        rl.structural(doses, parameters=lambda d, e=e: np.column_stack([-d.x + e * d.x, 0.8 + e + 0 * d.x]), **roles)
        .compare()
        .estimate
        for e in (0, 0.15)
    )
    assert abs((wrong - right)["one-step"]) < 0.2 * abs((wrong - right)["plug-in"])


def test_a_users_own_family(dose):
    def curve(t, theta):
        return theta[..., 0] + theta[..., 1] * t + theta[..., 2] * t**2

    quadratic = rl.Family(lambda y, t, theta: (y - curve(t, theta)) ** 2, curve, n_parameters=3)
    result = structural(rl.datasets.make_dose(2_000, n_covariates=3), family=quadratic, target="ame")
    assert abs(result.estimate - 1) < 3 * result.std_error < 0.2


def test_units_and_labels_do_not_matter(linear, dose):
    expected = structural(linear)
    data = linear.data.assign(y=1e6 * linear.data.y + 1e7, a=linear.data.a.map({1: "drug", 0: "placebo"}))
    assert_same(structural(linear, data, treated="drug"), expected, 1e6, rel=1e-3)
    assert structural(linear, treated=0).estimate == pytest.approx(-expected.estimate, abs=0.3 * expected.std_error)
    in_grams = structural(dose, dose.data.assign(a=1_000 * dose.data.a + 5_000), target="slope")
    assert_same(in_grams, structural(dose, target="slope"), 1e-3, rel=1e-3)
    counts = make_family("gamma", 600, 0)
    assert_same(
        structural(counts, counts.data.assign(y=1e6 * counts.data.y), family="gamma"),
        structural(counts, family="gamma"),
        1e6,
        rel=1e-3,
    )


@pytest.mark.parametrize("hessian", ["propensity", "learned"])
def test_it_takes_all_of_a_result_s_options(linear, hessian):
    data = linear.data.assign(
        y=linear.data.y.where(np.arange(600) % 7 > 0), site=np.arange(600) // 6, w=1 + np.arange(600) % 2
    )
    ours = structural(linear, data, cluster="site", weights="w", repeats=2, hessian=hessian)
    theirs = fit(linear, data, cluster="site", weights="w", repeats=2)
    assert rl.second_opinion(ours, theirs).agree
    np.testing.assert_allclose(ours.project("x0").estimate, theirs.project("x0").estimate, atol=0.2)
    assert ours.sensitivity().robustness_value == pytest.approx(theirs.sensitivity().robustness_value, rel=0.25)


def test_a_second_opinion_notices_a_global_hessian():
    design = make_family("linear", 2_000, 1)
    sound, flawed = oracle(design), structural(design, hessian="global", parameters=lambda d: np.zeros((2_000, 2)))
    opinion = rl.second_opinion(sound, flawed)
    assert opinion.gap == pytest.approx(
        abs(sound.estimate - flawed.estimate) / np.hypot(sound.std_error, flawed.std_error) * 2**0.5
    )
    assert not opinion.agree
    assert "diagnose()" in str(opinion)
    assert flawed.diagnose().findings["balance"]
    assert len(opinion.plot().axes) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": "poison"}, "Did you mean 'poisson'"),
        ({"family": "logit"}, r"within \(0, 1\)"),
        ({"target": "att"}, "Did you mean 'ate'"),
        ({"treatment": "x0", "covariates": ["x1"]}, "target='ame'"),
        ({"hessian": lambda d: np.ones((600, 2, 2))}, "singular in 600 rows"),
        ({"parameters": lambda d: d.x0}, "shape"),
    ],
)
def test_misuse_is_named(linear, changes, message):
    with pytest.raises(ValueError, match=message):
        structural(linear, **changes)
