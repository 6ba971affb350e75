import pickle

import numpy as np
import pytest

import rieszlib as rl

ITAKURA_SAITO = rl.BregmanLoss(lambda a: -np.log(a), lambda a: -1 / a, lambda a: a**-2.0, lower=0)
EXACT = [rl.SquaredLoss(), rl.KLLoss(), rl.LogisticLoss(), rl.BernoulliLoss()]
GAUSS_NEWTON = [rl.BoundedSquaredLoss(-2, 5), ITAKURA_SAITO]
eta, D, C = np.random.default_rng(0).uniform([-3, 0, 0], [3, 2, 2], (50, 3)).T


def slope(function, step=1e-5):
    return (function(eta + step) - function(eta - step)) / (2 * step)


@pytest.mark.parametrize("loss", EXACT + GAUSS_NEWTON, ids=type)
def test_derivatives_match_numerical_ones(loss):
    np.testing.assert_allclose(loss.derivatives(eta, D, C)[0], slope(lambda e: loss.value(e, D, C)), atol=1e-6)
    # A Gauss–Newton Hessian is exact where the fit is perfect.
    c = C if loss in EXACT else D * loss.alpha(eta)
    np.testing.assert_allclose(loss.derivatives(eta, D, c)[1], slope(lambda e: loss.derivatives(e, D, c)[0]), atol=1e-6)
    np.testing.assert_allclose(loss.eta(loss.alpha(eta)), eta, atol=1e-9)


@pytest.mark.parametrize("loss", EXACT + GAUSS_NEWTON, ids=type)
def test_every_loss_is_least_at_the_ratio(loss):
    grid = np.linspace(-4, 4, 8001)
    assert loss.alpha(grid[loss.value(grid, np.array(2.0), np.array(0.6)).argmin()]) == pytest.approx(0.3, abs=2e-3)


def test_a_users_bregman_loss_can_restate_kl_and_pickles():
    own = pickle.loads(pickle.dumps(rl.BregmanLoss(lambda a: a * np.log(a) - a, np.log, lambda a: 1 / a, lower=0)))
    np.testing.assert_allclose(own.value(eta, D, C), rl.KLLoss().value(eta, D, C))


def test_bad_losses_are_refused():
    with pytest.raises(ValueError, match="dF does not match"):
        rl.BregmanLoss(np.square, lambda a: a, np.ones_like)
    with pytest.raises(ValueError, match="convex"):
        rl.BregmanLoss(lambda a: -(a**2), lambda a: -2 * a, lambda a: -2 + 0 * a)
    with pytest.raises(ValueError, match="lower < upper"):
        rl.BoundedSquaredLoss(3, 1)
