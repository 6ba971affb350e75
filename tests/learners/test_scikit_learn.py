"""Users' scikit-learn models: what reaches each of their parts, and what a call leaves behind."""

from typing import ClassVar

import numpy as np
import pytest
import sklearn
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits
from xgboost import XGBRegressor

import rieszlib as rl
from tests.helpers import assert_same, error_against_constant, oracle, quick

SITE = np.arange(500) // 10


class Witness(RegressorMixin, BaseEstimator):
    """Records each fit. The last column of X is the row's site."""

    fits: ClassVar[list] = []

    def __init__(self, value=0.0, n_jobs=None):
        self.value = value
        self.n_jobs = n_jobs

    def fit(self, X, y, sample_weight=None):
        self.sites_ = np.asarray(X)[:, -1]
        threads = max(pool["num_threads"] for pool in threadpool_info())
        self.fits.append((self.sites_, sample_weight, max(threads, self.n_jobs), sklearn.get_config()))
        return self

    def predict(self, X):
        return np.asarray(X)[:, -1] + self.value


@pytest.fixture
def fits():
    Witness.fits.clear()
    return Witness.fits


def search(model, /, **grid):
    return GridSearchCV(model, grid or {"value": [0.0]}, cv=2)


def stack(model, **settings):
    return ensemble.StackingRegressor([("inner", model), ("ridge", Ridge())], cv=2, **settings)


NESTS = {
    "a search in a stack": lambda: stack(search(Witness())),
    "a stack in a search": lambda: search(stack(Witness()), inner__value=[0.0]),
    "a stack in a stack": lambda: stack(stack(Witness())),
    "a stack after a transformer": lambda: make_pipeline(FunctionTransformer(np.asarray), stack(Witness())),
    "a search in a vote": lambda: ensemble.VotingRegressor([("inner", search(Witness())), ("lasso", LassoCV(cv=2))]),
    "a search for the model": lambda: search(Pipeline([("model", Ridge())]), model=[Witness()]),
    "a search that selects columns": lambda: make_pipeline(
        SelectFromModel(search(Witness()), importance_getter=lambda _: np.ones(6), threshold=0), Ridge()
    ),
    "a transformed outcome": lambda: TransformedTargetRegressor(search(Witness()), transformer=StandardScaler()),
    "a stack's final model": lambda: ensemble.StackingRegressor(
        [("ridge", Ridge())], search(Witness()), cv=2, passthrough=True
    ),
}


@pytest.mark.parametrize("nest", NESTS)
def test_weights_and_clusters_reach_every_depth(binary, fits, nest):
    data = binary.data.assign(x4=SITE + 0.5, w=1.5 + SITE)
    oracle(binary, data, regression=NESTS[nest](), cluster=SITE, weights="w", folds=2)
    assert fits
    for sites, weights, *_ in fits:
        assert set(np.unique(sites, return_counts=True)[1]) == {10}
        np.testing.assert_allclose(weights, (1 + sites) / data.w.mean())


class Constant(RegressorMixin, BaseEstimator):
    def __init__(self, value=0.0):
        self.value = value

    def fit(self, X, y, sample_weight=None):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return np.full(len(X), self.value)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
@pytest.mark.parametrize("in_vote", [False, True])
def test_a_search_is_scored_with_the_weights(binary, scoring, in_vote):
    is_high = np.arange(500) % 4 == 0
    data = binary.data.assign(y=10.0 * is_high + binary.data.y / 10, w=1 + 50 * is_high)
    model, name = (ensemble.VotingRegressor([("c", Constant())]), "c__value") if in_vote else (Constant(), "value")
    tuned = GridSearchCV(model, {name: [0.0, 10.0]}, scoring=scoring)
    assert_same(*(oracle(binary, data, regression=each, weights="w") for each in (tuned, Constant(10.0))))


@pytest.mark.parametrize(
    "model",
    [
        ensemble.AdaBoostRegressor(n_estimators=5),
        make_pipeline(StandardScaler(), ensemble.AdaBoostRegressor(KNeighborsRegressor(), n_estimators=3)),
        ensemble.BaggingRegressor(KNeighborsRegressor(), 3),
        ensemble.HistGradientBoostingRegressor(max_iter=10),
        stack(XGBRegressor(n_estimators=5)),
        search(LGBMRegressor(n_estimators=10, verbose=-1), num_leaves=[4]),
        make_pipeline(StandardScaler(), rl.RieszLinear(degree=1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_take_weights_and_clusters(binary, model):
    result = oracle(binary, regression=model, cluster=SITE, weights=1 + np.arange(500) % 3, folds=2)
    assert abs(result.estimate - binary.theta) < 3 * result.std_error < 1


def test_a_stack_of_classifiers_takes_weights_and_clusters(binary):
    tuned = LogisticRegressionCV(alphas=2, cv=2, scoring="neg_log_loss")
    classifier = ensemble.StackingClassifier([("tuned", tuned), ("plain", LogisticRegression())], cv=2)
    riesz = rl.PropensityRiesz(classifier=classifier)
    result = oracle(binary, riesz=riesz, cluster=SITE, weights=1 + np.arange(500) % 3, folds=2)
    assert error_against_constant(result.representer, binary.alpha(binary.data), binary.data.a) < 0.9


def test_a_part_that_cannot_take_weights_is_named(binary):
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        oracle(binary, regression=make_pipeline(StandardScaler(), KNeighborsRegressor()), weights=1 + SITE)


def test_splitters_with_no_seed_give_the_same_answer_twice(binary):
    settings = {"folds": KFold(3, shuffle=True), "regression": LassoCV(cv=KFold(3, shuffle=True))}
    assert quick(binary, **settings).estimate == quick(binary, **settings).estimate
    assert settings["folds"].random_state is None


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_thread_has_one_core_and_the_user_s_settings(binary, fits, n_jobs):
    with sklearn.config_context(working_memory=7), threadpool_limits(2):
        oracle(binary, regression=Witness(n_jobs=-1), n_jobs=n_jobs)
    assert {(threads, config["working_memory"]) for *_, threads, config in fits} == {(1, 7)}


@pytest.mark.parametrize("setting", [{"transform_output": "pandas"}, {"enable_metadata_routing": True}])
def test_settings_of_scikit_learn_change_no_answer(binary, setting):
    settings = {"regression": make_pipeline(StandardScaler(), LinearRegression()), "weights": 1 + SITE, "n_jobs": 2}
    with sklearn.config_context(**setting):
        result = quick(binary, **settings)
    assert_same(result, quick(binary, **settings))
