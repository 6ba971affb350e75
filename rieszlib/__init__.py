"""Automatic debiased machine learning: name a target that is linear in a regression, and get an interval."""

from rieszlib import datasets
from rieszlib.estimands import (
    ATE,
    ATT,
    LATE,
    TSM,
    AdditiveShift,
    AverageDerivative,
    Estimand,
    Functional,
    LocalShift,
    Point,
    PolicyValue,
    StochasticIntervention,
    Terms,
)
from rieszlib.estimation.dml import dml
from rieszlib.estimation.structural import structural
from rieszlib.families import Family
from rieszlib.files import read_table
from rieszlib.from_r import set_up_conversions
from rieszlib.inference.diagnostics import Diagnosis
from rieszlib.inference.groups import simultaneous
from rieszlib.inference.opinion import SecondOpinion, second_opinion
from rieszlib.inference.plots import plot_estimates
from rieszlib.inference.result import Result
from rieszlib.inference.sensitivity import Sensitivity
from rieszlib.learners.boosting import RieszBoost
from rieszlib.learners.external import ByArm, Fixed
from rieszlib.learners.forest import RieszForest
from rieszlib.learners.kernel import AdversarialRiesz, RieszKernel
from rieszlib.learners.linear import RieszLinear
from rieszlib.learners.mlp import RieszMLP
from rieszlib.learners.moment_forest import MomentForest
from rieszlib.learners.propensity import PropensityRiesz
from rieszlib.learners.riesznet import RieszNet
from rieszlib.learners.stack import RieszStack
from rieszlib.losses import (
    BernoulliLoss,
    BoundedSquaredLoss,
    BregmanLoss,
    KLLoss,
    LogisticLoss,
    Loss,
    SquaredLoss,
)
from rieszlib.training import Training

__version__ = "0.3.0"

set_up_conversions()

__all__ = [
    "ATE",
    "ATT",
    "LATE",
    "TSM",
    "AdditiveShift",
    "AdversarialRiesz",
    "AverageDerivative",
    "BernoulliLoss",
    "BoundedSquaredLoss",
    "BregmanLoss",
    "ByArm",
    "Diagnosis",
    "Estimand",
    "Family",
    "Fixed",
    "Functional",
    "KLLoss",
    "LocalShift",
    "LogisticLoss",
    "Loss",
    "MomentForest",
    "Point",
    "PolicyValue",
    "PropensityRiesz",
    "Result",
    "RieszBoost",
    "RieszForest",
    "RieszKernel",
    "RieszLinear",
    "RieszMLP",
    "RieszNet",
    "RieszStack",
    "SecondOpinion",
    "Sensitivity",
    "SquaredLoss",
    "StochasticIntervention",
    "Terms",
    "Training",
    "datasets",
    "dml",
    "plot_estimates",
    "read_table",
    "second_opinion",
    "simultaneous",
    "structural",
]
