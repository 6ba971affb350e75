"""The steps that every design shares, once it has stated its stages: folds, checks, repeats, and the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from rieszlib._types import Array
from rieszlib.core.absorbing import Absorber
from rieszlib.core.diagnostics import Diagnosis, diagnose
from rieszlib.core.nuisances import Fitted, Representer
from rieszlib.core.sampling.splitting import CrossFitting, Split
from rieszlib.core.stages import Stage, Target
from rieszlib.core.workers import one_core
from rieszlib.data.table import as_table
from rieszlib.estimands import Estimand
from rieszlib.estimation.checks.arms import require_every_arm_in_training, require_variation
from rieszlib.estimation.checks.copies import refuse_copies_of_outcome, refuse_repeated_rows
from rieszlib.estimation.checks.population import require_population_overlap
from rieszlib.estimation.checks.positivity import require_doses_that_occur, require_positivity
from rieszlib.estimation.checks.rules import require_rules_of_covariates
from rieszlib.estimation.clumps import clustered_by_dose
from rieszlib.estimation.inputs import Inputs
from rieszlib.inference.balance import Comparison
from rieszlib.inference.fit import Fit, Part
from rieszlib.inference.risks import Measure
from rieszlib.inference.scores import Scores
from rieszlib.inference.stage_fit import StageFit
from rieszlib.results.result import Result, result_of


@dataclass(frozen=True, eq=False)
class Repeat:
    """What a route makes of one split into folds."""

    scores: Scores
    stages: Sequence[StageFit]
    alpha: Fitted  # the first stage's, to diagnose
    notes: Sequence[str] = ()
    history: pd.DataFrame | None = None
    facts: Sequence[str] = ()  # for the result's line on how it was made
    diagnosis: Diagnosis | None = None  # if the first stage's α does not tell it
    represented: Stage | None = None  # the stage of that α, if it is only a part of the first


class Denominator(NamedTuple):
    """Of a ratio: another outcome, for all of the target's stages or its first ones."""

    outcome: Array
    n_stages: int | None = None


class Analysis:
    """A target that has passed its checks, with its folds.

    ``needs_every_point`` is false where a model supplies g away from the observed doses. A design that checks
    its stages on the units that they concern ``is_checked`` already.
    """

    def __init__(
        self,
        inputs: Inputs,
        stages: Sequence[Stage],
        cross_fitting: CrossFitting,
        denominator: Denominator | None = None,
        needs_every_point: bool = True,
        is_checked: bool = False,
    ) -> None:
        with one_core():
            self.inputs = inputs if is_checked else clustered_by_dose(inputs, stages[0], cross_fitting)
            self.sampling = self.inputs.sampling
            self.cross_fitting = inputs.on_kept_rows(cross_fitting)
            self.splits = self.sampling.splits(self.cross_fitting, stages[-1].fold_strata, inputs.data)
            self.target = Target(stages, inputs.y, self.sampling.weights)
            self.targets = [self.target]  # a ratio's two share their representers
            if denominator is not None:
                self.targets.append(Target(stages[: denominator.n_stages], denominator.outcome, self.sampling.weights))
            self.notes = self.inputs.notes()
            for stage in () if is_checked else stages:
                self._check(stage, needs_every_point)
            self.absorbers = {stage: Absorber(stage, self.sampling) for stage in stages}

    def _check(self, stage: Stage, needs_every_point: bool) -> None:
        inputs = self.inputs
        if inputs.has_all_covariates:
            require_rules_of_covariates(stage)
        refuse_copies_of_outcome(stage, inputs.y, inputs.outcome)
        if self.sampling.cluster is None and inputs.has_all_covariates:
            refuse_repeated_rows(stage, inputs.y)
        # No earlier representer is known yet, so each stage is checked as if it were the first.
        representer = Representer.first(stage, self.sampling.weights)
        whole = self.sampling.one_fold(stage.fold_strata, self.cross_fitting.seed)
        if stage.population:
            self.notes += require_population_overlap(stage, self.sampling.weights, whole)
        require_positivity(representer, whole)
        if needs_every_point:
            require_doses_that_occur(representer)
        require_variation(stage, inputs.y, inputs.outcome)
        require_every_arm_in_training(stage, self.splits)

    def result(
        self,
        route: Callable[[Split], Repeat],
        name: str,
        title: str,
        method: str,
        call: partial[Any],
        estimand: Estimand | None = None,
        measure: Measure = Measure.DIFFERENCE,
        part: Part | None = None,
    ) -> Result:
        """Run the route on each repeat's folds. ``call`` is the user's call, to make again."""
        workers, stages = self.cross_fitting.workers, self.target.stages
        with workers.running(len(self.splits)):
            first = route(self.splits[0])
            workers.tick(done=1)
            scores, alpha_total = [first.scores], first.alpha.held_out
            for split in self.splits[1:]:
                repeat = route(split)
                scores.append(repeat.scores)
                alpha_total = alpha_total + repeat.alpha.held_out
                workers.tick(done=1)
            represented = first.represented or stages[0]
            representer = Representer.first(represented, self.sampling.weights)
            function = first.alpha.unbalanced
            diagnosis = first.diagnosis or diagnose(representer, first.alpha.held_out, self.sampling, function)

        notes = [*self.notes]
        for stage in stages:
            notes += [*self.absorbers[stage].notes(), *stage.terms.notes]
        notes += first.notes
        if "overlap" in diagnosis.findings:
            notes.append(diagnosis.findings["overlap"])
        fit = Fit(
            name,
            title,
            method,
            facts=[*self.cross_fitting.describe(self.splits), *first.facts],
            sample=self.inputs.sample(stages[0]),
            repeats=scores,
            stages=first.stages,
            diagnosis=diagnosis,
            history=first.history,
            call=partial(call, data=as_table(call.keywords["data"])),
            comparison=Comparison.of(represented, self.sampling.weights, alpha_total / len(scores), function),
            n_folds=len(self.splits[0].for_g),
            estimand=estimand,
            measure=measure,
            part=part,
        )
        return result_of(fit, list(dict.fromkeys(notes)))
