import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rieszlib as rl
from analyses import histories
from tests.helpers import assert_near, assert_same

LINEAR = {"regression": LinearRegression(), "riesz": rl.PropensityRiesz(classifier=LogisticRegression())}
SATURATED = {
    "regression": DecisionTreeRegressor(),
    "riesz": rl.PropensityRiesz(classifier=DecisionTreeClassifier(), clip=1e-9),
    "folds": 1,
}


def fit(data, policy=1, **changes):
    roles = {"outcome": "y", "treatment": "a", "unit": "unit", "time": "time", "covariates": ["l"]}
    return rl.longitudinal(data, policy=policy, n_jobs=1, **roles | changes)


def binary(n=4000, events=False, dropout=0.0):
    """Two periods, in which everything is 0 or 1."""
    rng = np.random.default_rng(0)
    a, level, is_followed, rows = np.zeros(n), np.zeros(n), np.ones(n, bool), []
    for time in (1, 2):
        level = rng.binomial(1, expit(level - a))
        a = rng.binomial(1, expit(level + a - 0.7))
        y = rng.binomial(1, expit(level - a - 1))
        rows.append(
            pd.DataFrame({"time": time, "l": level, "a": a, "y": y if events or time == 2 else np.nan})[is_followed]
        )
        is_followed = is_followed & (rng.random(n) > dropout * level) & ((y == 0) | (not events))
    return pd.concat(rows).reset_index(names="unit")


def g_formula(data, rule, events=False):
    """The slow and obvious version, by enumeration."""
    wide = data.pivot(index="unit", columns="time")
    total = 0.0
    for l1, share in wide.l[1].value_counts(normalize=True).items():
        first = wide[(wide.l[1] == l1) & (wide.a[1] == rule(l1))]
        stayed, early = first[first.a[2].notna()], first.y[1].mean() if events else 0
        later = sum(
            part * stayed.y[2][(stayed.l[2] == l2) & (stayed.a[2] == rule(l2))].mean()
            for l2, part in stayed.l[2].value_counts(normalize=True).items()
        )
        total += share * (early + (1 - early) * later)
    return total


@pytest.mark.parametrize("wrong", [{}, {"regression": DummyRegressor()}], ids=["both right", "g wrong"])
@pytest.mark.parametrize("method", ["one-step", "tmle"])
def test_it_is_the_g_formula_with_dropout(wrong, method):
    data = binary(dropout=0.3)
    result = fit(data, lambda d: d.l, method=method, **SATURATED | wrong)
    assert result.estimate == pytest.approx(g_formula(data, lambda level: level), abs=1e-6)
    assert "drop out" in result.notes[0]


@pytest.mark.parametrize("wrong", [{}, {"regression": DummyRegressor()}], ids=["both right", "g wrong"])
def test_a_risk_is_the_g_formula(wrong):
    data = binary(events=True)
    result = fit(data, 1, measure="risk", **SATURATED | wrong)
    assert result.estimate == pytest.approx(g_formula(data, lambda _: 1, events=True), abs=1e-6)
    low, high = result.conf_int()
    assert (high - low) / result.std_error == pytest.approx(2 * 1.96, rel=0.05)


def test_the_default_finds_a_risk_with_dropout_and_weighs_each_period():
    data = binary(2000, events=True, dropout=0.3)
    result = fit(data, 0, measure="risk")
    hazard, next_level = expit([-1, 0]), expit([0, 1])
    lasts = (1 - hazard) * (1 - hazard[0] - next_level * np.ptp(hazard))
    assert_near(result, 1 - lasts.mean(), within=0.08)
    weights = result.diagnose().weights
    assert weights.index.tolist() == ["period 1", "period 2"]
    assert (
        weights["effective size"].is_monotonic_decreasing
        and weights.followed.tolist() == data.groupby("time").size().tolist()
    )


def test_cells_may_be_empty_after_dropout_or_an_event():
    data = binary(800, events=True, dropout=0.3)
    square = data.set_index(["unit", "time"]).unstack().stack().reset_index().sample(frac=1, random_state=0)
    square["y"] = square.y.fillna(square.groupby("unit").y.transform("max").where(lambda y: y == 1))
    assert len(square) == 1600
    assert_same(fit(square, measure="risk", **LINEAR), fit(data, measure="risk", **LINEAR))


def test_a_prediction_changes_only_its_own_period_s_treatment():
    rng = np.random.default_rng(0)
    a = rng.integers(4, size=(1500, 2))
    data = pd.DataFrame({"unit": np.repeat(np.arange(1500), 2), "time": np.tile([1, 2], 1500), "a": a.ravel()})
    data["y"] = np.repeat(a[:, 0] + rng.normal(0, 0.3, 1500), 2)  # copied into both rows, as after reshaping
    assert_near(fit(data, lambda d: np.minimum(d.a + 1, 3), covariates=[]), 2.25, within=0.12)


def test_a_shift_in_an_amount_and_the_contrast_of_two_policies():
    rng, n = np.random.default_rng(0), 1000
    l1 = rng.normal(size=n)
    a1 = rng.normal(l1 / 2)
    l2 = rng.normal(a1)
    a2 = rng.normal(l2 / 2)
    case = histories.case([{"l": l1, "a": a1}, {"l": l2, "a": a2}], rng.normal(l2 + a2), None, 0, l1)
    shifted, natural = (fit(case.data, lambda d, by=by: d.a + by) for by in (0.2, 0))
    assert natural.estimate == pytest.approx(case.data.y.mean(), abs=0.01)
    assert_near(shifted - natural, 0.2 + 0.2 * 1.5, within=0.12)

    far = fit(case.data, lambda d: d.a + 1.8)
    assert "Overlap is thin in the periods" in " ".join(far.notes)


def test_one_period_is_a_treatment_specific_mean():
    data = binary(600, events=True).query("time == 1")
    plain = rl.dml(data, outcome="y", estimand=rl.TSM("a", 1), covariates=["l"], **LINEAR)
    assert_same(fit(data, **LINEAR), plain)


def test_policies_read_the_history_and_may_differ_by_period():
    data = binary(1500)
    by_period = fit(data, [1, 0], **LINEAR)
    assert_same(fit(data, lambda d: d.a_lag1.isna() * 1, **LINEAR), by_period)
    assert_same(
        fit(data.assign(a=data.a.map({0: "no", 1: "drug"})), {1: "drug", 2: "no"}, **LINEAR), by_period, rel=1e-3
    )


def test_weights_clusters_groups_and_gaps():
    data = binary(1500).assign(w=lambda d: 1 + d.unit % 3, site=lambda d: d.unit // 30)
    repeated = pd.concat([data[data.w > k].assign(unit=lambda d, k=k: d.unit + 9999 * k) for k in range(3)])
    weighted, plain = fit(data, weights="w", **SATURATED), fit(repeated, **SATURATED)
    assert weighted.estimate == pytest.approx(plain.estimate) and weighted.std_error > 1.3 * plain.std_error
    gaps = data.assign(x=np.where(data.unit % 7, data.unit % 2, np.nan))
    result = pickle.loads(pickle.dumps(fit(gaps, lambda d: d.l, covariates=["l", "x"], cluster="site", **LINEAR)))
    assert "1,500 units in 50 clusters" in repr(result)
    assert result.by("l").rows.tolist() == data.query("time == 1").groupby("l").size().tolist()


def test_a_treatment_that_stays_on_is_no_failure_of_overlap():
    data = binary(1500).sort_values(["unit", "time"]).assign(a=lambda d: d.groupby("unit").a.cummax())
    for level in (0, 1):
        result = fit(data, level)
        assert result.estimate == pytest.approx(
            g_formula(data, lambda _, level=level: level), abs=0.3 * result.std_error
        )


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda d: d.assign(a=d.a.mask(d.time == 2, d.l)), {}, "In period 2, .* 'l'"),
        (lambda d: d.assign(a=d.a * (d.time == 1)), {}, "In period 2, .* is 0 in every row"),
        (lambda d: d.drop(index=5), {}, "unit = 5 has no treatment in the first period"),
        (lambda d: pd.concat([d, d[:1]]), {}, "has several rows"),
        (lambda d: d.assign(y=d.groupby("unit").y.transform("max")), {"measure": "risk"}, "has rows after its event"),
        (lambda d: d.assign(z=d.l), {"policy": lambda d: d.z}, "The policy failed on a table with columns"),
        (lambda d: d, {"policy": [1, 0, 1]}, "each of the 2 periods"),
    ],
)
def test_mistakes_are_named(change, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(change(binary(600)), **settings)
