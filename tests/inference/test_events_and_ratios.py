"""Intervals that are not symmetric: few events, and ratios."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import rieszlib as rl
from tests.helpers import estimate, trial


def table_of(events, sizes):
    """A trial with so many events in the control and in the treated arm."""
    y = np.concatenate([np.arange(size) < count for count, size in zip(events, sizes, strict=True)])
    return pd.DataFrame({"a": np.repeat([0, 1], sizes), "y": y * 1.0})


def unadjusted(data, estimand=None):
    means = data.groupby("a").y.mean()
    known = {"riesz": rl.PropensityRiesz(propensity=data.a.mean()), "regression": rl.Fixed(lambda d: d.a.map(means))}
    return estimate(data, estimand, [], **known)


def test_a_risk_with_no_events_has_wilson_s_interval():
    result = unadjusted(table_of((9, 0), (300, 80)), rl.TSM("a", 1))
    assert result.conf_int() == pytest.approx(proportion_confint(0, 80, method="wilson"), abs=1e-9)


@pytest.mark.parametrize("events", [(9, 0), (0, 4), (300, 77), (90, 35)])
def test_a_difference_is_about_newcombe_s(events):
    low, high = unadjusted(table_of(events, (300, 80))).conf_int()
    expected = confint_proportions_2indep(events[1], 80, events[0], 300, method="newcomb")
    assert (low, high) == pytest.approx(expected, abs=0.12 * (high - low))


def test_no_trial_of_a_rare_event_loses_its_level():
    """The exact chance of covering, over all tables that are at all likely."""
    sizes, risk = (300, 60), 0.01
    chances = {
        (k, j): stats.binom.pmf([k, j], sizes, risk).prod() for k in range(10) for j in range(5) if (k, j) != (0, 0)
    }
    missed = sum(chance for events, chance in chances.items() if unadjusted(table_of(events, sizes)).p_value < 0.05)
    assert 0.005 < missed < 0.06


@pytest.mark.parametrize("recode", [lambda y: 1 - y, lambda y: 100 * y, lambda y: y + 1])
def test_the_coding_of_an_event_does_not_matter(recode):
    data = table_of((7, 0), (300, 60))
    assert unadjusted(data.assign(y=recode(data.y))).p_value == pytest.approx(unadjusted(data).p_value)


def test_a_rare_cost_is_not_certain_where_none_is_seen():
    data = table_of((8, 0), (500, 40))
    data["y"] *= np.linspace(100, 9_000, 540)
    assert unadjusted(data).p_value > 0.1


@pytest.fixture(scope="module")
def means():
    data = trial().eval("y = y + 1")
    return [estimate(data, rl.TSM("a", level)) for level in (1, 0)]


def test_a_ratio_has_fieller_s_interval(means):
    top, bottom = means
    values = np.array([top.estimate, bottom.estimate])
    terms = (
        np.outer(values, values) - stats.norm.ppf(0.975) ** 2 * np.cov(top.influence, bottom.influence, ddof=0) / 400
    )
    expected = sorted(np.roots([terms[1, 1], -2 * terms[0, 1], terms[0, 0]]))
    assert (top / bottom).conf_int() == pytest.approx(expected)
    assert (top / (bottom - bottom.estimate + 0.01)).conf_int() == (-np.inf, np.inf)


def test_a_ratio_is_tested_against_one_in_every_form():
    data = trial().assign(y=np.random.default_rng(2).binomial(1, 0.3, 400))
    one, zero = (estimate(data, rl.TSM("a", level)) for level in (1, 0))
    ratio, expected = one / zero, (one - zero).p_value
    for form in (ratio, 1 - ratio, 100 * ratio, 100 * (ratio - 1), zero / one):
        assert form.tidy().p_value.iloc[0] == pytest.approx(expected)
    assert rl.simultaneous({"ratio": ratio}).p_value.iloc[0] == pytest.approx(expected)
    assert ratio.log().p_value == pytest.approx(expected, abs=0.02)
    assert "p-value against 1" in str(ratio)
