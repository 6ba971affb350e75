import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import rieszlib as rl
from tests.helpers import assert_same, estimate


def table(treated, control, n=400):
    """With so many events in each arm of n."""
    return pd.DataFrame({"a": np.repeat([1, 0], n), "y": 1 * np.r_[np.arange(n) < treated, np.arange(n) < control]})


def crude(data, estimand):
    mean = rl.RieszLinear(degree=1, strength=0, loss=rl.SquaredLoss())
    return estimate(data, estimand, [], folds=1, riesz=mean, regression=mean)


def risk(d):
    return expit(-1 + d.x + d.a * (0.3 + d.old))


KNOWN = {"riesz": rl.PropensityRiesz(classifier=LogisticRegression()), "regression": rl.Fixed(risk)}


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "old": rng.integers(2, size=3000), "site": np.arange(3000) // 50})
    data["a"] = rng.binomial(1, expit(data.x))
    return data.assign(y=rng.binomial(1, risk(data)))


@pytest.mark.parametrize(("estimand", "name"), [(rl.RiskRatio, "riskratio"), (rl.OddsRatio, "oddsratio")])
def test_with_no_covariates_it_is_the_textbook_interval_on_the_log_scale(estimand, name):
    fit, expected = crude(table(60, 36), estimand("a")), sm.stats.Table2x2([[60, 340], [36, 364]])
    assert fit.estimate == pytest.approx(getattr(expected, name))
    assert fit.conf_int() == pytest.approx(getattr(expected, f"{name}_confint")())
    assert fit.p_value == pytest.approx(getattr(expected, f"{name}_pvalue")())
    assert fit.log().std_error == pytest.approx(getattr(expected, f"log_{name}_se"))


@pytest.mark.parametrize("settings", [{}, {"cluster": "site", "repeats": 2}, {"method": "tmle"}], ids=str)
def test_one_fit_gives_what_a_fit_for_each_arm_would(cohort, settings):
    one, zero, ratio = (
        estimate(cohort, each, ["x", "old"], **KNOWN, **settings)
        for each in (rl.TSM("a", 1), rl.TSM("a", 0), rl.RiskRatio("a"))
    )
    assert_same(ratio.log(), one.log() - zero.log())
    assert ratio.risks().std_error.iloc[:2].tolist() == pytest.approx([one.std_error, zero.std_error])


@pytest.mark.parametrize("estimand", [rl.ATE, rl.ATT])
def test_the_arms_differ_by_the_effect(cohort, estimand):
    fit = estimate(cohort[:600], estimand("a"), ["x", "old"])
    treated, control, difference, ratio, _ = fit.risks().estimate
    assert (treated - control, difference, ratio) == pytest.approx((fit.estimate, fit.estimate, treated / control))
    if estimand is rl.ATT:
        assert treated == pytest.approx(cohort[:600].query("a == 1").y.mean(), abs=0.003)


def test_each_group_has_its_own_ratio(cohort):
    groups = estimate(cohort, rl.RiskRatio("a"), ["x", "old"], **KNOWN).by("old")
    truths = [risk(d.assign(a=1)).mean() / risk(d.assign(a=0)).mean() for _, d in cohort.groupby("old")]
    assert np.all((groups.conf_low < truths) & (truths < groups.conf_high))
    assert groups.conf_high[0] < groups.conf_low[1]
    assert np.sqrt(groups.band_low * groups.band_high).tolist() == pytest.approx(groups.estimate.tolist())


def test_arithmetic_keeps_the_log_scale():
    fit = crude(table(20, 45), rl.RiskRatio("a"))
    low, high = fit.conf_int()
    assert (1 - fit).conf_int() == pytest.approx((1 - high, 1 - low))
    assert (1 / fit).conf_int() == pytest.approx((1 / high, 1 / low))
    assert [(1 - fit).p_value, (1 / fit).p_value] == pytest.approx([fit.p_value] * 2)


def test_the_e_value_is_vanderweele_and_ding_s():
    fit = crude(table(156, 40), rl.OddsRatio("a"))  # their example's risk ratio of 3.9 has an E-value of 7.26
    assert fit.e_value()["estimate"] == pytest.approx(7.26, abs=0.005)
    low = fit.risks().conf_low["risk ratio"]
    assert fit.e_value()["confidence_limit"] == pytest.approx(low + np.sqrt(low * (low - 1)))
    assert crude(table(40, 156), rl.RiskRatio("a")).e_value().tolist() == pytest.approx(fit.e_value().tolist())
    assert crude(table(42, 40), rl.RiskRatio("a")).e_value()["confidence_limit"] == 1


@pytest.mark.parametrize("estimand", [rl.RiskRatio, rl.OddsRatio])
def test_an_arm_with_no_events_still_bounds_the_ratio(estimand):
    safe, harmful = (crude(table(*events), estimand("a")) for events in ((0, 30), (30, 0)))
    assert (safe.estimate, safe.conf_int()[0], harmful.estimate, harmful.conf_int()[1]) == (0, 0, np.inf, np.inf)
    assert safe.conf_int()[1] == pytest.approx(0.13, abs=0.03)  # the exact conditional limit
    assert harmful.conf_int()[0] == pytest.approx(1 / safe.conf_int()[1])
    assert safe.p_value < 0.001 and "Fieller" in repr(harmful)


def test_mistakes_are_named(cohort):
    with pytest.raises(ValueError, match="needs an outcome of 0 and 1, but 'y' holds 1, 2"):
        estimate(cohort.assign(y=cohort.y + 1), rl.RiskRatio("a"))
    fit = crude(table(60, 36), rl.RiskRatio("a"))
    with pytest.raises(ValueError, match="e_value"):
        fit.sensitivity()
    with pytest.raises(ValueError, match="outcome that is 0 or 1"):
        crude(cohort.assign(y=cohort.x), rl.ATE("a")).risks()
