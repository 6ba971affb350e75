from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import rieszlib as rl
from tests.helpers import assert_same, fit, oracle, quick


class Spy(RegressorMixin, BaseEstimator):
    """Records the tables that it is fitted on."""

    seen: ClassVar[list] = []

    def __init__(self, value=0.0):
        self.value = value

    def fit(self, X, y):
        self.seen.append(X)
        return self

    def predict(self, X):
        return np.full(len(X), self.value)


@pytest.fixture
def spy():
    Spy.seen.clear()
    return Spy()


def test_every_estimator_against_a_loop_by_hand(binary):
    d, labels, columns = binary.data, np.arange(500) % 4, ["a", *binary.covariates]
    g, g1, g0, p = np.zeros((4, 500))
    for test in (labels == k for k in range(4)):
        model = LinearRegression().fit(d[columns][~test], d.y[~test])
        g[test], g1[test], g0[test] = (model.predict(t[columns][test]) for t in (d, d.assign(a=1), d.assign(a=0)))
        p[test] = LogisticRegression().fit(d[columns[1:]][~test], d.a[~test]).predict_proba(d[columns[1:]][test])[:, 1]
    alpha = d.a / p - (1 - d.a) / (1 - p)
    score, epsilon = g1 - g0 + alpha * (d.y - g), alpha @ (d.y - g) / (alpha @ alpha)
    result = fit(
        binary,
        riesz=rl.PropensityRiesz(classifier=LogisticRegression(), clip=0),
        regression=LinearRegression(),
        folds=labels,
    )
    expected = [
        np.mean(g1 - g0),
        np.mean(alpha * d.y),
        score.mean(),
        np.mean(g1 - g0 + epsilon * (1 / p + 1 / (1 - p))),
    ]
    np.testing.assert_allclose(result.compare().estimate, expected, rtol=1e-9)
    np.testing.assert_allclose(result.influence, score - score.mean(), atol=1e-9)
    assert result.conf_int(0.9) == pytest.approx(stats.norm.interval(0.9, score.mean(), score.std(ddof=0) / 500**0.5))


@pytest.mark.parametrize("method", ["plug-in", "weighted"])
def test_the_simple_estimators_report_no_standard_error(binary, method):
    result = oracle(binary, method=method)
    assert np.isnan([result.std_error, result.p_value, *result.conf_int()]).all()
    assert "no valid standard error" in str(result)
    assert "nan" not in str(result).lower()


def test_tmle_keeps_a_risk_within_bounds(binary):
    data = binary.data.assign(y=(binary.data.x0 > -2) * 1)
    nuisances = {
        "estimand": rl.TSM("a", 1),
        "regression": rl.Fixed(lambda d: 0.9),
        "riesz": rl.Fixed(lambda d: 4.0 * d.a),
    }
    estimates = fit(binary, data, **nuisances).compare().estimate
    assert estimates["one-step"] > 1
    assert estimates["tmle"] == pytest.approx(data.y[data.a == 1].mean())


def test_a_regression_sees_the_treatment_then_the_covariates_unscaled(binary, spy):
    data = binary.data.assign(kind=list("uvwu") * 125)
    oracle(binary, data, covariates=["x1", "kind", "x0"], regression=spy, folds=1)
    assert list(spy.seen[0]) == ["a", "x1", "kind = u", "kind = v", "kind = w", "x0"]
    np.testing.assert_array_equal(spy.seen[0][["a", "x1", "x0"]], data[["a", "x1", "x0"]])


def test_any_column_name_suits_xgboost(binary):
    data = binary.data.assign(band=pd.cut(binary.data.x0, 3))
    assert oracle(binary, data, covariates=["band"], regression=XGBRegressor(n_estimators=3)).std_error > 0


def test_by_arm_takes_our_learners_and_a_constant_arm(binary):
    for folds in (1, 5):
        ours = oracle(binary, regression=rl.ByArm(rl.RieszLinear(degree=1, strength=0)), folds=folds)
        assert_same(ours, oracle(binary, regression=rl.ByArm(LinearRegression()), folds=folds))
    only_treated = binary.data.assign(y=(binary.data.y > 0) * binary.data.a)
    assert 0 < oracle(binary, only_treated, regression=rl.ByArm(LogisticRegression())).estimate < 1


def test_the_slot_decides_what_a_wrapped_learner_fits(binary):
    data = binary.data.assign(y=binary.data.y.where(binary.data.index % 9 > 0))
    plain = rl.RieszLinear(degree=1, strength=0)
    search = GridSearchCV(rl.RieszLinear(rl.ATT("a"), degree=1), {"strength": [0]}, cv=2)
    results = [fit(binary, data, estimand=rl.ATT("a"), riesz=riesz) for riesz in (search, plain)]
    np.testing.assert_allclose(*(result.representer for result in results), rtol=0.02, atol=0.02)
    assert_same(oracle(binary, regression=search), oracle(binary, regression=LinearRegression()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"riesz": LinearRegression()}, "cannot learn a representer"),
        ({"riesz": rl.RieszLinear(rl.ATT("a"))}, "Leave the learner's out"),
        ({"riesz": make_pipeline(StandardScaler(), rl.RieszLinear())}, "features="),
        ({"riesz": rl.RieszBoost}, "parentheses"),
        ({"regression": LogisticRegression()}, "few values"),
        ({"regression": Spy(np.nan)}, r"Spy\(value=nan\) diverged"),
        ({"regression": Spy(1e12)}, "diverged"),
        ({"riesz": rl.Fixed(lambda d: 1e9 * d.a)}, "diverged"),
        ({"regression": KNeighborsRegressor(), "weights": np.arange(500.0)}, "no sample_weight"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": [0, 1]}, "a label for each"),
        ({"folds": ShuffleSplit(3, random_state=0)}, "exactly once"),
        ({"folds": np.arange(500) % 5, "repeats": 2}, "fixed folds"),
        ({"folds": np.arange(500) % 5, "cluster": np.arange(500) // 5}, "both sides"),
        ({"cluster": np.arange(500) % 3}, "3 clusters"),
        ({"folds": 1, "double": True}, "at least 2 folds"),
        ({"estimand": "ATE"}, "must be an estimand"),
    ],
)
def test_misuse_is_named(binary, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(binary, **changes)


def test_a_stack_leaves_out_a_member_that_diverges(binary):
    result = oracle(binary, regression=rl.RieszStack(learners=[Spy(np.nan), LinearRegression()]))
    assert_same(result, oracle(binary, regression=LinearRegression()))
    assert "Left out of the stack: Spy" in result.notes[0]


def test_a_stack_finds_its_best_member(binary):
    useless = {"riesz": rl.Fixed(lambda d: d.x0), "regression": DummyRegressor()}
    truth = {"riesz": rl.Fixed(binary.alpha), "regression": rl.Fixed(binary.g)}
    result = fit(binary, **{slot: rl.RieszStack(learners=[useless[slot], truth[slot]]) for slot in truth})
    assert np.corrcoef(result.influence, oracle(binary).influence)[0, 1] > 0.99


def test_a_splitter_equals_its_labels(binary):
    assert_same(quick(binary, folds=KFold(5)), quick(binary, folds=np.arange(500) // 100))


def test_double_cross_fitting_fits_on_separate_rows(binary, spy):
    fit(binary, riesz=rl.PropensityRiesz(classifier=Spy(0.5)), regression=spy, double=True)
    for for_alpha, for_g in zip(spy.seen[:5], spy.seen[5:], strict=True):
        assert len(for_alpha) == len(for_g) == 200
        assert not set(for_alpha.x0) & set(for_g.x0)


def test_the_same_call_gives_the_same_result_with_any_n_jobs():
    design = rl.datasets.make_dose(4_500, n_covariates=3)
    for regression in (None, RandomForestRegressor(5, min_samples_leaf=20)):
        state = np.random.get_state()[1].copy()  # noqa: NPY002
        one, two = (fit(design, regression=regression, n_jobs=n_jobs) for n_jobs in (1, 2))
        pd.testing.assert_series_equal(one.influence, two.influence, check_exact=True)
        np.testing.assert_array_equal(state, np.random.get_state()[1])  # noqa: NPY002
    assert quick(design, random_state=1).estimate != quick(design).estimate


def test_clusters_stay_whole_in_inner_folds_too(binary, spy):
    data = binary.data.assign(x4=np.arange(500) // 10)
    oracle(binary, data, cluster="x4", regression=GridSearchCV(spy, {"value": [0.0]}, cv=3))
    assert len(spy.seen) == 20
    assert all((X.x4.value_counts() == 10).all() for X in spy.seen)
    assert quick(binary, data, cluster="x4", folds=GroupKFold(4)).std_error > 0


def test_copies_of_rows_in_a_cluster_add_no_information(binary):
    once = oracle(binary)
    thrice = oracle(binary, pd.concat([binary.data] * 3).reset_index(), cluster="index")
    assert thrice.std_error == pytest.approx(once.std_error, rel=0.01)


def test_weights_act_as_copies_in_the_estimate(binary):
    w = 1 + np.arange(500) % 3
    copies, linear = binary.data.loc[binary.data.index.repeat(w)].reset_index(), rl.RieszLinear(degree=1, strength=0)
    for regression in (linear, make_pipeline(LinearRegression())):
        settings = {"estimand": rl.ATT("a"), "riesz": linear, "regression": regression, "folds": 1}
        expected = fit(binary, copies, cluster="index", **settings)
        assert_same(fit(binary, weights=w, cluster=np.arange(500), **settings), expected)


@given(scale=st.floats(1e-3, 1e6))
def test_the_scale_of_weights_and_rows_of_zero_weight_do_not_matter(binary, scale):
    data = binary.data.assign(w=np.arange(500) % 4)
    result = fit(binary, data.assign(w=scale * data.w, a=data.a.where(data.w > 0)), weights="w")
    assert_same(result, fit(binary, data[data.w > 0], weights="w"), rel=1e-5)
    assert len(result.influence) == 500


def test_repeats_average_the_splits_and_add_their_spread(binary):
    noisy = {"regression": KNeighborsRegressor(1)}
    singles = pd.concat([oracle(binary, random_state=seed, **noisy).tidy() for seed in range(40)])
    result = oracle(binary, repeats=40, **noisy)
    assert result.estimate == pytest.approx(singles.estimate.mean(), abs=singles.estimate.std())
    excess = result.std_error**2 - np.mean(singles.std_error**2)
    assert excess == pytest.approx(singles.estimate.var(), rel=0.6)


@pytest.mark.parametrize("learners", [{}, {"riesz": rl.RieszLinear()}, {"joint": rl.MomentForest()}])
def test_the_influence_is_the_score_less_the_estimate_and_gives_the_standard_error(binary, learners):
    treated = binary.data.a.to_numpy()
    result = fit(binary, estimand=rl.ATT("a"), **learners)
    g, alpha = result.nuisances().to_numpy().T
    assert (result.influence - alpha * (binary.data.y - g))[treated == 0].abs().max() < 1e-9
    assert result.influence.mean() == pytest.approx(0, abs=1e-12)
    assert result.std_error == pytest.approx(np.sqrt(np.mean(result.influence**2) / 500))


def test_the_default_effect_is_near_the_difference_of_the_default_means(binary):
    one, zero = (fit(binary, estimand=rl.TSM("a", level)) for level in (1, 0))
    effect = fit(binary)
    assert (one - zero).estimate == pytest.approx(effect.estimate, abs=0.3 * effect.std_error)
    assert (one - zero).std_error == pytest.approx(effect.std_error, rel=0.05)


def test_whole_numbers_may_arrive_as_floats(binary):
    as_ints, as_floats = (
        fit(
            binary,
            riesz=rl.RieszForest(n_estimators=kind(9)),
            regression=rl.RieszBoost(max_depth=kind(2)),
            folds=kind(3),
        )
        for kind in (int, float)
    )
    assert as_floats.estimate == as_ints.estimate
