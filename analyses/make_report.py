"""``make report``: run the command on the parameters that the Makefile puts in the environment, as text."""

import os
import sys

from rieszlib.command.main import run
from rieszlib.command.parameters import PARAMETERS
from rieszlib.data.table import suggest

PREFIX = "RIESZLIB_REPORT_"


def main() -> None:
    given = {name.removeprefix(PREFIX).lower(): value for name, value in os.environ.items() if name.startswith(PREFIX)}
    for name in given.keys() - PARAMETERS.keys():
        sys.exit(f"The report has no parameter {name.upper()}. {suggest(name, map(str.upper, PARAMETERS))}")
    run(given, lambda name, _: f"{name.upper()}=")


if __name__ == "__main__":
    main()
