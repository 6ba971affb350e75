"""The account of `longitudinal`."""

from rieszlib._types import Column
from rieszlib.inference.fit import Fit
from rieszlib.report.accounts.base import Account, Assumption
from rieszlib.report.wording import joined, policy_words, quoted


class Histories(Account):
    @property
    def covariates(self) -> list[Column]:
        given = self.arguments["covariates"]
        return [given] if isinstance(given, str | int) else list(given)

    @property
    def is_mean(self) -> bool:
        return True

    @property
    def question(self) -> str:
        policy = self.arguments["policy"]
        rule = f" ({policy_words(policy)})" if callable(policy) else ""
        return self.fit.title[0].lower() + self.fit.title[1:] + rule

    @property
    def weights_shown(self) -> str:
        return "Each period's weights are cumulative, and any table of balance is the first period's."

    def assumptions(self) -> list[Assumption]:
        history = joined([*self.covariates, "earlier treatments and outcomes"])
        return [
            Assumption(
                "No unmeasured confounding, in any period",
                f"Given {history}, {quoted(self.treatment)} is as good as randomly assigned.",
            ),
            Assumption("Dropout at random", "Given that history, dropping out says nothing about the outcome."),
            Assumption(
                "Overlap", "In each period, what the policy gives does occur, after every history that it allows."
            ),
            Assumption("No spillover", "One unit's treatment does not change another's outcome."),
        ]

    def method(self) -> list[str]:
        lags = self.arguments["lags"]
        return [
            "Each period had a regression of the next one's prediction, and a representer (Díaz et al. 2023), on "
            f"{'the whole history' if lags is None else f'a history of {lags:g} earlier periods'}."
        ]

    def unadjusted(self) -> Fit | None:
        return None
