import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

import rieszlib as rl

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, max_examples=8, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def binary():
    return rl.datasets.make_binary(500, n_covariates=5)


@pytest.fixture(scope="session")
def dose():
    return rl.datasets.make_dose(500, n_covariates=3)
