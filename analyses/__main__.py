"""Run the studies: ``python -m analyses replicate | refresh | book``. The Makefile calls this."""

import argparse
import json
import sys
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd
import papermill
from joblib import Parallel, delayed

from analyses.checking import compare
from analyses.harness import NOT_RUN, defaults, run_notebook
from analyses.overview import outputs, write_overview
from analyses.store import ANALYSES, BUILD, ROOT, Store, source_digest

PROFILES: dict[str, dict[str, Any]] = tomllib.loads((ANALYSES / "profiles.toml").read_text(encoding="utf-8"))


class Failed(Exception):
    """A study's notebook ended in an error."""


def parameters(study: str, profile: str) -> dict[str, Any]:
    return defaults(study) | PROFILES[study][profile]


def execute(study: str, values: dict[str, Any], output: Path, show_progress: bool = False) -> list[str]:
    """Run a notebook, and return what it says was not run. Only a whole run takes the place of the last."""
    output.parent.mkdir(parents=True, exist_ok=True)
    streams = {"stderr_file": sys.stderr} if show_progress else {}
    try:
        notebook = run_notebook(study, values, cwd=ROOT, **streams)
    except papermill.PapermillExecutionError as error:
        raise Failed(f"The study {study} failed. {error.ename}: {error.evalue}") from error
    notebook.metadata.pop("papermill")
    output.write_text(json.dumps(notebook), encoding="utf-8")
    printed = "".join("".join(each["text"]) for each in outputs(output) if each.get("name") == "stdout")
    return [f"{study}: {line}" for line in printed.splitlines() if line.startswith(NOT_RUN)]


def replicate(studies: list[str], profile: str, controls: dict[str, Any]) -> bool:
    """Run each study, whatever became of the others. Returns whether none failed or differs."""
    table, remarks = [], []
    for number, study in enumerate(studies, 1):
        print(f"Study {number} of {len(studies)}: {study}", flush=True)
        try:
            skipped = execute(study, PROFILES[study][profile] | controls, BUILD / "studies" / f"{study}.ipynb", True)
            table.append(compare(study, parameters(study, profile)))
            table[-1]["verdict"] += ", in part not run" * bool(skipped and table[-1]["rows"])
        except Failed as error:
            skipped = [str(error)]
            table.append({"rows": 0, "verdict": "FAILED"})
        remarks += skipped
    print("", *remarks, f"Fresh rows beside the stored ones. The notebooks are in {BUILD / 'studies'}.\n", sep="\n")
    columns = ["rows", "largest gap, in MC errors", "verdict"]
    print(pd.DataFrame(table, studies, columns).to_string(float_format="{:.2g}".format, na_rep=""))
    return not any(row["verdict"].startswith(("DIFFERS", "FAILED")) for row in table)


def refresh(study: str, controls: dict[str, Any]) -> None:
    """Replace the stored rows, if the fresh ones leave no scenario out."""
    values = parameters(study, "full")
    fresh, stored = Store.fresh(study, values), Store.stored(study, values)
    if skipped := execute(study, PROFILES[study]["full"] | controls, BUILD / "studies" / f"{study}.ipynb", True):
        raise Failed("\n".join([*skipped, f"So the stored rows of {study} are unchanged."]))
    rows = fresh.read()
    stored.write([rows[key] for key in sorted(rows) if key.replicate < values["replicates"]], fresh.header())


def for_book(study: str) -> None:
    """Execute a study on its stored rows, unless nothing has changed since the last time."""
    output, stamp = ROOT / "book" / "studies" / f"{study}.ipynb", BUILD / "book" / study
    inputs = [ANALYSES / f"{study}.ipynb", ANALYSES / "profiles.toml", ANALYSES / "results" / f"{study}.jsonl"]
    state = str([source_digest(), *(path.stat().st_mtime_ns for path in inputs)])
    if not (output.exists() and stamp.exists() and stamp.read_text() == state):
        execute(study, PROFILES[study]["full"] | {"rows": "stored"}, output)
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.write_text(state)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m analyses", description=__doc__)
    parser.add_argument("command", choices=["replicate", "refresh", "book"])
    parser.add_argument("--study", choices=list(PROFILES))
    parser.add_argument("--profile", choices=["quick", "full"], default="quick")
    parser.add_argument("--scheduler", default="", help="the address of a Dask scheduler")
    arguments = parser.parse_args()
    studies, controls = [arguments.study] if arguments.study else list(PROFILES), {"scheduler": arguments.scheduler}
    try:
        if arguments.command == "book":
            Parallel(-1)(delayed(for_book)(study) for study in PROFILES)
            write_overview(ROOT / "book" / "studies", list(PROFILES))
        elif arguments.command == "refresh":
            for study in studies:
                refresh(study, controls)
        elif not replicate(studies, arguments.profile, controls):
            sys.exit(1)
    except Failed as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
