import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rieszlib as rl
from tests.helpers import estimate, run_r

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


def test_it_matches_cobalt(data, tmp_path):
    cases = [(name, weights) for name in ("ATE", "ATT") for weights in (None, "w")]
    fits = [fit(data, getattr(rl, name)("a"), weights=weights) for name, weights in cases]
    data.assign(**{f"alpha{i}": each.representer.abs() for i, each in enumerate(fits)}).to_csv(tmp_path / "d.csv")
    script = f'd <- read.csv("{tmp_path.as_posix()}/d.csv")\n'
    for i, (name, weights) in enumerate(cases):
        script += f"""found <- cobalt::bal.tab(a ~ {" + ".join(COVARIATES)}, d, weights = d$alpha{i}, un = TRUE,
            s.weights = {"d$w" if weights else "NULL"}, estimand = "{name}", binary = "std", disp = "means")$Balance
        write.table(found[c("M.1.Un", "M.0.Un", "Diff.Un", "M.1.Adj", "M.0.Adj", "Diff.Adj")], col.names = FALSE)\n"""
    expected = pd.read_csv(io.StringIO(run_r(script, needs="cobalt")), sep=" ", header=None, index_col=0)
    found = pd.concat([each.balance() for each in fits])
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-9)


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
