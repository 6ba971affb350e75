"""The two passes over the periods.

Each period's history holds the earlier ones, so αₜ is αₜ₋₁ times a representer of period t alone. That one is learned
from everyone who is followed, and not only from the few who have kept to the policy.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from operator import call

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.core.balancing.stages import Balancer
from rieszlib.core.diagnostics import Diagnosis, diagnose, spread_of_weights
from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.passes import backward_pass, forward_pass
from rieszlib.core.sampling.splitting import Split
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.estimators import scores
from rieszlib.estimation.histories.stages import Period
from rieszlib.estimation.routes import Separate
from rieszlib.inference.events import Events
from rieszlib.inference.stage_fit import StageFit

THIN_SIZE = 30  # an effective sample size, below which a period gets a note
THIN_SHARE = 0.1  # and so does one that is below this share of the units with weight


def fit_periods(analysis: Analysis, periods: Sequence[Period], learners: Separate, split: Split) -> Repeat:
    target, period_of = analysis.target, {period.for_all: period for period in periods}
    weights = {period: analysis.sampling.among(period.among).weights for period in periods}

    def fit_regression(regression: OutcomeRegression) -> Fitted:
        period = period_of[regression.stage]
        own = OutcomeRegression.of(period.stage, weights[period], regression.outcome[period.among])
        if not np.ptp(own.known_outcomes):  # as in a last period with no events
            return Fitted.of_values(regression, period.rows * own.known_outcomes[0])
        return period.lifted(learners.regression.cross_fit(own, split.for_g.among(period.among)), regression)

    def fit_ratio(period: Period) -> Array:
        own = Representer.first(period.stage, weights[period])
        return learners.riesz.cross_fit(own, split.for_alpha.among(period.among)).held_out

    tasks = [partial(backward_pass, target, fit_regression), *(partial(fit_ratio, period) for period in periods)]
    regressions, *ratios = split.for_g.map(call, tasks)
    diagnoses = {}

    def multiply(representer: Representer) -> Fitted:
        period = period_of[representer.stage]
        position, rows = periods.index(period), period.stage.rows
        own = Representer(period.stage, target.weights[period.among], representer.previous[period.among], False)
        support = (own.previous[rows.unit] != 0) & (period.fits_policy[rows.unit] | ~rows.is_observed)
        alpha = support * own.previous[rows.unit] * ratios[position]
        weights = alpha
        if learners.balances:
            g = regressions[position]
            assert isinstance(g.nuisance, OutcomeRegression)
            regression = OutcomeRegression.of(period.stage, own.weights, g.nuisance.outcome[period.among])
            followed = Fitted.of_values(regression, g.held_out[period.rows])
            weights = Balancer(followed, analysis.sampling.among(period.among))(own, alpha, support)
        fitted = Fitted.of_values(own, alpha).balanced(weights)
        diagnoses[period.label] = _diagnose(fitted, analysis, period)
        return Fitted.of_values(representer, period.lift(alpha)).balanced(period.lift(weights))

    representers = forward_pass(target, multiply)
    found = scores(target, regressions, representers, analysis.absorbers)
    if any(period.ended_with.any() for period in periods):
        found = replace(found, events=_events(periods, target.outcome, [c.clever_covariate for c in found.corrections]))
    stages = [
        StageFit.of_values(p.for_all, g.held_out, a.held_out)
        for p, g, a in zip(periods, regressions, representers, strict=True)
    ]
    notes = [note for fitted in regressions for note in fitted.notes]
    return Repeat(found, stages, representers[0], notes, diagnosis=_joined(diagnoses))


def _events(periods: Sequence[Period], final: Array, clever_covariates: Sequence[Array]) -> Events:
    """A unit's outcome has the weight of the period in which it became known."""
    outcome = np.maximum(periods[-1].ended_with, np.nan_to_num(final))
    last = np.sum([period.among for period in periods], axis=0) - 1
    return Events(outcome, np.array(clever_covariates)[last, np.arange(len(last))], has_weights=True)


def _diagnose(fitted: Fitted, analysis: Analysis, period: Period) -> Diagnosis:
    """With the weights of those who have one, as a single line."""
    representer, alpha = fitted.nuisance, fitted.held_out
    whole = diagnose(representer, alpha, analysis.sampling.among(period.among), fitted.unbalanced)
    has_weight, label = (representer.D > 0) & (alpha != 0), f"period {period.label}"
    spread = spread_of_weights(alpha[has_weight], representer.D[has_weight])
    weights = pd.DataFrame([{"followed": period.stage.n} | spread], [label])
    return replace(
        whole,
        weights=weights,
        balance=whole.balance.add_suffix(f", {label}", axis=0),
        values={label: alpha[has_weight]},
    )


def _joined(by_period: dict[str, Diagnosis]) -> Diagnosis:
    parts = list(by_period.values())
    weights = pd.concat([each.weights for each in parts])
    is_thin = weights["effective size"] < np.maximum(THIN_SIZE, THIN_SHARE * weights["rows"])
    findings = {topic: text for each in parts for topic, text in each.findings.items() if topic == "balance"}
    if thin := list(compress(by_period, is_thin)):
        findings["overlap"] = (
            f"Overlap is thin in the periods {', '.join(thin)}, "
            f"where the effective sample size falls to {weights['effective size'].min():,.0f}. Try fewer periods, or a "
            "policy that stays closer to the data."
        )
    values = {label: alpha for each in parts for label, alpha in each.values.items()}
    balance = pd.concat([each.balance for each in parts])
    return Diagnosis(parts[-1].riesz_loss, parts[-1].constant_loss, weights, balance, findings, values)
