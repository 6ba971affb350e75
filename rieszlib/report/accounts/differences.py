"""The account of `did`."""

from typing import Any

import numpy as np

from rieszlib._types import Column
from rieszlib.display.text import typeset_p_value
from rieszlib.report.accounts.base import Account, Assumption, Exhibit
from rieszlib.report.wording import quoted


class Differences(Account):
    @property
    def treatment(self) -> Column:
        return self.arguments["cohort"] if self.arguments["treatment"] is None else self.arguments["treatment"]

    @property
    def question(self) -> str:
        return (
            f"the average effect on {self.measured} of the treatment in {quoted(self.treatment)}, over the treated rows"
        )

    @property
    def weights_shown(self) -> str:
        return "These are the weights of the largest cohort's controls, in its first treated period."

    def assumptions(self) -> list[Assumption]:
        early = self.arguments["anticipation"]
        when = f"more than {early} period{'s' if early > 1 else ''} before" if early else "before"
        return [
            Assumption(
                "Parallel trends",
                f"{self.alike}, the treated would have changed as the {self.arguments['control']} did, had they not "
                "been treated.",
            ),
            Assumption("No anticipation", f"No one responds {when} the treatment begins."),
            Assumption("Overlap", "Each cohort has controls with covariates like its own."),
            Assumption("No spillover", "One unit's treatment does not change another's outcome."),
        ]

    def method(self) -> list[str]:
        shape = "repeated cross sections" if self.arguments["unit"] is None else "a panel"
        return [
            f"We used doubly robust difference in differences on {shape}, for each cohort and period (Callaway and "
            "Sant'Anna 2021).",
            self.fit.title[self.fit.title.rindex("The controls are") :],
        ]

    def exhibits(self, result: Any) -> list[Exhibit]:
        text = "The effect at each time since the treatment began."
        if not np.isnan(p_value := result.placebo_p_value):
            verdict = "which speaks against parallel trends" if p_value < 0.05 else "so they show no clear departure"
            text += (
                " Before it, the estimates are placebos, which should be zero. Their joint test has a p-value of "
                f"{typeset_p_value(p_value)}, {verdict}."
            )
        return [
            Exhibit("The event study", text, result.by("event_time"), result.plot),
            Exhibit("By cohort", "A cohort is the units that were first treated in one period.", result.by("cohort")),
        ]
