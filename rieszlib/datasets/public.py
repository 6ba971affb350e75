"""Public data sets: from an installed package, or by a pinned download that is checked against its checksum."""

import os
from importlib.metadata import distribution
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


def fetch(name: str) -> Path:
    """The checked file: from the folder that ``RIESZLIB_DATA`` names, or else downloaded once to a cache."""
    import pooch

    url, sha256 = SOURCES[name]
    folder, cache = os.environ.get("RIESZLIB_DATA"), pooch.os_cache("rieszlib")
    if folder and (path := Path(folder).expanduser() / name).is_file():
        if pooch.file_hash(str(path)) != sha256:
            raise DataUnavailable(f"{path} is not the expected file: its SHA-256 differs. Get it again from {url}")
        return path
    try:
        return Path(pooch.retrieve(url, sha256, name, cache))
    except (OSError, ValueError) as error:
        raise DataUnavailable(
            f"{name} is needed, and downloading it failed ({type(error).__name__}). Get it from {url} and put it "
            f"in {folder or cache}, or in any folder that the environment variable RIESZLIB_DATA names."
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
    return pd.read_stata(fetch("sipp1991.dta"))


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
