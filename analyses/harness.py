"""Running a study: its parameters are checked, its replicates seeded, and only the missing rows computed."""

import ast
import math
import os
import warnings
from collections.abc import Iterable
from itertools import product
from typing import Any

import pandas as pd
from papermill import execute_notebook, inspect_notebook
from tqdm import tqdm
from traitlets.config import Config

from analyses.computing import Replicate, computed
from analyses.notebook_parameters import injected
from analyses.store import ANALYSES, Key, Row, Store
from rieszlib.data.table import suggest

NOT_RUN = "Not run:"


def defaults(study: str) -> dict[str, Any]:
    """The values in a study's parameters cell."""
    declared = inspect_notebook(str(ANALYSES / f"{study}.ipynb"))
    return {name: ast.literal_eval(entry["default"]) for name, entry in declared.items()}


def run_notebook(name: str, values: dict[str, Any], **options: Any) -> Any:
    """The executed notebook, which is not saved. Fits show no progress, and the kernel's traffic is encrypted."""
    os.environ["TQDM_DISABLE"] = "1"
    config = Config({"KernelManager": {"transport_encryption": "auto"}})
    return execute_notebook(
        ANALYSES / f"{name}.ipynb",
        None,
        values,
        progress_bar=False,
        config=config,
        shutdown_kernel="immediate",
        **options,
    )


def _converted(name: str, value: Any, default: Any) -> Any:
    """papermill passes 1e3 as text, and any text as it is."""
    if isinstance(default, str):
        return str(value)
    try:
        number = float(value)
        if math.isfinite(number) and number == type(default)(number):
            return type(default)(number)
    except TypeError, ValueError:
        pass
    raise ValueError(f"The parameter {name} needs a number like its default, {default!r}, not {value!r}.")


def checked_names(notebook: str, namespace: dict[str, Any]) -> dict[str, Any]:
    """A notebook's parameters with their defaults. papermill only warns of an unknown one, and we refuse it."""
    declared = defaults(notebook)
    for unknown in (given for given in injected(namespace) if given not in declared):
        raise ValueError(f"{notebook}.ipynb has no parameter {unknown!r}. {suggest(unknown, declared)}")
    return declared


class Study:
    """``namespace`` is the notebook's ``globals()``, in which the parameters are checked and converted."""

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        declared = checked_names(name, namespace)
        self.name = name
        self.parameters = {key: _converted(key, namespace[key], default) for key, default in declared.items()}
        namespace.update(self.parameters)
        if self.parameters["rows"] not in ("fresh", "stored"):
            raise ValueError(f"rows must be 'fresh' or 'stored', not {self.parameters['rows']!r}.")
        if self.parameters["replicates"] < 1:
            raise ValueError("replicates must be at least 1.")
        stored = Store.stored(name, self.parameters)
        if self.parameters["rows"] == "stored" and stored.path.exists() and "seed" not in injected(namespace):
            self.parameters["seed"] = namespace["seed"] = stored.header()["parameters"]["seed"]
        self.store = getattr(Store, self.parameters["rows"])(name, self.parameters)
        self.runs: list[tuple[Replicate, list[Key]]] = []
        self.used: dict[Key, Row] = {}
        self.borrowed = 0

    def run(
        self,
        function: Replicate,
        scenarios: Iterable[str],
        methods: Iterable[str],
        most: float = math.inf,
        limit: float = math.inf,
        spot_checked: bool = True,
        one_at_a_time: bool = False,
    ) -> pd.DataFrame:
        """A row for each scenario, method and replicate. A failed fit has a ``failure``.

        ``most`` holds a costly part to fewer replicates, unless the parameter ``runs`` sets them all. ``limit`` is
        the number of data sets that exist. The test for stale rows recomputes only those that are ``spot_checked``.
        Rows that are timed are computed ``one_at_a_time``, on this machine.
        """
        count = min(self.parameters["runs"] or min(self.parameters["replicates"], most), limit)
        keys = [Key(*key) for key in product(scenarios, methods, range(int(count)))]
        if spot_checked:
            self.runs.append((function, keys))
        rows = self.store.read()
        missing = sorted((key for key in keys if key not in rows), key=lambda key: key.replicate)
        if missing and self.parameters["rows"] == "stored":
            absent = {key.method for key in missing}
            if not rows or absent & {key.method for key in rows}:
                raise ValueError(f"{len(missing)} rows are not stored. Run: make refresh STUDY={self.name}")
            print(NOT_RUN, f"{', '.join(sorted(absent))}. These rows were stored before the study had that.")
            missing = []
        rows |= self._too_slow(missing)
        rows |= self._compute(function, [key for key in missing if key not in rows], one_at_a_time)
        found = {key: rows[key] for key in keys if key in rows}
        if not found:
            warnings.filterwarnings("ignore", "To exit")  # IPython's advice on how to quit
            raise SystemExit(0)  # there is nothing to summarise, and papermill takes this as a clean end
        self.used |= found
        table = pd.DataFrame(found.values())
        return table.reindex(columns=list(dict.fromkeys([*Key._fields, *table.columns, "failure"])))

    def _too_slow(self, keys: list[Key]) -> dict[Key, Row]:
        """The stored rows that stand in for those that take longer than ``slowest`` seconds."""
        if not (slowest := self.parameters["slowest"]) or not keys:
            return {}
        stored = Store.stored(self.name, self.parameters).read()
        slow = {key: stored[key] for key in keys if key in stored and stored[key]["cpu_seconds"] > slowest}
        self.borrowed += len(slow)
        return slow

    def _compute(self, function: Replicate, keys: list[Key], one_at_a_time: bool) -> dict[Key, Row]:
        rows: dict[Key, Row] = {}
        unavailable: dict[str, str] = {}
        n_jobs, scheduler = (1, "") if one_at_a_time else (self.parameters["n_jobs"], self.parameters["scheduler"])
        results = computed(function, keys, self.parameters["seed"], n_jobs, scheduler)
        for key, row in tqdm(results, self.name, len(keys), disable=not keys, mininterval=10):
            if isinstance(row, str):
                unavailable.setdefault(key.scenario, row)
            else:
                self.store.append(row)
                rows[key] = row
        for reason in dict.fromkeys(unavailable.values()):
            print(NOT_RUN, f"{', '.join(name for name in unavailable if unavailable[name] == reason)}.", reason)
        return rows

    def provenance(self) -> str:
        """A paragraph on how the rows were made."""
        rows = list(self.used.values())
        count = "runs" if self.parameters["runs"] else "replicates"
        parameters = self.store.parameters | {count: self.parameters[count]}
        header = (self.store if self.store.path.exists() else Store.stored(self.name, self.parameters)).header()
        versions = ", ".join(f"{name} {number}" for name, number in header["versions"].items())
        return (
            f"Parameters: {', '.join(f'`{name}={value!r}`' for name, value in parameters.items())}. "
            f"{len(rows):,} rows, of which {sum('failure' in row for row in rows)} are failed fits, took "
            f"{sum(row['cpu_seconds'] for row in rows) / 60:.1f} CPU minutes. "
            + f"{self.borrowed} slow ones were read from the stored rows. " * bool(self.borrowed)
            + f"Versions: {versions}. To run it again: `make replicate STUDY={self.name} PROFILE=full`."
        )
