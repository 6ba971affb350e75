"""The report's parameters, as people type them, turned into a table and a call."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

import rieszlib as rl
from analyses.harness import checked_names
from analyses.reporting.targets import Target, number
from rieszlib.data.files.names import name_key
from rieszlib.data.table import suggest

QUOTED = r""""([^"]*)"|'([^']*)'(?=[\s,]|$)"""


def listed(value: Any) -> list[str]:
    """Names parted by commas or, if there are none, by spaces. Quotation marks keep a name whole."""
    if isinstance(value, list | tuple):
        return list(map(str, value))
    bare = r"([^,\s][^,]*)" if "," in re.sub(QUOTED, "", str(value)) else r"(\S+)"
    return ["".join(groups).strip() for groups in re.findall(f"{QUOTED}|{bare}", str(value))]


@dataclass(frozen=True)
class Question:
    path: str
    reading: dict[str, Any]  # the arguments of read_table
    data: pd.DataFrame
    roles: dict[str, Any]  # the arguments of dml, less the estimand
    target: Target
    by: list[str]
    benchmarks: list[str]
    units: str
    out: Path

    @classmethod
    def of(cls, namespace: dict[str, Any]) -> Self:
        """From the notebook's ``globals()``."""
        values = {name: namespace[name] for name in checked_names("report", namespace)}
        text = {name: "" if value is None else str(value).strip() for name, value in values.items()}
        for name in (name for name in ("data", "outcome", "treatment", "covariates") if not text[name]):
            raise ValueError(
                f"The report needs {name}=." + " To adjust for nothing, pass none." * (name == "covariates")
            )
        out = Path(text["out"]).expanduser()
        if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
            raise ValueError(f"out= must name a file that ends in .html, not {text['out']!r}.")

        covariates = [] if text["covariates"].lower() == "none" else listed(values["covariates"])
        single = [text[role] for role in ("outcome", "treatment", "instrument", "cluster", "weights") if text[role]]
        # One spelling for each column, so that a name in two roles is seen to be one.
        spelling = {name_key(name): name for name in reversed([*single, *covariates])}
        if len(set(covariates)) > len({name_key(name) for name in covariates}):
            spelling = {}  # names that differ only in case are meant as typed
        covariates = list(dict.fromkeys(spelling.get(name_key(name), name) for name in covariates))

        def covariate(name: str, role: str) -> str:
            for found in (
                each for each in covariates if each == name or (spelling and name_key(each) == name_key(name))
            ):
                return found
            raise ValueError(f"{role}= must name a covariate, and {name!r} is not one. {suggest(name, covariates)}")

        def several(role: str) -> list[str]:
            return [
                covariate(name, role) for name in ([text[role]] if text[role] in covariates else listed(values[role]))
            ]

        reading: dict[str, Any] = {"columns": list(dict.fromkeys([*single, *covariates]))} | _file_settings(
            values, text
        )
        data = rl.read_table(text["data"], **reading)
        roles: dict[str, Any] = {"outcome": text["outcome"], "covariates": covariates}
        roles |= {name: text[name] for name in ("cluster", "weights") if text[name]}
        roles |= {"repeats": number(text, "repeats"), "random_state": number(text, "seed")}
        target = Target.of(text, data, covariate)
        return cls(text["data"], reading, data, roles, target, several("by"), several("benchmarks"), text["units"], out)

    def fit(self, **changes: Any) -> rl.Result:
        arguments: dict[str, Any] = {"estimand": self.target.estimand, **self.roles, **changes}
        return rl.dml(self.data, **arguments)

    @property
    def code(self) -> str:
        """The few lines of Python that give the same number."""

        def call(function: str, first: str, arguments: dict[str, str]) -> str:
            return "\n    ".join([f"{function}(", f"{first},", *(f"{k}={v}," for k, v in arguments.items())]) + "\n)"

        reading, roles = ({name: repr(value) for name, value in each.items()} for each in (self.reading, self.roles))
        lines = ["import rieszlib as rl", *["from scipy import stats"] * ("stats." in self.target.code), ""]
        lines += [call("data = rl.read_table", repr(self.path), reading)]
        return "\n".join([*lines, call("fit = rl.dml", "data", {"estimand": self.target.code} | roles), "print(fit)"])


def _file_settings(values: dict[str, Any], text: dict[str, str]) -> dict[str, Any]:
    settings: dict[str, Any] = {name: text[name] for name in ("sheet", "decimal", "encoding") if text[name]}
    settings |= {name: listed(values[name]) for name in ("categories", "numbers") if text[name]}
    if text["missing"]:
        settings["missing"] = _gaps(listed(values["missing"]))
    settings |= {name: number(text, name) for name in ("header", "skip", "footer") if text[name]}
    if values["separator"]:  # not stripped: it may be a space or a tab
        settings["separator"] = {"tab": "\t", "space": " "}.get(text["separator"].lower(), str(values["separator"]))
    if answer := text["day_first"].lower():
        if answer not in ("yes", "true", "1", "no", "false", "0"):
            raise ValueError(f"day_first= must be yes or no, not {answer!r}.")
        settings["day_first"] = answer in ("yes", "true", "1")
    return settings


def _gaps(items: list[str]) -> list[str] | dict[str, list[str]]:
    """Codes for every column, or pairs such as age=999."""
    pairs = [item.split("=", 1) for item in items if "=" in item[1:]]
    if not pairs:
        return items
    if len(pairs) < len(items):
        raise ValueError("missing= must name a column for each code, as in age=999, or for none.")
    by_column: dict[str, list[str]] = {}
    for name, code in pairs:
        by_column.setdefault(name.strip(), []).append(code.strip())
    return by_column
