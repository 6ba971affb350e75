"""Public data sets with the usual question on each, to see how far an answer hangs on the seed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

import rieszlib as rl
from rieszlib import datasets
from rieszlib.datasets.public import GITHUB, Source, fetch

# The SUPPORT study of right heart catheterisation (Connors et al. 1996), as R's ATbounds has it.
RHC = Source(
    GITHUB + "cran/ATbounds/769e59861f808efdc9e0a15cc39ef60ea02fee89/data/RHC.rda",
    "cea76e56b17ba83ca5b956ecb3edc076e8840dc013e0afeecd40084666784074",
)


def _question(data: pd.DataFrame, outcome: str, estimand: Any, covariates: list[str]) -> dict[str, Any]:
    return {"data": data, "outcome": outcome, "estimand": estimand, "covariates": covariates}


def _catheters() -> dict[str, Any]:
    data = rl.read_table(fetch("RHC.rda", RHC))
    return _question(data, "survival", rl.ATE("RHC"), list(data.columns.drop(["survival", "RHC"])))


def _lalonde(controls: str) -> dict[str, Any]:
    return _question(datasets.load_lalonde(controls), "re78", rl.ATT("treat"), datasets.LALONDE_COVARIATES)


QUESTIONS: dict[str, Callable[[], dict[str, Any]]] = {
    "heart catheters": _catheters,
    "NHEFS": lambda: _question(datasets.load_nhefs(), "wt82_71", rl.ATE("qsmk"), datasets.NHEFS_COVARIATES),
    "401(k)": lambda: _question(datasets.load_401k(), "net_tfa", rl.ATE("e401"), datasets.PENSION_COVARIATES),
    **{f"LaLonde, {controls.upper()}": partial(_lalonde, controls) for controls in ("nsw", "cps", "psid")},
}
