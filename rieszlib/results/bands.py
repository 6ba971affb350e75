"""Several results with a band that covers them all at once."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rieszlib.inference.estimates import Estimates
from rieszlib.results.result import Result


def simultaneous(results: Mapping[Any, Result], level: float = 0.95) -> pd.DataFrame:
    """Several results on the same rows, such as a curve of shifts, with a band that covers all at once.

    The table has `Result.tidy`'s columns, then ``band_low`` and ``band_high``. The band's width comes from
    the largest of the correlated statistics, and each result keeps its own degrees of freedom.

    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> means = {level: rl.dml(design.data, estimand=rl.TSM("a", level), **roles) for level in (0, 1)}
    >>> table = rl.simultaneous(means)
    >>> print((table.band_high > table.conf_high).all())
    True
    """
    if not isinstance(results, Mapping) or not results:
        raise TypeError("results must be a dict of results, keyed by their labels.")
    return Estimates.joined([result._estimates for result in results.values()], list(results)).with_band(level)
