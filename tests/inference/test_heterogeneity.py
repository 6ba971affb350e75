import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import rieszlib as rl
from analyses import effects
from rieszlib.heterogeneity.trees import Binned
from tests.helpers import estimate


@pytest.fixture(scope="module")
def hinge():
    return effects.CASES["a hinge"](3000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def fit(hinge):
    known = {"riesz": rl.PropensityRiesz(propensity=0.5), "regression": rl.RieszLinear()}
    return hinge.fit(0, covariates=["x0", "x1", "x2"], **known)


def test_the_model_finds_the_hinge_and_its_checks_say_so(hinge, fit):
    cate = pickle.loads(pickle.dumps(fit.cate()))
    assert hinge.pehe(cate.predict(hinge.new)) < hinge.effects.std() / 4
    autoc, slope = cate.autoc().iloc[0], cate.calibration().loc["slope"]
    assert autoc.conf_low < 0.5715 < autoc.conf_high < 0.75  # the best that any ranking can do
    assert 0.6 < slope.conf_low < slope.conf_high < 1.4
    groups = cate.groups(2)
    assert np.all((groups.band_low < [0, 0.798]) & (groups.band_high > [0, 0.798]))
    assert "has found effects that differ" in repr(cate) and cate.plot().axes[0].lines[0].get_ydata()[0] > 1


def test_with_a_linear_learner_it_is_the_projection(hinge, fit):
    intercept, slope = fit.project("x0").estimate
    predicted = fit.cate("x0", learner=LinearRegression()).predict(pd.DataFrame({"x0": [0.0, 1.0]}))
    assert predicted.tolist() == pytest.approx([intercept, intercept + slope], abs=0.003)


def test_a_constant_effect_is_found_to_be_constant():
    varied = effects.CASES["constant"](1000, np.random.default_rng(0))
    cate = varied.fit(0).cate()
    assert cate.predict(varied.new).std() < 0.15 and "do not show that the effect varies" in " ".join(
        repr(cate).split()
    )


@pytest.mark.parametrize("estimand", [rl.ATT("a"), rl.LATE("a", "z"), rl.AverageDerivative("dose")], ids=repr)
def test_it_works_for_any_estimand(estimand):
    rng, n = np.random.default_rng(0), 4000
    x = rng.uniform(-1, 1, n)
    z = rng.binomial(1, expit(x))
    data = pd.DataFrame({"x": x, "z": z, "a": z * rng.binomial(1, expit(1 + x)), "dose": rng.normal(x)})
    data["y"] = rng.normal(x + data[estimand.treatment] * (1 + 2 * x), 0.5)
    predicted = estimate(data, estimand).cate().predict(pd.DataFrame({"x": [-0.5, 0.5]}))
    assert predicted.tolist() == pytest.approx([0, 2], abs=0.3)


def test_a_tree_of_depth_two_is_the_best_of_them_all():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(300, 3)).astype(float)
    gains = rng.normal(3.0 * ((X[:, 0] > 0) ^ (X[:, 2] > 1)) - 1.5)
    splits = [X[:, j] <= cut for j, cut in product(range(3), (0, 1))]

    def best_of(side):
        return max(max(gains[side & each].sum(), 0) + max(gains[side & ~each].sum(), 0) for each in splits)

    best = max(best_of(each) + best_of(~each) for each in splits)
    assert gains @ Binned.of(X, gains).tree(gains, 2)(X) == pytest.approx(best)


@pytest.mark.parametrize("depth", [2, None])
def test_a_policy_s_intervals_hold_its_own_true_values(hinge, fit, depth):
    policy = pickle.loads(pickle.dumps(fit.policy(depth=depth, cost=0.5)))
    treats, table = policy.predict(hinge.new).to_numpy(), policy.tidy()
    assert np.mean(treats == (hinge.new.x0 > 0.5)) > 0.85
    net = hinge.effects - 0.5
    truths = [np.mean(hinge.baseline + treats * hinge.effects), np.mean(treats * net), np.mean((treats - 1) * net)]
    assert np.all(np.abs(table.estimate - truths) < 3 * table.std_error) and table.std_error.max() < 0.06
    assert policy.rule.startswith("if x0 ≤" if depth else "treat if the predicted effect is above 0.5")


@pytest.mark.parametrize("depth", [1, None])
def test_a_budget_and_an_outcome_to_minimise(hinge, depth):
    data = hinge.data.assign(y=-hinge.data.y, kind=np.where(hinge.data.x0 > 1, "high", "low"))
    fit = estimate(data, covariates=["kind", "x1"], cluster=data.index // 5, weights=1 + data.index % 2)
    policy = fit.policy(depth=depth, budget=0.2, minimise=True)
    assert 0.1 < policy.share < 0.22 and policy.tidy().conf_low["gain over no one"] > 0.1
    assert not policy.predict(data[data.kind == "low"]).mean() > 0.08


def test_two_groups_are_compared_as_by_welch():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.repeat(["p", "q"], 400), "a": np.tile([0, 1], 400)})
    data["y"] = rng.normal(0.3 * data.a * (data.x == "q"))
    fit = estimate(data, regression=rl.RieszLinear(strength=0), riesz=rl.PropensityRiesz(propensity=0.5), folds=1)
    cells = data.groupby(["x", "a"]).y
    gap, std_error = cells.mean() @ np.array([1, -1, -1, 1]), np.linalg.norm(cells.sem())
    found = fit.differences("x")
    assert found.tidy().loc["q − p"].tolist()[:2] == pytest.approx([gap, std_error], rel=0.01)
    assert found.p_value == pytest.approx(2 * stats.norm.sf(abs(gap) / std_error), rel=0.1)
    assert fit.differences("x", reference="q").p_value == found.p_value


def test_groups_of_a_ratio_and_of_a_panel(fit):
    assert (
        fit.differences(lambda d: pd.qcut(d.x0, 4)).p_value < 0.001 < 0.05 < fit.differences(lambda d: d.x2 > 0).p_value
    )
    data = fit._fit.call.keywords["data"]
    ratio = estimate(data.assign(y=1 * (data.y > 1), x=1 * (data.x0 > 0)), rl.RiskRatio("a"))
    low, high = ratio.by("x").estimate
    assert ratio.differences("x").tidy().estimate["1 / 0"] == pytest.approx(high / low)
    panel = rl.did(rl.datasets.make_staggered(300).data, outcome="y", treatment="a", unit="unit", time="time")
    assert panel.differences("event_time").tidy().index.tolist() == ["1 − 0", "2 − 0", "3 − 0"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.cate("x9"), "needs a covariate of the fit"),
        (lambda fit: fit.policy(depth=9), "depth must be"),
        (lambda fit: fit.policy(budget=20), "budget must be the share"),
        (lambda fit: fit.differences(lambda d: d.x0 > 0, reference="old"), "reference must be one of"),
        (lambda fit: (fit * 2).cate(), "belongs to a single fit"),
    ],
)
def test_mistakes_are_named(fit, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fit)
