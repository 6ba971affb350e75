"""Names, levels and estimands in plain words."""

from collections.abc import Iterable
from typing import Any

from rieszlib.data.table import show
from rieszlib.estimands import (
    ATE,
    ATT,
    LATE,
    TSM,
    AdditiveShift,
    AverageDerivative,
    Estimand,
    LocalShift,
    PolicyValue,
    RiskRatio,
    StochasticIntervention,
)
from rieszlib.estimands.base import describe
from rieszlib.report.code import function_source

MEANS = (TSM, PolicyValue, StochasticIntervention)


def quoted(name: Any) -> str:
    return f"“{name}”"


def level_words(level: Any) -> str:
    return quoted(level) if isinstance(level, str) else show(level)


def joined(names: Iterable[Any]) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def policy_words(policy: Any) -> str:
    return (function_source(policy) or "").partition("lambda ")[2].partition(": ")[2] or describe(policy).replace(
        "<lambda>", "a function"
    )


def change_words(estimand: Estimand, typed_policy: str = "") -> str | None:
    """What a bound estimand changes, to follow "the effect of" or "the mean with". None, for a user's own."""
    treatment = quoted(getattr(estimand, "treatment", None))
    match estimand:
        case ATE(treated=treated, control=control) | RiskRatio(treated=treated, control=control):
            among = f"among those who had {level_words(treated)}" if isinstance(estimand, ATT) else "over everyone"
            return f"setting {treatment} to {level_words(treated)} rather than {level_words(control)}, {among}"
        case LocalShift(delta=delta, threshold=threshold):
            return f"{_moving(treatment, delta)}, among those for whom it is below {threshold:g}"
        case AdditiveShift(delta=delta, bounds=bounds):
            ends = zip(("below", "above"), bounds or (None, None), strict=True)
            limits = " or ".join(f"{side} {end:g}" for side, end in ends if end is not None)
            return f"{_moving(treatment, delta)} for everyone" + (
                f" whom that does not take {limits}" if limits else ""
            )
        case TSM(level=level):
            return f"{treatment} set to {level_words(level)} for everyone"
        case PolicyValue(policy=policy):
            return f"{treatment} set by the rule {quoted(typed_policy or policy_words(policy))}"
        case StochasticIntervention(policy=policy):
            return f"{treatment} drawn at random from {typed_policy or policy_words(policy)}"
        case AverageDerivative():
            return f"a small rise in {treatment}, per unit of it"
        case LATE(instrument=instrument):
            return f"{treatment}, among those who take it only because of {quoted(instrument)}"
    return None


def _moving(treatment: str, delta: float) -> str:
    return f"{'raising' if delta > 0 else 'lowering'} {treatment} by {abs(delta):g}"
