import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rieszlib as rl
from tests.helpers import estimate

COVARIATES = ["x", "smoker", "sex", "region", "income"]


def propensity(d):
    return expit(d.x - 0.5 * d.smoker)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 1500
    data = pd.DataFrame({"x": rng.normal(size=n), "smoker": rng.integers(2, size=n), "sex": rng.choice(["f", "m"], n)})
    data["region"] = rng.choice(["east", "north", "west"], n)
    data["income"] = np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(data.x / 2))
    data["a"] = rng.binomial(1, propensity(data))
    return data.assign(y=data.a + data.x + rng.normal(size=n), w=rng.uniform(0.5, 2, n))


def fit(data, estimand, **settings):
    def alpha(d):
        p = propensity(d)
        by_estimand = {rl.ATE: (1 / p, 1 / (1 - p)), rl.ATT: np.array([p / p, p / (1 - p)]) / data.a.mean()}
        treated, control = by_estimand.get(type(estimand), (1 / p, 0))
        return d.a * treated - (1 - d.a) * control

    return estimate(data, estimand, COVARIATES, riesz=rl.Fixed(alpha), regression=rl.Fixed(lambda d: d.x), **settings)


# Diff.Un and Diff.Adj from bal.tab(binary = "std") in R's cobalt 5.1.0, on this table with these weights.
COBALT = {
    ("ATE", None): [
        [0.879118, -0.262646, -0.009411, 0.009248, -0.015613, 0.006421, 0.192817, -0.045078],
        [-0.030022, 0.010022, -0.002618, 0.014415, 0.009346, -0.023917, -0.080771, -0.123482],
    ],
    ("ATE", "w"): [
        [0.903318, -0.283984, -0.016091, -0.006799, -0.007701, 0.014498, 0.199705, -0.018081],
        [-0.002538, -0.005846, -0.019712, 0.002519, 0.013208, -0.015723, -0.080416, -0.095838],
    ],
    ("ATT", None): [
        [0.879655, -0.265637, -0.009411, 0.009234, -0.015656, 0.006413, 0.184467, -0.046425],
        [-0.007706, 0.000894, 0.050436, 0.008888, 0.015195, -0.024193, -0.081178, -0.129606],
    ],
    ("ATT", "w"): [
        [0.896351, -0.28762, -0.016092, -0.006808, -0.007712, 0.014461, 0.194015, -0.018292],
        [0.037606, -0.020417, 0.050543, -0.013264, 0.02487, -0.011553, -0.058855, -0.099577],
    ],
}


@pytest.mark.parametrize(("name", "weights"), COBALT)
def test_it_matches_cobalt(data, name, weights):
    found = fit(data, getattr(rl, name)("a"), weights=weights).balance()[["smd_before", "smd_after"]]
    assert found.T.to_numpy() == pytest.approx(np.array(COBALT[name, weights]), abs=1e-6)


def test_the_table_by_hand(data):
    result = fit(data, rl.ATE("a"))
    table, arms = result.balance(), data.groupby("a").x
    names = ["x", "smoker", "sex = m", "region = east", "region = north", "region = west", "income", "income: missing"]
    assert table.index.tolist() == names
    assert table.loc["x", ["a = 0", "a = 1"]].tolist() == pytest.approx(arms.mean().tolist())
    assert table.smd_before["x"] == pytest.approx(arms.mean().diff()[1] / np.sqrt(arms.var().mean()))
    assert table.smd_before["x"] > 0.7 and table.smd_after.abs().max() < 0.15


@pytest.mark.parametrize("estimand", [rl.ATE("a"), rl.ATT("a")], ids=["ATE", "ATT"])
def test_the_overlap_plot_shows_the_propensity(data, estimand):
    treated, control = fit(data, estimand).plot_overlap().axes[0].patches
    for patch, sign, rows in ((treated, 1, data.query("a == 1")), (control, -1, data.query("a == 0"))):
        shares, edges, _ = patch.get_data()
        assert sign * shares == pytest.approx(np.histogram(propensity(rows), edges)[0] / len(rows), abs=0.01)


def test_a_mean_sets_its_rows_beside_everyone(data):
    result = fit(data, rl.TSM("a", 1))
    line = result.balance().loc["x"]
    assert line[["a = 1", "target"]].tolist() == pytest.approx([data.query("a == 1").x.mean(), data.x.mean()])
    assert abs(line.smd_after) < 0.1 < line.smd_before
    assert len(result.plot_balance().axes[0].get_yticklabels()) == 8


def test_a_cohort_is_set_beside_its_controls():
    design = rl.datasets.make_staggered(600, 3)
    result = rl.did(design.data, outcome="y", treatment="a", unit="unit", time="time", covariates=design.covariates)
    cohort = result.by("cohort").index[-1]
    table = result.balance(cohort)
    assert table.iloc[0, 0] == pytest.approx(design.data.query("cohort == @cohort")[table.index[0]].mean())
    assert table.smd_after.abs().max() < table.smd_before.abs().max() / 2


def test_a_dose_has_no_arms(data):
    result = rl.dml(data, outcome="y", estimand=rl.AdditiveShift("x", 0.1), covariates=["smoker"])
    with pytest.raises(ValueError, match=r"diagnose\(\).balance"):
        result.balance()
    assert result.plot_overlap().axes[0].get_ylabel() == "share of the weight"
