"""One timed difference in differences, in a process of its own: ``python -m analyses.panel_timing``."""

import json
import sys
import time

import pandas as pd

import rieszlib as rl
from analyses import peers
from analyses.panels import ROLES, doubleml_did
from analyses.timing import peak_megabytes

WARM_UP_UNITS = 200


def mpdta() -> pd.DataFrame:
    names = {"lemp": "y", "year": "time", "countyreal": "unit", "first.treat": "cohort"}
    return rl.datasets.load_mpdta().rename(columns=names)


def minimum_wage() -> tuple[pd.DataFrame, list[str]]:
    """With the usual covariates: the region, and three logarithms in 2001."""
    data = rl.datasets.load_minimum_wage()
    first = data.groupby("county")[["lemp", "lpop", "lavg_pay"]].transform("first").add_suffix("_2001")
    return data.join(first).rename(columns={"lemp": "y", "year": "time", "county": "unit"}), ["region", *first]


def panel(name: str, seed: int) -> tuple[pd.DataFrame, list[str], float]:
    """With its covariates, and its true effect if it has one."""
    if name == "mpdta":
        return mpdta(), ["lpop"], float("nan")
    if name.startswith("minimum wage"):
        data, covariates = minimum_wage()
        return data, ["lpop", "lavg_pay"] if "vary" in name else covariates, float("nan")
    design = rl.datasets.make_staggered(50_000, 10, 10, random_state=seed)
    return design.data, design.covariates, design.theta


def estimate(method: str, data: pd.DataFrame, covariates: list[str], seed: int) -> tuple[float, float]:
    """With its standard error."""
    if method != "default":
        regressor, classifier = peers.learners("LightGBM", seed)
        return doubleml_did(data, covariates, regressor, classifier, seed)
    fit = rl.did(data, **ROLES, covariates=covariates, random_state=seed, n_jobs=1)
    return fit.estimate, fit.std_error


def main(name: str, method: str, seed: str) -> None:
    small = rl.datasets.make_staggered(WARM_UP_UNITS, 3)
    estimate(method, small.data, small.covariates, 0)
    data, covariates, theta = panel(name, int(seed))
    start = time.perf_counter()
    value, std_error = estimate(method, data, covariates, int(seed))
    seconds = time.perf_counter() - start
    figures = {"estimate": value, "std_error": std_error, "error": value - theta}
    print(json.dumps({"seconds": seconds, "megabytes": peak_megabytes(), **figures}))


if __name__ == "__main__":
    main(*sys.argv[1:])
