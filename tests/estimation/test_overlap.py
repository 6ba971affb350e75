import numpy as np
import pytest
from scipy.special import expit

import rieszlib as rl
from tests.helpers import fit, quick


def test_too_few_treated_rows_or_clusters(binary):
    with pytest.raises(ValueError, match="Only 3 of 500 rows have a = 1"):
        fit(binary, binary.data.assign(a=(np.arange(500) < 3) * 1))
    with pytest.raises(ValueError, match="Only 2 of 20 clusters have a = 1"):
        fit(binary, binary.data.assign(a=(np.arange(500) < 50) * 1), cluster=np.arange(500) // 25)


@pytest.mark.parametrize("estimand", [rl.ATE("a"), rl.ATT("a"), rl.TSM("a", 1)], ids=repr)
@pytest.mark.parametrize(
    "rule",
    [
        lambda d: d.x0 > 0.3,
        lambda d: d.x0.abs() > 0.7,
        lambda d: d.x0 + d.x1 - d.x2 > 0,
        lambda d: d.x0 * d.x1 > 0,
        lambda d: d.kind.isin([1, 4, 6]),
        lambda d: d.code.isin([1, 4, 6]),
    ],
)
def test_covariates_that_determine_the_treatment(binary, rule, estimand):
    data = binary.data.assign(code=np.arange(500) % 8, kind=(np.arange(500) // 8 % 8)).astype({"kind": "category"})
    with pytest.raises(ValueError, match="no overlap"):
        fit(binary, data.assign(a=rule(data) * 1), estimand=estimand, covariates=[*binary.covariates, "kind", "code"])


def test_covariates_that_determine_the_dose(dose):
    for estimand in (dose.estimand, rl.AverageDerivative("a")):
        for a in (dose.data.x0 - 2 * dose.data.x1, dose.data.x0**2 + dose.data.x1):
            with pytest.raises(ValueError, match="no overlap"):
                fit(dose, dose.data.assign(a=a), estimand=estimand)


@pytest.mark.parametrize("built", ["a * x0", "a * (x0 > 0)", "(a + 1) * x1", "a ** 2"])
@pytest.mark.parametrize("design", ["binary", "dose"])
def test_a_covariate_built_from_the_treatment(request, design, built):
    design = request.getfixturevalue(design)
    data = design.data.assign(high=design.data.x0 > 0).eval(f"built = {built}", engine="python")
    with pytest.raises(ValueError, match=r"'built'.*features="):
        quick(design, data, covariates=[*design.covariates, "high", "built"])


def test_thin_overlap_gives_a_wide_interval_and_a_note():
    design = rl.datasets.make_binary(2_000, n_covariates=5)
    data = design.data.assign(a=(np.random.default_rng(0).random(2_000) < expit(3.5 * design.data.x0)) * 1)
    result = fit(design, data.assign(y=design.data.y - design.g(design.data) + design.g(data)))
    assert "effective sample size" in (notes := " ".join(result.notes))
    assert "ATT" in notes
    assert "bound the weight" in notes
    assert result.std_error > 1.25 * fit(design).std_error


def test_controls_far_from_the_treated_do_not_harm_the_att(binary):
    far = (binary.data.a == 0) & (binary.data.index < 350)
    data = binary.data.assign(x4=binary.data.x4 + 50 * far)
    assert fit(binary, data, estimand=rl.ATT("a")).std_error < 0.4


def test_an_amount_that_is_constant_in_an_arm_gives_no_interval(binary):
    with pytest.raises(ValueError, match="'y' is 0 in all"):
        fit(binary, binary.data.eval("y = y * (1 - a)"), estimand=rl.TSM("a", 1))


def test_a_slope_in_a_dose_that_heaps_on_round_numbers():
    design = rl.datasets.make_dose(2_000, "derivative", 3)
    heaped = design.data.assign(a=design.data.a.where(design.data.index % 10 == 0, (2 * design.data.a).round() / 2))
    result = fit(design, heaped.assign(y=design.data.y - design.g(design.data) + design.g(heaped)))
    assert abs(result.estimate - 1) < 3 * result.std_error < 0.15
