import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import multivariate_normal

import rieszlib as rl
from rieszlib.core.balancing import step
from rieszlib.core.balancing.evidence import likeliest_variance, signal_variance
from rieszlib.core.balancing.kernel import Observations, _gradient
from rieszlib.core.balancing.space import KernelSpace
from rieszlib.core.balancing.stages import Balancer
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.stages import Stage
from tests.helpers import assert_near, assert_same, estimate, fit


class Unbalanced(rl.RieszStack):
    is_default = False


def matern(first, second):
    s = np.sqrt(3) * cdist(first, second)
    return (1 + s) * np.exp(-s)


def test_the_kernels_gradient_is_that_of_a_normal_likelihood():
    rng = np.random.default_rng(0)
    smooth, linear, free, y = (rng.normal(size=(40, width)) for width in (3, 2, 1, 2))
    cluster = rng.integers(8, size=(40, 1))

    def loss(p):
        embedded = np.hstack([smooth * np.exp(p[:3] / 2), smooth @ p[7:].reshape(3, 2)])
        parts = [matern(embedded, embedded), linear @ linear.T / 2, cluster == cluster.T, np.eye(40)]
        covariance = np.tensordot(np.exp(p[3:7]), parts, 1) + free @ free.T
        return -multivariate_normal(cov=covariance).logpdf(y.T).mean()

    at = 0.3 * rng.normal(size=13)
    expected = [(loss(at + h) - loss(at - h)) / 2e-5 for h in 1e-5 * np.eye(13)]
    batch = Observations(*(each.astype("f4") for each in (smooth, linear, free, cluster, y)))
    assert _gradient(at, batch) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("slope", [0.1, 1])
def test_the_evidence_finds_the_variance_of_random_slopes(slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3_000, 200))
    y = X @ rng.normal(0, slope, 200) + rng.normal(0, 2, 3_000)
    spectrum, vectors = np.linalg.eigh(X.T @ X)
    axes = X @ vectors
    assert likeliest_variance(spectrum, y @ axes, y @ y, len(y)) == pytest.approx(slope**2, rel=0.35)
    assert signal_variance(spectrum, y @ axes, y**2 @ axes**2) == pytest.approx(slope**2, rel=0.35)


def test_noise_that_is_largest_on_outlying_rows_does_not_pass_for_signal():
    rng = np.random.default_rng(0)
    reach = rng.lognormal(sigma=1.2, size=1_000)
    X, y = reach[:, None] * rng.normal(size=(1_000, 100)), reach * rng.normal(size=1_000)
    spectrum, vectors = np.linalg.eigh(X.T @ X)
    axes = X @ vectors
    under_even_noise = likeliest_variance(spectrum, y @ axes, y @ y, len(y))
    assert signal_variance(spectrum, y @ axes, y**2 @ axes**2) < under_even_noise / 10


def test_the_space_finds_an_oblique_direction_and_spans_its_kernel():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, (1_000, 6))
    y = np.abs(X[:, 0] - X[:, 1]) + 0.3 * rng.normal(size=1_000)
    space = KernelSpace(X, np.zeros(6, bool), np.ones(1_000, bool), y[:, None], np.empty((1_000, 0)))
    longest = np.linalg.svd(space.kernel.directions[:6])[0][:, 0]
    assert abs(longest[0] - longest[1]) / np.sqrt(2) > 0.97

    features = (space(X)[:, space.n_free :] @ space.root)[:, : len(space.landmarks)]
    embedded = space.kernel.embed(space._smooth(space.scaler(X)))
    assert np.abs(features @ features.T / space.kernel.variance - matern(embedded, embedded)).mean() < 1e-3


@pytest.mark.parametrize("design", ["binary", "dose"])
def test_the_step_solves_its_linear_system_in_rows(request, design, monkeypatch):
    monkeypatch.setattr(step, "OF_RESIDUALS", 0)
    monkeypatch.setattr(step, "CHUNK", 64)
    design = request.getfixturevalue(design)
    data, n = design.data, len(design.data)
    terms = design.estimand.bind(data).terms(data, np.random.default_rng(0))
    stage, ones = Stage.build(data, design.covariates, terms, np.ones(n, bool)), np.ones(n)
    g, alpha = 0.7 * design.g(stage.rows.table()).to_numpy(), 0.5 * np.asarray(design.alpha(stage.rows.table()))
    representer = Representer.first(stage, ones)
    balancer = Balancer(Fitted.of_values(OutcomeRegression.of(stage, ones, data.y.to_numpy()), g), Sampling.of(n))

    space, observed = balancer.features.space, stage.rows.is_observed
    chunks = [*step._chunks(observed), *step._chunks(~observed)]  # a 32-bit product's rounding depends on its shape
    features = np.vstack([balancer.features.at(index) for index in chunks]) @ block_diag(
        np.eye(space.n_free), space.root
    )
    free, rest = np.split(features, [space.n_free], axis=1)
    freedom = 1 + np.abs(alpha[observed]) / np.abs(alpha[observed]).mean()
    root = np.sqrt(freedom / freedom.mean())
    both = root[:, None] * np.column_stack([data.y - g[observed], data.y])
    noise, total = np.linalg.lstsq(root[:, None] * free[observed], both)[1]
    # The change in the weights, and the multipliers that balance the free terms exactly.
    imbalance, K = representer.imbalance(alpha), rest[observed] @ rest.T
    left = K[:, observed] + np.diag(noise / total / step.OF_OUTCOME / root**2)
    system = np.block([[left, free[observed]], [free[observed].T, np.zeros((space.n_free, space.n_free))]])
    change = np.linalg.solve(system, np.r_[K @ imbalance, imbalance @ free])[:n]
    assert balancer(representer, alpha)[observed] == pytest.approx(alpha[observed] + change, abs=1e-5)


def test_it_removes_the_bias_of_a_map_that_the_regression_misses():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((1_500, 2)), columns=["x", "z"])
    rough = 1.5 * np.sin(9 * data.x + 14 * data.z)
    data["a"] = (rng.random(1_500) < expit(rough)) * 1
    data["y"] = data.a + rough + rng.normal(0, 0.5, 1_500)
    settings = {"covariates": ["x", "z"], "regression": rl.RieszLinear(degree=1)}
    assert estimate(data, riesz=Unbalanced(), **settings).estimate > 1.3
    assert estimate(data, **settings).estimate == pytest.approx(1, abs=0.1)


def test_it_removes_the_bias_of_many_weak_curves():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-1, 1, (1_500, 20))).add_prefix("x")
    covariates, curves = list(data), 0.3 * np.sin(6 * data + rng.uniform(0, 6, 20)).sum(axis=1)
    data["a"] = (rng.random(1_500) < expit(curves - curves.mean())) * 1
    data["y"] = data.a + curves + rng.normal(0, 0.5, 1_500)
    settings = {"covariates": covariates, "regression": rl.RieszLinear(degree=1)}
    assert estimate(data, riesz=Unbalanced(), **settings).estimate > 1.3
    assert estimate(data, **settings).estimate == pytest.approx(1, abs=0.1)


def test_known_weights_stay_and_each_arm_adds_up(binary):
    is_treated = binary.data.a == 1
    weights = fit(binary, estimand=rl.ATT("a")).representer
    assert weights[is_treated].to_numpy() == pytest.approx(1 / is_treated.mean())
    assert weights[~is_treated].sum() == pytest.approx(-500)
    assert not fit(binary, estimand=rl.TSM("a", 1)).representer[~is_treated].any()


def test_the_default_stack_by_name_is_the_default_and_other_learners_are_left_alone(binary):
    assert_same(fit(binary, riesz=rl.RieszStack()), fit(binary), rel=1e-12)
    assert fit(binary, riesz=rl.Fixed(binary.alpha)).representer.to_numpy() == pytest.approx(binary.alpha(binary.data))


def test_clusters_shocks_are_not_taken_for_slopes_in_their_dose():
    rng, state = np.random.default_rng(1), np.arange(800) % 40
    data = pd.DataFrame({"x": rng.normal(size=800), "a": rng.normal(size=40)[state], "state": state})
    data["y"] = data.a / 2 + data.x + rng.normal(0, 0.5, 800) + rng.normal(size=40)[state]
    assert_near(estimate(data, rl.AverageDerivative("a"), cluster="state"), 0.5, within=1)


def test_tmle_stays_beside_the_one_step_estimate_under_thin_overlap():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=800)})
    data["a"] = (rng.random(800) < expit(4 * data.x)) * 1
    both = estimate(data.assign(y=data.a + np.exp(data.x) + rng.normal(0, 0.1, 800))).compare().estimate
    assert both["tmle"] == pytest.approx(both["one-step"])


def test_a_rating_scale_is_not_absorbed():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(1, 6, 600), "a": rng.integers(2, size=600)})
    assert not estimate(data.assign(y=data.a + (data.x - 3) ** 2 + rng.normal(size=600))).notes


def test_residuals_with_no_noise_in_few_rows_do_not_blow_up_the_weights():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.lognormal(size=(160, 3)), columns=["x", "z", "w"])
        data["a"] = (rng.random(160) < expit(-np.log(data.x))) * 1
        data["y"] = np.log(data.x * data.z) + np.sin(data.w)
        result = estimate(data, rl.TSM("a", 1), ["x", "z", "w"], regression=rl.Fixed(lambda d: np.log(d.x * d.z)))
        assert result.representer.abs().max() < 100
