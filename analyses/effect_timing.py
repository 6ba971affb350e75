"""One model of individual effects, ours or a peer's, in a process of its own: ``python -m analyses.effect_timing``."""

import json
import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd

from analyses import effects, peer_environment
from analyses.effects import Varied
from analyses.r_peers import in_r, rscript
from analyses.store import Row
from analyses.timing import in_own_process

WARM_UP_ROWS = 150
IHDP_TUNING_SETS = 200
GRF = """x <- setdiff(names(d), c("a", "y")); old <- !is.na(d$y)
forest <- causal_forest(as.matrix(d[old, x]), d$y[old], d$a[old], num.threads = 1)
predict(forest, as.matrix(d[!old, x]), num.threads = 1)$predictions"""


def case(scenario: str, n: int, replicate: int, seed: int) -> Varied:
    rng = np.random.default_rng(seed)
    return (
        effects.ihdp(IHDP_TUNING_SETS + 1 + replicate, rng) if scenario == "IHDP" else effects.CASES[scenario](n, rng)
    )


def timed(scenario: str, method: str, n: int, replicate: int, seed: int) -> Row:
    case(scenario, n, replicate, seed)  # so that absent data are reported as such
    if method == "grf":
        rscript("grf")
    python = peer_environment.python() if method.startswith("EconML") else sys.executable
    return in_own_process("analyses.effect_timing", scenario, method, n, replicate, seed, python=python)


def predicted(method: str, varied: Varied, seed: int) -> Any:
    if method == "default":
        return varied.fit(seed).cate().predict(varied.new)
    from econml.dml import CausalForestDML
    from econml.dr import DRLearner

    forest = CausalForestDML(discrete_treatment=True, n_jobs=1, random_state=seed)
    model = DRLearner(random_state=seed) if method.endswith("DRLearner") else forest
    return model.fit(varied.data["y"], varied.data["a"], X=varied.data[list(varied.new)]).effect(varied.new)


def main(scenario: str, method: str, *numbers: str) -> None:
    warnings.simplefilter("ignore")  # the peers' own
    n, replicate, seed = map(int, numbers)
    varied = case(scenario, n, replicate, seed)
    if method == "grf":
        effect, seconds = in_r("grf", GRF, pd.concat([varied.data, varied.new]), seed)
    else:
        predicted(method, case("linear", WARM_UP_ROWS, 0, 0), 0)
        start = time.perf_counter()
        effect = predicted(method, varied, seed)
        seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "pehe": varied.pehe(effect)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
