"""The methods paragraph, from the arguments of the call and from what the fit then did."""

from typing import Any

from rieszlib.inference.estimate import Estimate
from rieszlib.inference.fit import Fit
from rieszlib.report.accounts import Account
from rieszlib.report.code import Script
from rieszlib.report.wording import joined

STACK = (
    "a stack of flexible learners, drawn from lasso with boosted trees, ridge regression and kernel ridge regression"
)
ESTIMATORS = {
    "one-step": "the one-step estimator",
    "tmle": "the targeted estimator (van der Laan and Rubin 2006)",
    "plug-in": "the plug-in estimator",
    "weighted": "the weighted estimator",
}


def on_fit(account: Account) -> list[str]:
    fit = account.fit
    adjusted = f"We adjusted for {joined(account.covariates)}." if account.covariates else "We adjusted for nothing."
    sentences = [
        f"We estimated {account.question}, from {len(fit.sample.sampling):,} {fit.sample.noun}, by automatic debiased "
        "machine learning (Chernozhukov, Newey and Singh 2022), with rieszlib.",
        adjusted,
        *account.method(),
    ]
    if fit.n_folds:
        sentences += [*_learners(fit), _cross_fitting(fit), *_default_weights(fit)]
    if fit.sample.covariates.isna().any(axis=None):
        sentences.append("Rows with missing covariates were kept, with indicators.")
    if fit.sample.sampling.is_weighted:
        sentences.append("Sampling weights entered the fits, the estimate and its variance.")
    return [*sentences, f"We report {ESTIMATORS[fit.method]}."]


def _learners(fit: Fit) -> list[str]:
    arguments = fit.call.keywords
    if "riesz" not in arguments:
        return []

    def named(learner: Any) -> str:
        return STACK if learner is None else Script().source(learner, type(learner).__name__)

    if arguments.get("joint") is not None:
        return [
            f"The outcome regression and the Riesz representer were learned together, by {named(arguments['joint'])}."
        ]
    regression, riesz = named(arguments["regression"]), named(arguments["riesz"])
    if regression == riesz:
        return [f"The regression and the Riesz representer were each learned by {riesz}."]
    return [f"The regression was learned by {regression}, and the Riesz representer by {riesz}."]


def _default_weights(fit: Fit) -> list[str]:
    arguments, sentences = fit.call.keywords, []
    if arguments.get("riesz", False) is not None or arguments.get("joint") is not None:
        return []
    if fit.design == "dose_response":
        return ["For the representer, the stack learned the dose's mean, around which its density was smoothed."]
    if fit.comparison is not None:
        sentences.append("For the representer, the stack learned the propensity, whose inverse was bounded.")
    which = "The first stage's" if fit.design == "mediation" else "The"
    sentences.append(f"{which} weights were then balanced in a kernel's space (Hirshberg and Wager 2021).")
    return sentences


def _cross_fitting(fit: Fit) -> str:
    if fit.n_folds == 1:
        return "They were fitted on the whole sample, with no cross-fitting."
    halves = ", on separate halves of each training set" if fit.call.keywords.get("double") else ""
    repeats = f", and {len(fit.repeats)} random splits were averaged" if len(fit.repeats) > 1 else ""
    return f"They were cross-fitted over {fit.n_folds} folds (Chernozhukov et al. 2018){halves}{repeats}."


def on_inference(estimate: Estimate, fits: list[Fit]) -> list[str]:
    if not (estimate.std_error > 0 or estimate.relative):
        return ["It has no valid standard error."]
    sampling, arguments = estimate.sampling, fits[0].call.keywords
    variance = "The standard error comes from the influence function"
    if sampling.crossing is not None:
        variance += f", and is clustered two ways{_by(arguments['cluster'])} (Cameron, Gelbach and Miller 2011)"
    elif sampling.n_clusters:
        variance += f", and is clustered{_by(arguments['cluster'])} ({sampling.n_clusters[0]:,} clusters)"
    if sampling.strata:
        variance += f", within {len(sampling.strata.sizes):,} strata"
    sentences = [f"{variance}."]
    if estimate.precisions:
        sentences.append(
            "It is corrected for leverage (Bell and McCaffrey 2002), and the interval has "
            f"{estimate.degrees_of_freedom:,.1f} degrees of freedom."
        )
    if estimate.relative and isinstance(estimate.relative.basis, Estimate):
        sentences.append("The interval and the test were made on the log scale.")
    elif estimate.ratio or estimate.relative:
        sentences.append("The interval is that for a ratio (Fieller 1954).")
    elif any(events.skewed for events in estimate.events):
        sentences.append("The interval allows for few events (Newcombe 1998).")
    return sentences


def _by(cluster: Any) -> str:
    """The names of its columns, if it was given by name."""
    names = cluster if isinstance(cluster, list | tuple) and len(cluster) <= 2 else [cluster]
    return f" by {joined(names)}" if all(isinstance(name, str) for name in names) else ""
