"""The strongest peers, as a careful user would call them on a design of the battery."""

from typing import Any

import pandas as pd
from scipy import stats
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from analyses import peers
from analyses.r_peers import in_r
from analyses.store import Row
from rieszlib.datasets import Design

RIVALS = ["DoubleML, stacked", "DoubleML, searched", "grf"]
SEARCHED = {
    "num_leaves": [2, 4, 8, 16, 31],
    "learning_rate": stats.loguniform(0.015, 0.15),
    "min_child_samples": [5, 20, 50],
    "colsample_bytree": [0.4, 0.7, 1.0],
}
TRIES, INNER_FOLDS = 12, 3
GRF = """forest <- causal_forest(as.matrix(d[, setdiff(names(d), c("a", "y"))]), d$y, d$a, num.threads = 1)
average_treatment_effect(forest, target.sample = "{}")"""


def stacks(seed: int) -> tuple[Any, Any]:
    """A lasso and small LightGBM trees, for the outcome and for the propensity."""
    g, p = peers.learners("tuned LightGBM", seed)
    lasso = make_pipeline(StandardScaler(), LassoCV(alphas=20, eps=0.01, cv=INNER_FOLDS, max_iter=5_000))
    logit = make_pipeline(StandardScaler(), LogisticRegressionCV(cv=INNER_FOLDS, scoring="neg_log_loss"))
    return (
        StackingRegressor([("lasso", lasso), ("trees", g)], Ridge(), cv=INNER_FOLDS),
        StackingClassifier([("logit", logit), ("trees", p)], LogisticRegression(), cv=INNER_FOLDS),
    )


def _searched(data: pd.DataFrame, seed: int) -> tuple[Any, Any]:
    """LightGBM after a random search on all rows, as DoubleML's own tuning makes it."""

    def best(model: Any, X: pd.DataFrame, y: pd.Series, scoring: str) -> Any:
        search = RandomizedSearchCV(
            model, SEARCHED, n_iter=TRIES, cv=INNER_FOLDS, scoring=scoring, refit=False, random_state=seed
        )
        return model.set_params(**search.fit(X.to_numpy(), y).best_params_)

    g, p = peers.learners("tuned LightGBM", seed)
    regressor = best(g, data.drop(columns="y"), data.y, "neg_mean_squared_error")
    return regressor, best(p, data.drop(columns=["y", "a"]), data.a, "neg_log_loss")


def rival(method: str, design: Design, seed: int) -> Row:
    """For an ATE or an ATT of two arms. Categories become indicators, and gaps are filled and flagged."""
    X = pd.get_dummies(design.data[design.covariates], dtype=float)
    gaps = X.isna().loc[:, X.isna().any()].add_suffix("_missing").astype(float)
    X = X.fillna(X.median()).join(gaps)
    data, target = X.join(design.data[["a", "y"]]), type(design.estimand).__name__
    if method == "grf":
        (estimate, std_error), _ = in_r("grf", GRF.format("all" if target == "ATE" else "treated"), data, seed)
    else:
        g, p = stacks(seed) if method.endswith("stacked") else _searched(data, seed)
        fit = peers.fit_doubleml(data, "y", "a", list(X), target, g, p, seed=seed)
        estimate, std_error = fit.coef[0], fit.se[0]
    error = estimate - design.theta
    return {"error": error, "std_error": std_error, "covers": abs(error) <= 1.96 * std_error}
