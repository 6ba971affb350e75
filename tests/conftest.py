import shutil

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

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


@pytest.fixture
def page():
    """Of a real browser, at a phone's width."""
    if not (path := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)):
        pytest.skip("Chromium is not on the PATH.")
    quiet = [f"--disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--no-first-run", *quiet])
        yield browser.new_page(viewport={"width": 360, "height": 740})
        browser.close()
