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


AIM = 0.93  # of coverage


def by_part(rows: pd.DataFrame, parts: list[str]) -> pd.DataFrame:
    """A line for each part of each row, whose scenario then names the part."""

    def of(part: str) -> pd.DataFrame:
        own = {f"{part} {name}": name for name in ("error", "std_error", "covers", "oracle")}
        return rows.rename(columns=own).assign(scenario=rows["scenario"] + f": {part}")

    return pd.concat(map(of, parts)).sort_index(kind="stable")


def against_oracle(rows: pd.DataFrame) -> pd.Series:
    ratio = report.rmse_ratio(rows["error"], rows["oracle"])
    oracle = {"RMSE ÷ the oracle's": report.with_error(*ratio), "runs": len(rows)}
    return pd.concat([report.performance(rows).drop("true SD"), pd.Series(oracle)])


def headline(rows: pd.DataFrame) -> str:
    by_design = rows.groupby("scenario", sort=False)
    shares = by_design["covers"].apply(report.coverage)
    ratios = by_design.apply(lambda each: report.rmse_ratio(each["error"], each["oracle"]), include_groups=False)
    return (
        f"**The default covers {rows['covers'].fillna(0).mean():.3f} on average, and at worst "
        f"{report.with_error(*shares.min())},** on “{min(shares.index, key=shares.get)}”. Its RMSE is at worst "
        f"{report.with_error(*ratios.max())} times the oracle's, on “{max(ratios.index, key=ratios.get)}”. "
        f"Coverage meets our aim of {AIM} in {sum(share >= AIM for share, _ in shares)} of {len(shares)} cases, at "
        f"{by_design.size().min()} runs each. Most were tried while the method was built."
    )
