"""One timed fit of a censored time or a history, ours or an R package's: ``python -m analyses.sequence_timing``."""

import json
import sys
import time

import numpy as np

import rieszlib as rl
from analyses import censored, histories
from analyses.cases import Case
from analyses.r_peers import in_r, rscript
from analyses.store import Row
from analyses.timing import in_own_process, peak_megabytes

WARM_UP_UNITS = 300
# Each reads the table d, and gives the estimate.
IN_R = {
    "grf": """forest <- causal_survival_forest(as.matrix(d[paste0("x", 0:4)]), d$time, d$a, d$event,
      target = "survival.probability", horizon = 0.8, num.threads = 1)
    -average_treatment_effect(forest)[[1]]""",
    "lmtp": """wide <- reshape(d, idvar = "unit", timevar = "time", direction = "wide")
    learners <- c("SL.glm", "SL.earth", "SL.ranger")
    lmtp_sdr(wide, c("a.1", "a.2"), "y.2", time_vary = list(c("s0.1", "s1.1"), c("s0.2", "s1.2")),
      shift = static_binary_on, mtp = FALSE, outcome_type = "continuous", folds = 5,
      learners_outcome = learners, learners_trt = learners,
      control = lmtp_control(.learners_outcome_folds = 5, .learners_trt_folds = 5))$estimate@x""",
}


def timed(scenario: str, method: str, seed: int) -> Row:
    """``scenario`` is "design: units"."""
    if method in IN_R:
        rscript(method)
    return in_own_process("analyses.sequence_timing", scenario, method, seed)


def _case(design: str, n: int, seed: int) -> Case:
    unknown = {"": np.nan}
    if design == "censored":
        made = rl.datasets.make_censored(n, seed)
        roles = {"time": "time", "event": "event", "estimand": rl.ATE("a"), "covariates": made.covariates, "horizon": 1}
        return Case(
            made.data.assign(time=np.ceil(1000 * made.data["time"]) / 1000), rl.survival, roles, unknown, unknown
        )
    if design == "histories":
        made = rl.datasets.make_histories(n, 10 if n > WARM_UP_UNITS else 2, seed)
        roles = {"outcome": "y", "treatment": "a", "unit": "unit", "time": "time", "covariates": made.covariates}
        return Case(made.data, rl.longitudinal, roles | {"policy": 1}, unknown, unknown)
    return (censored.CASES | histories.CASES)[design](n, np.random.default_rng(seed))


def main(scenario: str, method: str, seed_text: str) -> None:
    design, size = scenario.split(": ")
    seed = int(seed_text)
    case, figures = _case(design, int(size.replace(",", "")), seed), {}
    if method in IN_R:
        (estimate,), seconds = in_r(method, IN_R[method], case.data, seed)
    else:
        _case(design, WARM_UP_UNITS, 0).fit(0)
        start = time.perf_counter()
        estimate = case.fit(seed).estimate
        seconds, figures = time.perf_counter() - start, {"megabytes": peak_megabytes()}
    print(json.dumps({"seconds": seconds, "excess": estimate - case.oracles[""], **figures}))


if __name__ == "__main__":
    main(*sys.argv[1:])
