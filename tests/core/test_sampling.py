"""The folds that a sampling design cuts."""

import numpy as np
import pandas as pd
import pytest

import rieszlib as rl
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.splitting import CrossFitting
from tests.helpers import estimate

N = 200
IS_RARE = np.arange(N) % 20 == 0


def folds_of(sampling, folds=5, repeats=1):
    plan = CrossFitting.of(folds, repeats, False, 0, 1)
    return [split.for_g for split in sampling.splits(plan, IS_RARE * 1, pd.DataFrame(index=range(N)))]


def test_each_fold_has_its_share_of_a_rare_arm_and_each_repeat_its_own_folds():
    first, second = folds_of(Sampling.of(N), repeats=2)
    for folds in (first, second):
        assert (folds.test & IS_RARE).sum(axis=1).tolist() == [2, 2, 2, 2, 2]
        np.testing.assert_array_equal(folds.train, ~folds.test)
    assert np.mean(first.test.argmax(0) == second.test.argmax(0)) < 0.35


def test_a_row_s_value_comes_from_the_fold_that_held_it_out():
    (folds,) = folds_of(Sampling.of(N))
    assert folds.pick(folds.test, np.arange(N)).all()


@pytest.mark.parametrize(
    "learners",
    [
        {"regression": rl.RieszForest(min_samples_leaf=1, n_estimators=20)},
        {"joint": rl.MomentForest(min_samples_leaf=1, n_estimators=20)},
    ],
    ids=["separate", "joint"],
)
def test_a_learner_that_can_memorise_learns_nothing_of_pure_noise(learners):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1_000), "a": rng.integers(2, size=1_000), "y": rng.normal(size=1_000)})
    assert abs(np.corrcoef(estimate(data, **learners).nuisances().g, data.y)[0, 1]) < 0.1
