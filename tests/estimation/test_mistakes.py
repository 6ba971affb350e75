"""Mistakes that would give a confident wrong number, and harmless things that look like them."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rieszlib as rl
from tests.helpers import assert_near, assert_same, estimate, trial

DATA = trial().assign(age=np.arange(400) % 60)
DOSES = DATA.assign(a=np.random.default_rng(1).normal(size=400))


def effect(g, d):
    return g(d.assign(a=1)) - g(d.assign(a=0))


@pytest.mark.parametrize(
    ("data", "estimand"),
    [
        (DATA, rl.PolicyValue("a", lambda d: np.where(d.age > 30, 1, 0))),
        (DATA, rl.Functional(effect, given=lambda d: d.query("age < 18 or x > 9").reindex(d.index).x.notna())),
        (DATA, rl.StochasticIntervention("a", lambda d: stats.bernoulli(0.2 + d.age / 100))),
        (DOSES, rl.AverageDerivative("a", weight="age")),
        (DOSES, rl.AverageDerivative("a", weight=lambda d: d.to_numpy()[:, 3])),
    ],
)
def test_a_rule_reads_only_covariates(data, estimand):
    with pytest.raises(ValueError, match="reads 'age'"):
        estimate(data, estimand)
    assert estimate(data, estimand, ["x", "age"]).std_error > 0


def test_a_covariate_that_a_rule_reads_can_be_a_benchmark():
    result = estimate(DATA, rl.PolicyValue("a", lambda d: (d.x > 0) * 1), ["x", "age"])
    assert result.sensitivity(benchmarks=["x"]).benchmarks.c_y["x"] > 0.5


def test_a_target_population_may_be_marked_by_any_column():
    data = trial(900).assign(is_target=np.arange(900) >= 600)
    assert_near(
        estimate(data.assign(y=data.y.mask(data.is_target)), rl.Functional(effect, lambda d: d.is_target)), 2, 0.4
    )


ESTIMANDS = [
    (DATA, rl.ATE("a")),
    (DATA, rl.ATT("a")),
    (DATA, rl.PolicyValue("a", lambda d: (d.x > 0) * 1)),
    (DATA.assign(y=DATA.y.mask(DATA.age < 20)), rl.Functional(effect, given=lambda d: d.age < 20)),
    (DATA.assign(z=DATA.a, a=DATA.a * (DATA.age > 15)), rl.LATE("a", "z")),
    (DOSES, rl.LocalShift("a", 0.5, threshold=0)),
    (DOSES, rl.AverageDerivative("a")),
    (DOSES, rl.StochasticIntervention("a", stats.norm(0.2, 0.8))),
]


@pytest.mark.parametrize(("data", "estimand"), ESTIMANDS, ids=[type(each).__name__ for _, each in ESTIMANDS])
def test_the_order_of_the_rows_does_not_matter(data, estimand):
    expected = estimate(data, estimand)

    @settings(max_examples=4)
    @given(st.sampled_from(list(data)), st.booleans())
    def check(column, ascending):
        result = estimate(data.sort_values(column, ascending=ascending), estimand)
        assert result.estimate == pytest.approx(expected.estimate, abs=expected.std_error)
        assert result.std_error == pytest.approx(expected.std_error, rel=0.25)

    check()


@pytest.mark.parametrize("convert", [lambda y: 32 - 1.8 * y, np.exp, lambda y: (2.2 * y).round(1).mask(y.index < 30)])
def test_the_outcome_in_other_units_is_no_covariate(convert):
    with pytest.raises(ValueError, match="'copy' is the outcome"):
        estimate(DATA.assign(copy=convert(DATA.y)), covariates=["x", "copy"])


def test_a_baseline_that_predicts_very_well_is_a_covariate():
    data = DATA.assign(x=100 * DATA.x, y=DATA.y + 99 * DATA.x)
    assert_near(estimate(data), 2, within=0.4)


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_repeated_rows_need_clusters(jitter):
    data = pd.concat([DATA] * 2).reset_index(names="person")
    data["x"] += np.random.default_rng(0).normal(0, jitter, 800)
    with pytest.raises(ValueError, match=r"cluster=.*weights="):
        estimate(data, covariates=["x", "age"])
    assert_near(estimate(data, covariates=["x", "age"], cluster="person"), 2, within=0.4)


def test_rows_that_are_alike_by_chance_are_independent():
    data = DATA.assign(x=DATA.x.round(), y=DATA.y > 1)
    assert estimate(data).degrees_of_freedom == np.inf


def test_a_function_may_write_to_its_table():
    def older(d):
        d.loc[:, "age"] -= 30
        return d.age > 0

    data, expected = DATA.copy(), estimate(DATA, rl.Functional(effect, lambda d: d.age > 30), ["x", "age"])
    assert_same(estimate(data, rl.Functional(effect, older), ["x", "age"]), expected)
    result = estimate(data, covariates=["x", "age"])
    assert result.by(older).equals(result.by(older))
    pd.testing.assert_frame_equal(data, DATA)


def test_a_known_propensity_names_its_level():
    data = DATA.assign(a=np.select([DATA.age < 30, DATA.age < 45], ["low", "high"], "none"))
    known = rl.PropensityRiesz(propensity={"low": 0.5, "high": 0.3})
    assert estimate(data, rl.TSM("a", "none"), riesz=known).representer.max() == pytest.approx(1 / 0.2)
    with pytest.raises(ValueError, match="Say which each chance is for"):
        estimate(data, rl.TSM("a", "none"), riesz=rl.PropensityRiesz(propensity=0.2))


def test_labelled_arms_have_an_order_only_as_zero_and_one(tmp_path):
    def saved(codes):
        labels = {"a": dict(zip(codes, ["Usual care", "Exercise"], strict=True))}
        pyreadstat.write_dta(DATA.assign(a=np.take(codes, DATA.a)), tmp_path / "t.dta", variable_value_labels=labels)
        return rl.read_table(tmp_path / "t.dta")

    assert_near(estimate(saved([0, 1])), 2, within=0.4)
    with pytest.raises(ValueError, match="treated="):
        estimate(saved([2, 1]))
    assert_near(estimate(saved([2, 1]), rl.ATE("a", treated="Exercise")), 2, within=0.4)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda d: d.assign(visits=[[1, {}]] * len(d))])
def test_other_tables(convert):
    ends = [datetime.date(9999, 12, 31) if age > 57 else datetime.date(2000 + age, 5, 1) for age in DATA.age]
    data, covariates = DATA.assign(ends=ends, sex=np.where(DATA.age % 2, "f", "m")), ["x", "ends", "sex"]
    assert_same(estimate(convert(data), covariates=covariates), estimate(data, covariates=covariates))


def test_a_learner_s_functional_must_be_the_call_s():
    treated = rl.Functional(lambda g, d: g(d.assign(a=1)))
    with pytest.raises(ValueError, match="the call needs another"):
        estimate(DATA, treated, riesz=rl.RieszLinear(rl.Functional(lambda g, d: g(d.assign(a=0)))))
    assert estimate(DATA, treated, riesz=rl.RieszLinear(rl.Functional(lambda g, d: g(d.assign(a=1))))).std_error > 0


def test_the_note_on_missing_outcomes_warns_of_censoring():
    assert "survival" in " ".join(estimate(DATA.assign(y=DATA.y.mask(DATA.age < 5))).notes)


def test_too_many_cells_are_refused_before_they_are_encoded():
    data = trial(120_000).assign(town=pd.Categorical(np.arange(120_000) % 1_900))
    tracemalloc.start()
    with pytest.raises(ValueError, match="250,000,000"):
        estimate(data, covariates=["x", "town"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
