import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rieszlib as rl
from analyses import mediated
from tests.helpers import assert_near, assert_same

LINEAR = {"regression": LinearRegression(), "riesz": rl.PropensityRiesz(classifier=LogisticRegression())}
SATURATED = {
    "regression": DecisionTreeRegressor(),
    "riesz": rl.PropensityRiesz(classifier=DecisionTreeClassifier(), clip=1e-9),
    "folds": 1,
}


def fit(data, **changes):
    roles = {"outcome": "y", "treatment": "a", "mediators": ["m"], "covariates": ["x"]}
    return rl.mediation(data, n_jobs=1, **roles | changes)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 4000
    x = rng.integers(2, size=n)
    a = rng.binomial(1, expit(x - 0.5))
    z = rng.binomial(1, expit(2 * a - 1))
    m = rng.binomial(1, expit(a + x + 2 * z - 2))
    return pd.DataFrame({"x": x, "a": a, "z": z, "m": m, "y": rng.normal(a + m + 2 * a * m + 3 * z * m + x)})


def natural(data, a, b):
    """Pearl's formula."""
    means = data[data.a == a].groupby(["x", "m"]).y.mean()
    law = data[data.a == b].groupby("x").m.value_counts(normalize=True)
    return (means * law).groupby("x").sum() @ data.x.value_counts(normalize=True)


def interventional(data, a, b):
    cells = data[data.a == a].groupby(["x", "z", "m"]).y.mean().reset_index()
    for name, arm in (("z", a), ("m", b)):
        cells = cells.join(
            data[data.a == arm].groupby("x")[name].value_counts(normalize=True).rename(f"p{name}"), ["x", name]
        )
    return cells.eval("y * pz * pm").groupby(cells.x).sum() @ data.x.value_counts(normalize=True)


@pytest.mark.parametrize("wrong", [{}, {"regression": DummyRegressor()}], ids=["both right", "g wrong"])
@pytest.mark.parametrize(("decomposition", "crossed"), [("pure direct", (1, 0)), ("total direct", (0, 1))])
def test_it_is_the_mediation_formula(data, wrong, decomposition, crossed):
    never, between, always = (natural(data, *arms) for arms in ((0, 0), crossed, (1, 1)))
    steps = [between - never, always - between][:: 1 if decomposition == "pure direct" else -1]
    parts = fit(data, decomposition=decomposition, **SATURATED | wrong)
    assert parts.tidy().estimate.tolist() == pytest.approx([*steps, always - never])


def test_the_total_is_the_sum_and_has_the_error_of_the_ate(data):
    parts = fit(data, cluster=data.index // 10, weights=1 + data.index % 2, **SATURATED)
    assert parts["total"].estimate == pytest.approx((parts["direct"] + parts["indirect"]).estimate)
    whole = rl.dml(
        data,
        outcome="y",
        estimand=rl.ATE("a"),
        covariates=["x"],
        cluster=data.index // 10,
        weights=1 + data.index % 2,
        **SATURATED,
    )
    assert_same(parts["total"], whole, rel=0.01)
    assert "natural direct effect on y of a = 1 against 0, with 'm' held as under a = 0" in " ".join(
        repr(parts).split()
    )


def test_gaps_in_the_outcome_groups_and_tmle(data):
    gaps = data.assign(y=data.y.mask(np.random.default_rng(0).random(len(data)) < 0.5 * data.m))
    parts = fit(gaps, method="tmle", **SATURATED)
    assert parts["indirect"].estimate == pytest.approx(natural(gaps, 1, 1) - natural(gaps, 1, 0))
    for x, found in parts["indirect"].by("x").estimate.items():
        assert found == pytest.approx(natural(gaps[gaps.x == x], 1, 1) - natural(gaps[gaps.x == x], 1, 0))


@pytest.mark.parametrize("wrong", [{}, {"regression": DummyRegressor()}], ids=["both right", "g wrong"])
def test_gaps_in_a_mediator(data, wrong):
    gaps = data.assign(m=data.m.mask(np.random.default_rng(0).random(len(data)) < 0.3 * (data.x + data.a)))
    parts = fit(gaps, **SATURATED | wrong)
    assert parts["indirect"].estimate == pytest.approx(natural(gaps, 1, 1) - natural(gaps, 1, 0))
    assert "rows lack one of 'm'" in parts["total"].notes[0]


def test_mediators_that_overlap_little_are_noted(data):
    far_apart = data.assign(m=np.random.default_rng(0).normal(2.5 * data.a))
    assert "mediators overlap little" in " ".join(fit(far_apart, **LINEAR)["direct"].notes)
    assert not fit(data, **LINEAR)["direct"].notes


def test_interventional_effects_are_their_formula_and_not_the_natural_ones(data):
    parts = fit(data, intermediates="z", **SATURATED)
    never, between, always = (interventional(data, *arms) for arms in ((0, 0), (1, 0), (1, 1)))
    for part, expected in (("direct", between - never), ("indirect", always - between)):
        assert parts[part].estimate == pytest.approx(expected, abs=0.3 * parts[part].std_error)
    assert abs(parts["indirect"].estimate - fit(data, **SATURATED)["indirect"].estimate) > parts["indirect"].std_error


def test_the_share_mediated_is_unbounded_if_the_total_may_be_zero(data):
    parts = fit(data.assign(y=data.y - fit(data, **SATURATED)["total"].estimate * data.a), **SATURATED)
    assert (parts["indirect"] / parts["total"]).conf_int() == (-np.inf, np.inf)


def test_the_standard_errors_are_those_of_the_efficiency_bound():
    case = mediated.m1(True, 20_000, np.random.default_rng(0))
    parts = case.fit(0, **SATURATED)
    assert (20_000 * parts.tidy().std_error[:2] ** 2).tolist() == pytest.approx([2.0391, 1.0456], rel=0.15)


def test_the_default_with_several_mediators_of_any_type():
    design = rl.datasets.make_mediated(1000)
    data = design.data.assign(kind=np.random.default_rng(0).choice(["p", "q", "r"], 1000))
    data["a"] = data.a.map({0: "usual", 1: "new"})
    parts = fit(data, mediators=["m", "kind"], covariates=design.covariates, treated="new")
    assert_near(parts["direct"], 1, within=0.3)
    assert_near(parts["indirect"], design.theta, within=0.4)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda d: d, {"mediators": []}, "at least one"),
        (lambda d: d, {"mediators": "x"}, "is also a covariate"),
        (lambda d: d.assign(m=d.a), {}, "'m'"),
        (lambda d: d, {"decomposition": "pure"}, "no decomposition"),
    ],
)
def test_mistakes_are_named(data, change, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(change(data), **settings)


def test_a_user_s_own_stages_give_the_front_door_formula():
    rng, n = np.random.default_rng(0), 3000
    hidden = rng.integers(2, size=n)
    a = rng.binomial(1, 0.2 + 0.6 * hidden)
    m = rng.binomial(1, 0.2 + 0.5 * a)
    data = pd.DataFrame({"a": a, "m": m, "y": rng.normal(2 * m + 3 * hidden)})
    own = rl.Stage(lambda g, d: d.a * d.y + (1 - d.a) * g(d.assign(a=1)), on="a")
    front_door = rl.Sequential([own, rl.Stage(lambda g, d: g(d.assign(a=0)), on=["a", "m"])])
    result = rl.dml(data, outcome="y", covariates=[], estimand=front_door)
    by_mediator = data.groupby(["m", "a"]).y.mean().unstack() @ data.a.value_counts(normalize=True)
    assert result.estimate == pytest.approx(by_mediator @ data[data.a == 1].m.value_counts(normalize=True), abs=0.01)
    assert_near(result, 2 * 0.7 + 1.5, within=0.15)
