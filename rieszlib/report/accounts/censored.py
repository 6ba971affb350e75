"""The account of `survival`."""

from typing import Any

import numpy as np
import pandas as pd

from rieszlib.inference.fit import Fit
from rieszlib.report.accounts.base import Account, Assumption, Exhibit
from rieszlib.report.accounts.one_treatment import OneTreatment

TIMES_SHOWN = 5


class Censored(OneTreatment):
    @property
    def is_chance(self) -> bool:
        return self.arguments["measure"] != "rmst"

    @property
    def measured(self) -> str:
        return self.fit.title.rpartition(", where g is ")[2]

    @property
    def observed_mean(self) -> float:
        return np.nan

    def assumptions(self) -> list[Assumption]:
        text = (
            "Given the treatment and the covariates, when follow-up ends says nothing about when the event would come, "
            "and every kind of row has some chance of being followed to the horizon."
        )
        return [*super().assumptions(), Assumption("Censoring at random", text)]

    def method(self) -> list[str]:
        return [
            "The hazards of the event and of censoring were each a baseline at the exact times, multiplied by a "
            "function of the treatment and the covariates that was learned as odds (Hanley and Miettinen 2009).",
            "Censoring was adjusted for by augmented inverse probability weighting (Robins and Rotnitzky 1992).",
        ]

    def exhibits(self, result: Any) -> list[Exhibit]:
        curves = result.curve()
        lines = {label: curves[label] for label in curves.labels}
        shown = np.unique(np.linspace(len(lines[self.fit.name]) - 1, 0, TIMES_SHOWN, endpoint=False).astype(int))
        table = pd.concat(
            each.iloc[shown].rename(index=lambda time, label=label: f"{label}, at {time:.4g}")
            for label, each in lines.items()
        )
        text = f"The {curves.measure} up to the horizon, as a share of 1. Each 95% band holds its whole curve."
        return [*super().exhibits(result), Exhibit("Over time", text, table.rename_axis(None), curves.plot)]

    def arms(self) -> pd.DataFrame | None:
        return None

    def unadjusted(self) -> Fit | None:
        return Account.unadjusted(self)

    def for_sensitivity(self) -> Fit | None:
        return None if self.is_mean else super().for_sensitivity()
