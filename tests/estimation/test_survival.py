import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import rieszlib as rl
from tests.helpers import assert_near, assert_same

LINEAR = {"regression": LogisticRegression(), "riesz": rl.PropensityRiesz(classifier=LogisticRegression())}


def simulate(n, seed=0, competing=0.0):
    """x raises the hazards of the event and of censoring. The treatment halves the event's."""
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=n)
    a = rng.binomial(1, expit(x - 0.5))
    rates = np.array([0.1 + 1.5 * x, 0.5**a * (0.4 + 1.6 * x), np.full(n, competing + 1e-9)])
    times = rng.exponential(1 / rates)
    return pd.DataFrame({"x": x, "a": a, "t": times.min(0), "d": times.argmin(0), "w": rng.integers(1, 4, n)})


def truth(a, horizon=1.0, competing=0.0):
    rates = 0.5**a * np.array([0.4, 2.0])
    return np.mean(rates / (rates + competing) * (1 - np.exp(-(rates + competing) * horizon)))


def fit(data, estimand=None, **changes):
    roles = {"time": "t", "event": "d", "estimand": estimand or rl.ATE("a"), "covariates": ["x"], "horizon": 1.0}
    return rl.survival(data, n_jobs=1, **roles | changes)


@pytest.fixture(scope="module")
def data():
    return simulate(600)


def at(times, values, time):
    return values[np.searchsorted(times, time, side="right") - 1]


@pytest.mark.parametrize("rounding", [9, 1], ids=["continuous", "tied"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_with_no_covariates_the_curves_are_kaplan_meier(data, rounding, weights):
    data = data.assign(t=data.t.round(rounding))
    curves = fit(data, covariates=[], weights=weights).curve(measure="survival")
    for level, arm in data.groupby("a"):
        expected, found = SurvfuncRight(arm.t, arm.d, freq_weights=arm.get(weights)), curves[f"a = {level}"]
        assert found.estimate.tolist() == pytest.approx(
            at(expected.surv_times, expected.surv_prob, found.index), abs=1e-9
        )
        if weights is None:
            greenwood = at(expected.surv_times, expected.surv_prob_se, found.index)
            assert found.std_error.tolist()[3:] == pytest.approx(greenwood[3:], rel=0.03)


def test_with_competing_events_they_are_aalen_johansen():
    data = simulate(600, competing=0.5).assign(t=lambda d: d.t.round(2))
    arm = data.query("a == 1")
    with np.errstate(all="ignore"):  # in its standard errors
        expected = CumIncidenceRight(arm.t, arm.d)
    for cause in (1, 2):
        result = fit(data, rl.TSM("a", 1), covariates=[], cause=cause)
        found = result.curve()["TSM"].estimate
        assert found.tolist() == pytest.approx(at(expected.times, expected.cinc[cause - 1], found.index), abs=1e-9)
        assert "competes" in result.notes[0]


def test_the_restricted_mean_is_the_area_under_the_curve(data):
    curve = SurvfuncRight(*data.query("a == 0")[["t", "d"]].T.to_numpy())
    early = curve.surv_times < 1
    area = np.diff(np.r_[0, curve.surv_times[early], 1]) @ np.r_[1, curve.surv_prob[early]]
    assert fit(data, rl.TSM("a", 0), covariates=[], measure="rmst").estimate == pytest.approx(area)


@pytest.mark.parametrize("competing", [0.0, 0.5])
def test_censoring_that_depends_on_a_covariate_is_adjusted_for(competing):
    data = simulate(20_000, competing=competing)
    assert_near(fit(data, rl.TSM("a", 1), **LINEAR), truth(1, competing=competing), within=0.025)
    ignored = fit(data, rl.TSM("a", 1), riesz=LINEAR["riesz"], regression=DummyClassifier())
    assert abs(ignored.estimate - truth(1, competing=competing)) > 5 * ignored.std_error


def test_whoever_is_followed_to_the_horizon_has_a_complete_outcome(data):
    ended = data.assign(t=np.where((data.d == 1) & (data.t < 1), data.t, 1.0), d=1 * ((data.d == 1) & (data.t < 1)))
    result = fit(ended)
    plain = rl.dml(ended, outcome="d", estimand=rl.ATE("a"), covariates=["x"], regression=LogisticRegression())
    assert "0 censored" in repr(result).replace("\n", " ")
    assert result.estimate == pytest.approx(plain.estimate, abs=0.1 * plain.std_error)
    assert result.std_error == pytest.approx(plain.std_error, rel=0.03)


def test_what_happens_after_the_horizon_changes_nothing(data):
    later = data.assign(t=np.where(data.t > 1, 50 * data.t, data.t), d=np.where(data.t > 1, 1 - data.d, data.d))
    assert_same(fit(later, measure="rmst", **LINEAR), fit(data, measure="rmst", **LINEAR))


def test_durations_labels_and_survival(data):
    risk = fit(data, **LINEAR)
    typed = data.assign(
        t=pd.to_timedelta(data.t, "D"), d=pd.Categorical.from_codes(data.d, ["no", "yes"], ordered=True)
    )
    assert_same(fit(typed, horizon="24h", measure="survival", **LINEAR), risk, scale=-1)
    assert "the risk of d = 1 by time 1" in " ".join(repr(risk).split())


def test_curves_are_monotone_and_their_bands_hold_the_truth(data):
    result = pickle.loads(pickle.dumps(fit(data, cluster=data.index // 3, method="tmle", repeats=2)))
    curves = result.curve()
    assert curves.labels == ["a = 1", "a = 0", "ATE"]
    for level in (0, 1):
        curve = curves[f"a = {level}"]
        assert all(curve[name].is_monotonic_increasing for name in ("estimate", "band_low", "band_high"))
        true = [truth(level, time) for time in curve.index]
        assert np.all((curve.band_low < true) & (true < curve.band_high) & (curve.band_high - curve.band_low < 0.3))
    assert curves.tidy().estimate[1.0] == pytest.approx(result.estimate)
    assert_same(curves[1], result)
    assert curves.plot().axes[0].get_ylabel() == "risk"


def test_ratios_groups_and_shifts():
    data = simulate(4000)
    ratio = fit(data, rl.RiskRatio("a"), **LINEAR)
    assert_near(ratio, truth(1) / truth(0), within=0.15)
    groups, true = ratio.by("x"), np.expm1([-0.2, -1]) / np.expm1([-0.4, -2])
    assert np.all((groups.band_low < true) & (true < groups.band_high))

    rng = np.random.default_rng(0)
    dose = rng.normal(data.x / 2)
    times = rng.exponential([np.full(4000, 2), np.exp(dose)])
    shifted = fit(data.assign(a=dose, t=times.min(0), d=times.argmin(0)), rl.AdditiveShift("a", 0.3))
    assert_near(shifted, np.mean(np.exp(-np.exp(-dose)) - np.exp(-np.exp(-dose - 0.3))), within=0.02)


def test_censoring_needs_overlap_too(data):
    entry = np.random.default_rng(0).uniform(0.2, 2, len(data))  # follow-up ends on one date for all
    ended = data.assign(entry=entry, t=np.minimum(data.t, entry), d=data.d * (data.t < entry))
    result = fit(ended, covariates=["x", "entry"], horizon=1.3)
    assert "Censoring leaves little overlap" in " ".join(result.notes) and np.isfinite(result.std_error)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda d: d, {"horizon": 99}, "past the follow-up: the longest 't'"),
        (lambda d: d.assign(t=d.t.mask((d.a == 1) & (d.t > 0.5), 0.5), d=d.d * (d.t < 0.5)), {}, "those with a = 1"),
        (lambda d: d.assign(d=d.d + 1), {}, "holds 1, 2, and never 0"),
        (lambda d: d.assign(t=d.t - 0.1), {}, "is negative"),
        (lambda d: d.assign(t=d.t.mask(d.index < 3)), {}, "missing in 3 rows"),
        (lambda d: d.assign(t=pd.Timestamp("2020") + pd.to_timedelta(d.t, "D")), {}, "holds dates"),
        (lambda d: d.assign(d=d.d.map({0: "alive", 1: "dead"})), {}, "must be 0 for censored"),
        (lambda d: d, {"horizon": 1e-9}, "No one has d = 1 by the horizon"),
        (lambda d: d, {"covariates": ["x", "t"]}, "also listed as a covariate"),
        (lambda d: d, {"measure": "hazard"}, "no measure"),
    ],
)
def test_mistakes_are_named(data, change, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(change(data), **settings)
