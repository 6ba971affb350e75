import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import LinearRegression

import rieszlib as rl
from tests.helpers import assert_same, fit, oracle, quick


@pytest.fixture(scope="module")
def data(binary):
    return binary.data.assign(kind=np.where(binary.data.x0 > 0, "high", "low"), w=1 + np.arange(500) % 3)


def with_kind(binary, data, **changes):
    return oracle(binary, data, covariates=[*binary.covariates, "kind"], **changes)


def test_a_difference_of_means_is_the_ate(binary):
    settings = {"riesz": rl.PropensityRiesz(classifier=rl.RieszLinear()), "repeats": 3, "cluster": np.arange(500) // 4}
    one, zero, ate = (quick(binary, estimand=e, **settings) for e in (rl.TSM("a", 1), rl.TSM("a", 0), rl.ATE("a")))
    assert_same(one - zero, ate)
    assert_same(np.float64(3) * ate + 0 - ate, ate, 2)
    assert_same(-ate / 4, ate, -0.25)


def test_an_odds_ratio_has_woolfs_standard_error(binary):
    data = binary.data.assign(y=binary.data.y > 0)
    settings = {"covariates": [], "folds": 1, "regression": LinearRegression()}
    one, zero = (fit(binary, data, estimand=rl.TSM("a", level), **settings) for level in (1, 0))
    log_odds_ratio, cells = ((one / (1 - one)) / (zero / (1 - zero))).log(), pd.crosstab(data.a, data.y).to_numpy()
    assert log_odds_ratio.estimate == pytest.approx(np.log(cells[0, 0] * cells[1, 1] / (cells[0, 1] * cells[1, 0])))
    assert log_odds_ratio.std_error == pytest.approx(np.sqrt(np.sum(1 / cells)), rel=1e-4)
    assert_same(one * one, one**2)


def test_results_on_different_rows_do_not_combine(binary):
    first = oracle(binary)
    others = [binary.data[1:], binary.data[::-1], rl.datasets.make_binary(500, n_covariates=5, random_state=1).data]
    for other in others:
        with pytest.raises(ValueError, match="different rows"):
            first - oracle(binary, other)
    with pytest.raises(ValueError, match="weights or clusters"):
        first - oracle(binary, cluster=np.arange(500) // 2)


def test_a_group_is_the_fit_to_its_rows(binary, data):
    table = with_kind(binary, data, weights="w").by("kind")
    degrees_of_freedom = []
    for kind, rows in data.groupby("kind"):
        alone = oracle(binary, rows, weights="w")
        degrees_of_freedom.append(alone.degrees_of_freedom)
        assert table.loc[kind, ["estimate", "std_error"]].tolist() == pytest.approx([alone.estimate, alone.std_error])
    # Two independent groups: the band has Šidák's width.
    width = (table.band_high - table.estimate) / table.std_error
    np.testing.assert_allclose(width, stats.t.ppf(0.5 + 0.95**0.5 / 2, degrees_of_freedom), rtol=0.01)


def test_a_group_s_att_averages_over_its_own_treated(binary, data):
    result = with_kind(binary, data, estimand=rl.ATT("a"), riesz=rl.PropensityRiesz(propensity=0.5))
    alone = oracle(binary, data[data.kind == "low"], estimand=rl.ATT("a"), riesz=rl.PropensityRiesz(propensity=0.5))
    assert result.by(lambda d: d.x0 > 0).iloc[0, :2].tolist() == pytest.approx([alone.estimate, alone.std_error])


def test_a_tiny_group_gets_no_interval(binary, data):
    table = with_kind(binary, data.assign(kind=data.kind.where(data.index > 2))).by("kind")
    assert table.rows.tolist()[-1] == 3
    assert table.std_error.isna().tolist() == [False, False, True]


def test_project_is_a_robust_regression_of_the_score(binary, data):
    site = np.arange(500) // 5
    result = with_kind(binary, data, weights="w", cluster=site)
    X = sm.add_constant(np.column_stack([data.x1, data.kind == "low"]))
    expected = sm.WLS(result.influence + result.estimate, X, data.w).fit(cov_type="cluster", cov_kwds={"groups": site})
    table = result.project(["x1", "kind"])
    np.testing.assert_allclose(table.estimate, expected.params)
    np.testing.assert_array_less(expected.bse, table.std_error)  # by the correction for leverage
    np.testing.assert_allclose(table.std_error, expected.bse, rtol=0.06)


@pytest.mark.parametrize("method", ["by", "project"])
def test_groups_need_a_covariate(binary, method):
    ask = getattr(oracle(binary), method)
    with pytest.raises(ValueError, match="the estimand sets it"):
        ask("a")
    with pytest.raises(ValueError, match="needs a covariate"):
        ask("y")


def test_a_band_for_one_result_twice_is_its_interval(binary):
    result = oracle(binary)
    table = rl.simultaneous({"once": result, "twice": 2 * result})
    np.testing.assert_allclose(table.band_high, table.conf_high, rtol=0.003)


def test_a_benchmark_bounds_the_bias_of_leaving_it_out():
    design = rl.datasets.make_binary(4_000, n_covariates=5)
    long, short = fit(design), fit(design, covariates=["x0", "x2", "x3", "x4"])
    found = long.sensitivity(benchmarks=["x1"]).benchmarks.loc["x1"]
    assert found["change"] == pytest.approx(short.estimate - long.estimate)
    assert found["rho"] > 0.3
    bounds = short.sensitivity(
        found["c_y"] / (1 + found["c_y"]), found["c_d"] / (1 + found["c_d"]), found["rho"]
    ).bounds
    assert bounds[0] == pytest.approx(long.estimate, rel=1e-6)


def test_diagnostics_match_their_definitions(binary):
    d, alpha = binary.data, binary.alpha(binary.data)
    diagnosis = oracle(binary).diagnose()
    treated, x = alpha[d.a == 1], (d.x0 - d.x0.mean()) / d.x0.std(ddof=0)
    assert diagnosis.constant_loss == pytest.approx(-1 / d.a.var(ddof=0))
    assert diagnosis.weights.loc["a = 1", "effective size"] == pytest.approx(treated.sum() ** 2 / (treated**2).sum())
    row = diagnosis.balance.loc["x0 where a = 1"]
    assert [row["before"], row["after"]] == pytest.approx([x[d.a == 1].mean(), np.mean(alpha * d.a * x)])
    assert not diagnosis.findings


def test_diagnostics_find_what_is_wrong(binary, dose):
    constant = oracle(binary, riesz=rl.PropensityRiesz(propensity=0.5)).diagnose()
    assert "x0 where" in constant.findings["balance"]
    noisy = oracle(dose, riesz=rl.Fixed(lambda d: np.sin(1e3 * d.x0))).diagnose()
    assert "Regularise" in noisy.findings["loss"]
    assert not oracle(dose).diagnose().findings


def test_users_text_stays_text_in_pages_and_plots(binary):
    name = "<b>$\\bad{$</b>"
    result = oracle(
        binary,
        binary.data.assign(**{name: binary.data.x0 > 0, f"y{name}": binary.data.y}),
        outcome=f"y{name}",
        covariates=[name],
    )
    sensitivity = result.sensitivity(benchmarks=[name])
    for shown in (result, result.diagnose(), sensitivity):
        assert "<b>" not in shown._repr_html_()
        assert "&lt;b&gt;" in shown._repr_html_()
        shown.plot().canvas.draw()
    figure = rl.plot_estimates({name: result, "twice": 2 * result})
    figure.canvas.draw()
    assert figure.axes[0].lines[0].get_xdata().tolist() == [result.estimate, 2 * result.estimate]
