"""scikit-learn's own checks, on each learner as a regressor."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import rieszlib as rl

LEARNERS = [
    rl.RieszLinear(),
    rl.RieszKernel(n_landmarks=30),
    rl.AdversarialRiesz(n_landmarks=30),
    rl.RieszBoost(),
    rl.RieszForest(n_estimators=10),
    rl.MomentForest(n_estimators=8),
    rl.RieszMLP(training=rl.Training(max_epochs=3)),
    rl.RieszStack(learners=[rl.RieszLinear(degree=1), rl.RieszKernel(n_landmarks=30)]),
]  # PropensityRiesz fits no regression, and the checks give no treatment


def exceptions(learner):
    reasons = {
        "check_sample_weight_equivalence_on_dense_data": "Weights are sampling weights: copies would split over folds.",
        "check_estimators_empty_data_messages": "A table with no columns gets a constant, as covariates=[] needs.",
        "check_supervised_y_2d": "A y with one column is taken as a vector, with no warning.",
    }
    if isinstance(learner, rl.RieszMLP):
        reasons["check_methods_subset_invariance"] = (
            "In single precision, rounding may vary with the size of the batch."
        )
        reasons["check_methods_sample_order_invariance"] = "And with a row's place in the batch."
    return reasons


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(LEARNERS, expected_failed_checks=exceptions)
def test_it_passes(estimator, check):
    check(estimator)
