"""Run the studies: ``python -m analyses replicate | refresh | book``. The Makefile calls this."""

import argparse
import sys
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import papermill

from analyses.harness import defaults
from analyses.store import ANALYSES, BUILD, ROOT, Store

PROFILES: dict[str, dict[str, Any]] = tomllib.loads((ANALYSES / "profiles.toml").read_text(encoding="utf-8"))
NOT_COMPARED = ["scenario", "method", "replicate", "failure", "cpu_seconds", "seconds"]


def parameters(study: str, profile: str) -> dict[str, Any]:
    return defaults(study) | PROFILES[study][profile]


def execute(study: str, values: dict[str, Any], folder: Path, show_progress: bool = False) -> None:
    """Run a notebook. papermill writes its output even on failure, so a failed one is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    output = folder / f"{study}.ipynb"
    streams = {"stdout_file": sys.stdout, "stderr_file": sys.stderr} if show_progress else {}
    try:
        papermill.execute_notebook(ANALYSES / output.name, output, values, progress_bar=False, cwd=ROOT, **streams)
    except papermill.PapermillExecutionError as error:
        output.unlink()
        sys.exit(f"The study {study} failed. {error.ename}: {error.evalue}")


def compare(study: str, profile: str) -> dict[str, Any]:
    """Fresh against stored rows of the same seeds: do the means of every figure agree within Monte Carlo error?"""
    values = parameters(study, profile)
    fresh, stored = Store.fresh(study, values).read(), Store.stored(study, values).read()
    wanted = [key for key in stored if key.replicate < values["replicates"]]
    shared = [key for key in wanted if key in fresh]
    counts = {"rows": len(shared), "not run": len(wanted) - len(shared)}
    if not shared:
        return counts | {"verdict": "not run"}
    new, old = (pd.DataFrame([rows[key] for key in shared]) for rows in (fresh, stored))
    cell, figures = ["scenario", "method"], [name for name in old if name not in NOT_COMPARED]
    change = (new.reindex(columns=figures) - old[figures]).groupby([old[name] for name in cell])
    noise = pd.DataFrame(stored.values()).groupby(cell)[figures].std() * np.sqrt(2 / change.count()) + 1e-8
    gap = (change.mean().abs() / noise).max().max()
    newly_failed = any("failure" in fresh[key] and "failure" not in stored[key] for key in shared)
    return counts | {"largest gap, in MC errors": gap, "verdict": "DIFFERS" if gap > 2 or newly_failed else "agrees"}


def refresh(study: str) -> None:
    """Replace the stored rows, if the fresh ones leave no scenario out."""
    values = parameters(study, "full")
    fresh, stored = Store.fresh(study, values), Store.stored(study, values)
    if "Not run:" in (BUILD / "studies" / f"{study}.ipynb").read_text(encoding="utf-8"):
        sys.exit(f"The stored rows of {study} are unchanged, because some of its data could not be had.")
    rows = fresh.read()
    stored.write([rows[key] for key in sorted(rows) if key.replicate < values["replicates"]], fresh.header())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m analyses", description=__doc__)
    parser.add_argument("command", choices=["replicate", "refresh", "book"])
    parser.add_argument("--study", choices=list(PROFILES))
    parser.add_argument("--profile", choices=["quick", "full"], default="quick")
    arguments = parser.parse_args()
    studies = [arguments.study] if arguments.study else list(PROFILES)
    for study in studies:
        if arguments.command == "book":
            execute(study, PROFILES[study]["full"] | {"rows": "stored"}, ROOT / "book" / "studies")
            continue
        profile = "full" if arguments.command == "refresh" else arguments.profile
        execute(study, PROFILES[study][profile], BUILD / "studies", show_progress=True)
        if arguments.command == "refresh":
            refresh(study)
    if arguments.command == "replicate":
        table = pd.DataFrame([compare(study, arguments.profile) for study in studies], studies)
        print(f"\nFresh rows beside the stored ones. The executed notebooks are in {BUILD / 'studies'}.\n")
        print(table.to_string(float_format="{:.2g}".format))
        sys.exit(int(any(table["verdict"] == "DIFFERS")))


if __name__ == "__main__":
    main()
