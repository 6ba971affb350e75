"""The account of `mediation`."""

from collections.abc import Mapping
from typing import Any

from rieszlib._types import Column
from rieszlib.report.accounts.base import Account, Assumption, Exhibit
from rieszlib.report.wording import joined, quoted


class Mechanism(Account):
    def _named(self, role: str) -> list[Column]:
        given = self.arguments[role]
        return [given] if isinstance(given, str | int) else list(given)

    @property
    def question(self) -> str:
        return self.fit.title[0].lower() + self.fit.title[1:]

    @property
    def weights_shown(self) -> str:
        return "These are the weights for the treatment, before those for the mediators."

    def assumptions(self) -> list[Assumption]:
        mediators, intermediates = joined(self._named("mediators")), self._named("intermediates")
        given = joined(["the covariates", "the treatment", *intermediates])
        found = [
            Assumption(
                "No confounding of the treatment",
                f"{self.alike}, {quoted(self.treatment)} is as good as randomly assigned.",
            ),
            Assumption("No confounding of the mediators", f"Given {given}, the same holds for {mediators}."),
            Assumption("Overlap", "Both treatments occur in every kind of row, and with every value of the mediators."),
        ]
        if not intermediates:
            text = "Nothing that the treatment affects goes on to affect both the mediators and the outcome."
            found.append(Assumption("No intermediate confounder", text))
        return found

    def method(self) -> list[str]:
        kind = "natural effects (Tchetgen Tchetgen and Shpitser 2012)"
        if intermediates := self._named("intermediates"):
            kind = (
                f"interventional effects (Díaz et al. 2021), with {joined(intermediates)} as intermediate confounders"
            )
        mediators, way = joined(self._named("mediators")), self.arguments["decomposition"]
        return [f"The effect through {mediators} was split off by {kind}, in the {way} decomposition."]

    def exhibits(self, result: Any) -> list[Exhibit]:
        if not isinstance(result, Mapping):
            return []
        text = " ".join(f"{each._fit.title}." for each in list(result.values())[:2])
        return [Exhibit("The parts of the effect", text, result.tidy(), result.plot)]  # type: ignore[attr-defined]
