"""The report's parameters, as people type them, turned into a table and a call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rieszlib.command.parameters import PARAMETERS, Typed
from rieszlib.command.reading import file_settings
from rieszlib.command.targets import OF_ESTIMANDS, Target, level_meant
from rieszlib.data.files import read_table
from rieszlib.data.files.names import name_key
from rieszlib.data.table import suggest
from rieszlib.estimation.censoring.survival import survival
from rieszlib.estimation.differences.did import did
from rieszlib.estimation.dml import dml
from rieszlib.report import Findings, Origin
from rieszlib.report.page import checked_path
from rieszlib.results.result import Result

COLUMNS = ("outcome", "treatment", "instrument", "time", "unit", "cohort", "event", "strata", "weights", "population")


@dataclass(frozen=True)
class Design:
    """With the parameters that it needs, and those of other designs that it may take."""

    words: str
    estimate: Callable[..., Result]
    needs: tuple[str, ...]
    takes: tuple[str, ...]


ONE_TREATMENT = Design(
    "A report with no time=", dml, ("outcome", "treatment"), ("estimand", "population", *OF_ESTIMANDS)
)
PANEL = Design("A panel", did, ("outcome", "time"), ("treatment", "unit", "cohort", "control", "anticipation"))
CENSORED = Design(
    "A censored time",
    survival,
    ("time", "event", "treatment", "horizon"),
    ("estimand", "measure", "cause", *OF_ESTIMANDS),
)
DESIGNS = (ONE_TREATMENT, PANEL, CENSORED)


@dataclass(frozen=True)
class Question:
    data: pd.DataFrame
    estimate: Callable[..., Result]
    arguments: dict[str, Any]
    origin: Origin
    by: list[str]
    benchmarks: list[str]
    units: str
    out: Path

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        typed = Typed(given)
        design, out = _design(typed), checked_path(typed["out"], "out")
        named, clusters = typed.given(*COLUMNS), _clusters(typed)
        covariates = Covariates(typed, others=[*named.values(), *clusters])
        columns = list(dict.fromkeys([*named.values(), *clusters, *covariates]))
        reading: dict[str, Any] = {"columns": columns} | file_settings(typed)
        data = read_table(typed["data"], **reading)

        arguments: dict[str, Any] = {role: name for role, name in named.items() if role != "instrument"}
        arguments |= {"covariates": list(covariates), "repeats": typed.number("repeats")}
        arguments |= {"random_state": typed.number("seed")}
        arguments |= {name: typed.number(name) for name in typed.given("anticipation", "horizon")}
        arguments |= {name: text.lower() for name, text in typed.given("measure").items()}
        if clusters:
            arguments["cluster"] = clusters if len(clusters) > 1 else clusters[0]
        if typed["cause"]:
            arguments["cause"] = level_meant(typed["cause"], data[typed["event"]])
        policy_code = ""
        if design is PANEL:
            arguments |= typed.given("control")
        else:
            del arguments["treatment"]
            arguments["estimand"], policy_code = Target.of(typed, data, covariates.find)

        origin = Origin(typed["data"], reading, typed["policy"], policy_code)
        by, benchmarks = (covariates.several(typed, role) for role in ("by", "benchmarks"))
        return cls(data, design.estimate, arguments, origin, by, benchmarks, typed["units"], out)

    def findings(self) -> Findings:
        """Run the main fit. The others wait until they are asked for."""
        result = self.estimate(self.data, **self.arguments)
        if np.isnan(result.conf_int()[0]):
            raise ValueError(" ".join(result.notes))
        return Findings(result, result._estimates, result._source, self.by, self.benchmarks, self.units, self.origin)


def _design(typed: Typed) -> Design:
    design = ONE_TREATMENT
    if typed.given("event", "horizon"):
        design = CENSORED
    elif typed.given("time", "unit", "cohort"):
        design = PANEL
    for name in ("data", *design.needs, "covariates"):
        if not typed[name]:
            hint = " To adjust for nothing, pass none." if name == "covariates" else ""
            raise ValueError(f"The report needs {name}=.{hint}")
    for name in dict.fromkeys(name for other in DESIGNS for name in other.needs + other.takes):
        if name not in design.needs + design.takes and typed[name] not in ("", PARAMETERS[name].default):
            raise ValueError(f"{design.words} takes no {name}=.")
    return design


def _clusters(typed: Typed) -> list[str]:
    """Only a comma parts two, since one name may hold spaces."""
    is_list = "," in typed["cluster"]
    return typed.listed("cluster") if is_list else list(typed.given("cluster").values())


class Covariates(list[str]):
    """With one spelling for each column, so that a name in two roles is seen to be one."""

    def __init__(self, typed: Typed, others: list[str]) -> None:
        names = [] if typed["covariates"].lower() == "none" else typed.listed("covariates")
        self.is_literal = len(set(names)) > len({name_key(name) for name in names})  # some differ only in case
        spelling = {} if self.is_literal else {name_key(name): name for name in reversed([*others, *names])}
        super().__init__(dict.fromkeys(spelling.get(name_key(name), name) for name in names))

    def find(self, name: str, role: str) -> str:
        for each in self:
            if each == name or (not self.is_literal and name_key(each) == name_key(name)):
                return each
        raise ValueError(f"{role}= must name a covariate, and {name!r} is not one. {suggest(name, self)}")

    def several(self, typed: Typed, role: str) -> list[str]:
        return [self.find(name, role) for name in ([typed[role]] if typed[role] in self else typed.listed(role))]
