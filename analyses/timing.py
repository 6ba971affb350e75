"""One timed fit in a process of its own, so that its peak memory is its own: ``python -m analyses.timing``.

Each contender imports only what it needs, and is warmed up on a small table before the clock starts.
"""

import json
import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import rieszlib as rl
from analyses import peer_environment
from analyses.store import ROOT, Row
from rieszlib.datasets import Design

Contender = Callable[[Design, int], float]
WARM_UP_ROWS = 300
INSTALLED_APART = ("EconML", "genriesz", "deep-inference")


def timed(design: str, method: str, seed: int) -> Row:
    """``design`` is "rows × covariates"."""
    python = peer_environment.python() if method.startswith(INSTALLED_APART) else sys.executable
    return in_own_process("analyses.timing", design, method, seed, python=python)


def in_own_process(module: str, *arguments: object, python: object = sys.executable) -> Row:
    """The row that a module prints last. Every numerical library gets one thread."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    # A shell stands between, since a process inherits its parent's peak memory.
    command = ["sh", "-c", '"$@"; exit', "sh", str(python), "-m", module, *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | threads)
    if run.returncode:
        raise ValueError(run.stderr.strip().splitlines()[-1])
    return json.loads(run.stdout.splitlines()[-1])


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def import_seconds(modules: str) -> float:
    code = f"import time; start = time.perf_counter(); import {modules}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def _ours(design: Design, seed: int, **settings: Any) -> float:
    roles: dict[str, Any] = {"outcome": "y", "estimand": design.estimand, "covariates": design.covariates, "n_jobs": 1}
    return rl.dml(design.data, **roles | settings, random_state=seed).estimate


def _with_models(library: str, models: str, design: Design, seed: int, n_jobs: int) -> float:
    from sklearn.linear_model import LinearRegression, LogisticRegression

    from analyses import peers, rivals

    if models == "stacked":
        g, p = rivals.stacks(seed)
    else:
        g, p = (LinearRegression(), LogisticRegression()) if models == "linear models" else peers.learners(models, seed)
    if library == "rieszlib":
        riesz = rl.PropensityRiesz(classifier=p, clip=0.01)
        return _ours(design, seed, regression=rl.ByArm(g), riesz=riesz, folds=peers.folds(seed), n_jobs=n_jobs)
    settings: dict[str, Any] = {"calibration": "isotonic" if models.startswith("tuned") else None, "seed": seed}
    return peers.fit_doubleml(design.data, "y", "a", design.covariates, "ATE", g, p, **settings).coef[0]


def _econml(design: Design, seed: int) -> float:
    from econml.dr import LinearDRLearner

    data = design.data
    return float(LinearDRLearner(random_state=seed).fit(data.y, data.a, W=data[design.covariates]).ate())


def _genriesz(design: Design, seed: int) -> float:
    import genriesz

    basis = genriesz.TreatmentInteractionBasis(base_basis=genriesz.PolynomialBasis(degree=2))
    settings = {"basis": basis, "generator": genriesz.SquaredGenerator().as_generator(), "estimators": ["arw"]}
    fit = genriesz.grr_ate(X=design.Z.to_numpy(), Y=design.data.y.to_numpy(), random_state=seed, **settings)
    return float(fit.estimates["arw"].estimate)


def _structural(design: Design, seed: int) -> float:
    roles: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": design.covariates}
    return rl.structural(design.data, **roles, random_state=seed, n_jobs=1).estimate


def _deep_inference(design: Design, seed: int, folds: int) -> float:
    import torch
    from deep_inference import structural_dml

    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (the package reads the global state)
    y, a, X = (design.data[name].to_numpy(float) for name in ("y", "a", design.covariates))
    return float(structural_dml(y, a, X, family="linear", n_folds=2 if len(y) == WARM_UP_ROWS else folds).mu_hat)


def contender(method: str) -> Contender:
    if method == "default, two threads":
        return lambda design, seed: _ours(design, seed, n_jobs=2)
    library, *details = method.split(", ")
    if library == "deep-inference":
        return lambda design, seed: _deep_inference(design, seed, int(details[0].split()[0]))
    if details:
        return lambda design, seed: _with_models(library, details[0], design, seed, 2 if details[1:] else 1)
    alone: dict[str, Contender] = {
        "default": _ours,
        "structural": _structural,
        "EconML": _econml,
        "genriesz": _genriesz,
    }
    return alone[library]


def main(size: str, method: str, seed_text: str) -> None:
    warnings.simplefilter("ignore")  # the peers' own
    (rows, width), seed, fit = (
        (int(part.replace(",", "")) for part in size.split(" × ")),
        int(seed_text),
        contender(method),
    )
    fit(rl.datasets.make_binary(WARM_UP_ROWS, n_covariates=width), seed)
    design = rl.datasets.make_binary(rows, n_covariates=width, random_state=seed)
    start = time.perf_counter()
    estimate = fit(design, seed)
    seconds = time.perf_counter() - start
    peak = peak_megabytes()
    data = design.data
    oracle = design.g(data.assign(a=1)) - design.g(data.assign(a=0)) + design.alpha(data) * (data.y - design.g(data))
    errors = {"error": estimate - design.theta, "excess": (estimate - oracle.mean()) / oracle.sem()}
    print(json.dumps({"seconds": seconds, "megabytes": peak, **errors}))


if __name__ == "__main__":
    main(*sys.argv[1:])
