"""Public data sets: from an installed package, or by a pinned download that is checked against its checksum."""

import os
import tarfile
from functools import lru_cache
from hashlib import sha256
from importlib.metadata import distribution
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class DataUnavailable(OSError):
    """A data file is not on this machine and could not be downloaded."""


class Source(NamedTuple):
    url: str
    sha256: str


SOURCES = {
    "sipp1991.dta": Source(
        "https://raw.githubusercontent.com/VC2015/DMLonGitHub/b91cbf96c01eccd73367fbd6601ecdd7aa78403b/sipp1991.dta",
        "1123d5f0abf6adae1d8e200f756d2a22b0ce0ce30cb228e69342a0098e57b4b2",
    ),
}
IHDP_URL = "https://raw.githubusercontent.com/victor5as/RieszLearning/cd6aa6a3736b4bf868770ef5002af8ee2f3c41fa/data/IHDP/sim_data/"


def _folder() -> Path | None:
    return Path(folder).expanduser() if (folder := os.environ.get("RIESZLIB_DATA")) else None


def _checked(path: Path, source: Source) -> Path:
    if sha256(path.read_bytes()).hexdigest() != source.sha256:
        raise DataUnavailable(f"{path} is not the expected file: its SHA-256 differs. Get it again from {source.url}")
    return path


def fetch(name: str, source: Source) -> Path:
    """The checked file: from the folder that ``RIESZLIB_DATA`` names, or else downloaded once to a cache."""
    import pooch

    folder, cache = _folder(), pooch.os_cache("rieszlib")
    if folder and (folder / name).is_file():
        return _checked(folder / name, source)
    try:
        return Path(pooch.retrieve(source.url, source.sha256, name, cache))
    except (OSError, ValueError) as error:
        raise DataUnavailable(
            f"{name} is needed, and downloading it failed ({type(error).__name__}). Get it from {source.url} and "
            f"put it in {folder or cache}, or in any folder that the environment variable RIESZLIB_DATA names."
        ) from error


def load_nhefs() -> pd.DataFrame:
    """1,629 smokers of the NHANES I follow-up study: Hernán and Robins's extract, from the causaldata package.

    The treatment ``qsmk`` is quitting between 1971 and 1982. The outcome ``wt82_71`` is the weight gained,
    in kg; 63 people lack it. ``NHEFS_COVARIATES`` lists the textbook's covariates.
    """
    # Importing causaldata would import statsmodels, which takes longer than the analysis.
    return pd.read_stata(distribution("causaldata").locate_file("causaldata/nhefs/nhefs.dta"))


def load_401k() -> pd.DataFrame:
    """9,915 households of the 1991 Survey of Income and Program Participation (Chernozhukov and Hansen 2004).

    The outcome ``net_tfa`` is net financial assets, ``e401`` is eligibility for a 401(k) plan and ``p401``
    is participation. ``PENSION_COVARIATES`` lists the usual covariates.
    """
    return pd.read_stata(fetch("sipp1991.dta", SOURCES["sipp1991.dta"]))


def load_ihdp(number: int = 1) -> pd.DataFrame:
    """One of 1,000 benchmark sets: 747 children of the Infant Health and Development Program, with simulated outcomes.

    The benchmark is Hill's (2011), and the draws are those of Chernozhukov, Newey, Quintas-Martínez and Syrgkanis
    (2022). ``t`` is the treatment, ``y`` the outcome, ``x1`` to ``x25`` the covariates, and the mean of
    ``mu1 - mu0`` the true effect. ``RIESZLIB_DATA`` may hold the single files, or all in ``ihdp.tar.xz``.
    """
    if number not in range(1, 1_001):
        raise ValueError(f"number must be from 1 to 1,000, not {number!r}.")
    name, folder = f"ihdp_{int(number)}.csv", _folder()
    source = Source(IHDP_URL + name, Path(__file__).with_name("ihdp.sha256").read_text().split()[int(number) - 1])
    if folder and (archive := folder / "ihdp.tar.xz").is_file():
        content = _members(archive).get(f"IHDP/sim_data/{name}", b"")
        if sha256(content).hexdigest() != source.sha256:
            raise DataUnavailable(f"{archive} does not hold the expected {name}. Get it from {source.url}")
    else:
        content = fetch(name, source).read_bytes()
    names = ["t", "y", "y_counterfactual", "mu0", "mu1", *(f"x{j}" for j in range(1, 26))]
    return pd.read_csv(BytesIO(content), sep=" ", names=names)


@lru_cache(1)
def _members(archive: Path) -> dict[str, bytes]:
    """A compressed archive can only be read from its start, so it is read once."""
    with tarfile.open(archive) as files:
        return {member.name: file.read() for member in files if (file := files.extractfile(member))}


NHEFS_COVARIATES = [
    "sex",
    "race",
    "age",
    "education",
    "smokeintensity",
    "smokeyrs",
    "exercise",
    "active",
    "wt71",
]
PENSION_COVARIATES = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
