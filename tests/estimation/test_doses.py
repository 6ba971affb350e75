"""Doses as people have them: skewed, on a grid, with a mass at a point, or set for whole groups."""

import numpy as np
import pandas as pd
import pytest

import rieszlib as rl
from tests.helpers import assert_near, assert_same, estimate

SLOPE = rl.AverageDerivative("a")


def with_dose(draw, curve=lambda a: a / 2, n=800):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=n), "a": draw(rng, n)})
    return data.assign(y=curve(data.a) + data.x + rng.normal(0, 0.5, n))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_difference_in_a_skewed_dose_is_the_derivative(sign):
    data = with_dose(lambda rng, n: sign * rng.lognormal(3, 1.6, n))
    known = rl.Fixed(lambda d: np.sqrt(5 + sign * d.a))
    result = estimate(data, SLOPE, regression=known, riesz=rl.RieszLinear(), method="plug-in")
    assert result.estimate == pytest.approx(sign * np.mean(0.5 / np.sqrt(5 + sign * data.a)), rel=0.01)


def test_a_few_far_doses_do_not_widen_the_step():
    data = with_dose(lambda rng, n: np.r_[rng.normal(size=n - 3), 250, 400, 999], np.tanh)
    assert_near(estimate(data, SLOPE), np.mean(1 - np.tanh(data.a) ** 2), within=0.12)


def test_a_skewed_dose_in_other_units():
    data = with_dose(lambda rng, n: rng.lognormal(0, 1.2, n), np.log1p)
    assert_same(estimate(data.assign(a=100 * data.a), SLOPE), estimate(data, SLOPE), scale=0.01, rel=1e-3)


@pytest.mark.parametrize("bounds", [(0, None), (None, 0.5)])
def test_a_mass_at_a_point_has_no_slope(bounds):
    data = with_dose(lambda rng, n: np.clip(rng.normal(size=n), *bounds))
    with pytest.raises(ValueError, match=f"in {data.a.value_counts(normalize=True).max():.0%} of the rows.*TSM"):
        estimate(data, SLOPE)


def with_zeros(curve, lowest=0.0):
    return with_dose(lambda rng, n: (rng.random(n) < 0.6) * (lowest + rng.exponential(size=n)), curve, n=1_200)


@pytest.mark.parametrize(
    "estimand", [rl.AdditiveShift("a", 0.1), rl.Functional(lambda g, d: g(d.assign(a=d.a + 0.1)) - g(d))]
)
def test_a_shift_takes_a_mass_across_its_jump(estimand):
    data = with_zeros(lambda a: 2 * (a > 0) + a)
    assert_near(estimate(data, estimand), 0.1 + 2 * np.mean(data.a == 0), within=0.14)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_window_on_which_a_mass_lands_leaves_a_line_exact(sign):
    data = with_zeros(lambda a: a).assign(a=lambda d: sign * d.a)
    known = rl.Fixed(lambda d: 5.0 * (d.a != 0) + 3 * d.a)
    result = estimate(
        data, rl.AdditiveShift("a", sign / 50), regression=known, riesz=rl.RieszLinear(), method="plug-in"
    )
    assert result.estimate == pytest.approx(5 * np.mean(data.a == 0) + 3 * sign / 50)


@pytest.mark.parametrize("delta", [1, 4])
def test_a_mass_cannot_land_in_a_gap(delta):
    with pytest.raises(ValueError, match=f"from a = 0 to {delta}, and too few rows"):
        estimate(with_zeros(lambda a: a, lowest=5), rl.AdditiveShift("a", delta))


def test_the_mean_at_a_well_populated_dose():
    data = with_dose(lambda rng, n: np.maximum(rng.normal(size=n), 0), lambda a: (a > 0) + a)
    assert_near(estimate(data, rl.TSM("a", 0)), 0, within=0.2)


@pytest.mark.parametrize(
    ("estimand", "message"),
    [
        (rl.AdditiveShift("a", -10), "past the end"),
        (rl.AdditiveShift("a", 4), "never occur"),
        (rl.Functional(lambda g, d: g(d.assign(a=0.9 * d.a)) - g(d)), "never occur"),
    ],
)
def test_a_dose_on_a_grid_stays_on_it(estimand, message):
    data = with_dose(lambda rng, n: 10 * rng.integers(1, 6, n))
    with pytest.raises(ValueError, match=message):
        estimate(data, estimand)


def test_a_whole_step_may_land_on_a_value_that_is_absent_beside_a_heap():
    data = with_dose(lambda rng, n: rng.integers(0, 26, n)).replace({"a": {11: 10}})
    data = data.assign(y=data.a / 2 + data.x + np.random.default_rng(0).normal(0, 0.5, len(data)))
    assert_near(estimate(data, rl.AdditiveShift("a", 1, bounds=(0, 25))), np.mean(data.a < 25) / 2, within=0.1)


def test_a_grid_has_slopes_and_bounded_shifts():
    data = with_dose(lambda rng, n: 10 * rng.integers(1, 6, n), lambda a: a / 10)
    assert_near(estimate(data, SLOPE), 0.1, within=0.015)
    assert_near(estimate(data, rl.AdditiveShift("a", 10, bounds=(10, 50))), 0.8, within=0.1)


@pytest.mark.parametrize("shock", [0, 1])
def test_a_dose_that_was_set_for_groups_makes_them_clusters_if_they_have_shocks(shock):
    state, rng = np.arange(800) % 40, np.random.default_rng(1)
    data = with_dose(lambda rng, n: rng.normal(size=40)[state])
    result = estimate(data.assign(y=data.y + shock * rng.normal(size=40)[state]), SLOPE)
    assert ("in 40 clusters" in str(result)) == bool(shock)
    assert_near(result, 0.5, within=1 if shock else 0.3)
