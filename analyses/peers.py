"""DoubleML, called as the studies and the tests need it."""

import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import StratifiedKFold

import rieszlib as rl

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress not found")  # a progress bar that we never show
    import doubleml
    from doubleml.utils import PSProcessorConfig

TARGETS: dict[str, Any] = {"ATE": rl.ATE, "ATT": rl.ATT, "TSM": lambda treatment: rl.TSM(treatment, 1)}


def learners(name: str, seed: int) -> tuple[Any, Any]:
    """A regressor and a classifier: forests as in DoubleML's examples, or LightGBM as it comes or with small trees."""
    if name == "forests":
        forest = {"min_samples_leaf": 5, "random_state": seed}
        return RandomForestRegressor(**forest), RandomForestClassifier(**forest)
    boosting: dict[str, Any] = {"verbose": -1, "n_jobs": 1, "random_state": seed}
    if name == "tuned LightGBM":
        boosting |= {"n_estimators": 200, "num_leaves": 6, "learning_rate": 0.05, "colsample_bytree": 0.7}
    return LGBMRegressor(**boosting), LGBMClassifier(**boosting)


def fit_doubleml(
    data: pd.DataFrame,
    outcome: str,
    treatment: str,
    covariates: Sequence[str],
    target: str,
    regressor: Any,
    classifier: Any,
    clip: float = 0.01,
    seed: int = 0,
    calibration: str | None = None,
    instrument: str | None = None,
) -> Any:
    """Five stratified folds. DoubleML takes only numbers, so categories become indicators."""
    X = pd.get_dummies(data[list(covariates)], dtype=float)
    columns = (X, *(data[name] for name in (outcome, treatment, instrument) if name))
    arrays = doubleml.DoubleMLData.from_arrays(*(part.to_numpy(float) for part in columns))
    propensities = PSProcessorConfig(clipping_threshold=clip, calibration_method=calibration)
    settings = {"ps_processor_config": propensities, "draw_sample_splitting": False}
    if target == "LATE":
        one_sided = {"always_takers": False, "never_takers": True}
        model = doubleml.DoubleMLIIVM(arrays, regressor, classifier, classifier, subgroups=one_sided, **settings)
    elif target == "TSM":
        model = doubleml.DoubleMLAPO(arrays, regressor, classifier, treatment_level=1, **settings)
    else:
        model = doubleml.DoubleMLIRM(arrays, regressor, classifier, score=target.replace("TT", "TTE"), **settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The estimated nu2|Propensity predictions")  # about extreme weights
        return model.set_sample_splitting(list(folds(seed).split(X, data[instrument or treatment]))).fit()


def matched_pair(
    data: pd.DataFrame,
    outcome: str,
    treatment: str,
    covariates: Sequence[str],
    target: str,
    regressor: Any,
    classifier: Any,
    clip: float = 0.01,
    seed: int = 0,
) -> tuple[rl.Result, Any]:
    """Our fit and DoubleML's, with the same folds, learners and clipping."""
    numeric = pd.get_dummies(data[list(covariates)], dtype=float)
    ours = rl.dml(
        numeric.join(data[[outcome, treatment]]),
        outcome=outcome,
        estimand=TARGETS[target](treatment),
        covariates=list(numeric),
        regression=rl.ByArm(regressor),
        riesz=rl.PropensityRiesz(classifier=classifier, clip=clip),
        folds=folds(seed),
        n_jobs=1,
    )
    return ours, fit_doubleml(data, outcome, treatment, covariates, target, regressor, classifier, clip, seed)


def folds(seed: int) -> StratifiedKFold:
    return StratifiedKFold(5, shuffle=True, random_state=seed)
