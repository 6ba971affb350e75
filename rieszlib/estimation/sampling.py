"""From the arguments ``weights``, ``cluster`` and ``strata`` to a sampling design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.sampling.strata import Strata
from rieszlib.data.grouping import crossed
from rieszlib.data.table import column, complete_column, listing, sampling_weights


@dataclass(frozen=True, eq=False)
class Sampled:
    sampling: Sampling
    kept: Array  # the rows with a positive weight, which are all that the design covers
    notes: Sequence[str]


def column_or_values(data: pd.DataFrame, given: Any, role: str) -> pd.Series:
    if np.ndim(given) == 0:
        return column(data, given, role)
    if np.shape(given) != (len(data),):
        raise ValueError(f"{role} must name one column, or give a value for each of the {len(data)} rows.")
    if isinstance(given, pd.Series) and not given.index.equals(data.index):
        raise ValueError(f"{role} is a Series whose index is not the table's. Pass a column name.")
    return pd.Series(np.asarray(given), data.index, name=getattr(given, "name", None) or role)


def cluster_arguments(data: pd.DataFrame, cluster: Any) -> list[Any]:
    """One for each way of clustering: a column's name, or a value for each row."""
    if cluster is None:
        return []
    if not isinstance(cluster, list | tuple) or len(cluster) == len(data):
        return [cluster]
    if len(cluster) > 2 and all(isinstance(name, str) and name in data.columns for name in cluster):
        raise ValueError(f"cluster takes one column or two, not {len(cluster)}: {listing(cluster)}.")
    return list(cluster) if len(cluster) <= 2 else [cluster]


def cluster_columns(data: pd.DataFrame, cluster: Any) -> list[Column]:
    return [each for each in cluster_arguments(data, cluster) if np.ndim(each) == 0]


def sampled(data: pd.DataFrame, weights: Any, cluster: Any, strata: Any) -> Sampled:
    kept, row_weights = np.ones(len(data), bool), None
    if weights is not None:
        row_weights = sampling_weights(column_or_values(data, weights, "weights"))
        kept = row_weights > 0
        row_weights = row_weights[kept]
    sampling = Sampling.of(int(kept.sum()), row_weights)
    clusters = [column_or_values(data, each, "cluster") for each in cluster_arguments(data, cluster)]

    if strata is not None:
        if len(clusters) > 1:
            raise ValueError("strata goes with one cluster column, which holds the primary sampling units.")
        return _stratified(sampling, kept, column_or_values(data, strata, "strata"), *clusters)
    codes = [_codes(each, kept, "cluster") for each in clusters]
    if len(codes) == 2:
        return _two_way(sampling, kept, codes, [each.name for each in clusters])
    return Sampled(replace(sampling, cluster=codes[0] if codes else None), kept, [])


def _codes(labels: pd.Series, kept: Array, role: str) -> Array:
    return pd.factorize(complete_column(labels[kept].to_frame(), labels.name, role))[0]


def _two_way(sampling: Sampling, kept: Array, codes: Sequence[Array], names: Sequence[Any]) -> Sampled:
    finer, coarser = np.argsort([-each.max() for each in codes], kind="stable")
    if not codes[coarser].any():
        raise ValueError(f"The cluster {names[coarser]!r} has one value. Leave it out.")
    if crossed(*codes).max() > codes[finer].max():
        return Sampled(replace(sampling, cluster=codes[finer], crossing=codes[coarser]), kept, [])
    note = f"Each {names[finer]!r} lies in one {names[coarser]!r}, so the clusters are those of {names[coarser]!r}."
    return Sampled(replace(sampling, cluster=codes[coarser]), kept, [note])


def _stratified(sampling: Sampling, kept: Array, strata: pd.Series, cluster: pd.Series | None = None) -> Sampled:
    """Rows of no weight still count their primary units, as in the analysis of a subpopulation."""
    stratum, notes = _codes(strata, kept, "strata"), []
    label = np.arange(len(kept)) if cluster is None else pd.factorize(cluster)[0]
    every_stratum = pd.Index(pd.unique(strata[kept])).get_indexer(strata)
    counted = (every_stratum >= 0) & (label >= 0)
    sizes = pd.Series(label[counted]).groupby(every_stratum[counted]).nunique().to_numpy()

    if cluster is not None:
        given = _codes(cluster, kept, "cluster")
        sampling = replace(sampling, cluster=crossed(stratum, given))
        if sampling.units.max() > given.max():
            notes.append(f"Labels of {cluster.name!r} recur in several strata, and are taken as different clusters.")
    of_unit = np.empty(sampling.units.max() + 1, int)
    of_unit[sampling.units] = stratum
    design = Strata(of_unit, sizes)
    if design.n_lonely:
        notes.append(
            f"{design.n_lonely:,} of the strata have one {'row' if cluster is None else 'cluster'}. Each is measured "
            "from the overall mean, which errs toward a wider interval."
        )
    return Sampled(replace(sampling, strata=design), kept, notes)
