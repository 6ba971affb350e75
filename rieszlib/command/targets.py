"""Each built-in estimand from its parameters: the object, and the Python for its policy."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from rieszlib import estimands
from rieszlib.command.parameters import Typed
from rieszlib.data.files.names import name_key
from rieszlib.data.table import column, is_discrete, levels, suggest

# The parameters that each estimand needs, and those that it may take.
ESTIMANDS: dict[str, tuple[list[str], list[str]]] = {
    "ATE": ([], ["treated", "control"]),
    "ATT": ([], ["treated", "control"]),
    "RiskRatio": ([], ["treated", "control"]),
    "OddsRatio": ([], ["treated", "control"]),
    "TSM": (["level"], []),
    "PolicyValue": (["policy"], ["treated", "control"]),
    "StochasticIntervention": (["policy"], []),
    "AdditiveShift": (["delta"], ["lower", "upper"]),
    "LocalShift": (["delta", "threshold"], []),
    "AverageDerivative": ([], ["step"]),
    "LATE": (["instrument"], []),
}
OF_ESTIMANDS = tuple(dict.fromkeys(key for needs, takes in ESTIMANDS.values() for key in needs + takes))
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


def level_meant(typed: str, values: pd.Series) -> Any:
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


class Target(NamedTuple):
    estimand: estimands.Estimand
    policy_code: str  # the Python for its policy, if it has one

    @classmethod
    def of(cls, typed: Typed, data: pd.DataFrame, covariate: Covariate) -> Self:
        name = _estimand_meant(typed)
        treatment = typed["treatment"]
        arguments: dict[str, Any] = typed.given("instrument")
        for key, text in typed.given("treated", "control", "level").items():
            arguments[key] = level_meant(text, data[treatment])
        arguments |= {key: typed.number(key) for key in typed.given("delta", "threshold", "step", "lower", "upper")}
        if arguments.keys() & {"lower", "upper"}:
            arguments["bounds"] = arguments.pop("lower", None), arguments.pop("upper", None)

        code = ""
        if name == "PolicyValue":
            policy, code = _rule(typed["policy"], data, covariate, estimands.ATE(treatment, **arguments))
            arguments = {"policy": policy}
        elif name == "StochasticIntervention":
            arguments["policy"], code = _distribution(typed["policy"], covariate)
        return cls(getattr(estimands, name)(treatment, **arguments), code)


def _estimand_meant(typed: Typed) -> str:
    """Its name, once it has the parameters that it needs and no others."""
    names = {name.lower(): name for name in ESTIMANDS}
    if not (name := names.get(re.sub("[ _-]", "", typed["estimand"].lower()))):
        raise ValueError(f"There is no estimand {typed['estimand']!r}. {suggest(typed['estimand'], ESTIMANDS)}")
    needed, optional = ESTIMANDS[name]
    for key in OF_ESTIMANDS:
        if key in needed and not typed[key]:
            raise ValueError(f"{name} needs {key}=.")
        if typed[key] and key not in needed + optional:
            takers = [other for other, (needs, takes) in ESTIMANDS.items() if key in needs + takes]
            raise ValueError(f"{name} takes no {key}=. For that, pass estimand={' or '.join(takers)}.")
    return name


def _rule(policy: str, data: pd.DataFrame, covariate: Covariate, contrast: estimands.ATE) -> tuple[Any, str]:
    """A comparison such as ``age > 50``, or a covariate that holds each row's level."""
    if not (parts := re.fullmatch(rf"(.+?)\s*({'|'.join(COMPARISONS)})\s*(.+)", policy)) or policy in data:
        name = covariate(policy, "policy")
        return (lambda d: d[name]), f"lambda d: d[{name!r}]"
    name, method, both = covariate(parts[1], "policy"), COMPARISONS[parts[2]], contrast.bind(data)
    value, choice = level_meant(parts[3].strip("'\""), data[name]), {True: both.treated, False: both.control}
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
