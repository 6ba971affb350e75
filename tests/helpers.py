import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import rieszlib as rl

RSCRIPTS = list(filter(None, [os.environ.get("RSCRIPT"), shutil.which("Rscript")]))


def fit(design, data=None, **changes):
    """The default call on a design, with anything changed."""
    arguments = {"outcome": "y", "estimand": design.estimand, "covariates": design.covariates, "n_jobs": 1}
    return rl.dml(design.data if data is None else data, **arguments | changes)


def quick(design, data=None, **changes):
    linear = {"riesz": rl.RieszLinear(degree=1), "regression": rl.RieszLinear(degree=1)}
    return fit(design, data, **linear | changes)


def oracle(design, data=None, **changes):
    return fit(design, data, **{"riesz": rl.Fixed(design.alpha), "regression": rl.Fixed(design.g)} | changes)


def assert_same(result, expected, scale=1.0, rel=1e-6):
    assert result.estimate == pytest.approx(scale * expected.estimate, rel=rel)
    assert result.std_error == pytest.approx(abs(scale) * expected.std_error, rel=rel)


def error_against_constant(values, truth, treatment):
    """The mean squared error, over that of the best constant: one for each arm, or one for all doses."""
    truth, treatment = pd.Series(np.asarray(truth, float)), pd.Series(np.asarray(treatment))
    constant = truth.groupby(treatment).transform("mean") if treatment.nunique() < 10 else truth.mean()
    return np.mean((np.asarray(values) - truth) ** 2) / np.mean((constant - truth) ** 2)


def trial(n=400, share=0.5, seed=0):
    """A randomised trial whose effect is 2."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "a": rng.binomial(1, share, n)})
    return data.assign(y=2 * data.a + data.x + rng.normal(size=n))


def estimate(data, estimand=None, covariates=("x",), **settings):
    """The default call on a table with the outcome y and the treatment a."""
    return rl.dml(data, outcome="y", estimand=estimand or rl.ATE("a"), covariates=covariates, n_jobs=1, **settings)


def assert_near(result, truth, within):
    """The truth is within three standard errors, which are no more than ``within``."""
    assert abs(result.estimate - truth) < 3 * result.std_error < within


def run_r(script, needs):
    """What an R script prints, run from the repository's root."""
    able = [r for r in RSCRIPTS if not subprocess.run([r, "-e", f"library({needs})"], capture_output=True).returncode]
    if not able:
        pytest.skip(f"R with {needs} is not here. Put Rscript on the PATH, or name it in RSCRIPT.")
    environment, root = os.environ | {"RETICULATE_PYTHON": sys.executable}, Path(__file__).parents[1]
    run = subprocess.run(
        [able[0], "-"], input=script, capture_output=True, text=True, cwd=root, env=environment, timeout=300
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


def code_in(report):
    return BeautifulSoup(report.read_text(encoding="utf-8"), "html.parser").code.text


def words_in(report):
    """Without its code."""
    page = BeautifulSoup(report.read_text(encoding="utf-8"), "html.parser")
    page.code.extract()
    return " ".join(page.body.text.split())
