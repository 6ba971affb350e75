"""Running an R package on a table, and timing it."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from rieszlib.datasets import DataUnavailable


def rscript(package: str) -> str:
    found = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if not found or subprocess.run([found, "-e", f"library({package})"], capture_output=True).returncode:
        raise DataUnavailable(f"R with {package} is needed. Put Rscript on the PATH, or name it in RSCRIPT.")
    return found


def in_r(package: str, code: str, data: pd.DataFrame, seed: int) -> tuple[list[float], float]:
    """The numbers that some code gives from the table ``d``, and the seconds that it took."""
    with TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "d.csv"), index=False)
        script = f"""library({package}); d <- read.csv("d.csv"); set.seed({seed})
        seconds <- system.time(values <- {{ {code} }})[["elapsed"]]; write(c(values, seconds), "out", 1)"""
        subprocess.check_output([rscript(package), "-"], input=script, text=True, cwd=folder)
        *values, seconds = map(float, Path(folder, "out").read_text().split())
    return values, seconds
