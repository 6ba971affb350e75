"""The entry point for a dose-response curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Column
from rieszlib.core.nuisances import OutcomeRegression, Representer
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.core.stages import Stage, Treatment
from rieszlib.data.table import complete_column, is_numeric, numbers
from rieszlib.estimands import Point, Terms
from rieszlib.estimands.doses import require_number
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.doses.curve import CurveFit, Doses
from rieszlib.estimation.doses.result import DoseResponse
from rieszlib.estimation.doses.smoothing import Smoother
from rieszlib.estimation.doses.weights import default_learner
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.routes import separate_learners
from rieszlib.inference.fit import Fit, Part
from rieszlib.results.result import Result, result_of

POINTS, MAX_POINTS = 25, 500
TRIMMED = 0.05  # of the doses at each end, by default
MIN_DISTINCT = 6  # doses: fewer are arms
DRAWS = 2  # of a dose for each unit, as its evaluation points


def dose_response(
    data: pd.DataFrame,
    *,
    outcome: Column,
    treatment: Column,
    covariates: Sequence[Column],
    doses: Any = None,
    bandwidth: float | None = None,
    riesz: Any = None,
    regression: Any = None,
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    strata: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> DoseResponse:
    """The curve E[Y(a)]: the mean outcome had everyone received the dose a.

    Every kind of unit must have some chance of each dose that is asked about. Arguments not listed here are as in
    `dml`.

    Parameters
    ----------
    doses
        Where the curve is wanted. By default 25, from the 5th percentile to the 95th.
    bandwidth
        Of the smoothing in the dose, in its units at its median. By default it is chosen on held-out rows.
    riesz
        The learner of the weights p(A) / p(A | X). By default they come from a learned mean and spread of the dose.

    Examples
    --------
    >>> design = rl.datasets.make_dose(1000, n_covariates=3)
    >>> curve = rl.dose_response(design.data, outcome="y", treatment="a", covariates=design.covariates)
    >>> truth = design.g(design.data.assign(a=0.5)).mean()
    >>> bool(abs(curve[0.5].estimate - truth) < 3 * curve[0.5].std_error < 0.5)
    True
    """
    call = partial(dose_response, **locals())
    riesz, regression = from_r.adapted([riesz, regression])
    learners = separate_learners(default_learner() if riesz is None else riesz, regression)
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    inputs = Inputs.check(data, outcome, covariates, cluster, weights, strata)
    inputs.require_distinct([treatment])
    observed = _observed(inputs, treatment)
    asked = _asked(doses, bandwidth, observed, treatment)
    stage = _at_random_doses(inputs, treatment, observed, cross_fitting.seed)
    analysis = Analysis(inputs, [stage], cross_fitting)

    # A dose's neighbours may be few, so even independent rows get the corrections that few clusters do.
    sampling = replace(analysis.sampling, cluster=analysis.sampling.units)
    middle = float(np.median(observed.values[observed.on_curve]))
    fits: list[CurveFit] = []

    def route(split: Split) -> Repeat:
        g = learners.regression.cross_fit(OutcomeRegression.of(stage, sampling.weights, inputs.y), split.for_g)
        alpha = learners.riesz.cross_fit(Representer.first(stage, sampling.weights), split.for_alpha)
        fits.append(fit := CurveFit.of(observed, stage, sampling, inputs.y, g, alpha, split.for_g))
        return Repeat(fit.scores(middle, fit.smoother, of_slope=False), [], alpha, [*alpha.notes, *g.notes])

    draft = analysis.result(route, "", "", "one-step", call)
    fit = draft._fitted("dose_response")
    smoother = sorted((each.smoother for each in fits), key=lambda each: each.width_at(middle))[len(fits) // 2]
    if bandwidth is not None:
        smoother = smoother.times(bandwidth / smoother.width_at(middle))
    notes = [*draft.notes]
    if observed.mass is not None:
        notes.append(
            f"Many rows have {treatment} = {observed.mass:g}. The curve may jump there, so that dose stands alone."
        )
    curves = _Curves(replace(fit, sample=replace(fit.sample, sampling=sampling)), fits, smoother, middle, notes)
    if asked is None:
        asked = [dose for dose in observed.spanning(POINTS, TRIMMED).tolist() if observed.support(dose, smoother)]
    return curves.over(asked, of_slope=False)


@dataclass(frozen=True, eq=False)
class _Curves:
    fit: Fit
    by_repeat: Sequence[CurveFit]
    smoother: Smoother
    middle: float
    notes: Sequence[str]

    @property
    def observed(self) -> Doses:
        return self.by_repeat[0].doses

    def _words(self, of_slope: bool) -> tuple[str, str]:
        """For the dose, and for the curve."""
        return str(
            self.fit.call.keywords["treatment"]
        ), f"{'slope of the ' if of_slope else ''}mean of {self.fit.outcome_name}"

    def at(self, dose: Any, of_slope: bool) -> Result:
        require_number(dose, "A dose")
        treatment, what = self._words(of_slope)
        if not self.observed.support(dose, self.smoother):
            raise ValueError(
                f"The dose {dose:g} has no support: too few rows have a {treatment!r} near it, on each side."
            )
        if of_slope and dose == self.observed.mass:
            raise ValueError(f"The curve may jump at the dose {dose:g}, and has no slope there.")
        fit = replace(
            self.fit,
            name=f"{'slope' if of_slope else 'mean'} at {dose:.4g}",
            title=f"The {what}, with {treatment} set to {dose:.4g} for everyone",
            repeats=[each.scores(dose, self.smoother, of_slope) for each in self.by_repeat],
            part=Part(dose, "slope" if of_slope else None),
        )
        return result_of(fit, self.notes)

    def over(self, doses: Sequence[float], of_slope: bool) -> DoseResponse:
        treatment, what = self._words(of_slope)
        width = self.smoother.width_at(self.middle)
        with_slopes = [dose for dose in doses if dose != self.observed.mass]
        return DoseResponse(
            {dose: self.at(dose, of_slope) for dose in doses},
            f"The {what}, with {treatment} set to each dose for everyone. The bandwidth is {width:.3g}.",
            bandwidth=width,
            _at=partial(self.at, of_slope=of_slope),
            _of_slope=None if of_slope else partial(self.over, with_slopes, of_slope=True),
            _observed=self.observed.values,
            _axes=(treatment, what),
        )


def _observed(inputs: Inputs, treatment: Column) -> Doses:
    values = complete_column(inputs.data, treatment, "treatment")
    if not is_numeric(values) or values[inputs.has_outcome].nunique() < MIN_DISTINCT:
        raise ValueError(
            f"A curve needs a numeric dose with at least {MIN_DISTINCT} values, which {treatment!r} is not. For the "
            "mean at each of its levels, use arm_means."
        )
    return Doses.of(numbers(values, "treatment"), inputs.has_outcome)


def _asked(doses: Any, bandwidth: Any, observed: Doses, treatment: Column) -> list[float] | None:
    """What can be refused before anything is fitted."""
    if bandwidth is not None:
        require_number(bandwidth, "bandwidth")
        if bandwidth <= 0:
            raise ValueError(f"bandwidth must be positive, not {bandwidth!r}.")
    if doses is None:
        return None
    asked = list(doses) if pd.api.types.is_list_like(doses) else [doses]
    if not 0 < len(asked) <= MAX_POINTS:
        raise ValueError(f"doses must list 1 to {MAX_POINTS} values, not {len(asked):,}.")
    low, high = observed.values.min(), observed.values.max()
    for dose in asked:
        require_number(dose, "A dose")
        if not low <= dose <= high:
            raise ValueError(f"The dose {dose:g} has no support: {treatment!r} runs from {low:g} to {high:g}.")
    return sorted(set(map(float, asked)))


def _at_random_doses(inputs: Inputs, treatment: Column, observed: Doses, seed: int) -> Stage:
    chances = inputs.sampling.weights / len(inputs.y)
    draws = np.random.default_rng(seed).choice(observed.values, (DRAWS, len(inputs.y)), p=chances)
    terms = Terms([Point(1 / DRAWS, {treatment: each}) for each in draws], scale=observed.scale)
    table = inputs.data.astype({treatment: float})
    return replace(Stage.build(table, inputs.covariates, terms, inputs.has_outcome), treatment=Treatment.DOSE)
