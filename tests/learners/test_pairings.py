"""Each loss with each learner either works or is refused by name."""

import numpy as np
import pandas as pd
import pytest

import rieszlib as rl
from analyses.designs import make_density_ratio
from rieszlib.datasets import make_binary, make_dose
from tests.core.test_losses import ITAKURA_SAITO
from tests.helpers import error_against_constant

ANY_LOSS = [rl.RieszLinear, rl.RieszBoost, rl.RieszForest, rl.RieszMLP, rl.RieszStack]
any_loss = pytest.mark.parametrize("learner", ANY_LOSS)


@any_loss
@pytest.mark.parametrize(
    "loss", [rl.SquaredLoss(), rl.KLLoss(), rl.LogisticLoss(), rl.BoundedSquaredLoss(-9, 9), ITAKURA_SAITO], ids=type
)
@pytest.mark.parametrize("make", [make_binary, make_dose])
def test_it_beats_the_best_constant(learner, loss, make):
    train, test = make(2_500, n_covariates=5), make(2_000, n_covariates=5, random_state=1)
    alpha = learner(train.estimand, loss=loss).fit(train.Z).predict(test.Z)
    assert error_against_constant(alpha, test.alpha(test.Z), test.Z.a) < 0.85


@any_loss
def test_kl_weights_are_positive_on_their_own_arm_and_zero_elsewhere(learner, binary):
    alpha = learner(rl.TSM("a", 1), loss=rl.KLLoss()).fit(binary.Z).predict(binary.Z)
    assert alpha[binary.Z.a == 1].min() > 0
    assert not alpha[binary.Z.a == 0].any()


@any_loss
def test_bounded_weights_stay_in_their_box(learner, binary):
    model = learner(rl.ATT("a"), loss=rl.BoundedSquaredLoss(-1.5, 2.5)).fit(binary.Z)
    alpha = model.predict(binary.Z.assign(x0=5 * binary.Z.x0))
    assert -1.5 <= alpha.min() < -1 and 1 < alpha.max() <= 2.5


@any_loss
def test_bernoulli_serves_a_representer_within_zero_and_one(learner, binary):
    weighted = rl.Functional(lambda g, d: np.where(d.x0 > 0, 0.8, 0.2) * g(d))
    alpha = learner(weighted, loss=rl.BernoulliLoss()).fit(binary.Z).predict(binary.Z)
    assert np.abs(alpha - np.where(binary.Z.x0 > 0, 0.8, 0.2)).mean() < 0.15


@any_loss
def test_kl_fits_a_count(learner, binary):
    mean = np.exp(1 + 0.5 * binary.Z.x0)
    g = learner(loss=rl.KLLoss()).fit(binary.Z, np.random.default_rng(0).poisson(mean)).predict(binary.Z)
    assert np.abs(np.log(g / mean)).mean() < 0.3


@pytest.mark.parametrize("learner", [rl.RieszKernel, rl.AdversarialRiesz, rl.MomentForest])
def test_closed_forms_take_the_squared_loss_only(learner, binary):
    with pytest.raises(ValueError, match=f"{learner.__name__}.*SquaredLoss only, not KLLoss"):
        learner(rl.ATE("a"), loss=rl.KLLoss()).fit(binary.Z)


@pytest.mark.parametrize(
    ("estimand", "loss", "reason"),
    [
        (rl.ATE("a"), rl.BernoulliLoss(), "BernoulliLoss.*ATE.*both signs"),
        (rl.TSM("a", 1), rl.BernoulliLoss(), "BernoulliLoss.*TSM.*mean 1"),
        (rl.ATT("a"), rl.BoundedSquaredLoss(0, 10), "BoundedSquaredLoss.*both signs"),
        (None, rl.KLLoss(), "KLLoss.*outcome runs from -"),
    ],
)
def test_a_loss_that_cannot_fit_says_why(binary, estimand, loss, reason):
    with pytest.raises(ValueError, match=reason):
        rl.RieszBoost(estimand, loss=loss).fit(binary.Z, binary.data.y)


@pytest.mark.parametrize("loss", [None, rl.SquaredLoss(), rl.KLLoss()], ids=type)
@pytest.mark.parametrize("seed", range(3))
def test_boosting_does_not_diverge_when_pushed(loss, seed):
    """Long steps, deep trees, and a hundred rounds past the best one."""
    rng = np.random.default_rng(seed)
    Z = pd.DataFrame(rng.normal(size=(5_000, 4))).add_prefix("x")
    p = np.where(Z.x0 > 0, 0.85, 0.15)
    Z["a"] = rng.binomial(1, p)
    rate = 0.15 if loss == rl.KLLoss() else 0.5  # its points have no curvature, so Newton's steps are long already
    model = rl.RieszBoost(rl.ATE("a"), loss=loss, start="constant", learning_rate=rate, max_depth=8, patience=100)
    alpha, truth = model.fit(Z[:2_000]).predict(Z[2_000:]), Z.a / p - (1 - Z.a) / (1 - p)
    assert error_against_constant(alpha, truth[2_000:], Z.a[2_000:]) < 0.8


@pytest.mark.parametrize(("target", "seed"), [("binary", 0), ("stabilised weight", 1791430577)])
def test_boosting_does_not_climb_where_there_are_points_and_no_rows(target, seed):
    least_squares = rl.BregmanLoss(lambda a: a**2, lambda a: 2 * a, lambda a: 2 + 0 * a, lower=0)
    train, test = (make_density_ratio(target, n, [seed, n]) for n in (2_000, 10_000))
    weights = rl.RieszBoost(train.estimand, loss=least_squares, random_state=seed).fit(train.Z).predict(test.Z)
    assert weights.max() < 3 * test.alpha(test.data).max()
