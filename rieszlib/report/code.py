"""The Python that gives a result again, written from the call that made it. It never holds a row of data."""

import ast
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import timedelta
from textwrap import dedent
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from rieszlib.inference.derivation import Derivation
from rieszlib.inference.fit import Fit

NO_EFFECT_ON_RESULT = ("data", "n_jobs")


@dataclass(frozen=True)
class Origin:
    """What the command knows of a fit, and its call does not."""

    path: str
    reading: Mapping[str, Any]  # the arguments of read_table
    policy: str = ""  # as it was typed
    policy_code: str = ""


@dataclass
class Script:
    origin: Origin | None = None
    imports: set[str] = field(default_factory=set)
    definitions: list[str] = field(default_factory=list)

    def of(self, source: Fit | Derivation) -> str:
        if isinstance(source, Fit):
            statements = [self._fit(source, "fit")]
        else:
            names = {fit: f"fit_{number}" for number, fit in enumerate(source.fits, 1)}
            statements = [*(self._fit(*each) for each in names.items()), f"fit = {source.expression(names)}"]
        reading = "# data is your table."
        if self.origin:
            reading = self._call("data = rl.read_table", repr(self.origin.path), self.origin.reading)
        head = ["import rieszlib as rl", *sorted(self.imports), ""]
        return "\n".join([*head, reading, *dict.fromkeys(self.definitions), *statements, "print(fit)"])

    def _fit(self, fit: Fit, name: str) -> str:
        given = _not_by_default(fit.call.func, fit.call.keywords)
        arguments = {key: value for key, value in given.items() if key not in NO_EFFECT_ON_RESULT}
        return self._call(f"{name} = rl.{fit.design}", "data", arguments) + ("" if fit.part is None else fit.part.code)

    def _call(self, start: str, first: str, arguments: Mapping[str, Any]) -> str:
        lines = [f"{key}={self.source(value, key)}," for key, value in arguments.items()]
        return "\n    ".join([f"{start}(", f"{first},", *lines]) + "\n)"

    def source(self, value: Any, role: str) -> str:
        """An expression for an argument. What cannot be written out gets a name, and a comment that asks for it."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return f"float('{value}')"
        if value is None or isinstance(value, str | int | float):
            return repr(value)
        if role in ("covariates", "mediators", "intermediates"):
            value = list(value)
        if isinstance(value, list | tuple) and not _is_one_for_each_row(value, role):
            items = ", ".join(self.source(each, f"{role}_item") for each in value)
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{self.source(k, role)}: {self.source(v, role)}' for k, v in value.items())}}}"
        return self._object(value, role) or self._asked_for(role)

    def _object(self, value: Any, role: str) -> str | None:
        if hasattr(value, "dist"):  # a frozen distribution
            self.imports.add("from scipy import stats")
            arguments = [*(self.source(each, role) for each in value.args), *self._keywords(value.kwds)]
            return f"stats.{value.dist.name}({', '.join(arguments)})"
        if isinstance(value, timedelta):
            self.imports.add("import pandas as pd")
            return f"pd.Timedelta({str(pd.Timedelta(value))!r})"
        if inspect.isfunction(value):
            return self._function(value)
        if isinstance(value, BaseEstimator):
            settings = value.get_params(deep=False)
        elif is_dataclass(value) and not isinstance(value, type):
            settings = {each.name: getattr(value, each.name) for each in fields(value) if each.repr and each.init}
        else:
            return None
        return f"{self._name_of(type(value))}({', '.join(self._keywords(_not_by_default(type(value), settings)))})"

    def _keywords(self, settings: Mapping[str, Any]) -> list[str]:
        return [f"{key}={self.source(value, key)}" for key, value in settings.items()]

    def _name_of(self, kind: type) -> str:
        path = kind.__module__.split(".")
        if path[0] == "rieszlib":
            return f"rl.{kind.__name__}"
        if path[0] == "__main__":
            self.definitions.append(f"# Define {kind.__name__} as you did.")
        else:
            public = next((i for i, part in enumerate(path) if part.startswith("_")), len(path))
            self.imports.add(f"from {'.'.join(path[:public])} import {kind.__name__}")
        return kind.__name__

    def _function(self, function: Any) -> str | None:
        if self.origin:
            self.imports |= {"from scipy import stats"} if "stats." in self.origin.policy_code else set()
            return self.origin.policy_code
        if (text := function_source(function)) is None:
            return None
        captured = inspect.getclosurevars(function)
        for name, value in {**captured.globals, **captured.nonlocals}.items():
            if inspect.ismodule(value):
                self.imports.add(f"import {value.__name__}" + (f" as {name}" if name != value.__name__ else ""))
            elif isinstance(value, str | int | float):
                self.definitions.append(f"{name} = {self.source(value, name)}")
            elif value is not function:
                self._asked_for(name)
        if function.__name__ == "<lambda>":
            return text
        self.definitions.append(text)
        return str(function.__name__)

    def _asked_for(self, name: str) -> str:
        self.definitions.append(f"# Define {name} as you did.")
        return name


def function_source(function: Any) -> str | None:
    """None, if it was typed at a prompt, or is one of several lambdas on a line."""
    try:
        if function.__name__ != "<lambda>":
            return dedent(inspect.getsource(function)).rstrip()
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except OSError, SyntaxError, TypeError, AttributeError:
        return None
    line = function.__code__.co_firstlineno
    lambdas = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda) and node.lineno == line]
    return ast.unparse(lambdas[0]) if len(lambdas) == 1 else None


def _not_by_default(function: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}

    def is_default(name: str, value: Any) -> bool:
        default = defaults.get(name)
        is_plain = isinstance(value, str | int | float | tuple) and type(value) is type(default)
        return value is default or (is_plain and value == default)

    return {name: value for name, value in arguments.items() if not is_default(name, value)}


def _is_one_for_each_row(values: list[Any] | tuple[Any, ...], role: str) -> bool:
    return role in ("folds", "weights", "strata", "population", "cluster", "propensity") and len(values) > 2
