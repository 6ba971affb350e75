"""Few and unequal clusters: the variance and its degrees of freedom."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import fractional_matrix_power
from sklearn.linear_model import LinearRegression

import rieszlib as rl
from tests.helpers import estimate, run_r, trial

SIZES = [120, 60, 30, 15, 15, 10, 10, 8, 6, 6]


def sites(shock, treated_whole=True):
    rng = np.random.default_rng(3)
    site = np.repeat(np.arange(len(SIZES)), SIZES)
    a = site % 2 if treated_whole else rng.binomial(1, 0.4, len(site))
    return pd.DataFrame({"site": site, "a": a, "y": a + shock * rng.normal(size=10)[site] + rng.normal(size=len(site))})


def linear(data):
    """Least squares of y on a, as a debiased estimate."""
    known = rl.PropensityRiesz(propensity=data.a.mean())
    return estimate(data, covariates=[], riesz=known, regression=LinearRegression(), folds=1, cluster="site")


@pytest.mark.parametrize("treated_whole", [True, False])
def test_the_variance_is_bell_and_mccaffrey_s(treated_whole):
    data = sites(1, treated_whole)
    X = np.column_stack([np.ones(len(data)), data.a])
    solver = np.linalg.pinv(X)
    annihilator = np.eye(len(X)) - X @ solver
    parts = [
        solver[1, rows] @ fractional_matrix_power(annihilator[np.ix_(rows, rows)], -0.5) @ (annihilator @ data.y)[rows]
        for rows in data.groupby("site").indices.values()
    ]
    assert linear(data).std_error == pytest.approx(np.linalg.norm(parts), rel=1e-8 if treated_whole else 0.02)


@pytest.mark.parametrize("treated_whole", [True, False])
def test_a_linear_model_matches_clubsandwich(tmp_path, treated_whole):
    data = sites(0, treated_whole)
    data["y"] -= 0.9 * (data.y - data.a).groupby(data.site).transform("mean")  # no shocks, as clubSandwich assumes
    data.to_csv(tmp_path / "d.csv")
    script = f"""d <- read.csv("{tmp_path.as_posix()}/d.csv")
    found <- clubSandwich::coef_test(lm(y ~ a, d), "CR2", cluster = d$site)[2, ]
    cat(sprintf("%.12g", c(found$beta, found$SE, found$df_Satt)))"""
    result, expected = linear(data), [float(word) for word in run_r(script, needs="clubSandwich").split()]
    found = [result.estimate, result.std_error, result.degrees_of_freedom]
    assert found == pytest.approx(expected, rel=1e-6 if treated_whole else 0.02)


def test_equal_clusters_give_the_t_test_of_their_means():
    data = trial(320).assign(site=np.arange(320) // 40, a=np.arange(320) // 160)
    means = data.groupby("site").y.mean()
    expected = stats.ttest_ind(means[4:], means[:4])
    assert linear(data).p_value == pytest.approx(expected.pvalue)
    assert linear(data).conf_int() == pytest.approx(tuple(expected.confidence_interval()))


def test_weights_that_a_few_clusters_dominate_leave_few_degrees_of_freedom():
    data = trial(600).assign(site=np.arange(600) // 10)
    even = estimate(data, cluster="site")
    dominated = estimate(data, cluster="site", weights=np.where(data.site < 3, 60, 1))
    assert dominated.degrees_of_freedom < 6 < 40 < even.degrees_of_freedom
    assert "degrees of freedom" in str(dominated)


@pytest.fixture(scope="module")
def by_region():
    data = trial(600).assign(site=np.arange(600) // 30)
    data["region"] = np.repeat(["east", "north", "west"], [1, 3, 16])[data.site]
    return estimate(data.assign(is_east=data.region == "east"), covariates=["x", "region", "is_east"], cluster="site")


def test_a_group_has_its_own_clusters_degrees_of_freedom(by_region):
    table = by_region.by("region").loc[["north", "west"]]
    quantiles = (table.conf_high - table.estimate) / table.std_error
    assert quantiles.tolist() == pytest.approx(stats.t.ppf(0.975, [2, 15]), rel=0.05)


def test_what_rests_on_one_cluster_has_no_standard_error(by_region):
    for line in (by_region.by("region").loc["east"], by_region.project("is_east").loc["is_east"]):
        assert np.isnan(line.std_error)
        assert "one cluster" in line.note
