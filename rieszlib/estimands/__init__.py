"""Estimands: targets θ = E[m(W; g)] / E[share] with m linear in the regression g."""

from rieszlib.estimands.base import Estimand, Point, Terms
from rieszlib.estimands.derivative import AverageDerivative
from rieszlib.estimands.doses import AdditiveShift, LocalShift, StochasticIntervention
from rieszlib.estimands.functional import Functional
from rieszlib.estimands.levels import ATE, ATT, LATE, TSM, OddsRatio, PolicyValue, RiskRatio
from rieszlib.estimands.sequential import Sequential, Stage

__all__ = [
    "ATE",
    "ATT",
    "LATE",
    "TSM",
    "AdditiveShift",
    "AverageDerivative",
    "Estimand",
    "Functional",
    "LocalShift",
    "OddsRatio",
    "Point",
    "PolicyValue",
    "RiskRatio",
    "Sequential",
    "Stage",
    "StochasticIntervention",
    "Terms",
]
