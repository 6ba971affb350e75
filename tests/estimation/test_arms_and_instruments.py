import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold

import rieszlib as rl
from analyses.peers import doubleml
from tests.helpers import assert_near, assert_same, estimate

LINEAR = {"regression": LinearRegression(), "riesz": rl.PropensityRiesz(classifier=LogisticRegression())}


def test_one_fit_gives_each_arm_s_mean_and_contrast():
    design = rl.datasets.make_levels(900, n_covariates=3)
    roles = {"outcome": "y", "covariates": design.covariates, "cluster": design.data.index // 3, **LINEAR}
    arms = rl.arm_means(design.data, treatment="a", control="none", **roles)
    assert list(arms) == ["high", "low", "none", "high − none", "low − none"]
    assert_same(arms["low"], rl.dml(design.data, estimand=rl.TSM("a", "low"), **roles), rel=0.01)
    assert arms.contrasts["high"].estimate == pytest.approx((arms["high"] - arms["none"]).estimate)
    assert_near(arms["high − none"], 2, within=0.6)
    assert arms["low − none"].balance().columns[:2].tolist() == ["a = 'low'", "a = 'none'"]
    assert np.all(arms.tidy().band_high[3:].to_numpy() > arms.contrasts.tidy().band_high.to_numpy())
    with pytest.raises(ValueError, match="Choose with control="):
        rl.arm_means(design.data, treatment="a", **roles)


def test_the_default_with_many_numbered_arms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1400), "a": rng.integers(7, size=1400)})
    table = rl.arm_means(
        data.assign(y=rng.normal(data.a % 2 + data.x)), outcome="y", treatment="a", covariates="x"
    ).contrasts.tidy()
    assert np.all((table.band_low < table.index % 2) & (table.index % 2 < table.band_high) & (table.std_error < 0.15))


def instrumented(strength, n=2000, seed=0):
    """An instrument of three levels moves a count, each unit of which adds 2."""
    rng = np.random.default_rng(seed)
    x, hidden, z = rng.normal(size=n), rng.normal(size=n), rng.integers(3, size=n)
    a = np.round(strength * z + hidden + x / 2)
    return pd.DataFrame({"x": x, "z": z, "a": a, "y": rng.normal(2 * a + 2 * hidden + x)})


def test_late_with_many_values_is_the_wald_ratio_between_two_levels():
    data = instrumented(1)
    means = data.groupby("z")[["y", "a"]].mean()
    exact = {"regression": rl.ByArm(LinearRegression()), "folds": 1}
    for estimand, (high, low) in ((rl.LATE("a", "z"), (2, 0)), (rl.LATE("a", "z", high=1), (1, 0))):
        gaps = means.loc[high] - means.loc[low]
        assert estimate(data, estimand, [], **exact).estimate == pytest.approx(gaps.y / gaps.a, rel=1e-3)
    assert_near(estimate(data, rl.LATE("a", "z")), 2, within=0.25)
    with pytest.raises(ValueError, match="partially_linear"):
        estimate(data, rl.LATE("a", "x"), [])


def test_a_weak_instrument_gives_anderson_and_rubin_s_two_rays():
    data = instrumented(1)
    data["a"] -= 0.98 * np.polyfit(data.z, data.a, 1)[0] * data.z  # so that little is left of the first stage
    fit = rl.partially_linear(data, outcome="y", treatment="a", instrument="z", covariates=[], folds=1)
    (_, below), (above, _) = fit.conf_set()
    assert fit.conf_int() == (-np.inf, np.inf) and "instrument is weak" in " ".join(fit.notes)
    centred = data - data.mean()
    for edge in (below, above):
        moments = centred.z * (centred.y - edge * centred.a)
        assert abs(moments.mean() / moments.sem()) == pytest.approx(1.96, abs=0.01)


@pytest.mark.parametrize("instrument", [None, "z"])
def test_the_partially_linear_model_equals_doubleml_s(instrument):
    data, folds = instrumented(1, n=400), KFold(3, shuffle=True, random_state=0)
    forest = RandomForestRegressor(10, min_samples_leaf=10, random_state=0)
    ours = rl.partially_linear(
        data, outcome="y", treatment="a", instrument=instrument, covariates=["x"], regression=forest, folds=folds
    )
    table = doubleml.DoubleMLData(data, "y", "a", ["x"], instrument)
    theirs = (
        doubleml.DoubleMLPLIV(table, forest, forest, forest)
        if instrument
        else doubleml.DoubleMLPLR(table, forest, forest)
    )
    theirs.set_sample_splitting(list(folds.split(data))).fit()
    assert [ours.estimate, ours.std_error] == pytest.approx([theirs.coef[0], theirs.se[0]], rel=1e-8)


def test_it_weighs_effects_by_the_variance_of_the_treatment():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=4000)
    a = rng.normal(x, 1 + 2 * x)
    data = pd.DataFrame({"x": x, "a": a, "y": rng.normal(a * (1 + x) + x)})
    fit = rl.partially_linear(data, outcome="y", treatment="a", covariates=["x"])
    assert_near(fit, (1 + 2 * 9) / 10, within=0.06)
    assert fit.by("x").estimate.tolist() == pytest.approx([1, 2], abs=0.07)
    assert "weighted by the variance of a" in fit.notes[0] and fit.sensitivity().robustness_value > 0.5
    with pytest.raises(ValueError, match="all but determine 'a'"):
        rl.partially_linear(data.assign(a=3 * data.x), outcome="y", treatment="a", covariates=["x"])


def test_it_absorbs_unit_effects():
    rng = np.random.default_rng(0)
    firm, level = np.repeat(np.arange(300), 4), np.repeat(rng.normal(size=300), 4)
    x = rng.normal(size=1200)
    a = rng.normal(level + x)
    data = pd.DataFrame({"firm": firm.astype(str), "x": x, "a": a, "y": rng.normal(a + 3 * level + x)})
    assert_near(
        rl.partially_linear(data, outcome="y", treatment="a", covariates=["x", "firm"], cluster="firm"), 1, 0.15
    )
