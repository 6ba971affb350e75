"""Fitting a stack's members in turn, and blending them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Fitted, Model, Nuisance, OutcomeRegression
from rieszlib.core.rows import StackedRows
from rieszlib.core.sampling.folds import Folds
from rieszlib.learners.base import Learner
from rieszlib.learners.errors import Diverged
from rieszlib.learners.stack.blending import Blend, blend

TRIAL_ROWS, TRIAL_SHARE = 8_000, 0.15  # at most: enough to show whether a member adds anything
MIN_TRIAL_EVENTS = 100  # a trial with fewer shows nothing
MIN_TRIAL_SHARE = 0.1  # of the weight: a member with less is not worth its time


class Candidate(NamedTuple):
    learner: Learner
    on_trial: bool = False  # whether it must first earn some weight on a sample


@dataclass(frozen=True)
class Stacked:
    models: Sequence[Model]
    blend: Blend

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        return self.blend(np.array([model(rows, which) for model in self.models]))


def fit_stack(candidates: Sequence[Candidate], nuisance: Nuisance, folds: Folds, convex: bool) -> Fitted:
    """A member that diverges is left out, with a note."""
    fits: list[Fitted] = []
    notes: list[str] = []
    for learner, on_trial in candidates:
        try:
            if not (on_trial and fits) or _passes_trial(learner, fits, nuisance, folds):
                fits.append(learner.cross_fit(nuisance, folds))
        except Diverged as error:
            notes.append(f"Left out of the stack: {error}")
    if not fits:
        raise Diverged(f"Every member of RieszStack diverged. {' '.join(notes)}")
    notes += [note for fit in fits for note in fit.notes]
    if len(fits) == 1:
        return replace(fits[0], notes=notes)

    values = np.array([fit.held_out for fit in fits])
    combination = blend(nuisance, values, convex)
    return Fitted(nuisance, Stacked([fit.model for fit in fits], combination), combination(values), notes)


def _passes_trial(learner: Learner, fits: Sequence[Fitted], nuisance: Nuisance, folds: Folds) -> bool:
    """It is fitted once, on a sample of the first fold's training rows, and judged on rows that the fold holds out."""
    count = min(TRIAL_ROWS, TRIAL_SHARE * nuisance.stage.n)
    drawn, judged = folds.draw(count), folds.test[0] & folds.draw(count * len(folds))
    if isinstance(nuisance, OutcomeRegression):
        y = nuisance.outcome[drawn]
        if np.sum(y != np.median(y)) < MIN_TRIAL_EVENTS:
            return True
    trial = learner.cross_fit(nuisance, replace(folds, train=folds.train[:1] & drawn, test=judged[None]))
    values = np.array([fit.held_out for fit in [*fits, trial]])
    weights = blend(replace(nuisance, weights=nuisance.weights * judged), values, convex=False).weights
    return bool(weights[-1] > MIN_TRIAL_SHARE * weights.sum())
