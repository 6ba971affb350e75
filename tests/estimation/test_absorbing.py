"""Covariates with many levels: unit effects, and whole numbers that are codes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor

import rieszlib as rl
from analyses.battery.applied import forest_reserves
from tests.helpers import assert_near, assert_same, estimate, quick


def panel(units=80, periods=6, is_dose=False):
    """The effect is 2, and without the firms' effects the estimate is over 3."""
    rng = np.random.default_rng(5)
    firm, year = np.divmod(np.arange(units * periods), periods)
    level, x = rng.normal(size=units)[firm], rng.normal(size=len(firm))
    a = rng.normal(level + 0.3 * x) if is_dose else rng.binomial(1, expit(level + 0.3 * x))
    y = 2 * a + 2.5 * level + x + rng.normal(size=len(firm))
    return pd.DataFrame({"firm": [f"firm {k}" for k in firm], "state": firm // 4, "year": year, "x": x, "a": a, "y": y})


@pytest.mark.parametrize(
    "settings",
    [
        {"cluster": "firm"},
        {"cluster": "state"},
        {},
        {"cluster": "firm", "method": "tmle"},
        {"cluster": "firm", "estimand": rl.ATT("a")},
        {"cluster": "firm", "weights": 1 + np.arange(480) % 5},
        {"cluster": "firm", "regression": RandomForestRegressor(20, min_samples_leaf=5), "riesz": rl.RieszLinear()},
        {"cluster": "firm", "joint": rl.MomentForest(n_estimators=20)},
    ],
    ids=lambda settings: " ".join(settings),
)
def test_unit_effects_are_adjusted_for(settings):
    assert_near(estimate(panel(), covariates=["x", "firm"], **settings), 2, within=0.65)


def test_a_dose_in_a_short_panel():
    data, roles = panel(160, 3, is_dose=True), {"covariates": ["x", "firm"], "cluster": "firm"}
    within, slope = smf.ols("y ~ a + x + firm", data).fit(), estimate(data, rl.AverageDerivative("a"), **roles)
    assert slope.estimate == pytest.approx(within.params["a"], abs=within.bse["a"])
    assert slope.std_error == pytest.approx(within.bse["a"], rel=0.35)
    assert_near(estimate(data, rl.AdditiveShift("a", 0.5), **roles), 1, within=0.2)


def test_the_variance_allows_for_the_effects_that_were_fitted():
    """With three rows a unit, they take a third of the residuals' variance."""
    data = panel(400, 3, is_dose=True)
    known = {"regression": rl.Fixed(lambda d: 2 * d.a + d.x)}
    result = estimate(data, rl.AverageDerivative("a"), covariates=["x", "firm"], **known)
    assert result.std_error == pytest.approx(smf.ols("y ~ a + x + firm", data).fit().bse["a"], rel=0.1)


def test_the_weights_balance_every_unit_exactly():
    data = panel()
    alpha = estimate(data, covariates=["x", "firm"], cluster="firm").representer
    np.testing.assert_allclose(alpha.groupby(data.firm).sum(), 0, atol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"drop_first": True, "dtype": int}])
def test_a_unit_s_own_dummies_are_as_good_as_its_label(settings):
    data = panel().astype({"year": "category"}).assign(is_large=lambda d: d.state % 3 == 0)
    wide = pd.get_dummies(data[["is_large", "x", "firm", "year"]], **settings)
    result = estimate(wide.join(data[["a", "y"]]), covariates=list(wide), cluster=data.firm)
    expected = estimate(data, covariates=["is_large", "x", "year", "firm"], cluster="firm")
    assert_same(result, expected, rel=0.1 if settings else 1e-4)
    assert_near(result, 2, within=0.65)


@pytest.mark.parametrize("cluster", ["day", None])
def test_days_can_have_effects_of_their_own(cluster):
    data = panel(40, 12)
    data["day"] = pd.Timestamp("2020-03-01") + pd.to_timedelta(pd.factorize(data.firm)[0], "D")
    assert_near(estimate(data, covariates=["x", "day"], cluster=cluster), 2, within=0.65)


def test_codes_are_absorbed_and_an_age_is_not():
    data = panel(40, 20)
    data["postcode"] = np.random.default_rng(0).permutation(9_000)[pd.factorize(data.firm)[0]]
    result = estimate(
        data.assign(age=20 + data.year, y=data.y + data.year**2 / 50), covariates=["x", "postcode", "age"]
    )
    assert_near(result, 2, within=0.45)
    assert [("postcode" in note, "age" in note) for note in result.notes if "absorbed" in note] == [(True, False)]


def test_a_treatment_that_is_fixed_for_each_unit_is_refused():
    data = panel()
    with pytest.raises(ValueError, match="leave 'firm' out"):
        estimate(data.assign(a=data.state % 2), covariates=["x", "firm"], cluster="firm")


def test_a_treatment_that_switches_on_for_good_is_refused():
    data = panel()
    with pytest.raises(ValueError, match="difference in differences"):
        estimate(data.assign(a=data.year > data.state % 6), covariates=["firm", "year"], cluster="firm")


@pytest.mark.parametrize(("n", "share_spent"), [(1_500, 0.15), (8_000, 0.9)])
def test_whole_dollars_with_many_zeros_and_a_noisy_tail_are_no_codes(n, share_spent):
    rng = np.random.default_rng(0)
    spent = ((rng.random(n) < share_spent) * rng.lognormal(6, 1, n)).round()
    data = pd.DataFrame({"spent": spent, "a": rng.binomial(1, expit(np.tanh(spent / 1_000) - 0.5))})
    data["y"] = (300 + spent + 50 * data.a) * rng.gamma(2, 0.5, n)
    assert not any("absorbed" in note for note in estimate(data, covariates=["spent"]).notes)


def test_minutes_whose_values_align_with_the_treatment_by_chance_are_no_codes():
    """Mundlak's test alone rejects on this draw, and absorbing them would move the estimate by five standard errors."""
    design = forest_reserves(np.random.default_rng(2023760153))
    assert not any("absorbed" in note for note in quick(design).notes)


def test_codes_with_weak_effects_that_confound_are_absorbed():
    rng = np.random.default_rng(0)
    area = rng.integers(500, size=1_500)
    level, x = rng.normal(size=500)[area], rng.normal(size=1_500)
    data = pd.DataFrame({"area": area, "x": x, "a": rng.binomial(1, expit(1.5 * level))})
    data["y"] = data.a + x + 0.3 * level + rng.normal(size=1_500)
    assert any("absorbed" in note for note in estimate(data, covariates=["x", "area"]).notes)
