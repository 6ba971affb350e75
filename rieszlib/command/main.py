"""The command line."""

import argparse
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from rieszlib._version import __version__
from rieszlib.command.parameters import GROUPS, PARAMETERS
from rieszlib.command.question import Question
from rieszlib.report import write_report

USERS_ERRORS = (ValueError, TypeError, ZeroDivisionError, OSError)
INTERRUPTED = 130  # the shell's status after Ctrl-C
EXAMPLES = """examples:
  rieszlib report smokers.xlsx --outcome gain --treatment quit --covariates "age sex"
  rieszlib report counties.dta --outcome jobs --treatment raised --unit county --time year --covariates none
  rieszlib report trial.csv --time days --event died --horizon 365 --treatment drug --covariates "age stage"
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def as_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(prog="rieszlib", description="Automatic debiased machine learning.", suggest_on_error=True)
    parser.add_argument("--version", action="version", version=f"rieszlib {__version__}")
    command = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "report",
        help="write an HTML report on a file",
        description="Estimate an effect from a file, and write an HTML report with its checks and methods.",
        epilog=EXAMPLES,
        usage="%(prog)s FILE --outcome NAME --treatment NAME --covariates NAMES [options]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for title, parameters in GROUPS.items():
        group = command.add_argument_group(title)
        for name, (text, default) in parameters.items():
            if name == "data":
                group.add_argument(name, metavar="FILE", help=text)
            else:
                group.add_argument(as_option(name), metavar="X", help=text + (f" ({default})" if default != "" else ""))
    given, unknown = parser.parse_known_args(arguments)
    if unknown:
        hint = "" if unknown[0].startswith("-") else ". Put a list of names in quotation marks"
        command.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    run(vars(given), lambda name, value: as_option(name) + (" " if value else ""))


def run(given: Mapping[str, Any], spelling: Callable[[str, str], str]) -> None:
    """Write the report, or exit with one line. ``spelling`` gives a parameter as it is typed, before some value."""
    import matplotlib

    matplotlib.use("svg")  # so that no screen is needed
    sys.stdout.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    try:
        question = Question.of(given)
        print(f"Read {len(question.data):,} rows. Fitting.")
        findings = question.findings()
        print(f"\n{findings.result}\n\nChecking it with other learners, and against a hidden confounder.")
        print("Wrote {} and {}.".format(*write_report(findings, question.out)))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        kind = "" if isinstance(error, USERS_ERRORS) else f"{type(error).__name__}: "
        sys.exit(f"No report was written. {kind}{_as_typed(str(error), spelling)}")


def _as_typed(message: str, spelling: Callable[[str, str], str]) -> str:
    """On one line, with the arguments that it names in Python as they are typed here."""
    message = re.sub(r"missing=\{'(.+?)': \[(.+?)\]\}", r"missing='\1=\2'", " ".join(message.split()))
    argument = rf"(?<![\w'“])({'|'.join(PARAMETERS)})=(?=([\w']?))"
    return re.sub(argument, lambda found: spelling(found[1], found[2]), message)
