"""The steps that every route to an estimate shares: rows, folds and checks, then scores into a result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from rieszlib._types import Array
from rieszlib.data.table import as_table
from rieszlib.estimands import Estimand
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.overlap import require_support
from rieszlib.folds import Folds, seed_from
from rieszlib.inference.diagnostics import diagnose
from rieszlib.inference.result import Fit, Result
from rieszlib.inference.scores import Scores
from rieszlib.rows import Rows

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
    def __init__(
        self, inputs: Inputs, estimand: Estimand, folds: Any, repeats: Any, double: bool, random_state: Any, n_jobs: Any
    ) -> None:
        self.inputs, self.double, seed = inputs, double, seed_from(random_state)
        self.rows = Rows.build(inputs.data, inputs.covariates, estimand, seed, inputs.weights, ~np.isnan(inputs.y))
        inputs.require_distinct([name for name in self.rows.layout.treatments if name == inputs.outcome])
        whole = Folds.whole(
            self.rows.strata, inputs.cluster, seed, effective_n_jobs(-1 if n_jobs is None else int(n_jobs))
        )
        self.splits = list(_splits(whole, folds, repeats, double, inputs))
        self.workers = whole.workers
        with self.workers.running():
            require_support(self.rows, whole)
        _require_variation(self.rows, inputs)
        _require_every_arm(self.rows, *(folds for split in self.splits for folds in split))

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
        notes = [*self.inputs.notes(), *self.rows.terms.notes, *first.notes]
        notes += [diagnosis.findings[topic] for topic in diagnosis.findings.keys() & {"overlap"}]
        count = len(self.splits[0][0])
        facts = ["no cross-fitting" if count == 1 else f"{count} folds", *["double cross-fitting"] * bool(self.double)]
        facts += [*[f"{len(scores)} repeats"] * (len(scores) > 1), *first.facts]
        refit = partial(call, data=as_table(call.keywords["data"]).copy(deep=False))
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
    """With no events where the estimand looks, the interval would have no width."""
    arm = rows.sites.arm * rows.separate_arms
    seen = inputs.y[np.isin(arm[: rows.n], arm[rows.c != 0]) & rows.observed]
    if len(seen) and not np.ptp(seen):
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
