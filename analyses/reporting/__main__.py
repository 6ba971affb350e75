"""``make report``: run the notebook with the parameters that the Makefile puts in the environment, as text."""

import os
import re
import sys

import papermill

from analyses.harness import defaults, run_notebook
from rieszlib.data.table import suggest

PREFIX = "RIESZLIB_REPORT_"
USERS_ERRORS = ("ValueError", "TypeError", "Unclear", "Unsuitable", "Diverged", "FileNotFoundError")


def main() -> None:
    known = defaults("report")
    given = {name.removeprefix(PREFIX).lower(): value for name, value in os.environ.items() if name.startswith(PREFIX)}
    for name in (name for name in given if name not in known):
        sys.exit(f"The report has no parameter {name.upper()}. {suggest(name, map(str.upper, known))}")
    try:
        run_notebook("report", given, stdout_file=sys.stdout)
    except papermill.PapermillExecutionError as error:
        message = re.sub(rf"(?<![\w'“])({'|'.join(known)})=", lambda found: found[0].upper(), error.evalue)
        sys.exit(f"No report was written. {'' if error.ename in USERS_ERRORS else f'{error.ename}: '}{message}")


if __name__ == "__main__":
    main()
