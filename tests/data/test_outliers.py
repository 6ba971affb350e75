import numpy as np
import pytest

from rieszlib.data.outliers import Outliers
from tests.helpers import fit

RNG = np.random.default_rng(0)
AGES = RNG.integers(18, 90, 200).astype(float)
NO_OUTCOMES = np.zeros(200, bool), np.empty(0)


def drawn_in(values, *outcomes):
    X = np.column_stack([values, values])
    found = Outliers.of(X, np.array([True, False]), *outcomes or NO_OUTCOMES)(X)
    np.testing.assert_array_equal(found[:, 1], values)
    return found[:, 0]


def test_codes_for_a_gap_are_drawn_in_and_keep_their_order():
    values = np.r_[-999, 999, 999, 9_999, AGES[4:]]
    found = drawn_in(values)
    np.testing.assert_array_equal(found[4:], AGES[4:])
    assert -30 < found[0] < 18 and 90 < found[1] == found[2] < found[3] < 140


@pytest.mark.parametrize(
    "values",
    [RNG.lognormal(size=200), np.r_[np.zeros(195), 1, 20, 50, 300, 9_000], np.r_[np.zeros(199), 1]],
    ids=["a long tail", "mostly zeros", "a rare flag"],
)
def test_ordinary_covariates_stay_as_they_are(values):
    np.testing.assert_array_equal(drawn_in(values), values)


def test_a_giant_stays_where_its_outcome_is_a_giants_too():
    sizes, everyone = np.r_[5_000, AGES[1:]], np.ones(200, bool)
    assert drawn_in(sizes, everyone, 3 * sizes)[0] == 5_000
    assert drawn_in(sizes, everyone, 3 * AGES)[0] < 140


@pytest.fixture(scope="module")
def default_fit(binary):
    return fit(binary)


@pytest.mark.parametrize("slip", [999, -1e30])
def test_one_wild_value_hardly_moves_the_default(binary, default_fit, slip):
    data = binary.data.copy()
    data.loc[11, "x0"] = slip
    result = fit(binary, data)
    assert result.estimate == pytest.approx(default_fit.estimate, abs=0.3 * default_fit.std_error)
    assert result.std_error == pytest.approx(default_fit.std_error, rel=0.1)
