"""Tables as people have them give the clean table's answer, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rieszlib as rl
from tests.helpers import assert_same, fit, quick


@pytest.fixture(scope="module")
def clean(binary):
    return fit(binary)


@pytest.mark.parametrize(
    "recode",
    [
        lambda a: a == 1,
        lambda a: a + 1,
        lambda a: 2.0 * a - 1,
        lambda a: a.astype("Int8"),
        lambda a: (a == 1).astype("bool[pyarrow]"),
        lambda a: a.astype("category"),
        lambda a: pd.Categorical.from_codes(a, ["placebo", "drug"], ordered=True),
    ],
)
def test_any_coding_of_the_treatment(binary, clean, recode):
    assert_same(fit(binary, binary.data.assign(a=recode(binary.data.a))), clean)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_a_text_treatment_needs_its_treated_level(binary, clean, dtype):
    data = binary.data.assign(a=binary.data.a.map({1: "drug", 0: "placebo"}).astype(dtype))
    result = fit(binary, data, estimand=rl.ATE("a", treated="drug"))
    assert_same(result, clean)
    assert "g(a='drug', X) − g(a='placebo', X)" in str(result)
    with pytest.raises(ValueError, match="'drug', 'placebo'"):
        fit(binary, data)


@pytest.mark.parametrize("dtype", ["Float64", "float64[pyarrow]", object])
def test_any_storage_of_numbers(binary, clean, dtype):
    assert_same(fit(binary, binary.data.astype({"x0": dtype, "y": dtype})), clean)


def test_text_categories_booleans_and_dates(binary):
    d = binary.data
    days, group = (d.x0 * 300).round(), (d.x1 > 0) * 1 + (d.x2 > 0)
    plain = d.assign(x0=days, x3=(d.x3 > 0) * 1.0, x1=group.astype("category"))
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    expected = fit(binary, plain)
    for x0, x1 in [
        (dates, group.map({0: "a", 1: "b", 2: "c"})),
        (dates.dt.date, group.astype(str)),
        (dates.dt.tz_localize("UTC").astype("timestamp[s, UTC][pyarrow]"), group.astype(str).astype("string[pyarrow]")),
        (days.astype("float32"), group.astype(str).astype("category")),
    ]:
        assert_same(fit(binary, d.assign(x0=x0, x1=x1, x3=d.x3 > 0)), expected, rel=1e-4)
    assert quick(binary, plain.assign(x1=group)).estimate != pytest.approx(quick(binary, plain).estimate, rel=1e-6)


def test_a_rare_level_a_constant_and_a_duplicate_change_little(binary, clean):
    data = binary.data.assign(rare=["b"] * 498 + ["a", "c"], one=1.0, word="w", again=binary.data.x0)
    result = fit(binary, data, covariates=[*binary.covariates, "rare", "one", "word", "again"])
    assert abs(result.estimate - clean.estimate) < 0.5 * clean.std_error


@pytest.mark.parametrize(
    ("spoil", "shown"),
    [
        (lambda x: x.round(1).astype(str).str.replace(".", ","), ","),
        (lambda x: (x > 0).map({True: "1,5", False: "2"}), "1,5"),
        (lambda x: (70 + 10 * x).round().astype(str) + " kg", " kg"),
        (lambda x: x.round(2).astype(str).where(x < 1.5, "."), "'.'"),
        (lambda x: (x > 0).astype(int).astype(str).where(x < 1.5, "."), "'.'"),
        (lambda x: x.round(1).astype(object).where(x < 2, "n/a"), "n/a"),
    ],
)
def test_numbers_saved_as_text_are_refused(binary, spoil, shown):
    with pytest.raises(ValueError, match=r"'x1' is text that is nearly all numbers") as error:
        quick(binary, binary.data.assign(x1=spoil(binary.data.x1)))
    assert shown in str(error.value)


def test_an_identifier_is_refused(binary):
    with pytest.raises(ValueError, match=r"'x1'.*identifier"):
        quick(binary, binary.data.assign(x1=[f"id-{i % 480}" for i in range(500)]))


@pytest.mark.parametrize("design", ["binary", "dose"])
@given(scale=st.sampled_from([1e-6, 100.0, 1e6]), shift=st.sampled_from([0.0, 1e6]))
def test_units_of_measure_do_not_matter(request, design, scale, shift):
    design = request.getfixturevalue(design)
    data = design.data.assign(y=(design.data.y + shift) * scale, x0=design.data.x0 / scale, x1=design.data.x1 + shift)
    assert_same(fit(design, data), fit(design), scale, rel=1e-4)


def test_the_units_of_a_dose_do_not_matter(dose):
    in_grams = dose.data.assign(a=1_000 * dose.data.a + 5_000)
    assert_same(fit(dose, in_grams, estimand=rl.AdditiveShift("a", 500)), fit(dose), rel=1e-4)
    slope = rl.AverageDerivative("a")
    assert_same(fit(dose, in_grams, estimand=slope), fit(dose, estimand=slope), 1e-3, rel=1e-4)


@given(labels=st.lists(st.one_of(st.integers(0, 3), st.text("ab", max_size=2)), min_size=1, max_size=5))
def test_any_index_lines_up_and_the_table_is_untouched(binary, labels):
    data = binary.data.set_axis(pd.Index(np.resize(np.array(labels, object), 500)))
    before = data.copy()
    estimand = rl.Functional(lambda g, d: (1 + d.x0**2) * (g(d.assign(a=1)) - g(d.assign(a=0))))
    result, expected = (
        quick(binary, table, estimand=estimand, riesz=rl.PropensityRiesz(classifier=rl.RieszLinear(degree=1)))
        for table in (data, binary.data)
    )
    pd.testing.assert_frame_equal(data, before)
    pd.testing.assert_series_equal(result.influence, expected.influence.set_axis(data.index))
    pd.testing.assert_series_equal(result.representer, expected.representer.set_axis(data.index))


def test_sorted_rows_do_no_harm(binary, clean):
    result = fit(binary, binary.data.sort_values(["a", "x0"]))
    assert abs(result.estimate - clean.estimate) < clean.std_error


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariates": ["x0", "y"]}, "outcome 'y' is also"),
        ({"covariates": ["x0", "a"]}, "treatment 'a' is also"),
        ({"covariates": ["X0"]}, "Did you mean 'x0'"),
        ({"outcome": "Y"}, "Did you mean 'y'"),
        ({"outcome": "a"}, "both the outcome"),
        ({"estimand": rl.ATE("treat")}, "'treat' is not a column"),
        ({"cluster": "site"}, "'site' is not a column"),
        ({"method": "onestep"}, "Did you mean 'one-step'"),
    ],
)
def test_a_wrong_name_is_pointed_out(binary, changes, message):
    with pytest.raises(ValueError, match=message):
        quick(binary, **changes)


@pytest.mark.parametrize(
    ("name", "value", "word"),
    [
        ("a", np.nan, "missing"),
        ("site", np.nan, "missing"),
        ("w", np.nan, "missing"),
        ("w", -1, "negative"),
        *((name, np.inf, "infinite") for name in ("a", "y", "x2", "w")),
    ],
)
def test_bad_values_are_counted(binary, name, value, word):
    data = binary.data.assign(site=np.arange(500) // 5, w=1).astype(float)
    data.loc[:2, name] = value
    with pytest.raises(ValueError, match=rf"'{name}' is .*{word}.* in 3 rows"):
        quick(binary, data, cluster="site", weights="w")


def test_missing_covariates_are_kept_and_counted(binary, clean):
    d = binary.data
    data = d.assign(x4=d.x4.where(d.index >= 30), kind=pd.Series(["u", "v", None, "v"] * 125))
    result = fit(binary, data, covariates=[*binary.covariates, "kind"])
    assert "148 rows have missing covariates" in result.notes[0]
    assert abs(result.estimate - clean.estimate) < clean.std_error


def test_missing_outcomes_keep_everyone_as_the_target():
    design = rl.datasets.make_binary(6_000, n_covariates=5)
    seen = np.random.default_rng(0).random(6_000) < np.where(design.data.x0 > 0, 0.35, 0.95)
    data = design.data.assign(y=design.data.y.where(seen))
    assert fit(design, data[seen]).estimate < 0.92
    for riesz in (None, rl.RieszBoost(), rl.RieszKernel()):
        # With a useless regression, only the weights can make up for the gaps.
        result = fit(design, data, riesz=riesz, regression=rl.Fixed(lambda d: design.g(d.assign(a=0))))
        assert abs(result.estimate - design.theta) < 2.5 * result.std_error < 0.15
    assert f"{(~seen).sum():,} rows have no outcome" in result.notes[0]
    assert not result.representer[~seen].any()


def test_one_covariate_or_none(binary):
    assert_same(quick(binary, covariates="x0"), quick(binary, covariates=["x0"]))
    means = binary.data.groupby("a").y.agg(["mean", "sem"])
    result = fit(binary, covariates=[])
    assert result.estimate == pytest.approx(means["mean"].diff()[1], abs=0.01)
    assert result.std_error == pytest.approx(np.hypot(*means["sem"]), rel=0.02)


def test_limits_are_refused_before_any_fitting(dose):
    from scipy.stats import norm

    with pytest.raises(ValueError, match="past the limit"):
        fit(dose, estimand=rl.StochasticIntervention("a", norm(), nodes=10**7))
    many = pd.concat([dose.data] * 20).assign(x1=pd.Categorical(np.arange(10_000) % 2_500))
    with pytest.raises(ValueError, match="2,500 levels; the limit is 2,000"):
        fit(dose, many)
