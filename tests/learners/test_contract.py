"""What every learner promises. Its error is measured against the best constant's, so that a useless one fails."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import rieszlib as rl
from rieszlib.datasets import make_binary, make_dose
from tests.helpers import error_against_constant, quick

LEARNERS = [
    rl.RieszLinear(),
    rl.RieszLinear(penalty="l2"),
    rl.RieszKernel(n_landmarks=100),
    rl.AdversarialRiesz(n_landmarks=100),
    rl.RieszBoost(),
    rl.RieszBoost(start="constant"),
    rl.RieszForest(n_estimators=30),
    rl.MomentForest(n_estimators=32),
    rl.RieszMLP(),
    rl.PropensityRiesz(),
    rl.RieszStack(),
]
ATE = rl.Functional(lambda g, d: g(d.assign(a=1)) - g(d.assign(a=0)))
pytestmark = pytest.mark.parametrize("learner", LEARNERS, ids=repr)


def make(learner, estimand=ATE, **changes):
    return clone(learner).set_params(estimand=estimand, **changes)


def test_clone_pickle_and_arrays(learner, binary):
    Z, model = binary.Z, make(learner)
    with pytest.raises(NotFittedError):
        model.predict(Z)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    alpha = model.fit(Z).predict(Z)
    np.testing.assert_array_equal(state, np.random.get_state()[1])  # noqa: NPY002
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Z), alpha)
    np.testing.assert_array_equal(make(learner, rl.ATE(0)).fit(Z.to_numpy()).predict(Z.to_numpy()), alpha)
    np.testing.assert_allclose(model.predict(Z.iloc[[7], ::-1]), alpha[[7]], rtol=1e-4)
    with pytest.raises(ValueError, match="'x1' is not a column"):
        model.predict(Z.drop(columns="x1"))


def test_score_is_minus_the_squared_riesz_loss(learner, binary):
    Z, model = binary.Z[:100], make(learner).fit(binary.Z[100:])
    loss = model.predict(Z) ** 2 - 2 * (model.predict(Z.assign(a=1)) - model.predict(Z.assign(a=0)))
    assert model.score(Z) == pytest.approx(-loss.mean(), rel=1e-5)
    assert model.diagnose(Z).riesz_loss == pytest.approx(loss.mean(), rel=1e-5)


def test_pipeline_search_and_cross_val_predict(learner):
    design = make_binary(1_500, n_covariates=5)
    Z = design.Z
    scale = make_column_transformer(
        (StandardScaler(), ["x0"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale.set_output(transform="pandas"), make(learner))
    search = GridSearchCV(pipeline, {f"{pipeline.steps[-1][0]}__random_state": [1]}, cv=2, error_score="raise")
    for alpha in (search.fit(Z).predict(Z), cross_val_predict(make(learner), Z, cv=2)):
        assert error_against_constant(alpha, design.alpha(Z), Z.a) < 0.75


def test_sample_weights_change_the_population(learner):
    """Tripling the weight of the treated triples their odds, which a randomised treatment shows plainly."""
    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"a": np.arange(1_000) % 2, "x": rng.normal(size=1_000)})
    w = np.where(Z.a == 1, 3.0, 1.0) * (Z.index >= 50)
    alpha = make(learner).fit(Z, sample_weight=w).predict(Z)
    assert np.median(alpha[Z.a == 1]) == pytest.approx(4 / 3, rel=0.12)
    assert np.median(alpha[Z.a == 0]) == pytest.approx(-4, rel=0.12)
    np.testing.assert_allclose(make(learner).fit(Z[50:], sample_weight=1_024 * w[50:]).predict(Z), alpha, rtol=1e-6)


def test_features_reach_the_evaluation_points(learner):
    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"x": rng.normal(size=1_000), "kind": rng.choice(["u", "v"], 1_000)})
    p = np.where(Z.kind == "u", 0.25, 0.75)
    Z["a"] = (rng.random(1_000) < p) * 1
    features = FunctionTransformer(lambda d: d.assign(both=d.a * (d.kind == "u")))
    alpha = make(learner, features=features).fit(Z).predict(Z)
    assert error_against_constant(alpha, Z.a / p - (1 - Z.a) / (1 - p), Z.a) < 0.4


@pytest.mark.parametrize(("design", "target"), [(make_binary, "att"), (make_dose, "shift")])
def test_the_error_falls_with_n(learner, design, target):
    test = design(3_000, target, 5, random_state=9)
    if isinstance(learner, rl.PropensityRiesz) and design is make_dose:
        with pytest.raises(ValueError, match="PropensityRiesz"):
            make(learner, test.estimand).fit(test.Z)
        return
    truth = test.alpha(test.Z)
    fits = [make(learner, test.estimand).fit(design(n, target, 5).Z) for n in (250, 5_000)]
    small, large = (error_against_constant(fit.predict(test.Z), truth, test.Z.a) for fit in fits)
    assert large < 0.7 * small
    assert large < 0.5


def test_it_fits_the_regression_too(learner, binary):
    if isinstance(learner, rl.PropensityRiesz):
        with pytest.raises(ValueError, match="cannot fit a regression"):
            quick(binary, regression=learner)
        return
    test = make_binary(1_000, n_covariates=5, random_state=9)
    g = clone(learner).fit(binary.Z, binary.data.y).predict(test.Z)
    assert error_against_constant(g, test.g(test.Z), test.Z.a) < 0.3
    # The slot decides, whatever estimand the learner holds.
    result = quick(binary, riesz=learner, regression=make(learner))
    assert error_against_constant(result.nuisances().g, binary.g(binary.Z), binary.Z.a) < 0.35
    assert abs(result.estimate - binary.theta) < 3.5 * result.std_error < 0.6


def test_awkward_small_tables(learner):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"a": np.arange(40) % 2, "one": 1.0, "kind": rng.choice(list("uvw"), 40), "y": rng.normal(size=40)}
    )
    regression = None if isinstance(learner, rl.PropensityRiesz) else learner
    for covariates in ([], ["one"], ["one", "kind"]):
        result = rl.dml(
            data, outcome="y", estimand=rl.ATE("a"), covariates=covariates, riesz=learner, regression=regression
        )
        assert abs(result.estimate) < 3 * result.std_error < 2
