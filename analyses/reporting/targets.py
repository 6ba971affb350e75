"""Each built-in estimand from its parameters: the object, the Python that makes it, and the question in words."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

import rieszlib as rl
from rieszlib.data.files.names import name_key
from rieszlib.data.table import column, is_discrete, levels, show, suggest

# The parameters that each estimand needs, and those that it may take.
PARAMETERS = {
    "ATE": ([], ["treated", "control"]),
    "ATT": ([], ["treated", "control"]),
    "TSM": (["level"], []),
    "PolicyValue": (["policy"], ["treated", "control"]),
    "StochasticIntervention": (["policy"], []),
    "AdditiveShift": (["delta"], ["lower", "upper"]),
    "LocalShift": (["delta", "threshold"], []),
    "AverageDerivative": ([], ["step"]),
    "LATE": (["instrument"], []),
}
MEANS = ("TSM", "PolicyValue", "StochasticIntervention")
COMPARISONS = {">=": "ge", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", "<": "lt", "=": "eq"}
SYNONYMS = {
    "yes": "true",
    "no": "false",
    "y": "true",
    "n": "false",
    "t": "true",
    "f": "false",
    "1": "true",
    "0": "false",
}
Covariate = Callable[[str, str], str]


def number(text: dict[str, str], name: str) -> int | float:
    try:
        if math.isfinite(value := float(text[name].replace("−", "-"))):
            return int(value) if value.is_integer() else value
    except ValueError:
        pass
    raise ValueError(f"{name}= must be a number, such as 2 or 0.5, not {text[name]!r}.")


def _level(typed: str, values: pd.Series) -> Any:
    """The column's own level that a user means. If there is none, the library's error will list them."""
    found = levels(values) if is_discrete(values) else []
    number = pd.to_numeric(typed, errors="coerce")
    for matches in (
        lambda level: str(level) == typed or level == number,
        lambda level: name_key(level) == name_key(typed),
        lambda level: SYNONYMS.get(name_key(level), name_key(level)) == SYNONYMS.get(typed.lower(), typed.lower()),
    ):
        for level in filter(matches, found):
            return level
    return typed if np.isnan(number) else number.item()


@dataclass(frozen=True)
class Target:
    name: str
    estimand: rl.Estimand
    code: str
    words: str  # what is changed, to follow "the effect of" or "the mean with"

    @property
    def is_mean(self) -> bool:
        return self.name in MEANS

    @classmethod
    def of(cls, text: dict[str, str], data: pd.DataFrame, covariate: Covariate) -> Self:
        names = {name.lower(): name for name in PARAMETERS}
        if not (name := names.get(re.sub("[ _-]", "", text["estimand"].lower()))):
            raise ValueError(f"There is no estimand {text['estimand']!r}. {suggest(text['estimand'], PARAMETERS)}")
        needed, optional = PARAMETERS[name]
        for key in (key for key in needed if not text[key]):
            raise ValueError(f"{name} needs {key}=.")
        for key in {key for both in PARAMETERS.values() for part in both for key in part if text[key]} - {
            *needed,
            *optional,
        }:
            takers = [other for other, both in PARAMETERS.items() if key in both[0] + both[1]]
            raise ValueError(f"{name} takes no {key}=. For that, pass estimand={' or '.join(takers)}.")

        treatment, given = text["treatment"], [key for key in needed + optional if text[key]]
        arguments: dict[str, Any] = {
            key: _level(text[key], data[treatment]) for key in given if key in ("treated", "control", "level")
        }
        arguments |= {
            key: number(text, key) for key in given if key in ("delta", "threshold", "step", "lower", "upper")
        }
        if arguments.keys() & {"lower", "upper"}:
            arguments["bounds"] = arguments.pop("lower", None), arguments.pop("upper", None)
        if name == "LATE":
            arguments["instrument"] = text["instrument"]
        sources = {key: repr(value) for key, value in arguments.items()}
        if "policy" in needed:
            policy, source = (
                _rule(text["policy"], data, covariate, rl.ATE(treatment, **arguments))
                if name == "PolicyValue"
                else _distribution(text["policy"], covariate)
            )
            arguments, sources = {"policy": policy}, {"policy": source}
        estimand = getattr(rl, name)(treatment, **arguments)
        code = f"rl.{name}({', '.join([repr(treatment), *(f'{key}={source}' for key, source in sources.items())])})"
        return cls(name, estimand, code, _words(estimand.bind(data), text["policy"]))


def _rule(policy: str, data: pd.DataFrame, covariate: Covariate, contrast: rl.ATE) -> tuple[Any, str]:
    """A comparison such as ``age > 50``, or a covariate that holds each row's level."""
    if not (parts := re.fullmatch(rf"(.+?)\s*({'|'.join(COMPARISONS)})\s*(.+)", policy)) or policy in data:
        name = covariate(policy, "policy")
        return (lambda d: d[name]), f"lambda d: d[{name!r}]"
    name, method, both = covariate(parts[1], "policy"), COMPARISONS[parts[2]], contrast.bind(data)
    value, choice = _level(parts[3].strip("'\""), data[name]), {True: both.treated, False: both.control}
    if column(data, name, "policy").hasnans:
        raise ValueError(f"policy= reads {name!r}, which is missing in {data[name].isna().sum()} rows. Fill them in.")
    return (
        lambda d: getattr(d[name], method)(value).map(choice)
    ), f"lambda d: d[{name!r}].{method}({value!r}).map({choice!r})"


def _distribution(policy: str, covariate: Covariate) -> tuple[Any, str]:
    """A scipy distribution such as ``norm(5, 2)``, whose arguments are numbers or covariates."""
    parts = re.fullmatch(r"(\w+)\((.*)\)", policy)
    if not parts or not isinstance(family := getattr(stats, parts[1], None), stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"policy= must be a scipy distribution, such as bernoulli(0.3) or norm(5, 2), not {policy!r}.")
    typed = [part.strip() for part in parts[2].split(",") if part.strip()]
    values = [
        covariate(part, "policy") if np.isnan(value := pd.to_numeric(part, errors="coerce")) else value.item()
        for part in typed
    ]
    source = ", ".join(f"d[{value!r}]" if isinstance(value, str) else repr(value) for value in values)
    return (
        lambda d: family(*(d[v] if isinstance(v, str) else v for v in values))
    ), f"lambda d: stats.{parts[1]}({source})"


def _words(bound: Any, policy: str) -> str:
    def label(level: Any) -> str:
        return f"“{level}”" if isinstance(level, str) else show(level)

    name, treatment = type(bound).__name__, f"“{bound.treatment}”"
    if name in ("ATE", "ATT"):
        among = "over everyone" if name == "ATE" else f"among those who had {label(bound.treated)}"
        return f"setting {treatment} to {label(bound.treated)} rather than {label(bound.control)}, {among}"
    if name.endswith("Shift"):
        words = f"{'raising' if bound.delta > 0 else 'lowering'} {treatment} by {abs(bound.delta):g}"
        if name == "LocalShift":
            return f"{words}, among those for whom it is below {bound.threshold:g}"
        limits = [
            f"{side} {end:g}"
            for side, end in zip(("below", "above"), bound.bounds or (), strict=False)
            if end is not None
        ]
        return f"{words} for everyone" + f" whom that does not take {' or '.join(limits)}" * bool(limits)
    return {
        "TSM": f"{treatment} set to {label(getattr(bound, 'level', None))} for everyone",
        "PolicyValue": f"{treatment} set by the rule “{policy}”",
        "StochasticIntervention": f"{treatment} drawn at random from {policy}",
        "AverageDerivative": f"a small rise in {treatment}, per unit of it",
        "LATE": f"{treatment}, among those who take it only because of “{getattr(bound, 'instrument', None)}”",
    }[name]
