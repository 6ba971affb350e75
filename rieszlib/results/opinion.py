"""Two routes to one target, side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rieszlib.display import plots
from rieszlib.display.text import Displayed
from rieszlib.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Two efficient routes share one influence function, so they should differ by far less than their noise.
MAX_GAP = 1.0  # standard errors
MAX_ERROR_RATIO = 1.5


@dataclass(frozen=True, repr=False)
class SecondOpinion(Displayed):
    """What `second_opinion` returns. Print it, `plot` it, or read its attributes.

    ``estimates``, ``representers``
        Both results' `Result.tidy` rows, and both representers as columns.
    ``gap``
        The distance between the estimates, over the root mean square of their standard errors.
    ``error_ratio``
        The larger standard error over the smaller.
    """

    estimates: pd.DataFrame
    representers: pd.DataFrame
    gap: float
    error_ratio: float

    @property
    def agree(self) -> bool:
        """Whether the gap is at most 1 and the ratio at most 1.5."""
        return self.gap <= MAX_GAP and self.error_ratio <= MAX_ERROR_RATIO

    def plot(self) -> "Figure":
        """Both intervals, and the representers against each other."""
        return plots.opinions(self.estimates, self.representers)

    def _sections(self) -> list[str | pd.DataFrame]:
        spread = {"root mean α²": np.sqrt((self.representers**2).mean()), "largest |α|": self.representers.abs().max()}
        limits = f"a gap of {MAX_GAP:g} and a ratio of {MAX_ERROR_RATIO:g}"
        return [
            self.estimates.assign(**spread),
            f"The estimates are {self.gap:.2f} standard errors apart, and one standard error is {self.error_ratio:.2f} "
            f"times the other. The representers have a correlation of {self.representers.corr().iloc[0, 1]:.2f}.",
            f"The two routes agree, within {limits}."
            if self.agree
            else f"The two routes disagree: the limits are {limits}. Call diagnose() on each, and lean toward the one "
            "with the lower Riesz loss, the better balance and the less extreme weights.",
        ]


def second_opinion(first: Result, second: Result) -> SecondOpinion:
    """How far apart two routes to the same target are, on the same rows.

    There is no p-value: two efficient routes share one influence function, so a test of their difference is
    degenerate. For the same reason, a gap of one standard error is already large.

    >>> design = rl.datasets.make_binary(500, n_covariates=5)
    >>> roles = {"outcome": "y", "covariates": design.covariates}
    >>> first = rl.dml(design.data, estimand=rl.ATE("a"), **roles)
    >>> second = rl.dml(design.data, estimand=rl.ATE("a"), riesz=rl.RieszBoost(), **roles)
    >>> rl.second_opinion(first, second).agree
    True
    """
    if not (isinstance(first, Result) and isinstance(second, Result)):
        raise TypeError("second_opinion takes two results, such as those of dml and structural.")
    sample = first._estimates.sample
    sample.require_same(second._estimates.sample)
    errors, labels = np.array([first.std_error, second.std_error]), ["first", "second"]
    if not np.all(errors > 0):
        raise ValueError("second_opinion needs two standard errors. Use the one-step or tmle method for both.")
    estimates = pd.concat([first.tidy(), second.tidy()]).drop(columns="p_value").set_axis(labels)
    representers = pd.DataFrame(np.transpose([first.representer, second.representer]), sample.index, labels)
    gap = abs(first.estimate - second.estimate) / np.sqrt(np.mean(errors**2))
    return SecondOpinion(estimates, representers, float(gap), float(errors.max() / errors.min()))
