"""Whether groups differ, and by how much."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from rieszlib.data.table import listing
from rieszlib.display import plots
from rieszlib.display.text import Displayed, typeset_p_value
from rieszlib.inference import arithmetic
from rieszlib.inference.estimate import linear_combination
from rieszlib.inference.estimates import Estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class GroupDifferences(Displayed):
    """What `Result.differences` returns. Print it, `plot` it, or read its attributes.

    ``p_value``
        Of the test that all the groups are alike, from the one that lies furthest from their mean. Groups with no
        standard error take no part.
    """

    p_value: float
    _contrasts: Estimates

    @classmethod
    def of(cls, groups: Estimates, reference: Any, are_ratios: bool) -> Self:
        usable = {label: each for label, each in zip(groups.labels, groups.entries, strict=True) if each.std_error > 0}
        if len(usable) < 2:
            raise ValueError(f"Only {len(usable)} of the groups have a standard error, so there is none to compare.")
        by_text = {str(label): label for label in usable}
        if reference is not None and reference not in usable and str(reference) not in by_text:
            raise ValueError(f"The reference must be one of the groups {listing(list(usable))}, not {reference!r}.")
        base = next(iter(usable)) if reference is None else by_text.get(str(reference), reference)

        compare, sign = (arithmetic.divide, "/") if are_ratios else (arithmetic.subtract, "−")
        contrasts = {
            f"{label} {sign} {base}": compare(each, usable[base]) for label, each in usable.items() if label != base
        }
        scaled = [arithmetic.logarithm(each) if are_ratios else each for each in usable.values()]
        from_mean = [linear_combination(slopes, scaled) for slopes in (np.eye(len(scaled)) - 1 / len(scaled)).tolist()]
        p_value = Estimates(list(usable), from_mean, groups.sample).joint_p_value()
        return cls(p_value, Estimates(list(contrasts), list(contrasts.values()), groups.sample))

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Each group against the reference, with the columns of `simultaneous`."""
        return self._contrasts.with_band(level)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Each contrast with its 95% interval."""
        return plots.plot_estimates(self.tidy(), ax, "contrast, with 95% interval")

    def _sections(self) -> list[str | pd.DataFrame]:
        table = self.tidy()
        return [
            f"The p-value for the groups being alike: {typeset_p_value(self.p_value)}.",
            table.assign(p_value=table["p_value"].map(typeset_p_value)),
        ]
