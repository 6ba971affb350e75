"""A study's rows on disk, as JSON Lines.

The first line is a header with the format version, the parameters and the package versions. Each further
line is one row. Rows are only ever appended, so a run that is killed loses at most the line it was writing.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple, Self

FORMAT = 1
ANALYSES = Path(__file__).parent
ROOT = ANALYSES.parent
BUILD = Path(os.environ.get("RIESZLIB_BUILD", ROOT / "build"))
PACKAGES = (
    "rieszlib",
    "numpy",
    "scikit-learn",
    "xgboost",
    "torch",
    "doubleml",
    "lightgbm",
)
# Parameters that decide which rows are wanted and how they are got, but not what a row holds.
CONTROLS = ("replicates", "runs", "slowest", "rows", "n_jobs", "scheduler")

Row = dict[str, Any]


class Key(NamedTuple):
    scenario: str
    method: str
    replicate: int


@dataclass(frozen=True)
class Store:
    path: Path
    parameters: dict[str, Any]

    @classmethod
    def stored(cls, study: str, parameters: dict[str, Any]) -> Self:
        """The rows that the repository keeps."""
        return cls(ANALYSES / "results" / f"{study}.jsonl", _identity(parameters))

    @classmethod
    def fresh(cls, study: str, parameters: dict[str, Any]) -> Self:
        """The rows of this source code and these packages, with these parameters."""
        digest = sha256(json.dumps([source_digest(), _versions(), _identity(parameters)], sort_keys=True).encode())
        cells = json.loads((ANALYSES / f"{study}.ipynb").read_bytes())["cells"]
        digest.update(json.dumps([cell["source"] for cell in cells if cell["cell_type"] == "code"]).encode())
        return cls(BUILD / "rows" / f"{study}-{digest.hexdigest()[:16]}.jsonl", _identity(parameters))

    def header(self) -> dict[str, Any]:
        with self.path.open(encoding="utf-8") as file:
            header = json.loads(file.readline())
        if header["format"] > FORMAT:
            raise ValueError(f"{self.path.name} has format {header['format']}; this release reads up to {FORMAT}.")
        return header

    def read(self) -> dict[Key, Row]:
        """The rows so far. A line cut short by a kill is passed over, and a row made twice counts once."""
        if not self.path.exists():
            return {}
        if (made_with := self.header()["parameters"]) != self.parameters:
            raise ValueError(f"{self.path.name} was made with {made_with}, not {self.parameters}.")
        lines = self.path.read_text(encoding="utf-8").splitlines()[1:]
        rows = [json.loads(line) for line in lines if line.endswith("}")]
        return {Key(*(row[field] for field in Key._fields)): row for row in rows}

    def append(self, row: Row) -> None:
        if not self.path.exists():
            self.write([], {"format": FORMAT, "parameters": self.parameters, "versions": _versions()}, replace=False)
        # One write that starts a new line: it can follow a torn line, or another run's row.
        with self.path.open("ab", buffering=0) as file:
            file.write(f"\n{_line(row)}".encode())

    def write(self, rows: list[Row], header: dict[str, Any], replace: bool = True) -> None:
        """Put the whole file in place at once."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", encoding="utf-8", dir=self.path.parent, delete=False) as file:
            file.write("\n".join(map(_line, [header, *rows])) + "\n")
        draft = Path(file.name)
        draft.chmod(0o644)
        if replace:
            draft.replace(self.path)
            return
        with suppress(FileExistsError):  # another run got there first
            self.path.hardlink_to(draft)
        draft.unlink()


@cache
def source_digest() -> str:
    """Of the library and the studies' modules and requirements, as this process first found them."""
    paths = sorted([*(ROOT / "rieszlib").rglob("*.py"), *ANALYSES.rglob("*.py"), *ANALYSES.glob("*.txt")])
    return sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _line(record: dict[str, Any]) -> str:
    # A brace in a message is escaped, so that only a whole row ends in one.
    text = json.dumps(record, separators=(",", ":"), allow_nan=False)
    return text if "format" in record else text[:-1].replace("}", "\\u007d") + "}"


def _identity(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if name not in CONTROLS}


def _versions() -> dict[str, str]:
    versions = {}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
