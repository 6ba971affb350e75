"""The estimate in a sentence."""

import numpy as np

from rieszlib.display.text import decimals_for, typeset
from rieszlib.inference.intervals import interval
from rieszlib.inference.risks import Measure
from rieszlib.report.findings import LEVEL, Findings


class Answer:
    def __init__(self, findings: Findings) -> None:
        self.estimate, self.fit, self.account = findings.estimate, findings.fit, findings.accounts[0]
        self.name = findings.target.labels[0]
        self.low, self.high = interval(self.estimate, LEVEL)
        self.is_amount = self.fit is not None and self.fit.measure is Measure.DIFFERENCE
        self.is_effect = self.fit is not None and self.account.is_effect
        self.in_per_cent = self.is_amount and self.account.is_chance
        self.units = f" {findings.units}" if findings.units and self.is_amount else ""
        if self.in_per_cent:
            self.units = "%" if self.account.is_mean else " percentage points"

    def amount(self, value: float) -> str:
        scale = 100 if self.in_per_cent else 1
        return typeset(scale * value, decimals_for(scale * self.estimate.value, scale * self.estimate.std_error))

    @property
    def figure(self) -> str:
        limits = f"95% confidence interval {self.amount(self.low)} to {self.amount(self.high)}"
        return f"{self.amount(self.estimate.value)}{self.units} ({'no interval' if np.isnan(self.low) else limits})"

    @property
    def question(self) -> str:
        return self.account.question if self.fit else f"{self.name}, a function of the estimates under Methods"

    @property
    def lead(self) -> str:
        """What comes before the figure."""
        if self.is_amount and self.account.is_mean:
            return "It would be"
        return f"It changes {self.account.measured} by" if self.is_amount and self.is_effect else "It is"

    @property
    def verdict(self) -> str:
        if self.is_amount and self.account.is_mean:
            observed = self.account.observed_mean
            return "" if np.isnan(observed) else f"As observed, it is {self.amount(observed)}{self.units}."
        if np.isnan(self.low) or not self.is_effect:
            return ""
        null = self.estimate.null
        if self.low <= null <= self.high:
            return f"The interval includes {null:g}, so the data do not settle the direction."
        return f"The data point to a {'rise' if self.low > null else 'fall'}."
