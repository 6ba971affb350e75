"""Setting recomputed rows beside the stored ones: many within Monte Carlo error, or a few within rounding."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from analyses.computing import Replicate, compute
from analyses.harness import Study
from analyses.store import ANALYSES, Key, Store
from rieszlib.datasets import DataUnavailable

NOT_COMPARED = {*Key._fields, "failure", "cpu_seconds", "seconds", "megabytes"}
CELL = ["scenario", "method"]
SECONDS_A_STUDY = 5.0  # of CPU time, by the stored rows
TRIES = 3
TOLERANCE = 0.02  # of a figure's standard deviation over the replicates


def compare(study: str, values: dict[str, Any]) -> dict[str, Any]:
    """Fresh against stored rows of the same seeds: do the means of every figure agree within Monte Carlo error?"""
    fresh, stored = Store.fresh(study, values).read(), Store.stored(study, values).read()
    shared = [key for key in stored if key in fresh and key.replicate < values["replicates"]]
    if not shared:
        return {"rows": 0, "verdict": "not run"}
    new, old = (pd.DataFrame([rows[key] for key in shared]) for rows in (fresh, stored))
    figures = [name for name in old if name not in NOT_COMPARED]
    change = (new.reindex(columns=figures) - old[figures]).groupby([old[name] for name in CELL])
    every = pd.DataFrame(stored.values()).groupby(CELL)[figures]
    noise = every.std().fillna(0) * np.sqrt(2 / change.count()) + 1e-4 * every.mean().abs() + 1e-8
    gap = (change.mean().abs() / noise).max().max()
    newly_failed = any("failure" in fresh[key] and "failure" not in stored[key] for key in shared)
    verdict = "DIFFERS" if gap > 2 or newly_failed else "agrees"
    return {"rows": len(shared), "largest gap, in MC errors": gap, "verdict": verdict}


def loaded(study: str, values: dict[str, Any]) -> Study:
    """A study with its stored rows, from running its notebook in this process as far as the rows."""
    cells = json.loads((ANALYSES / f"{study}.ipynb").read_bytes())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    last = max(index for index, source in enumerate(sources) if "study.run(" in source)
    namespace: dict[str, Any] = values | {"rows": "stored"}
    exec("\n".join(sources[1 : last + 1]), namespace)
    return namespace["study"]


def spot_check(study: Study) -> None:
    """Recompute a few rows. Raises if they are stale or, failing that, if some data is absent."""
    stale, absent = [], None
    for function, cell in _affordable(study):
        try:
            if not _reproduces(function, cell, study):
                stale.append(f"{cell[0].method!r} on {cell[0].scenario!r}")
        except DataUnavailable as error:
            absent = error
    if stale:
        raise AssertionError(
            f"The code no longer gives the stored rows of {'; '.join(stale)}. Run: make refresh STUDY={study.name}"
        )
    if absent:
        raise absent


def _affordable(study: Study) -> Iterator[tuple[Replicate, list[Key]]]:
    """Each method's quickest scenario, with its keys: the default first, then the quickest, while the time lasts."""

    def seconds(key: Key) -> float:
        return study.used[key]["cpu_seconds"]

    cells = []
    for function, keys in study.runs:
        keys = [key for key in keys if not study.used[key].keys() <= NOT_COMPARED - {"failure"}]  # not only timed
        for method in dict.fromkeys(key.method for key in keys):
            quickest = min((key for key in keys if key.method == method and key.replicate == 0), key=seconds)
            cells.append((function, [key for key in keys if key[:2] == quickest[:2]]))
    spent = 0.0
    for function, cell in sorted(cells, key=lambda each: (each[1][0].method != "default", seconds(each[1][0]))):
        if not spent or spent + seconds(cell[0]) <= SECONDS_A_STUDY:
            spent += seconds(cell[0])
            yield function, cell


def _reproduces(function: Replicate, cell: list[Key], study: Study) -> bool:
    """Another processor rounds otherwise, which now and then tips a tuned choice. So one match in a few will do."""
    old = pd.DataFrame([study.used[key] for key in cell]).drop(columns=NOT_COMPARED, errors="ignore").astype(float)
    allowed = TOLERANCE * old.std().fillna(0) + 1e-4 * old.abs().mean().fillna(0) + 1e-8
    for key, (_, stored) in zip(cell[:TRIES], old.iterrows(), strict=False):
        row = compute(function, key, study.parameters["seed"])[1]
        if isinstance(row, str):
            raise DataUnavailable(row)
        new = pd.Series(row).reindex(old.columns).astype(float)
        same_fields = row.keys() == study.used[key].keys()
        if same_fields and np.all(((new - stored).abs() <= allowed) | (new.isna() & stored.isna())):
            return True
    return False
