"""The steps that every route to an estimate shares: rows, folds and checks, then scores into a result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from rieszlib._types import Array, Column
from rieszlib.data.encoding import Coding
from rieszlib.data.table import as_table
from rieszlib.estimands import Estimand
from rieszlib.estimation.absorbing import Absorber, plan_absorbing
from rieszlib.estimation.clumps import clustered_by_dose
from rieszlib.estimation.copies import refuse_copies_of_outcome, refuse_repeated_rows
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.overlap import require_doses_that_occur, require_support
from rieszlib.estimation.rules import require_rules_of_covariates
from rieszlib.folds import Folds, seed_from
from rieszlib.inference.diagnostics import diagnose
from rieszlib.inference.events import Events
from rieszlib.inference.result import Fit, Result
from rieszlib.inference.scores import Scores
from rieszlib.rows import Rows
from rieszlib.workers import Workers, one_core

MAX_REPEATS = 1_000


@dataclass(frozen=True)
class Repeat:
    """What a route makes of one split into folds."""

    scores: Scores
    alpha: Array  # at the sites
    notes: Sequence[str] = ()
    history: pd.DataFrame | None = None
    facts: Sequence[str] = ()  # for the result's line on how it was made


class Analysis:
    """``needs_every_point`` is false where a model supplies g away from the observed doses. ``adapts`` is false where
    the user's own models must see the covariates as they are.
    """

    def __init__(
        self,
        inputs: Inputs,
        estimand: Estimand,
        folds: Any,
        repeats: Any,
        double: bool,
        random_state: Any,
        n_jobs: Any,
        needs_every_point: bool = True,
        adapts: bool = True,
    ) -> None:
        self.inputs, self.double, seed = inputs, double, seed_from(random_state)
        self.workers = Workers(effective_n_jobs(-1 if n_jobs is None else int(n_jobs)))
        absorbed: dict[Column, Array] = {}

        def codings(treatments: list[Column]) -> Sequence[Coding]:
            inputs.require_distinct([name for name in treatments if name == inputs.outcome])
            levels, given = plan_absorbing(inputs, treatments, optional=adapts)
            absorbed.update(levels)
            return given

        with one_core():
            observed = ~np.isnan(inputs.y)
            self.rows = Rows.build(
                inputs.data, inputs.covariates, estimand, seed, inputs.weights, observed, None, codings
            )
            if inputs.cluster is None and not absorbed:
                inputs = self.inputs = clustered_by_dose(inputs, self.rows, folds)
            whole = replace(Folds.whole(self.rows.strata, inputs.cluster, seed), workers=self.workers)
            self.splits = list(_splits(whole, folds, repeats, double, inputs))
            if inputs.has_all_covariates:
                require_rules_of_covariates(self.rows)
            refuse_copies_of_outcome(self.rows, inputs.y, inputs.outcome)
            if inputs.cluster is None and inputs.has_all_covariates:
                refuse_repeated_rows(self.rows, inputs.y, has_unit_effects=bool(absorbed))
            require_support(self.rows, whole)
            if needs_every_point:
                require_doses_that_occur(self.rows)
            _require_variation(self.rows, inputs)
            _require_every_arm(self.rows, *(folds for split in self.splits for folds in split))
            self.absorber = Absorber(self.rows, absorbed, inputs.cluster)

    def result(
        self, route: Callable[[Folds, Folds], Repeat], name: str, title: str, method: str, call: partial[Result]
    ) -> Result:
        """Run the route on each repeat's folds for g and for α. ``call`` is the user's call, to make again."""

        def repeat(index: int) -> Any:
            made = route(*self.splits[index])
            self.workers.tick(done=1)
            return made.scores if index else made

        with self.workers.running(len(self.splits)):
            first, *others = self.workers.map(repeat, range(len(self.splits)), heavy=False)
            scores = [first.scores, *others]
            diagnosis = diagnose(self.rows, first.alpha, self.inputs.cluster)
        notes = [*self.inputs.notes(), *self.absorber.notes(), *self.rows.terms.notes, *first.notes]
        notes += [diagnosis.findings[topic] for topic in diagnosis.findings.keys() & {"overlap"}]
        count = len(self.splits[0][0])
        facts = ["no cross-fitting" if count == 1 else f"{count} folds", *["double cross-fitting"] * bool(self.double)]
        facts += [*[f"{len(scores)} repeats"] * (len(scores) > 1), *first.facts]
        refit = partial(call, data=as_table(call.keywords["data"]))
        fit = Fit(name, title, method, facts, scores, diagnosis, first.history, refit)
        return Result.of(fit, self.inputs.sample(self.rows), notes)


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


def _require_variation(rows: Rows, inputs: Inputs) -> None:
    """An amount that is constant where the estimand looks would get no width. Events have a variance of their own."""
    arm = rows.sites.arm * rows.separate_arms
    seen = inputs.y[np.isin(arm[: rows.n], arm[rows.c != 0]) & rows.observed]
    if len(seen) and not np.ptp(seen) and Events.in_outcome(inputs.y) is None:
        raise ValueError(
            f"The outcome {inputs.outcome!r} is {seen[0]:g} in all {len(seen)} rows at the levels that the estimand "
            "sets, so the data show nothing of its spread."
        )


def _require_every_arm(rows: Rows, *splits: Folds) -> None:
    arm: Array = rows.sites.arm * rows.separate_arms
    for needed in np.unique(arm[rows.c != 0]):
        inside = (arm[: rows.n] == needed) & rows.observed
        if any(not np.any(train & inside) for split in splits for train in split.train):
            where = f" with {rows.layout.label(needed)}" if rows.separate_arms else ""
            raise ValueError(f"One of the folds holds out every row{where} that has an outcome. Shuffle the folds.")
