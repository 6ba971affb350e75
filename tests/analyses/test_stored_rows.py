import numpy as np
import pytest

from analyses.__main__ import PROFILES, parameters
from analyses.checking import loaded, spot_check
from analyses.designs import make_lee_schuler
from analyses.verdicts import Comparison, verdict
from rieszlib.datasets import DataUnavailable


@pytest.mark.parametrize("name", PROFILES)
def test_the_code_still_gives_the_stored_rows(name):
    try:
        spot_check(loaded(name, parameters(name, "full")))
    except DataUnavailable as error:
        pytest.skip(str(error))


def test_stale_rows_name_the_command_that_refreshes_them():
    study = loaded("robustness", parameters("robustness", "full"))
    study.used = {key: row | {"std_error": 1.01 * row["std_error"]} for key, row in study.used.items()}
    with pytest.raises(AssertionError, match="make refresh STUDY=robustness"):
        spot_check(study)


@pytest.mark.parametrize(
    ("measure", "published", "ours", "expected"),
    [
        ("RMSE", (0.110, 0.003), (0.118, 0.004), "agrees"),
        ("RMSE", (0.110, 0.003), (0.125, 0.004), "worse"),
        ("bias", (0.10, 0.01), (-0.05, 0.01), "better"),
        ("bias", (0.10, 0.01), (-0.09, 0.01), "differs"),
        ("coverage", (0.88, 0.01), (0.95, 0.01), "better"),
        ("coverage", (0.95, 0.005), (0.99, 0.005), "worse"),
        ("estimate", (8105, 1299), (6500, 1000), "differs"),
    ],
)
def test_verdicts(measure, published, ours, expected):
    assert verdict(measure, published, ours) == expected


def test_a_replication_that_beats_its_paper_differs():
    comparison = Comparison()
    comparison.add("case", "RMSE", (1.0, 0.01), (0.5, 0.01), (0.5, 0.01))
    assert comparison.verdicts == {"paper's settings": ["differs"], "default": ["better"]}


@pytest.mark.parametrize(("target", "theta"), [("ATE", 29.5), ("ATT", 30.786), ("shift", 109), ("local shift", 94.835)])
def test_the_rieszboost_designs_have_the_published_truths(target, theta):
    design = make_lee_schuler(target, 400_000, 0)
    weighted = design.alpha(design.data) * design.data.y
    assert design.theta == pytest.approx(theta, abs=1e-3)
    assert abs(weighted.mean() - theta) < 4 * weighted.std() / np.sqrt(len(weighted))
