"""The usual first table of a paper: two groups' covariates, before and after weighting.

The standardised mean differences are those of R's cobalt with ``binary = "std"``.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.stages import Stage, mean_share
from rieszlib.data.table import is_numeric, levels, numbers, show

MAX_LEVELS = 200  # of a category, each with a line: the rarer ones share one


class Group(NamedTuple):
    label: str
    before: Array  # each unit's weight, which is zero outside the group
    after: Array


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two groups that the representer should make alike."""

    covariates: pd.DataFrame
    first: Group
    second: Group
    standard: tuple[Group, ...]  # whose variances are averaged, to standardise a difference
    chance: Array | None  # each unit's, of being in the first group and not the second, as the representer implies

    @classmethod
    def of(cls, stage: Stage, weights: Array, alpha: Array, unbalanced: Array) -> Self | None:
        """From α on the stacked rows, after and before balancing. None, if the estimand has no groups."""
        if stage.only_transports:
            return cls.of_populations(stage, weights, alpha, unbalanced, "target", "study")
        if not stage.has_arms:
            return None
        is_observed, table = stage.rows.is_observed, stage.rows.data[stage.regressors.without_treatment().columns]
        in_study = weights * (stage.population.in_study if stage.population else 1)
        weighted = weights * stage.clever_covariate(alpha)
        in_target = weights * stage.terms.share

        raised, lowered = (np.unique(stage.arm[sign * stage.point_weights > 0]) for sign in (1, -1))
        if not len(lowered):  # a mean under some policy: the rows that followed it stand for all
            followed = stage.point_weights[is_observed] > 0
            if stage.population:
                followed = np.isin(stage.arm[is_observed], raised)
            label = stage.regressors.label(raised[0]) if len(raised) == 1 else "as the policy says"
            target = Group("target", in_target, in_target)
            return cls(table, Group(label, in_study * followed, weighted * followed), target, (target,), None)
        if len(raised) != 1 or len(lowered) != 1 or raised[0] == lowered[0]:
            return None

        is_treated, is_control = stage.arm[is_observed] == raised, stage.arm[is_observed] == lowered
        treated = Group(stage.regressors.label(raised[0]), in_study * is_treated, weighted * is_treated)
        control = Group(stage.regressors.label(lowered[0]), in_study * is_control, -weighted * is_control)
        on_treated = not in_target[~is_treated].any()
        chance = (
            None if stage.population else _propensity(stage, weights, unbalanced, raised[0], lowered[0], on_treated)
        )
        return cls(table, treated, control, (treated,) if on_treated else (treated, control), chance)

    @classmethod
    def of_populations(
        cls, stage: Stage, weights: Array, alpha: Array, unbalanced: Array, target_label: str, study_label: str
    ) -> Self:
        """For a stage that only transports."""
        assert stage.population
        in_target = weights * stage.population.in_target
        target = Group(target_label, in_target, in_target)
        study = Group(study_label, weights * stage.population.in_study, weights * stage.clever_covariate(alpha))
        odds = np.maximum(unbalanced, 0) * mean_share(stage, weights)
        return cls(stage.rows.data[stage.regressors.columns], target, study, (target,), odds / (1 + odds))

    def table(self, min_rows: int = 1) -> pd.DataFrame:
        """A category's levels of under ``min_rows`` share a line."""
        lines = {label: self._line(values) for name in self.covariates for label, values in self._terms(name, min_rows)}
        first, second = self.first.label, self.second.label
        columns = [first, second, "smd_before", f"{first}, weighted", f"{second}, weighted", "smd_after"]
        return pd.DataFrame(list(lines.values()), pd.Index(list(lines), name="covariate"), columns, float)

    def _terms(self, name: Column, min_rows: int) -> Iterator[tuple[str, Array]]:
        """An amount, or an indicator for each level; then one for its gaps, which the others leave out."""
        values = self.covariates[name]
        is_missing = values.isna().to_numpy()

        def indicator(marked: pd.Series) -> Array:
            return np.where(is_missing, np.nan, marked.to_numpy(bool, na_value=False))

        if values.dtype.kind == "M":
            yield f"{name} (year)", (values.dt.year + (values.dt.dayofyear - 1) / 365.25).to_numpy(float)
        elif values.dtype.kind == "m":
            yield f"{name} (days)", (values / pd.Timedelta(days=1)).to_numpy(float)
        elif is_numeric(values) and (values.nunique() != 2 or levels(values) == [0, 1]):
            yield str(name), numbers(values, "covariate")
        else:
            found = levels(values)
            counts = values.value_counts()
            commonest = set(counts[counts >= min_rows].index[:MAX_LEVELS])
            for level in found[1:] if len(found) == 2 else found:
                if level in commonest:
                    yield f"{name} = {level if isinstance(level, str) else show(level)}", indicator(values == level)
            if len(found) > max(len(commonest), 2):
                yield f"{name}: any other", indicator(~values.isin(commonest))
        if is_missing.any():
            yield f"{name}: missing", is_missing.astype(float)

    def _line(self, values: Array) -> list[float]:
        known = ~np.isnan(values)
        values = values[known]
        variance = float(np.mean([_variance(values, group.before[known]) for group in self.standard]))
        if not variance > 0:  # the standard group does not vary
            variance = _variance(values, (self.first.before + self.second.before)[known])
        line = []
        for first, second in ((self.first.before, self.second.before), (self.first.after, self.second.after)):
            means = _mean(values, first[known]), _mean(values, second[known])
            line += [*means, (means[0] - means[1]) / np.sqrt(variance) if variance > 0 else 0.0]
        return line

    def chances(self) -> dict[str, Array]:
        """For each group, its units' chances of being in the first."""
        assert self.chance is not None
        return {group.label: self.chance[group.before > 0] for group in (self.first, self.second)}


def _mean(values: Array, weights: Array) -> float:
    return float(weights @ values / weights.sum()) if weights.sum() else np.nan


def _variance(values: Array, weights: Array) -> float:
    """p(1 − p) for an indicator, and otherwise the unbiased estimate."""
    if np.count_nonzero(weights) < 2 or not np.ptp(values[weights > 0]):
        return 0.0
    is_indicator = np.isin(values, (0, 1)).all()
    return float(np.cov(values, aweights=weights, ddof=0 if is_indicator else 1))


def _propensity(stage: Stage, weights: Array, alpha: Array, treated: int, control: int, on_treated: bool) -> Array:
    """α is ∓1/P(arm | X) for the ATE, and for the ATT minus the odds of treatment over the treated's share."""

    def size_in(arm: int) -> Array:
        sizes = np.full(stage.n, np.nan)
        sizes[stage.rows.unit[stage.arm == arm]] = np.abs(alpha[stage.arm == arm])
        return sizes

    against = 1 / mean_share(stage, weights) if on_treated else size_in(treated)
    total = size_in(control) + against
    return np.divide(size_in(control), total, out=np.full(stage.n, np.nan), where=total > 0)
