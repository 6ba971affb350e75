"""What the designs for censored times, histories and mediators have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from analyses import report


@dataclass(frozen=True)
class Case:
    """A sample, with its truths, and the oracle's estimates: the mean of the efficient score at the true nuisances."""

    data: pd.DataFrame
    estimator: Callable[..., Any]
    arguments: dict[str, Any]
    truths: dict[str, float]  # by part; an estimator with one result has the part ""
    oracles: dict[str, float]

    def fit(self, seed: int, **changes: Any) -> Any:
        return self.estimator(self.data, **self.arguments | changes, random_state=seed, n_jobs=1)

    def figures(self, fit: Any) -> dict[str, Any]:
        """For a study's row. A part's name comes before its figures."""
        figures: dict[str, Any] = {}
        for part, truth in self.truths.items():
            own = report.outcome(fit[part] if part else fit, truth) | {"oracle": self.oracles[part] - truth}
            figures |= {f"{part} {name}".strip(): value for name, value in own.items()}
        return figures
