"""Running a study: its parameters are checked, its replicates seeded, and only the missing rows computed."""

import ast
import math
import time
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from papermill import inspect_notebook
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from analyses.store import ANALYSES, Key, Row, Store
from rieszlib.data.table import suggest
from rieszlib.datasets import DataUnavailable

# From a scenario, a method, a replicate's number and its seed to a row's figures.
Replicate = Callable[[str, str, int, int], Row]


def defaults(study: str) -> dict[str, Any]:
    """The values in a study's parameters cell."""
    declared = inspect_notebook(str(ANALYSES / f"{study}.ipynb"))
    return {name: ast.literal_eval(entry["default"]) for name, entry in declared.items()}


def _converted(name: str, value: Any, default: Any) -> Any:
    """papermill passes 1e3 as text, and any text as it is."""
    if isinstance(default, str):
        return str(value)
    try:
        number = float(value)
        if math.isfinite(number) and number == type(default)(number):
            return type(default)(number)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"The parameter {name} needs a number like its default, {default!r}, not {value!r}.")


def _injected(namespace: dict[str, Any]) -> list[str]:
    """The names set in the cell that papermill adds."""
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    return [line.split(" = ")[0] for cell in cells for line in cell.splitlines()[1:] if " = " in line]


class Study:
    """``namespace`` is the notebook's ``globals()``, in which the parameters are checked and converted."""

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        declared = defaults(name)
        for unknown in (given for given in _injected(namespace) if given not in declared):
            raise ValueError(f"The study {name!r} has no parameter {unknown!r}. {suggest(unknown, declared)}")
        self.name = name
        self.parameters = {key: _converted(key, namespace[key], default) for key, default in declared.items()}
        namespace.update(self.parameters)
        if self.parameters["rows"] not in ("fresh", "stored"):
            raise ValueError(f"rows must be 'fresh' or 'stored', not {self.parameters['rows']!r}.")
        if self.parameters["replicates"] < 2:
            raise ValueError("replicates must be at least 2, or no Monte Carlo error can be given.")
        self.store = getattr(Store, self.parameters["rows"])(name, self.parameters)
        self.results: list[pd.DataFrame] = []

    def run(
        self, function: Replicate, scenarios: Iterable[str], methods: Iterable[str], most: int | None = None
    ) -> pd.DataFrame:
        """A row for each scenario, method and replicate, up to ``most`` replicates. A failed fit has a ``failure``."""
        replicates = range(min(self.parameters["replicates"], most or self.parameters["replicates"]))
        keys = [Key(*key) for key in product(scenarios, methods, replicates)]
        rows = self.store.read()
        missing = sorted((key for key in keys if key not in rows), key=lambda key: key.replicate)
        if missing and self.parameters["rows"] == "stored":
            raise ValueError(f"{len(missing)} rows are not stored. Run: make refresh STUDY={self.name}")
        jobs = (delayed(compute)(function, key, self.parameters["seed"]) for key in missing)
        results = Parallel(self.parameters["n_jobs"], return_as="generator_unordered")(jobs)
        unavailable = set()
        for key, row in tqdm(results, self.name, len(missing), disable=not missing, mininterval=10):
            if isinstance(row, str):
                unavailable.add(f"Not run: {key.scenario}. {row}")
            else:
                self.store.append(row)
                rows[key] = row
        for message in sorted(unavailable):
            print(message)
        table = pd.DataFrame([rows[key] for key in keys if key in rows])
        self.results.append(table.reindex(columns=list(dict.fromkeys([*Key._fields, *table.columns, "failure"]))))
        return self.results[-1]

    def provenance(self) -> str:
        """A paragraph on how the rows were made."""
        rows = pd.concat(self.results)
        parameters = self.store.parameters | {"replicates": self.parameters["replicates"]}
        versions = ", ".join(f"{name} {number}" for name, number in self.store.header()["versions"].items())
        return (
            f"Parameters: {', '.join(f'`{name}={value!r}`' for name, value in parameters.items())}. "
            f"{len(rows):,} rows, of which {rows['failure'].notna().sum()} are failed fits, took "
            f"{rows['cpu_seconds'].sum() / 60:.1f} CPU minutes. Versions: {versions}. "
            f"To run it again: `make replicate STUDY={self.name} PROFILE=full`."
        )


def compute(function: Replicate, key: Key, seed: int) -> tuple[Key, Row | str]:
    """One row, or why its data cannot be had. The seed leaves out the method, so all methods see the same data."""
    seed = int(np.random.SeedSequence([seed, crc32(key.scenario.encode()), key.replicate]).generate_state(1)[0] // 2)
    with threadpool_limits(1):
        start = time.process_time()
        try:
            figures = {name: float(f"{value:.8g}") for name, value in function(*key, seed).items()}
            row: Row = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        except DataUnavailable as error:
            return key, str(error)
        except (ValueError, ArithmeticError) as error:
            row = {"failure": f"{type(error).__name__}: {error}"}
    return key, key._asdict() | row | {"cpu_seconds": round(time.process_time() - start, 3)}
