"""How a result that is not itself a fit came from some."""

from collections.abc import Sequence
from dataclasses import dataclass

from rieszlib.inference.fit import Fit


@dataclass(frozen=True, eq=False)
class Derivation:
    template: str  # Python, with {} for each argument
    arguments: Sequence[Fit | Derivation]

    @property
    def fits(self) -> list[Fit]:
        """Each once, in the order of their first use."""
        nested = ([each] if isinstance(each, Fit) else each.fits for each in self.arguments)
        return list(dict.fromkeys(fit for fits in nested for fit in fits))

    def expression(self, names: dict[Fit, str]) -> str:
        return self.template.format(
            *(names[each] if isinstance(each, Fit) else f"({each.expression(names)})" for each in self.arguments)
        )
