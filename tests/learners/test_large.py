"""The short cuts for large tables, against the plain versions."""

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import rieszlib as rl
from rieszlib.learners import defaults
from rieszlib.learners.linear import moments, regularised
from rieszlib.learners.linear.solving import nonnegative_minimum
from rieszlib.learners.stack import stacking
from tests.helpers import fit


@pytest.fixture
def from_moments(monkeypatch):
    def switch():
        monkeypatch.setattr(regularised, "MANY_ROWS", 0)
        monkeypatch.setattr(regularised, "MANY_CELLS", 0)
        monkeypatch.setattr(moments, "CHUNK", 300)

    return switch


@pytest.mark.parametrize("split", [{}, {"double": True}, {"folds": 1}], ids=str)
def test_moments_give_the_fit_that_rows_give(from_moments, split):
    design, ridge = rl.datasets.make_dose(1_500, n_covariates=3), rl.RieszLinear(strength=0)
    call = {"riesz": ridge, "regression": ridge, "weights": 1 + np.arange(1_500) % 3, **split}
    by_rows = fit(design, **call)
    from_moments()
    assert fit(design, **call).influence.to_numpy() == pytest.approx(by_rows.influence.to_numpy(), abs=1e-4)


@pytest.mark.parametrize("loss", [rl.SquaredLoss(), rl.KLLoss(), rl.LogisticLoss()], ids=repr)
def test_tuned_fits_from_moments_are_as_good(from_moments, loss):
    design = rl.datasets.make_dose(3_000, n_covariates=4)

    def error():
        return np.std(
            rl.RieszBoost(design.estimand, loss=loss).fit(design.Z).predict(design.Z) - design.alpha(design.Z)
        )

    by_rows = error()
    from_moments()
    assert error() < 1.25 * by_rows


def test_newton_steps_from_moments_reach_a_logit_of_rare_events(from_moments):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = rng.random(len(X)) < expit(-7 + 2.5 * X[:, 0])
    from_moments()
    ours = rl.RieszLinear(degree=1, strength=0).fit(X, y).predict(X)
    assert ours == pytest.approx(LogisticRegression(alpha=1e-9, tol=1e-10).fit(X, y).predict_proba(X)[:, 1], abs=0.02)


def test_pivoting_solves_non_negative_least_squares():
    A, b = np.split(np.random.default_rng(0).normal(size=(400, 151)), [150], axis=1)
    assert nonnegative_minimum(A.T @ A, A.T @ b[:, 0]) == pytest.approx(nnls(A, b[:, 0])[0], abs=1e-6)


def test_the_trial_keeps_a_kernel_only_where_it_helps(monkeypatch):
    monkeypatch.setattr(defaults, "KERNELS_ON_TRIAL_FROM", 0)
    monkeypatch.setattr(stacking, "TRIAL_ROWS", 1_500)
    X, noise = np.split(np.random.default_rng(0).normal(size=(3_000, 7)), [6], axis=1)
    steps, oblique = 3.0 * (X[:, 0] > 0) * (X[:, 1] > 0), np.sin(X.sum(axis=1))
    counts = [len(rl.RieszStack().fit(X, y + 0.2 * noise[:, 0]).model_.model.models) for y in (steps, oblique)]
    assert counts == [2, 3]


def test_a_term_that_only_evaluation_points_have_is_not_chosen():
    """NHEFS has pairs of levels that no quitter has, along which the Riesz loss falls without limit."""
    roles = {"outcome": "wt82_71", "estimand": rl.ATE("qsmk"), "covariates": rl.datasets.NHEFS_COVARIATES}
    result = rl.dml(rl.datasets.load_nhefs(), **roles, riesz=rl.RieszLinear(), regression=rl.RieszLinear())
    assert -8 < result.diagnose().riesz_loss < -5
    assert result.std_error < 0.6
