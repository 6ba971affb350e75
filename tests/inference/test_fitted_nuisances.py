"""A result keeps its g and α, also through pickling."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import rieszlib as rl
from tests.helpers import error_against_constant, estimate, fit, oracle, trial


def test_they_are_the_folds_own_models(binary):
    d, labels = binary.data, np.arange(500) % 2
    result = oracle(binary, regression=LinearRegression(), folds=labels)
    models = [LinearRegression().fit(binary.Z[labels != k], d.y[labels != k]) for k in (0, 1)]
    held_out = np.choose(labels, [model.predict(binary.Z) for model in models])
    np.testing.assert_allclose(result.nuisances(), np.column_stack([held_out, binary.alpha(d)]))

    new = binary.Z[:7].assign(a=1, x0=3.0).set_axis(list("abcdefg"))
    expected = pd.DataFrame({"g": np.mean([m.predict(new) for m in models], axis=0), "alpha": binary.alpha(new)})
    pd.testing.assert_frame_equal(result.nuisances(new), expected)


@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize(
    "learners",
    [{}, {"joint": rl.MomentForest(n_estimators=24)}, {"joint": rl.RieszNet(ensemble=2)}],
    ids=["default", "MomentForest", "RieszNet"],
)
def test_a_pickled_result_predicts_for_new_rows(learners, folds):
    design, new = (rl.datasets.make_binary(800, n_covariates=5, random_state=seed) for seed in (0, 1))
    own = rl.Functional(lambda g, d: g(d.assign(a=1)) - g(d.assign(a=0)))
    result = fit(design, estimand=own, folds=folds, **learners)
    restored = pickle.loads(pickle.dumps(result))
    assert str(restored) == str(result)
    found = restored.nuisances(new.Z)
    pd.testing.assert_frame_equal(found, result.nuisances(new.Z))
    assert error_against_constant(found.g, new.g(new.Z), new.Z.a) < 0.2
    assert error_against_constant(found.alpha, new.alpha(new.Z), new.Z.a) < 0.7


def test_a_result_with_a_lambda_in_a_learner_pickles(binary):
    result = oracle(binary, regression=rl.Fixed(lambda d: d.x0))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).nuisances(binary.Z).g, binary.Z.x0)


def test_absorbed_effects_are_known_for_the_fit_s_own_rows_only():
    data = trial().assign(firm=pd.Categorical(np.arange(400) // 8))
    result = estimate(data, covariates=["x", "firm"], cluster="firm")
    np.testing.assert_allclose((data.y - result.nuisances().g).groupby(data.firm).sum(), 0, atol=1e-6)
    with pytest.raises(ValueError, match="own rows only"):
        result.nuisances(data)
