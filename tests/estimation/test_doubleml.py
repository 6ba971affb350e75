"""Given the same folds, learners and clipping, we must give DoubleML's numbers."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from analyses.peers import matched_pair

LEARNERS = {
    "linear": (LinearRegression(), LogisticRegression()),
    "forest": (RandomForestRegressor(10, random_state=1), RandomForestClassifier(10, random_state=1)),
}


@pytest.mark.parametrize("target", ["ATE", "ATT", "TSM"])
@pytest.mark.parametrize("learners", LEARNERS)
def test_estimates_and_standard_errors(binary, target, learners):
    ours, theirs = matched_pair(binary.data, "y", "a", binary.covariates, target, *LEARNERS[learners], clip=0.1)
    assert "clipped to [0.1, 0.9]" in ours.notes[0]
    assert ours.estimate == pytest.approx(theirs.coef[0], rel=1e-8)
    assert ours.std_error == pytest.approx(theirs.se[0], rel=1e-8)


def test_sensitivity(binary):
    ours, theirs = matched_pair(binary.data, "y", "a", binary.covariates, "ATE", *LEARNERS["linear"])
    found, expected = ours.sensitivity(0.04, 0.03), theirs.sensitivity_analysis(0.04, 0.03).sensitivity_params
    np.testing.assert_allclose(found.bounds, np.ravel(list(expected["theta"].values())), rtol=1e-8)
    assert found.robustness_value == pytest.approx(expected["rv"][0], abs=1e-4)
    # DoubleML's score is minus the influence value, so it gives each bound the other's standard error.
    margins = np.abs(np.subtract(found.confidence_bounds, found.bounds)) / stats.norm.ppf(0.95)
    np.testing.assert_allclose(margins, [expected["se"]["upper"][0], expected["se"]["lower"][0]], rtol=1e-8)
