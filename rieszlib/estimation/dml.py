"""Debiased machine learning: cross-fit both nuisances, and average the score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from rieszlib._types import Array, Column
from rieszlib.data.table import as_table, levels, suggest
from rieszlib.estimands import ATE, LATE, Estimand, Functional
from rieszlib.estimation.estimators import METHODS, scores
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.overlap import require_reach, require_support, widening
from rieszlib.folds import Folds, seed_from
from rieszlib.inference.diagnostics import diagnose
from rieszlib.inference.result import Fit, Result
from rieszlib.learners.base import Learner, one_blas_thread
from rieszlib.learners.external import as_learner
from rieszlib.learners.stack import RieszStack
from rieszlib.rows import Rows

MAX_REPEATS = 1_000


def dml(
    data: pd.DataFrame,
    *,
    outcome: Column,
    estimand: Estimand,
    covariates: Sequence[Column],
    riesz: Any = None,
    regression: Any = None,
    method: str = "one-step",
    folds: Any = 5,
    double: bool = False,
    repeats: int = 1,
    cluster: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """Estimate θ = E[m(W; g)] by the mean of the score m(W; g) + α(Z)(Y − g(Z)), with g and α cross-fitted.

    Parameters
    ----------
    data
        A table as it is: covariates may be text, categories or dates, and may have gaps.
    outcome
        A numeric column. Where it is missing, it is adjusted for as missing at random.
    estimand
        The target, such as ``ATE("treated")``.
    covariates
        The columns to adjust for.
    riesz
        The learner of α. Its estimand may be left out. By default `RieszStack`.
    regression
        The learner of g: one of this library's, or any scikit-learn model. By default `RieszStack`.
    method
        ``"one-step"`` or ``"tmle"``; or ``"plug-in"`` or ``"weighted"``, which have no standard error.
    folds
        A number (1 for no cross-fitting), a fold label for each row, or a scikit-learn splitter.
    double
        Whether to fit g and α on separate halves of each training set.
    repeats
        How many random splits to average. The standard error includes the spread between them.
    cluster, weights
        Columns of cluster labels and of sampling weights.
    random_state
        Seeds the folds, the learners, and any scikit-learn model that has no seed of its own.
    n_jobs
        The most threads to use; by default, all cores. It never changes the result.

    Examples
    --------
    >>> import rieszlib as rl
    >>> design = rl.datasets.make_binary(2000)
    >>> fit = rl.dml(design.data, outcome="y", estimand=rl.ATE("a"), covariates=design.covariates)
    >>> low, high = fit.conf_int()
    >>> bool(low < design.theta < high)
    True
    """
    refit = partial(dml, **locals())
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. {suggest(method, METHODS)}")
    if not isinstance(estimand, Estimand):
        raise TypeError(f"estimand must be an estimand, such as ATE('a') or Functional(m), not {estimand!r}.")
    inputs, seed = Inputs.check(data, outcome, covariates, cluster, weights), seed_from(random_state)
    if not isinstance(estimand, Functional):  # a user's own m may move a covariate
        inputs.require_distinct(
            [getattr(estimand, role) for role in ("treatment", "instrument") if hasattr(estimand, role)]
        )
    bound = estimand.bind(inputs.data)
    linear, outcomes = bound, [inputs.y]
    if isinstance(bound, LATE):
        taken = inputs.data[bound.treatment]
        linear, outcomes = (
            ATE(bound.instrument).bind(inputs.data),
            [inputs.y, (taken == levels(taken)[1]).to_numpy(float)],
        )
    _require_same_estimand(riesz, linear, inputs.data)
    rows = Rows.build(inputs.data, inputs.covariates, linear, seed, inputs.weights, ~np.isnan(inputs.y))
    inputs.require_distinct([name for name in rows.layout.treatments if name == outcome])
    problems = [rows.regression(y) for y in outcomes]
    riesz_learner = as_learner(RieszStack() if riesz is None else riesz, rows)
    regression_learner = as_learner(RieszStack() if regression is None else regression, problems[0])
    whole = Folds.whole(rows.strata, inputs.cluster, seed, effective_n_jobs(-1 if n_jobs is None else int(n_jobs)))
    splits = list(_splits(whole, folds, repeats, double, inputs))

    repetitions, notes, diagnosis = [], [], None
    with one_blas_thread():
        require_support(rows, whole)
        for for_g, for_alpha in splits:
            _require_every_arm(rows, for_g, for_alpha)
            alpha = riesz_learner.cross_fit(rows, for_alpha)
            factor = 1.0
            if isinstance(riesz_learner, RieszStack):
                require_reach(rows, alpha.held_out)
                factor = widening(rows, alpha.held_out)
            gs = [regression_learner.cross_fit(problem, for_g) for problem in problems]
            effect, *first_stage = (
                scores(problem, g.held_out, alpha.held_out, factor) for problem, g in zip(problems, gs, strict=True)
            )
            repetitions.append(effect.over(first_stage[0]) if first_stage else effect)
            if diagnosis is None:
                diagnosis, notes = (
                    diagnose(rows, alpha.held_out, inputs.cluster),
                    [*alpha.notes, *gs[0].notes],
                )
                notes += [
                    f"Part of the target has hardly any comparable rows, so the residuals' part of the standard error "
                    f"is widened {factor:.2f} times."
                ] * (factor > 1)
    assert diagnosis is not None

    notes = [*inputs.notes(), *rows.terms.notes, *notes]
    notes += [diagnosis.findings[topic] for topic in diagnosis.findings.keys() & {"overlap"}]
    count = len(splits[0][0])
    design = "no cross-fitting" if count == 1 else f"{count} folds" + ", double cross-fitting" * bool(double)
    design += f", {len(splits)} repeats" * (len(splits) > 1)
    fit = Fit(
        bound, outcome, method, design, repetitions, diagnosis, partial(refit, data=as_table(data).copy(deep=False))
    )
    return Result.of(fit, inputs.sample(rows), notes)


def _splits(whole: Folds, folds: Any, repeats: Any, double: bool, inputs: Inputs) -> Iterator[tuple[Folds, Folds]]:
    """For each repeat, the folds of g and of α."""
    if repeats not in range(1, MAX_REPEATS + 1):
        raise ValueError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats!r}.")
    if repeats > 1 and (not isinstance(folds, Real) or folds == 1):
        raise ValueError("repeats needs folds to be a number above 1: fixed folds would give the same split each time.")
    if isinstance(folds, pd.Series) and not folds.index.equals(inputs.index):
        raise ValueError("folds is a Series whose index is not the table's. Pass its values in the table's order.")
    if np.shape(folds) == inputs.kept.shape:
        folds = np.asarray(folds)[inputs.kept]
    for repeat in range(int(repeats)):
        split = replace(whole, seed=whole.seed ^ repeat).split(folds, inputs.data)
        if double and split.in_sample:
            raise ValueError("double=True needs at least 2 folds.")
        yield split.halves() if double else (split, split)


def _require_every_arm(rows: Rows, *splits: Folds) -> None:
    arm: Array = rows.sites.arm * rows.separate_arms
    for needed in np.unique(arm[rows.c != 0]):
        inside = (arm[: rows.n] == needed) & rows.observed
        if any(not np.any(train & inside) for split in splits for train in split.train):
            where = f" with {rows.layout.label(needed)}" if rows.separate_arms else ""
            raise ValueError(f"One of the folds holds out every row{where} that has an outcome. Shuffle the folds.")


def _require_same_estimand(riesz: Any, estimand: Estimand, data: pd.DataFrame) -> None:
    for learner in [riesz, *riesz.get_params().values()] if isinstance(riesz, Learner) else []:
        own = learner.estimand if isinstance(learner, Learner) else None
        if own is not None and str(own.bind(data)) != str(estimand):
            raise ValueError(
                f"riesz= has the estimand {own!r}, but the call needs {estimand!r}. Leave the learner's out."
            )
