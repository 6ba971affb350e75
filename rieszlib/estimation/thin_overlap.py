"""What a fitted representer shows of positivity: that it fails, or that the standard error must allow for it."""

from typing import NamedTuple

import numpy as np

from rieszlib._types import Array
from rieszlib.core.nuisances import Nuisance
from rieszlib.estimation.checks.limits import MIN_ROWS, NO_OVERLAP, SEPARATED

MIN_SHORTFALL = 1.3  # of E[2m(α) − α²] over E[α²], which are equal for the true representer
STRAY_ROWS, STRAY_SHARE = 2, 100  # two rows, and one in a hundred, may have a large α by chance


class Inflation(NamedTuple):
    """Of the residuals' part of the standard error."""

    factor: float = 1.0

    @property
    def notes(self) -> list[str]:
        if self.factor == 1:
            return []
        return [
            "Part of the target has few comparable rows, so the residuals' part of the standard error is widened "
            f"{self.factor:.2f} times."
        ]


def inflation_for_overlap(representer: Nuisance, alpha: Array) -> Inflation:
    """How much larger the true representer is known to be than the weights that the sample holds.

    E[α₀²] is at least E[2m(α) − α²], which also counts the regions that thin overlap leaves empty. There the
    estimate rests on g alone, and the residuals' variance would miss its error.
    """
    _refuse_separation(representer, alpha)
    in_sample = representer.D @ alpha**2 or np.inf
    shortfall = 2 * (representer.C @ alpha) / in_sample - 1
    return Inflation(float(np.sqrt(shortfall))) if shortfall > MIN_SHORTFALL else Inflation()


def _refuse_separation(representer: Nuisance, alpha: Array) -> None:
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
