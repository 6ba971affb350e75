"""The report's parameters, which the command, make and the notebook all take."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rieszlib.data.table import suggest


class Parameter(NamedTuple):
    help: str
    default: str | int = ""


GROUPS = {
    "the question": {
        "data": Parameter("a CSV, TSV, Excel, Parquet, R, Stata, SPSS or SAS file"),
        "outcome": Parameter("the column of outcomes"),
        "treatment": Parameter("the column of treatments"),
        "covariates": Parameter("the columns to adjust for, parted by spaces or by commas; or none"),
        "out": Parameter("where to write, ending in .html", "report.html"),
        "units": Parameter("the outcome's units, such as kg"),
    },
    "the estimand": {
        "estimand": Parameter(
            "ATE, ATT, RiskRatio, OddsRatio, TSM, PolicyValue, StochasticIntervention, AdditiveShift, LocalShift, "
            "AverageDerivative or LATE",
            "ATE",
        ),
        "treated": Parameter("the treated level"),
        "control": Parameter("the control level; for a panel, not-yet-treated or never-treated"),
        "level": Parameter("for TSM"),
        "policy": Parameter("a rule such as 'age > 50', or a distribution such as 'norm(5, 2)'"),
        "delta": Parameter("the size of a shift"),
        "lower": Parameter("the least dose after a shift"),
        "upper": Parameter("the greatest dose after a shift"),
        "threshold": Parameter("for LocalShift"),
        "step": Parameter("for AverageDerivative"),
        "instrument": Parameter("for LATE"),
    },
    "panels and censored times": {
        "time": Parameter("the column of periods; or with an event, of times"),
        "unit": Parameter("the column that tells whose row it is, in a panel"),
        "cohort": Parameter("the column of first treated periods, in place of a treatment"),
        "anticipation": Parameter("how many periods early a unit may respond"),
        "event": Parameter("the column that is 1 for an event and 0 for censoring, in place of an outcome"),
        "horizon": Parameter("the time by which the risk is wanted"),
        "measure": Parameter("risk, survival, or rmst for the restricted mean survival time"),
        "cause": Parameter("the kind of event that is wanted, where several compete"),
    },
    "the sample and the checks": {
        "cluster": Parameter("the column of cluster labels, or two for two-way clustering"),
        "strata": Parameter("the column of a survey's strata"),
        "weights": Parameter("the column of sampling weights"),
        "population": Parameter("the column that marks the rows of a target population"),
        "by": Parameter("covariates to give the estimate by"),
        "benchmarks": Parameter("covariates to judge a hidden confounder by"),
        "repeats": Parameter("how many random splits to average", 1),
        "seed": Parameter("of those splits", 0),
    },
    "only for a file that is ambiguous (the error says which to set)": {
        "categories": Parameter("columns of numbers that are codes"),
        "numbers": Parameter("columns with value labels that are amounts"),
        "missing": Parameter("codes for a gap, such as '-9 refused' or 'age=999'"),
        "sheet": Parameter("the sheet of a workbook, or the table in an RData file"),
        "header": Parameter("the number of the row that names the columns"),
        "skip": Parameter("how many rows to drop under the header"),
        "footer": Parameter("how many rows to drop at the end"),
        "separator": Parameter("the character between cells, or tab or space"),
        "decimal": Parameter("the decimal mark"),
        "day_first": Parameter("yes, if 01/02/2024 is in February; or no"),
        "encoding": Parameter("of the file's text"),
    },
}
PARAMETERS = {name: parameter for group in GROUPS.values() for name, parameter in group.items()}
QUOTED = r""""([^"]*)"|'([^']*)'(?=[\s,]|$)"""


class Typed(dict[str, str]):
    """Each parameter as stripped text, which is empty if it was not given."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        for name in given.keys() - PARAMETERS.keys():
            raise ValueError(f"The report has no parameter {name!r}. {suggest(name, PARAMETERS)}")
        self.raw = {name: given.get(name, parameter.default) for name, parameter in PARAMETERS.items()}
        super().__init__({name: "" if value is None else str(value).strip() for name, value in self.raw.items()})

    def given(self, *names: str) -> dict[str, str]:
        return {name: self[name] for name in names if self[name]}

    def listed(self, name: str) -> list[str]:
        return listed(self.raw[name]) if self[name] else []

    def number(self, name: str) -> int | float:
        try:
            if math.isfinite(value := float(self[name].replace("−", "-"))):
                return int(value) if value.is_integer() else value
        except ValueError:
            pass
        raise ValueError(f"{name}= must be a number, such as 2 or 0.5, not {self[name]!r}.")


def listed(value: Any) -> list[str]:
    """Names parted by commas or, if there are none, by spaces. Quotation marks keep a name whole."""
    if isinstance(value, list | tuple):
        return list(map(str, value))
    bare = r"([^,\s][^,]*)" if "," in re.sub(QUOTED, "", str(value)) else r"(\S+)"
    return ["".join(groups).strip() for groups in re.findall(f"{QUOTED}|{bare}", str(value))]
