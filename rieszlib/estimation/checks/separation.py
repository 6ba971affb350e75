"""What a fitted representer shows of positivity, where no single column does."""

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Nuisance
from rieszlib.estimation.checks.limits import MIN_ROWS, NO_OVERLAP, SEPARATED

STRAY_ROWS, STRAY_SHARE = 2, 100  # two rows, and one in a hundred, may have a large α by chance


def refuse_separation(representer: Nuisance, alpha: Array) -> None:
    """A representer that sets the points apart from all observed rows shows a lack of overlap in several columns."""
    stage, size = representer.stage, np.abs(alpha)
    is_point = ~stage.rows.is_observed
    for arm in np.unique(stage.arm[is_point]):
        own = size[(stage.arm == arm) & (representer.D > 0)]
        points = np.flatnonzero((stage.arm == arm) & is_point)
        strays = STRAY_ROWS + min(len(own), len(points)) // STRAY_SHARE
        largest = np.sort(own)[-1 - strays]
        beyond = np.average(size[points] > largest, weights=np.abs(representer.C[points]))
        if beyond > SEPARATED and len(points) >= MIN_ROWS:
            raise ValueError(
                f"The covariates all but determine {stage.regressors.treatments[0]!r}: {beyond:.0%} of the evaluation "
                f"points are unlike any observed rows. {NO_OVERLAP} Narrow the population, or change the estimand."
            )
