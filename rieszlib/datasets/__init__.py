"""Public data sets (``load_*``), and simulated designs with a known truth (``make_*``)."""

from rieszlib.datasets.designs import Design, make_binary, make_dose, make_instrument, make_levels
from rieszlib.datasets.panels import PanelDesign, make_staggered
from rieszlib.datasets.public import (
    LALONDE_COVARIATES,
    NHEFS_COVARIATES,
    PENSION_COVARIATES,
    DataUnavailable,
    load_401k,
    load_bonus,
    load_gasoline,
    load_ihdp,
    load_job_corps,
    load_job_corps_hours,
    load_lalonde,
    load_minimum_wage,
    load_mpdta,
    load_nhefs,
)
from rieszlib.datasets.sequences import Simulated, make_censored, make_histories, make_mediated

__all__ = [
    "LALONDE_COVARIATES",
    "NHEFS_COVARIATES",
    "PENSION_COVARIATES",
    "DataUnavailable",
    "Design",
    "PanelDesign",
    "Simulated",
    "load_401k",
    "load_bonus",
    "load_gasoline",
    "load_ihdp",
    "load_job_corps",
    "load_job_corps_hours",
    "load_lalonde",
    "load_minimum_wage",
    "load_mpdta",
    "load_nhefs",
    "make_binary",
    "make_censored",
    "make_dose",
    "make_histories",
    "make_instrument",
    "make_levels",
    "make_mediated",
    "make_staggered",
]
