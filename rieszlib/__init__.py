"""Automatic debiased machine learning: name a target that is linear in a regression, and get an interval."""

import sys

from rieszlib import datasets, from_r
from rieszlib._version import __version__ as __version__
from rieszlib.core.diagnostics import Diagnosis
from rieszlib.core.losses import (
    BernoulliLoss,
    BoundedSquaredLoss,
    BregmanLoss,
    KLLoss,
    LogisticLoss,
    Loss,
    SquaredLoss,
)
from rieszlib.data.files import read_table
from rieszlib.display.plots import plot_estimates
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
    OddsRatio,
    Point,
    PolicyValue,
    RiskRatio,
    Sequential,
    Stage,
    StochasticIntervention,
    Terms,
)
from rieszlib.estimation.arm_means import ArmMeans, arm_means
from rieszlib.estimation.censoring.result import Curves, SurvivalResult
from rieszlib.estimation.censoring.survival import survival
from rieszlib.estimation.differences.did import did
from rieszlib.estimation.differences.result import DiDResult
from rieszlib.estimation.dml import dml
from rieszlib.estimation.doses.dose_response import dose_response
from rieszlib.estimation.doses.result import DoseResponse
from rieszlib.estimation.histories.longitudinal import longitudinal
from rieszlib.estimation.mechanisms.mediation import mediation
from rieszlib.estimation.partially_linear import partially_linear
from rieszlib.heterogeneity.cate import CATE
from rieszlib.heterogeneity.policy import Policy
from rieszlib.inference.contrasts import GroupDifferences
from rieszlib.inference.sensitivity import Sensitivity
from rieszlib.learners.defaults import RieszStack
from rieszlib.learners.external.by_arm import ByArm
from rieszlib.learners.external.fixed import Fixed
from rieszlib.learners.kernel.adversarial import AdversarialRiesz
from rieszlib.learners.kernel.learner import RieszKernel
from rieszlib.learners.linear.learner import RieszLinear
from rieszlib.learners.moment_forest.learner import MomentForest
from rieszlib.learners.neural.mlp import RieszMLP
from rieszlib.learners.neural.riesznet import RieszNet
from rieszlib.learners.neural.training import Training
from rieszlib.learners.propensity import PropensityRiesz
from rieszlib.learners.trees.boosting import RieszBoost
from rieszlib.learners.trees.forest import RieszForest
from rieszlib.results.bands import simultaneous
from rieszlib.results.opinion import SecondOpinion, second_opinion
from rieszlib.results.result import Result
from rieszlib.results.sets import Results
from rieszlib.results.tables import Table, table
from rieszlib.structural_models.families import Family
from rieszlib.structural_models.structural import structural

__all__ = [
    "ATE",
    "ATT",
    "CATE",
    "LATE",
    "TSM",
    "AdditiveShift",
    "AdversarialRiesz",
    "ArmMeans",
    "AverageDerivative",
    "BernoulliLoss",
    "BoundedSquaredLoss",
    "BregmanLoss",
    "ByArm",
    "Curves",
    "DiDResult",
    "Diagnosis",
    "DoseResponse",
    "Estimand",
    "Family",
    "Fixed",
    "Functional",
    "GroupDifferences",
    "KLLoss",
    "LocalShift",
    "LogisticLoss",
    "Loss",
    "MomentForest",
    "OddsRatio",
    "Point",
    "Policy",
    "PolicyValue",
    "PropensityRiesz",
    "Result",
    "Results",
    "RieszBoost",
    "RieszForest",
    "RieszKernel",
    "RieszLinear",
    "RieszMLP",
    "RieszNet",
    "RieszStack",
    "RiskRatio",
    "SecondOpinion",
    "Sensitivity",
    "Sequential",
    "SquaredLoss",
    "Stage",
    "StochasticIntervention",
    "SurvivalResult",
    "Table",
    "Terms",
    "Training",
    "arm_means",
    "datasets",
    "did",
    "dml",
    "dose_response",
    "longitudinal",
    "mediation",
    "partially_linear",
    "plot_estimates",
    "read_table",
    "second_opinion",
    "simultaneous",
    "structural",
    "survival",
    "table",
]

if from_r.UNDER_R:
    sys.modules[__name__].__class__ = from_r.PackageUnderR
