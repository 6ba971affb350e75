"""A stage for each period, in which a policy changes that period's treatment alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.nuisances import Fitted, Nuisance, Representer
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.stages import Stage, Treatment
from rieszlib.data.table import is_discrete, is_numeric, levels, listing, row_values, with_values
from rieszlib.estimands import Functional
from rieszlib.estimation.checks.positivity import require_doses_that_occur, require_positivity
from rieszlib.estimation.histories.reading import Histories
from rieszlib.estimation.stages import terms_of

type Rule = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, eq=False)
class Period:
    label: str
    among: Array  # the units that are followed in it
    stage: Stage  # on those, for the learners
    ended_with: Array  # for all units: the outcome of those who are no longer followed
    fits_policy: Array  # for each followed unit: whether the policy could have given it its own treatment

    @cached_property
    def for_all(self) -> Stage:
        """On all the units, for the score."""
        return self.stage if self.among.all() else self.stage.embedded(self.among, self.ended_with)

    @cached_property
    def rows(self) -> Array:
        """Which of those stacked rows are the followed units'."""
        return self.among[self.for_all.rows.unit]

    def lifted(self, fitted: Fitted, nuisance: Nuisance) -> Fitted:
        """From the followed units to all."""
        return replace(Fitted.of_values(nuisance, self.lift(fitted.held_out)), notes=fitted.notes)

    def lift(self, values: Array) -> Array:
        stacked = np.zeros(len(self.rows))
        stacked[self.rows] = values
        return stacked


def periods_of(histories: Histories, policy: Any, seed: int) -> list[Period]:
    """Positivity is checked among those whose treatments so far the policy could have given."""
    treatment, periods = histories.roles.treatment, []
    on_policy = np.ones(len(histories.row), bool)
    for position, rule in enumerate(_rules(policy, histories)):
        label, among = histories.periods.name(position), histories.is_followed[:, position]
        with _naming(label):
            if not np.any(among & on_policy):
                raise ValueError("No one who kept to the policy is still followed. Use fewer periods.")
            table = histories.table(position)
            estimand = Functional(partial(_under_rule, treatment=treatment, rule=rule)).bind(table)
            fits_policy, reads_own = _reach(rule, table, treatment)

            build = partial(_stage, histories, estimand, reads_own, seed)
            is_seen, checked = histories.is_seen_through[among, position], on_policy[among]
            stage = build(table, is_seen)
            for_checks = stage if checked.all() else build(table[checked], is_seen[checked])
            _check(for_checks, histories.inputs.sampling.among(among & on_policy), seed)
        periods.append(Period(label, among, stage, histories.had_event[:, position].astype(float), fits_policy))
        on_policy[among] &= fits_policy
    return periods


def _under_rule(g: Any, table: pd.DataFrame, treatment: Column, rule: Rule) -> Any:
    return g(with_values(table, {treatment: row_values(rule, table, "policy")}))


def _rules(policy: Any, histories: Histories) -> list[Rule]:
    """One for each period."""
    labels = histories.periods.labels
    if isinstance(policy, dict):
        if absent := [label for label in labels if label not in policy]:
            raise ValueError(f"policy has no entry for the periods {listing(absent)}.")
        policy = [policy[label] for label in labels]
    entries = list(policy) if pd.api.types.is_list_like(policy) else [policy for _ in labels]
    if len(entries) != len(labels) or isinstance(policy, pd.DataFrame):
        raise ValueError(
            f"policy must be a level, a function of a period's table, or one of those for each of the {len(labels)} "
            f"periods, not {len(entries):,} values."
        )
    return [entry if callable(entry) else partial(_always, level=entry) for entry in entries]


def _always(table: pd.DataFrame, level: Any) -> Any:
    return level


def _reach(rule: Rule, table: pd.DataFrame, treatment: Column) -> tuple[Array, bool]:
    """Whose own treatment the rule gives for some natural one; and whether it reads the natural one at all."""
    own, given = table[treatment], row_values(rule, table, "policy")
    naturals = levels(own) if is_discrete(own) else [own.min(), own.max()]
    assigned = np.array([row_values(rule, with_values(table, {treatment: each}), "policy") for each in naturals])
    reads_own = bool(np.any(assigned != given))
    if reads_own and not is_discrete(own):
        return np.ones(len(table), bool), True
    return np.any(assigned == own.to_numpy(), axis=0), reads_own


def _stage(
    histories: Histories, estimand: Functional, reads_own: bool, seed: int, table: pd.DataFrame, is_seen: Array
) -> Stage:
    terms, treatment = terms_of(estimand, table, seed), histories.roles.treatment
    covariates = [name for name in histories.regressors(table) if name not in terms.treatments]
    stage = Stage.build(table, covariates, terms, is_seen, estimand)
    # A shift along several amounts is one ratio to learn, and not a propensity for each.
    is_shift = reads_own and stage.regressors.n_arms > 2 and is_numeric(table[treatment])
    return replace(stage, treatment=Treatment.DOSE) if is_shift else stage


def _check(stage: Stage, sampling: Sampling, seed: int) -> None:
    representer = Representer.first(stage, sampling.weights)
    require_positivity(representer, sampling.one_fold(stage.fold_strata, seed))
    require_doses_that_occur(representer)


@contextmanager
def _naming(period: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error).replace("m failed on", "The policy failed on").replace("m sets", "The policy sets")
        raise ValueError(f"In period {period}, of those who have kept to the policy: {message}") from error
