"""The entry point for mediation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib import from_r
from rieszlib._types import Array, Column
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.data.table import as_table, column, listing, show, suggest
from rieszlib.estimands import ATE
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.estimators import require_method
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.mechanisms.parts import PARTS, fit_parts
from rieszlib.estimation.mechanisms.stages import Mechanism
from rieszlib.estimation.routes import separate_learners
from rieszlib.inference.fit import Part
from rieszlib.results.sets import Results

REFERENCE_SIGNS = {"pure direct": -1, "total direct": 1}


def mediation(
    data: pd.DataFrame,
    *,
    outcome: Column,
    treatment: Column,
    mediators: Sequence[Column],
    covariates: Sequence[Column],
    intermediates: Sequence[Column] = (),
    treated: Any = None,
    control: Any = None,
    decomposition: str = "pure direct",
    riesz: Any = None,
    regression: Any = None,
    method: str = "one-step",
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    strata: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Results:
    """An effect's ``"direct"`` and ``"indirect"`` parts, and their sum, the ``"total"``.

    It assumes that the covariates hold every confounder of the treatment, the mediators and the outcome. Arguments
    not listed here are as in `dml`.

    Parameters
    ----------
    treatment, treated, control
        The column, and the two levels that are compared, as in `ATE`.
    mediators
        One column or several, of any type. Several are taken as one, and the indirect effect is through them all.
    intermediates
        Confounders of the mediators and the outcome that the treatment affects. With them the effects are
        interventional, in which the mediators are drawn at random, and their total need not be the ATE.
    decomposition
        For ``"pure direct"``, the direct effect holds the mediators as under control, and the indirect one holds
        the treatment at treated. For ``"total direct"``, it is the other way round.

    Examples
    --------
    >>> design = rl.datasets.make_mediated(1000)
    >>> parts = rl.mediation(design.data, outcome="y", treatment="a", mediators="m", covariates=design.covariates)
    >>> parts.tidy().index.tolist()
    ['direct', 'indirect', 'total']
    >>> abs(parts["indirect"].estimate - design.theta) < 3 * parts["indirect"].std_error < 0.4
    True
    """
    call = partial(mediation, **locals())
    require_method(method)
    if decomposition not in REFERENCE_SIGNS:
        raise ValueError(f"There is no decomposition {decomposition!r}. {suggest(decomposition, REFERENCE_SIGNS)}")
    learners = separate_learners(*from_r.adapted([riesz, regression]))
    cross_fitting = CrossFitting.of(folds, repeats, False, random_state, n_jobs)
    inputs = Inputs.check(data, outcome, covariates, cluster, weights, strata)
    inputs.require_distinct([treatment])
    mediators, intermediates = _after_treatment(inputs, treatment, mediators, intermediates)
    inputs, has_mediators = _with_gaps_set_aside(inputs, [*mediators, *intermediates])

    contrast = ATE(treatment, treated, control).bind(as_table(inputs.data))
    mechanism = Mechanism(inputs, contrast, mediators, intermediates, has_mediators, REFERENCE_SIGNS[decomposition])
    analysis = Analysis(inputs, [mechanism.of_covariates, mechanism.of_outcome], cross_fitting)
    fitted: dict[int, dict[str, Repeat]] = {}

    def route(part: str, split: Split) -> Repeat:
        if id(split) not in fitted:
            fitted[id(split)] = fit_parts(mechanism, learners, split)
        return fitted[id(split)][part]

    titles = _titles(mechanism, outcome)
    parts = {
        part: analysis.result(partial(route, part), part, titles[part], method, call, contrast, part=Part(part))
        for part in PARTS
    }
    return Results(parts, f"{titles['direct']}. {titles['indirect']}.")


def _after_treatment(inputs: Inputs, treatment: Column, *given: Any) -> list[list[Column]]:
    """The mediators, and the intermediates."""
    lists = [[each] if isinstance(each, str | int) else list(dict.fromkeys(each)) for each in given]
    if not lists[0]:
        raise ValueError("mediators must name at least one column. For the whole effect, use dml.")
    taken = dict.fromkeys(inputs.covariates, "a covariate") | {
        treatment: "the treatment",
        inputs.outcome: "the outcome",
    }
    for role, names in zip(("mediator", "intermediate"), lists, strict=True):
        for name in names:
            if column(inputs.data, name, role).nunique() < 2:
                raise ValueError(f"The {role} {name!r} is the same in every row. It must vary.")
            if name in taken:
                raise ValueError(f"The {role} {name!r} is also {taken[name]}. Give each column one role.")
            taken[name] = f"a {role}"
    return lists


def _with_gaps_set_aside(inputs: Inputs, names: Sequence[Column]) -> tuple[Inputs, Array]:
    """A row that lacks a mediator counts as lacking its outcome too. Its gaps are filled, so that they encode."""
    is_whole = inputs.data[list(names)].notna().all(axis=1).to_numpy()
    if is_whole.all():
        return inputs, is_whole
    data = inputs.data.copy(deep=False)
    for name in names:
        data[name] = data[name].ffill().bfill()
    note = (
        f"{np.sum(~is_whole):,} rows lack one of {listing(names)}. Their outcomes are not used, and they are adjusted "
        "for as missing at random, given the treatment and the covariates."
    )
    y = np.where(is_whole, inputs.y, np.nan)
    return replace(inputs, data=data, y=y, needs_outcome=is_whole, found=[*inputs.found, note]), is_whole


def _titles(mechanism: Mechanism, outcome: Column) -> dict[str, str]:
    contrast, through = mechanism.contrast, listing(mechanism.mediators)
    reference, other = (show(mechanism.level(sign * mechanism.reference)) for sign in (1, -1))
    kind = "interventional" if mechanism.intermediates else "natural"
    effect = f"effect on {outcome} of {contrast.treatment} = {show(contrast.treated)} against {show(contrast.control)}"
    held = "drawn" if mechanism.intermediates else "held"
    return {
        "direct": f"The {kind} direct {effect}, with {through} {held} as under {contrast.treatment} = {reference}",
        "indirect": f"The {kind} indirect effect through {through}, with {contrast.treatment} held at {other}",
        "total": f"The sum of the {kind} direct and indirect parts of the {effect}",
    }
