"""Which covariates have levels whose effects no learner could find, and so must be absorbed.

These are categories whose levels lie inside clusters, since a held-out cluster's levels are never seen in training;
categories of many small levels, whose effects a learner shrinks; and whole numbers that turn out to be codes.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from rieszlib._types import TINY, Array, Column
from rieszlib.data.encoding import Encoder, is_amount
from rieszlib.data.grouping import crossed, group_means, varies_within
from rieszlib.data.table import is_numeric, numbers
from rieszlib.estimation.checks.limits import MAX_CHECKED_COLUMNS, MIN_CLUSTERS_AN_ARM, NO_OVERLAP, SIGNIFICANCE
from rieszlib.estimation.inputs import Inputs

INSIDE = 0.9  # the share of a level's rows in one cluster at which the other clusters say little of it
MIN_SHARE_INSIDE = 0.1  # of the rows, in such levels
MANY_LEVELS, SMALL_LEVEL = 20, 30  # a category with more levels, of fewer rows, is shrunk too far
MIN_CODES = 12  # a learner finds the effects of fewer whole numbers by itself, as of a rating from 0 to 10
CURVE_DEGREE = 4  # of the polynomial, in the ranks of a whole number, that an age or a count would follow
MIN_SHARE_WITHIN = 0.05  # of the treatment's variance, for levels that need not be absorbed
MIN_SWITCHING_LEVELS = 8  # the chance that so many switch in step with an unrelated covariate is under 1%
CORROBORATION = 0.05  # the level of a second test, which a whole number's alignment must pass too
OUTLIERS = 0.005  # of the outcomes at each end, which would pass for their levels' effects


def levels_to_absorb(inputs: Inputs, treatments: Sequence[Column], optional: bool) -> dict[Column, Array]:
    """Each such covariate's levels, as numbers from 0. The ``optional`` ones are taken only if the data say so."""
    data = inputs.data
    covariates = [name for name in inputs.covariates if name not in treatments]
    found, candidates = _needed_and_candidates(inputs, covariates, optional)
    if not (found or candidates):
        return {}

    treatment = Encoder(data, treatments).encode(data)
    for name, levels in found.items():
        _require_variation_within(name, levels, treatment, treatments, inputs)
    roughness = None
    if optional and candidates:
        amounts = [name for name in covariates if is_amount(data[name])][:MAX_CHECKED_COLUMNS]
        n_tried = sum(is_amount(data[name]) for name in candidates)
        roughness = _Roughness(inputs.y, treatment, Encoder(data, amounts).encode(data), n_tried)
    for name, levels in candidates.items():
        if _share_within(treatment, levels) < MIN_SHARE_WITHIN or _all_set_by_cluster(inputs, treatment, levels):
            continue
        values = data[name] if is_amount(data[name]) else None
        if name in inputs.cluster_columns or (roughness and roughness.shows(levels, values)):
            found[name] = levels
    for name, levels in found.items():
        _refuse_staggered_adoption(name, levels, treatment, data[[other for other in covariates if other not in found]])
    return found


def _needed_and_candidates(
    inputs: Inputs, covariates: Sequence[Column], optional: bool
) -> tuple[dict[Column, Array], dict[Column, Array]]:
    """The categories whose levels lie inside clusters, and the covariates that may need absorbing."""
    needed, candidates = {}, {}
    clusterings = inputs.sampling.clusterings
    for name in covariates:
        values = inputs.data[name]
        if is_amount(values):
            if name in inputs.cluster_columns or (optional and _may_be_codes(values)):
                candidates[name] = _levels(values)
        elif (optional or clusterings) and pd.api.types.is_hashable(values.dropna().iloc[:1].squeeze()):
            levels = _levels(values)
            rows_a_level = len(levels) / (levels.max() + 1)
            if any(_lie_inside_clusters(levels, cluster) for cluster in clusterings):
                needed[name] = levels
            elif optional and 2 <= rows_a_level < SMALL_LEVEL and levels.max() >= MANY_LEVELS:
                candidates[name] = levels
    return needed, candidates


def _levels(values: pd.Series) -> Array:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _may_be_codes(values: pd.Series) -> bool:
    """Whether they are whole numbers or dates, with several rows for each besides the commonest, such as zero."""

    def has_fractions(part: pd.Series) -> bool:
        return is_numeric(part) and bool(np.any(numbers(part, "covariate") % 1 > 0))

    if has_fractions(values.iloc[:100]):
        return False
    rest = values.value_counts(dropna=False).iloc[1:]
    distinct = values.dropna().drop_duplicates()
    return len(distinct) >= MIN_CODES and rest.mean() >= 2 and not has_fractions(distinct)


def _lie_inside_clusters(levels: Array, cluster: Array) -> bool:
    cells = crossed(levels, cluster)
    in_level, in_cell = np.bincount(levels)[levels], np.bincount(cells)[cells]
    return bool(np.mean((in_cell > INSIDE * in_level) & (in_level > 1)) > MIN_SHARE_INSIDE)


def _share_within(treatment: Array, levels: Array) -> float:
    within = treatment - group_means(treatment, levels)[levels]
    return float(within.var(0).sum() / treatment.var(0).sum())


def _all_set_by_cluster(inputs: Inputs, treatment: Array, levels: Array) -> bool:
    """Then the clusters' own shocks would pass for the levels' effects."""
    both = np.column_stack([treatment, levels])
    return any(not varies_within(both, cluster).any() for cluster in inputs.sampling.clusterings)


def _require_variation_within(
    name: Column, levels: Array, treatment: Array, treatments: Sequence[Column], inputs: Inputs
) -> None:
    in_varying_level = varies_within(treatment, levels)[levels]
    clusters = len(np.unique(inputs.sampling.units[in_varying_level]))
    if clusters < MIN_CLUSTERS_AN_ARM:
        raise ValueError(
            f"The levels of the covariate {name!r} lie inside the clusters, and {treatments[0]!r} varies within its "
            f"levels in only {clusters} clusters. {NO_OVERLAP} If the treatment was assigned to whole clusters, leave "
            f"{name!r} out of the covariates and keep cluster=."
        )


def _refuse_staggered_adoption(name: Column, levels: Array, treatment: Array, others: pd.DataFrame) -> None:
    """If each unit switches once and for good as time passes, then unit and time determine the treatment."""
    switching = varies_within(treatment, levels)
    if treatment.shape[1] > 1 or switching.sum() < MIN_SWITCHING_LEVELS or len(np.unique(treatment)) > 2:
        return
    rows = switching[levels]
    is_on, levels = pd.Series(treatment[rows, 0] == treatment.max()), levels[rows]
    for other, values in others[rows].reset_index(drop=True).items():
        # Periods that are labels are put in the order of their share of treated rows.
        time = values.rank() if is_amount(values) else is_on.groupby(_levels(values)).transform("mean")
        on, off = time[is_on].groupby(levels[is_on]), time[~is_on].groupby(levels[~is_on])
        if (on.min() > off.max()).all() or (on.max() < off.min()).all():
            raise ValueError(
                f"Within each level of {name!r}, the treatment switches once and for good along {other!r}, so the two "
                f"determine it. {NO_OVERLAP} This design needs difference in differences: use rieszlib.did."
            )


class _Roughness:
    """Tests whether a covariate's levels differ by more than the amounts, and a curve in the covariate, explain."""

    def __init__(self, outcome: Array, treatment: Array, amounts: Array, n_whole_numbers: int) -> None:
        self.n_whole_numbers = n_whole_numbers
        self.seen = ~np.isnan(outcome)
        columns = np.column_stack([outcome, treatment])[self.seen]
        centred = amounts[self.seen] - amounts[self.seen].mean(0)
        residuals = _residuals(columns - columns.mean(0), centred / np.maximum(centred.std(0), TINY))
        self.outcome = np.clip(residuals[:, 0], *np.quantile(residuals[:, 0], [OUTLIERS, 1 - OUTLIERS]))
        self.treatment = residuals[:, 1:]

    def shows(self, levels: Array, values: pd.Series | None) -> bool:
        """Both tests allow for uneven noise, or an amount's noisy tail would pass for its values' effects."""
        levels = pd.factorize(levels[self.seen])[0]
        curve = np.ones((len(levels), 1))
        if values is not None:
            position = 2 * values.rank(na_option="top").to_numpy(float)[self.seen] / len(values) - 1
            curve = np.polynomial.legendre.legvander(position, min(CURVE_DEGREE, (levels.max() + 1) // 3))
        means = group_means(self.treatment, levels)[levels]
        left = _residuals(np.column_stack([self.outcome, means]), np.hstack([curve, self.treatment]))
        of_agreement, of_alignment = _p_of_agreement(left[:, :1], levels), _p_of_alignment(left[:, 0], left[:, 1:])
        if values is None:
            return min(of_agreement, of_alignment) < SIGNIFICANCE
        # Most whole numbers are amounts, and one that aligns by chance is just one whose absorbing would move the
        # estimate far. Levels that truly align also agree, in the outcome and the treatment together.
        both = np.hstack([left[:, :1], _residuals(self.treatment, curve)])
        if _p_of_agreement(both, levels) > CORROBORATION:
            of_alignment = 1.0
        return min(of_agreement, of_alignment) < SIGNIFICANCE / self.n_whole_numbers


def _p_of_agreement(residuals: Array, levels: Array) -> float:
    """Whether a level's residuals agree in some columns, by their products in pairs, against a matching chi-square."""
    sizes, statistics = np.bincount(levels), []
    for column in residuals.T:
        sums, squares, fourths = (np.bincount(levels, column**power) for power in (1, 2, 4))
        if (variance := 2 * np.sum((squares**2 - fourths) / sizes**2)) > 0:
            statistics.append(np.sum((sums**2 - squares) / sizes) / np.sqrt(variance))
    if not (dof := np.sum(sizes > 1) * len(statistics)):
        return 1.0
    z = sum(statistics) / np.sqrt(len(statistics))
    return float(chdtrc(dof, max(dof + z * np.sqrt(2 * dof), 0)))


def _p_of_alignment(residuals: Array, mean_treatments: Array) -> float:
    """Mundlak's (1978) test of whether they line up with their levels' mean treatments, with a sandwich variance."""
    scores = residuals[:, None] * mean_treatments
    explained = len(scores) - np.sum(_residuals(np.ones(len(scores)), scores) ** 2)
    return float(chdtrc(scores.shape[1], max(explained, 0)))


def _residuals(values: Array, basis: Array) -> Array:
    return values - basis @ np.linalg.lstsq(basis, values, rcond=1e-9)[0]
