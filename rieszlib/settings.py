"""Checking the settings that a user gives, among them whole numbers that arrive as floats."""

import re
from collections.abc import Callable
from copy import copy
from functools import cache
from inspect import signature
from typing import Any


def require(learner: Any, **is_valid: bool) -> None:
    """Refuse the first of a learner's settings that is not valid."""
    for name, holds in is_valid.items():
        if not holds:
            raise ValueError(f"{type(learner).__name__} cannot take {name}={getattr(learner, name)!r}. See its help.")


def whole(value: Any) -> Any:
    """5.0 as 5, also within a list. Anything else as it is."""
    if isinstance(value, list | tuple):
        return type(value)(map(whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def widths(value: Any) -> Any:
    """A sequence of whole numbers, of which a single one may be given bare."""
    return whole([value] if isinstance(value, int | float) else value)


def with_whole_numbers[Settings](settings: Settings, in_place: bool = False) -> Settings:
    """An object with the parameters that its constructor declares as whole numbers made so."""
    kind: Any = type(settings)
    given = vars(settings)
    converted = {name: convert(given[name]) for name, convert in _converters(kind).items() if name in given}
    if converted and not in_place:
        settings = copy(settings)
    vars(settings).update(converted)
    return settings


@cache
def _converters(kind: type) -> dict[str, Callable[[Any], Any]]:
    converters: dict[str, Callable[[Any], Any]] = {}
    for name, parameter in signature(kind).parameters.items():
        annotation = repr(parameter.annotation)
        if re.search(r"\bint\b", annotation):
            converters[name] = widths if "[int" in annotation else whole
    return converters
