"""Learners against closed forms."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import rieszlib as rl
from tests.helpers import fit

QUADRATIC = PolynomialFeatures(2, include_bias=False)


def test_the_unpenalised_linear_representer_balances_its_dictionary(binary):
    Z = binary.Z
    alpha = rl.RieszLinear(rl.ATE("a"), features=QUADRATIC, strength=0).fit(Z).predict(Z)
    b = PolynomialFeatures(2).fit(Z).transform
    np.testing.assert_allclose(alpha @ b(Z) / len(Z), (b(Z.assign(a=1)) - b(Z.assign(a=0))).mean(0), atol=1e-10)


def test_its_weighted_estimate_is_the_least_squares_plug_in(dose):
    learner, Z = rl.RieszLinear(features=QUADRATIC, strength=0), dose.Z
    ols = LinearRegression().fit(QUADRATIC.fit_transform(Z), dose.data.y)
    plug_in = np.mean(ols.predict(QUADRATIC.transform(Z.assign(a=Z.a + 0.5))) - ols.predict(QUADRATIC.transform(Z)))
    np.testing.assert_allclose(
        fit(dose, riesz=learner, regression=learner, folds=1).compare().estimate, plug_in, rtol=1e-9
    )


def test_the_l1_fit_is_the_lasso(binary):
    B, y = StandardScaler().fit_transform(QUADRATIC.fit_transform(binary.Z)), binary.data.y
    ours = rl.RieszLinear(features=QUADRATIC, strength=0.1).fit(binary.Z, y).predict(binary.Z)
    np.testing.assert_allclose(
        ours, Lasso(0.05 * y.std(ddof=0), tol=1e-12, max_iter=10**5).fit(B, y).predict(B), atol=1e-4
    )


def test_the_logistic_loss_is_logistic_regression(binary):
    Z, X = binary.Z, binary.Z[binary.covariates]
    p = LogisticRegression(alpha=0, tol=1e-10).fit(X, Z.a).predict_proba(X)[:, 1]
    alpha = rl.RieszLinear(rl.ATE("a"), loss=rl.LogisticLoss(), degree=1, strength=0).fit(Z).predict(Z)
    np.testing.assert_allclose(alpha, Z.a / p - (1 - Z.a) / (1 - p), rtol=1e-5)


@pytest.fixture(scope="module")
def kernels(binary):
    """Kernel matrices among the observed rows, and between them and the points (1, X)."""
    Z = binary.Z[:80]
    U = ((Z - Z.mean()) / Z.std(ddof=0)).assign(a=Z.a)
    return Z, U, {"bandwidth": 1.5, "trend": False, "by_arm": False}, lambda V, W: rbf_kernel(V, W, 1 / 4.5)


def test_the_kernel_fit_is_singhs_closed_form(kernels):
    Z, U, settings, k = kernels
    K, v = k(U, U), k(U, U.assign(a=1)).sum(1) / (80 * 0.01)
    alpha = rl.RieszKernel(rl.TSM("a", 1), strength=0.01, **settings).fit(Z).predict(Z)
    np.testing.assert_allclose(alpha, v - K @ np.linalg.solve(K + 80 * 0.01 * np.eye(80), v), atol=1e-8)


def test_the_adversarial_fit_solves_the_game(kernels):
    Z, U, settings, k = kernels
    every = pd.concat([U, U.assign(a=1)]).drop_duplicates()
    root = np.linalg.inv(np.linalg.cholesky(k(every, every))).T
    B, M = k(U, every) @ root, (k(U.assign(a=1), every) @ root).mean(0)

    def value(a):
        gap = M - B.T @ B @ a / 80
        f = np.linalg.solve(B.T @ B / 80 + 0.05 * np.eye(len(a)), gap) / 2
        return M @ f - np.mean(
            (B @ a) * (B @ f) + (B @ f) ** 2
        ) - 0.05 * f @ f + 0.01 * a @ a, 0.02 * a - B.T @ B @ f / 80

    best = minimize(value, np.zeros(len(M)), jac=True, tol=1e-10).x
    learner = rl.AdversarialRiesz(rl.TSM("a", 1), strength=0.01, critic_strength=0.05, **settings)
    np.testing.assert_allclose(learner.fit(Z).predict(Z), B @ best, atol=1e-5)


@pytest.mark.parametrize("target", ["ate", "att", "tsm", "policy", "stochastic"])
def test_a_known_propensity_gives_the_closed_form(target):
    design = rl.datasets.make_binary(300, target, 5)
    p = 1 / rl.datasets.make_binary(300, "tsm", 5).alpha(design.data.assign(a=1))
    result = fit(
        design, design.data.assign(p=p), riesz=rl.PropensityRiesz(propensity="p"), regression=rl.Fixed(design.g)
    )
    ratio = (result.representer / design.alpha(design.data)).dropna()
    np.testing.assert_allclose(ratio, ratio.iloc[0] if target == "att" else 1)
    assert ratio.iloc[0] == pytest.approx(1, abs=0.15)


def test_a_trial_s_propensity_is_used_as_it_is(binary):
    alpha = rl.PropensityRiesz(rl.ATE("a"), propensity=0.001).fit(binary.Z).predict(binary.Z)
    np.testing.assert_allclose(alpha, np.where(binary.Z.a, 1_000, -1 / 0.999))


def test_weights_that_depend_on_other_columns_avoid_the_propensity_route(binary):
    weighted = rl.Functional(lambda g, d: d.y.abs() * g(d.assign(a=1)))
    with pytest.raises(ValueError, match="depend on more than"):
        fit(binary, estimand=weighted, riesz=rl.PropensityRiesz())
    assert fit(binary, estimand=weighted).representer.mean() == pytest.approx(binary.data.y.abs().mean(), rel=0.15)


@pytest.mark.parametrize("estimand", [rl.ATE("a"), rl.ATT("a"), rl.TSM("a", 1)], ids=repr)
def test_moment_forest_intervals_cover_at_a_sensible_width(estimand):
    grid = pd.DataFrame({"a": 0 if isinstance(estimand, rl.ATT) else 1, "x": np.linspace(-0.8, 0.8, 20)})
    p, errors, margins = 0.5 + 0.2 * grid.x, [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, 1_500)
        Z = pd.DataFrame({"a": (rng.random(1_500) < 0.5 + 0.2 * x) * 1, "x": x})
        low, high = rl.MomentForest(estimand, min_samples_leaf=20).fit(Z).predict_interval(grid)
        errors.append((low + high) / 2 - (-p / (1 - p) / 0.5 if isinstance(estimand, rl.ATT) else 1 / p))
        margins.append((high - low) / 2)
    assert np.mean(np.abs(errors) < margins) > 0.88
    assert np.mean(margins) / 1.96 < 1.6 * np.std(errors)


def test_a_users_module_is_trained_on_a_copy(binary):
    module = torch.nn.Sequential(torch.nn.Linear(6, 16), torch.nn.Tanh(), torch.nn.Dropout(0.1), torch.nn.Linear(16, 1))
    before, state, Z = module[0].weight.clone(), torch.get_rng_state(), binary.Z
    alpha = rl.RieszMLP(rl.ATE("a"), module=module).fit(Z).predict(Z)
    assert torch.equal(module[0].weight, before)
    assert torch.equal(torch.get_rng_state(), state)
    assert np.corrcoef(alpha[Z.a == 1], binary.alpha(Z)[Z.a == 1])[0, 1] > 0.5
    with pytest.raises(ValueError, match="6 encoded columns"):
        rl.RieszMLP(rl.ATE("a"), module=torch.nn.Linear(3, 1)).fit(Z)
    with pytest.raises(ValueError, match="device='abacus'"):
        rl.RieszMLP(rl.ATE("a"), device="abacus").fit(Z)
