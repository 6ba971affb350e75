"""Panels with a known truth, and the peers for difference in differences."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from rieszlib._types import Array
from rieszlib.datasets import PanelDesign

ROLES: dict[str, Any] = {"outcome": "y", "time": "time", "unit": "unit", "cohort": "cohort"}


def make_sant_anna_zhao(number: int, n: int, is_panel: bool, rng: np.random.Generator) -> PanelDesign:
    """One of the four designs of Sant'Anna and Zhao (2020), whose effect is zero. Only Z is observed.

    The outcome is linear in Z in designs 1 and 2, and the propensity is logistic in it in designs 1 and 3.
    """
    X = rng.normal(size=(n, 4))
    x1, x2, x3, x4 = X.T
    Z = np.column_stack([np.exp(x1 / 2), 10 + x2 / (1 + np.exp(x1)), (0.6 + x1 * x3 / 25) ** 3, (20 + x1 + x4) ** 2])
    Z = (Z - Z.mean(0)) / Z.std(0)
    level = 210 + (Z if number <= 2 else X) @ [27.4, 13.7, 13.7, 13.7]
    is_treated = rng.random(n) < expit(0.75 * (Z if number % 2 else X) @ [-1, 0.5, -0.25, -0.1])
    own_effect = rng.normal(is_treated * level)

    units = pd.DataFrame(Z).add_prefix("z").assign(unit=np.arange(n), cohort=np.where(is_treated, 2, 0))
    periods = [units.assign(time=t, y=t * level + own_effect + rng.normal(size=n)) for t in (1, 2)]
    data = pd.concat(periods, ignore_index=True)
    if not is_panel:
        is_late = rng.random(n) < 0.5
        data = data[np.r_[~is_late, is_late]]
    return PanelDesign(data, [f"z{j}" for j in range(4)], 0.0, pd.Series({0: 0.0}))


def make_uneven(n: int, rng: np.random.Generator) -> PanelDesign:
    """Seven periods and three cohorts, whose trends hold a product and a step, with shocks that persist.

    The effect at event time e is 0.5 + 0.3e for everyone, so θ needs only the cohorts' sizes.
    """
    cohorts, periods = np.array([3, 5, 6]), np.arange(1, 8)

    def curve_and_chances(X: Array) -> tuple[Array, Array]:
        curve = np.tanh(X[:, 0] * X[:, 1]) + (np.abs(X[:, 2]) > 0.7) - 0.5
        return curve, softmax(np.log([2, 1, 1, 1]) + np.outer(curve, [0, 1, 0.7, 0.5]), axis=1)

    X = rng.normal(size=(n, 5))
    curve, chances = curve_and_chances(X)
    cohort = np.r_[np.inf, cohorts][rng.multinomial(1, chances).argmax(axis=1)]
    elapsed = periods - cohort[:, None]
    trend = np.outer(curve + 0.3 * X[:, 3], 0.6 * periods + np.sin(periods))
    shocks = np.cumsum(rng.normal(0, 0.5, (n, len(periods))), axis=1) + rng.normal(0, 0.7, (n, len(periods)))
    y = rng.normal(size=(n, 1)) + trend + np.where(elapsed >= 0, 0.5 + 0.3 * elapsed, 0) + shocks
    units = pd.DataFrame(X).add_prefix("x").assign(unit=np.arange(n), cohort=np.where(np.isinf(cohort), 0, cohort))
    data = units.loc[units.index.repeat(len(periods))].assign(time=np.tile(periods, n), y=y.ravel())

    sizes = curve_and_chances(np.random.default_rng(0).normal(size=(200_000, 3)))[1][:, 1:].mean(0)
    since = periods - cohorts[:, None]
    theta = np.average(0.5 + 0.3 * since, weights=sizes[:, None] * (since >= 0))
    path = pd.Series({e: 0.5 + 0.3 * e if e >= 0 else 0.0 for e in range(-4, 5)})
    return PanelDesign(data.reset_index(drop=True), [f"x{j}" for j in range(5)], float(theta), path)


def parametric_did(data: pd.DataFrame, covariates: Sequence[str], never_treated: bool = False) -> tuple[float, float]:
    """The overall effect as R's did computes it: a linear and a logistic model for each cohort and period.

    For a balanced panel with the columns of `ROLES`. The standard error leaves out the two models' own error.
    """
    y = data.pivot(index="unit", columns="time", values="y")
    units = data.sort_values("time").groupby("unit").first()
    X = pd.get_dummies(units[list(covariates)], drop_first=True, dtype=float).to_numpy()
    cohort = units["cohort"].fillna(0).replace(0, np.inf).to_numpy()
    score, share = np.zeros((2, len(y)))
    for start in np.unique(cohort[np.isfinite(cohort)]):
        for period in y.columns[y.columns >= start]:
            change = (y[period] - y[y.columns[y.columns < start][-1]]).to_numpy()
            treated, control = cohort == start, np.isinf(cohort) if never_treated else cohort > period
            both = treated | control
            logit = LogisticRegression(alpha=1e-9, solver="newton-cholesky").fit(X[both], treated[both])
            odds = control * np.exp(logit.decision_function(X))
            residual = change - LinearRegression().fit(X[control], change[control]).predict(X)
            residual -= np.average(residual, weights=odds)
            score += (treated - odds * treated.sum() / odds.sum()) * residual
            share += treated
    estimate = score.sum() / share.sum()
    return float(estimate), float(np.linalg.norm(score - estimate * share) / share.sum())


def doubleml_did(
    data: pd.DataFrame,
    covariates: Sequence[str],
    regressor: Any,
    classifier: Any,
    seed: int,
    never_treated: bool = False,
) -> tuple[float, float]:
    """`DoubleMLDIDMulti` with its standard cells, placebos included, averaged over the treated units and periods."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its own, about extreme propensities
        from doubleml.data import DoubleMLPanelData
        from doubleml.did import DoubleMLDIDMulti

        X = pd.get_dummies(data[list(covariates)], drop_first=True, dtype=float)
        cohort = data["cohort"].fillna(0).replace(0, np.inf).astype(float)
        table = X.join(data[["y", "unit", "time"]]).assign(cohort=cohort)[cohort > data["time"].min()]
        panel = DoubleMLPanelData(table, "y", "cohort", "time", "unit", x_cols=list(X))
        np.random.seed(seed)  # noqa: NPY002 (it draws its folds from the global state)
        control = "never_treated" if never_treated else "not_yet_treated"
        model = DoubleMLDIDMulti(panel, regressor, classifier, control_group=control).fit()
    sizes = table.groupby("cohort")["unit"].nunique()
    weights = np.array([sizes[start] * (period >= start) for start, _, period in model.gt_combinations], float)
    weights /= weights.sum()
    influence = model.framework.scaled_psi[:, :, 0] @ weights
    return float(model.coef @ weights), float(influence.std() / np.sqrt(len(influence)))
