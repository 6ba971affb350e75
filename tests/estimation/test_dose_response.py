import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import rieszlib as rl
from tests.helpers import assert_near


def simulate(n=1500, seed=0):
    """The curve is a + a²/2."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    a = rng.normal(x / 2)
    return pd.DataFrame({"x": x, "a": a, "y": rng.normal(a + a**2 / 2 + 2 * x, 0.5)})


def fit(data, **changes):
    return rl.dose_response(data, **{"outcome": "y", "treatment": "a", "covariates": ["x"], "n_jobs": 1} | changes)


def assert_holds(curve, truth, width):
    table = curve.tidy()
    true = truth(table.index.to_numpy())
    assert np.all((table.band_low < true) & (true < table.band_high))
    assert np.median(table.band_high - table.band_low) < width


def parabola(a):
    return a + a**2 / 2


def test_the_bands_hold_the_curve_and_its_slope():
    curve = pickle.loads(pickle.dumps(fit(simulate())))
    assert_holds(curve, parabola, width=0.5)
    assert_holds(curve.slope, lambda a: 1 + a, width=0.8)
    assert_near(curve[1] - curve[-1], 2, within=0.2)
    assert curve.plot().axes[0].get_ylabel() == "mean of y"


TRUE_WEIGHTS = rl.Fixed(lambda d: stats.norm.pdf(d.a, 0, np.sqrt(1.25)) / stats.norm.pdf(d.a, d.x / 2))


@pytest.mark.parametrize(
    "learners",
    [
        {"regression": DummyRegressor()},
        {"regression": DummyRegressor(), "riesz": TRUE_WEIGHTS},
        {"regression": rl.Fixed(lambda d: parabola(d.a) + 2 * d.x), "riesz": rl.Fixed(lambda d: 1 + 0 * d.a)},
    ],
    ids=["learned weights", "true weights", "true g"],
)
def test_one_good_nuisance_is_enough(learners):
    assert_holds(fit(simulate(6000), doses=[-1, 0, 1], **learners), parabola, width=1.0)


def test_with_no_covariates_and_a_wide_kernel_it_is_least_squares():
    data = simulate(500)
    flat = {"regression": DummyRegressor(), "riesz": rl.Fixed(lambda d: 1 + 0 * d.a), "folds": 1}
    result = fit(data, covariates=[], doses=0.5, bandwidth=300, **flat)[0.5]
    powers = np.vander(data.a - 0.5, 3)
    loadings = np.linalg.pinv(powers)
    residuals = (data.y - powers @ loadings @ data.y) / np.sqrt(1 - np.einsum("ij,ji->i", powers, loadings))
    assert result.estimate == pytest.approx(loadings[-1] @ data.y, rel=2e-3)
    assert result.std_error == pytest.approx(np.linalg.norm(loadings[-1] * residuals), rel=0.02)


def test_heaps_and_a_jump_at_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    a = 5 * np.ceil(rng.lognormal(1 + 0.3 * x, 0.6)) * (rng.normal(x / 2) > -0.5)
    curve = fit(pd.DataFrame({"x": x, "a": a, "y": rng.normal(3 * (a > 0) + np.log1p(a) + x)}))
    assert_holds(curve, lambda a: 3 * (a > 0) + np.log1p(a), width=1.0)
    assert_near(curve[5], 3 + np.log(6), within=0.45)
    assert 0 in curve and 0 not in curve.slope and "stands alone" in curve[0].notes[-1]


def test_clusters_weights_and_gaps():
    data = simulate().assign(site=lambda d: d.index // 30)
    data["y"] += np.random.default_rng(1).normal(size=50)[data.site]
    data["y"] = data.y.mask((data.x > 0) & (data.index % 2 == 0))
    settings = {"doses": [0.0], "regression": LinearRegression(), "weights": np.exp(data.x / 4)}
    clustered, plain = fit(data, cluster="site", repeats=2, **settings)[0], fit(data, **settings)[0]
    assert_near(clustered, 2 / 4, within=0.7)  # the weights move the mean of x to 1/4
    assert clustered.std_error > 1.3 * plain.std_error


def test_a_dose_with_no_support_is_refused_by_name():
    data = simulate(600)
    apart = data.assign(a=data.a + 12 * (data.index % 2))
    with pytest.raises(ValueError, match="The dose 6 has no support"):
        fit(apart, doses=[0, 6])
    with pytest.raises(ValueError, match="The dose 99 has no support: 'a' runs from"):
        fit(data, doses=[0, 99])
    with pytest.raises(ValueError, match="arm_means"):
        fit(data.assign(a=np.sign(data.a)))
    assert not any(4 < dose < 8 for dose in fit(apart))
