"""Hard designs with a known truth, for the coverage study.

In each, the same features drive the treatment and the outcome, so a model that under-fits is biased.
The defaults were chosen on ``TUNING``. ``HELD_OUT`` were written after that, and play no part in choosing them.
"""

from collections.abc import Callable
from inspect import isfunction
from types import ModuleType

from numpy.random import Generator

from analyses.battery import applied, curved, diffuse, held_out, real, varied
from rieszlib.datasets import Design


def _designs_in(*modules: ModuleType) -> dict[str, Callable[[Generator], Design]]:
    """Their own public functions."""
    return {
        name.replace("_", " "): design
        for module in modules
        for name, design in vars(module).items()
        if isfunction(design) and design.__module__ == module.__name__ and not name.startswith("_")
    }


TUNING = _designs_in(curved, diffuse, real, varied, applied)
HELD_OUT = _designs_in(held_out)
DESIGNS = TUNING | HELD_OUT
