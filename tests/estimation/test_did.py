"""Difference in differences, against slow obvious versions and known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import rieszlib as rl
from analyses.panels import make_sant_anna_zhao, parametric_did
from tests.helpers import assert_near, assert_same

LINEAR = {"regression": LinearRegression(), "riesz": rl.PropensityRiesz(classifier=LogisticRegression(alpha=1e-9))}


@pytest.fixture(scope="module")
def design():
    return rl.datasets.make_staggered(600, n_periods=5, n_covariates=2)


@pytest.fixture(scope="module")
def default(design):
    return did(design.data, covariates=design.covariates)


def did(data, **changes):
    return rl.did(data, **{"outcome": "y", "time": "time", "unit": "unit", "treatment": "a", "n_jobs": 1} | changes)


def by_hand(data, control="not-yet-treated", anticipation=0, base="varying"):
    """Each cell's difference of mean changes, and its number of treated units."""
    y = data.pivot(index="unit", columns="time", values="y")
    cohort = data.groupby("unit").cohort.first().fillna(np.inf)
    cells = []
    for start in sorted(set(cohort) - {np.inf}):
        for period in y.columns:
            before = start - 1 - anticipation
            before = period - 1 if period <= before and base == "varying" else before
            if before in y.columns and before != period:
                change = y[period] - y[before]
                last = max(period, before) + anticipation if control == "not-yet-treated" else 99
                treated, controls = change[cohort == start], change[(cohort > last) & (cohort != start)]
                cells.append((start, period, period - start, treated.mean() - controls.mean(), treated.count()))
    return pd.DataFrame(cells, columns=["cohort", "time", "event_time", "effect", "size"])


def mean_effect(cells):
    return np.average(cells.effect, weights=cells["size"])


@pytest.mark.parametrize(
    "scheme", [{}, {"control": "never-treated"}, {"anticipation": 1}, {"base": "universal"}], ids=str
)
@pytest.mark.parametrize("kept", [1, 0.85], ids=["balanced", "unbalanced"])
def test_with_no_covariates_every_aggregate_is_a_mean_of_differences(design, scheme, kept):
    data = design.data.sample(frac=kept, random_state=0)
    cells, result = by_hand(data, **scheme), did(data, treatment=None, cohort="cohort", **scheme)
    treated = cells[cells.event_time >= 0]
    assert result.estimate == pytest.approx(mean_effect(treated))
    for name, among in (("event_time", cells), ("cohort", treated), ("time", treated)):
        expected = among.groupby(name).apply(mean_effect)
        np.testing.assert_allclose(result.by(name).reset_index()[[name, "estimate"]], expected.reset_index())
    assert result.aggregate("event_time").estimate == pytest.approx(result.by("event_time").loc[0:].estimate.mean())
    sizes = treated.groupby("cohort")["size"].mean()
    assert result.aggregate("cohort").estimate == pytest.approx(np.average(result.by("cohort").estimate, weights=sizes))


def test_the_standard_error_is_the_jackknife_s_with_the_cohorts_sizes_uncertain():
    data = rl.datasets.make_staggered(120, n_periods=4).data
    data["y"] += 6 * data.a * (data.cohort == 3)  # so that the sizes matter
    left_out = [mean_effect(by_hand(data[data.unit != unit]).query("event_time >= 0")) for unit in range(120)]
    assert did(data).std_error == pytest.approx(np.std(left_out) * np.sqrt(119), rel=0.03)


def test_two_periods_give_welch_s_standard_error(design):
    data = design.data.query("time in (2, 3) and unit < 60")
    change = data.groupby("unit").y.agg(lambda y: y.iloc[1] - y.iloc[0])
    is_treated = data.groupby("unit").a.max() == 1
    expected, result = stats.ttest_ind(change[is_treated], change[~is_treated], equal_var=False), did(data)
    assert result.estimate / result.std_error == pytest.approx(expected.statistic)


@pytest.mark.parametrize("control", ["never-treated", "not-yet-treated"])
def test_linear_learners_give_the_parametric_estimator(design, control):
    result = did(design.data, covariates=design.covariates, control=control, folds=1, **LINEAR)
    estimate, std_error = parametric_did(design.data, design.covariates, control == "never-treated")
    tolerance = 1e-3 if control == "never-treated" else 0.05  # there the cohorts share their fits
    assert result.estimate == pytest.approx(estimate, rel=tolerance)
    assert result.std_error == pytest.approx(std_error, rel=0.05)
    assert result.estimate > design.theta + 3 * result.std_error


def test_the_default_finds_curved_trends(design, default):
    assert_near(default, design.theta, within=0.35)
    path = default.by("event_time")
    assert ((path.band_low < design.by_event_time) & (design.by_event_time < path.band_high)).all()
    assert default.placebo_p_value > 0.05
    assert did(design.data.eval("y = y + time * (cohort == 5)")).placebo_p_value < 0.001
    assert default.project("x0").estimate["x0"] == pytest.approx(0.5, abs=0.25)


def test_an_unbalanced_panel_with_covariates_that_vary(design):
    data = design.data.query("time > 1").sample(frac=0.9, random_state=0)
    data = data.assign(x1=data.x1 + 50 * data.a)  # which the treatment moves, and so must not be read after it
    result = did(data, covariates=design.covariates, control="never-treated")
    assert_near(result, design.theta, within=0.45)
    assert "earlier of its two periods" in " ".join(result.notes)
    assert "treated rows are left out" in " ".join(result.notes)


@pytest.mark.parametrize("scheme", [{}, {"base": "universal"}, {"anticipation": 1}], ids=str)
def test_shared_fits_of_covariates_that_vary_are_those_of_each_comparison_alone(design, scheme):
    """One row less makes the panel unbalanced, so that nothing is shared; it is of a unit that no comparison uses."""
    data = design.data.assign(x1=design.data.x1 + np.random.default_rng(0).normal(0, 0.5, len(design.data)))
    unused = data[:4].assign(unit=-1, a=1)
    settings = {"covariates": design.covariates, "control": "never-treated", "folds": 1} | LINEAR | scheme
    shared, alone = (did(table, **settings).by("event_time") for table in (data, pd.concat([data, unused])))
    pd.testing.assert_frame_equal(shared, alone, atol=1e-3)


def test_cross_sections_with_no_covariates_give_the_interaction_in_a_regression():
    data = make_sant_anna_zhao(1, 400, False, np.random.default_rng(0)).data
    groups = data.groupby(["cohort", "time"]).y
    result = did(data, unit=None, treatment=None, cohort="cohort")
    assert result.estimate == pytest.approx(groups.mean() @ [1, -1, -1, 1])
    assert result.std_error == pytest.approx(np.linalg.norm(groups.sem()), rel=1e-4)


def test_cross_sections_allow_for_a_changing_mix():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": rng.integers(1, 3, 1_600), "cohort": 2 * rng.integers(2, size=1_600)})
    a = data.time >= data.cohort.replace(0, 9)
    x = rng.normal(0.6 * a)
    data = data.assign(x=x, y=a + data.cohort + data.time * np.abs(x) + rng.normal(size=1_600))
    assert_near(did(data, unit=None, treatment=None, cohort="cohort", covariates="x"), 1, within=0.45)


def test_weights_act_as_copies_and_clusters_of_copies_add_nothing(design):
    weights = 1 + design.data.unit % 3
    copies = design.data.loc[design.data.index.repeat(weights)].assign(source=lambda d: d.unit)
    copies["unit"] += 1_000 * copies.groupby(level=0).cumcount()
    assert_same(did(design.data, weights=weights), did(copies, cluster="source"), rel=2e-3)


@pytest.mark.parametrize("covariates", [[], ["x0"]])
def test_few_treated_clusters_give_no_false_precision(design, covariates):
    data = design.data[design.data.cohort.isna() | (design.data.cohort == 3)]
    state = np.where(data.cohort == 3, 0, 2 + data.unit % 20)
    one = did(data, cluster=state, covariates=covariates)
    assert np.isnan(one.std_error) and "one cluster" in " ".join(one.notes)
    two = did(data, cluster=state + (data.cohort == 3) * (data.unit % 2), covariates=covariates)
    assert two.degrees_of_freedom < 2.5


def test_a_cohort_of_one_unit_counts_but_has_no_interval_of_its_own(design):
    data = design.data[
        (design.data.cohort != 3) | (design.data.unit == design.data.unit[design.data.cohort == 3].min())
    ]
    result = did(data, covariates=design.covariates)
    assert result.by("cohort").std_error.isna().tolist() == [True, False, False]
    assert 0 < result.std_error < 0.15


def test_what_cannot_be_compared_is_counted(design):
    data = design.data.dropna(subset="cohort").assign(a=lambda d: d.a.where(d.unit >= 20, 1))
    always = data[data.unit < 20].unit.nunique()
    result = did(data)
    assert f"{always} units are treated by 1" in result.notes[0]
    assert "untreated from 5 on" in result.notes[1]
    assert len(result.notes) == 2
    assert result.by("time").index.tolist() == [3, 4]


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2019-11-30", periods=5, freq="ME"),
        pd.date_range("2019-11-30", periods=5, freq="ME").date,
        pd.period_range("2019Q3", periods=5, freq="Q"),
        ["Q3 2019", "Q4 2019", "Q1 2020", "Q2 2020", "Q3 2020"],
        ["wave 8", "wave 9", "wave 10", "wave 11", "wave 12"],
        ["Nov 2019", "Dec 2019", "Jan 2020", "Feb 2020", "Mar 2020"],
        ["8", "9", "10", "11", "12"],
        pd.CategoricalIndex(list("edcba"), list("edcba"), ordered=True),
    ],
    ids=lambda labels: repr(labels[0]),
)
def test_periods_of_any_type_give_the_same(design, labels):
    expected, labels = did(design.data).by("event_time"), pd.Series(labels, range(1, 6))
    data = design.data.assign(time=design.data.time.map(labels), cohort=design.data.cohort.map(labels))
    for roles in ({}, {"treatment": None, "cohort": "cohort"}):
        result = did(data.sample(frac=1, random_state=0), **roles)
        pd.testing.assert_frame_equal(result.by("event_time"), expected)
        assert result.by("cohort").index.tolist() == labels[2:].tolist()


def test_two_labels_take_their_order_from_the_treatment(design):
    data = design.data.query("time in (2, 3)")
    assert_same(did(data.assign(time=data.time.map({2: "pre", 3: "post"}))), did(data))


def test_gaps_between_years_count_in_event_time(design):
    result = did(design.data.assign(time=design.data.time.map({1: 1990, 2: 1992, 3: 1996, 4: 1998, 5: 2004})))
    assert_same(result, did(design.data))
    assert result.by("event_time").loc[0:].index.tolist() == [0, 2, 6, 8]


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        (lambda d: d.assign(a=d.a.mask(d.unit == 7, (d.time == 2) * 1)), {}, "unit = 7 is treated in 2 and not in 3"),
        (lambda d: pd.concat([d, d.query("unit == 9 and time == 4")]), {}, "unit = 9 has several rows in 4"),
        (lambda d: d.assign(a=d.cohort.notna()), {}, "must be 0 in a unit's periods before"),
        (lambda d: d.assign(a=d.cohort.fillna(0)), {}, "pass it as cohort="),
        (lambda d: d.assign(time=d.time.map(dict(enumerate("xabcde")))), {}, "no clear order"),
        (lambda d: d.assign(time=d.time.map("01/0{}/2020".format)), {}, "no clear order"),
        (lambda d: d.dropna(), {"control": "never-treated"}, "not-yet-treated"),
        (lambda d: d, {"control": "never"}, "never-treated"),
        (lambda d: d, {"cluster": "time"}, "unit = 0 has several values of the cluster"),
        (lambda d: d, {"covariates": ["time"]}, "also listed as a covariate"),
        (lambda d: d, {"unit": None}, "pass cohort= instead"),
        (lambda d: d, {"anticipation": -1}, "whole number"),
        (lambda d: d.assign(x0=d.cohort.isna()), {"covariates": ["x0"], "control": "never-treated"}, "no overlap"),
        (
            lambda d: d.assign(time=d.time - 3, cohort=(d.cohort - 3).fillna(0)),
            {"treatment": None, "cohort": "cohort"},
            "both a period",
        ),
    ],
)
def test_bad_input_is_named(design, change, roles, message):
    with pytest.raises((ValueError, TypeError), match=message):
        did(change(design.data), **roles)


def test_a_benchmark_bounds_the_bias_of_leaving_it_out(design):
    data = design.data.assign(curve=design.data.x0.abs() + 0.6 * np.sin(2 * design.data.x1) > 0.8)
    long, short = (did(data, covariates=names, **LINEAR) for names in (["x0", "curve"], ["x0"]))
    found = long.sensitivity(benchmarks=["curve"]).benchmarks.loc["curve"]
    bounds = short.sensitivity(found.c_y / (1 + found.c_y), found.c_d / (1 + found.c_d), found.rho).bounds
    assert found.change > 2 * long.std_error
    assert short.estimate - bounds[0] == pytest.approx(found.change, rel=0.25)


def test_diagnostics_the_plot_and_pickling(default):
    balance = default.diagnose(3).balance.loc["x0"]
    assert abs(balance.after) < 0.3 * abs(balance.before)
    assert default.representer.sum() == pytest.approx(0, abs=1e-6)
    placebos, effects = default.plot().axes[0].lines[1:]
    np.testing.assert_allclose(np.r_[placebos.get_ydata(), effects.get_ydata()], default.by("event_time").estimate)
    assert effects.get_xdata()[0] == 0
    assert str(pickle.loads(pickle.dumps(default))) == str(default)


def test_threads_and_the_order_of_rows_change_nothing(design, default):
    assert_same(did(design.data[::-1], covariates=design.covariates, n_jobs=2), default, rel=1e-9)
