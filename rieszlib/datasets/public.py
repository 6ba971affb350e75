"""Public data sets: from an installed package, or by a pinned download that is checked against its checksum."""

import os
import tarfile
from functools import lru_cache
from hashlib import sha256
from importlib.metadata import distribution
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from rieszlib.data.files import read_table


class DataUnavailable(OSError):
    """A data file is not on this machine and could not be downloaded."""


class Source(NamedTuple):
    url: str
    sha256: str


GITHUB = "https://raw.githubusercontent.com/"
DML_URL = GITHUB + "VC2015/DMLonGitHub/b91cbf96c01eccd73367fbd6601ecdd7aa78403b/"
LALONDE_URL = GITHUB + "xuyiqing/lalonde/c179a80e397178185983c272e1c1105d7ca53bf3/data/lalonde/"
RIESZ_URL = GITHUB + "victor5as/RieszLearning/cd6aa6a3736b4bf868770ef5002af8ee2f3c41fa/data/"
CSDID_URL = GITHUB + "d2cml-ai/csdid/ca91c1fef4974bde0d973d7f4195328414130c92/data/"
METRICS_URL = GITHUB + "CausalAIBook/MetricsMLNotebooks/bdf652a8cb18b4c85815330300e848ac8b7534c7/data/"
CRAN_URL = GITHUB + "cran/causalweight/5dcd6d7b449480b5a893eab242f9259ca6862563/data/"
JOB_CORPS_HOURS = Source(
    GITHUB + "KColangelo/Double-ML-Continuous-Treatment/5e2cd6c1b6bcbf372e0c06c089c85543e457e175/"
    "Empirical%20Application/emp_app.csv",
    "142bb9fcd1bb5e2b04d167f32900077601211834755e0bd566cf45e955c65141",
)
JOB_CORPS_EXTRACTS = {  # the same table, as two files with an id
    "jobcorps_covariates.csv": "c91b71525375c0d36a7c00e8c386bd8960373096d912ad27b8491aca4910e75b",
    "jobcorps_outcomes.csv": "4dea205d632750d1d774e184e00c9e7d6dadb40e537cd9d5a61f0c46ce13cad1",
}
MINIMUM_WAGE_COLUMNS = ["id", "year", "G", "region", "emp0A01_BS", "pop", "annual_avg_pay"]
MINIMUM_WAGE_EXTRACT = "a662d14741d7ad7ed7b03c6ec9393caf979cc58182a749143b6c75bdcfe370bd"  # of those columns alone
SOURCES = {
    name: Source(folder + name, digest)
    for folder, name, digest in [
        (DML_URL, "sipp1991.dta", "1123d5f0abf6adae1d8e200f756d2a22b0ce0ce30cb228e69342a0098e57b4b2"),
        (DML_URL, "penn_jae.dat", "bf209368d6103cd8e54b734d32e23e3c3d7475ebbdecfac83769d36be6c0e71a"),
        (LALONDE_URL, "psid_controls.dta", "7beebae8928035d6abf662b994ce77a4fbea7ae6575037ff94e92fe099b43e14"),
        (RIESZ_URL + "BHP/", "data_BHP2.csv", "9b70dcf97aa89bec57512a9a466e6709dd5593c2e3fe65f7230a3a71bed71348"),
        (CSDID_URL, "mpdta.csv", "2283bea1221a152420f98dfa20f633c5d054ea51d881115c8cd702a97bcd3167"),
        (CRAN_URL, "JC.RData", "648193776d404c5f1a487722868bdcc4b58ae21e453ad4a066c409cfb8115e16"),
        (METRICS_URL, "minwage_data.csv", "d2a297af4de02bfaa991cdbcdc4fcdf860a0f56e3cf7647530c833c26ed782e5"),
    ]
}


def _folder() -> Path | None:
    return Path(folder).expanduser() if (folder := os.environ.get("RIESZLIB_DATA")) else None


def _checked(path: Path, source: Source) -> Path:
    if sha256(path.read_bytes()).hexdigest() != source.sha256:
        raise DataUnavailable(f"{path} is not the expected file: its SHA-256 differs. Get it again from {source.url}")
    return path


def fetch(name: str, source: Source) -> Path:
    """The checked file: from the folder that ``RIESZLIB_DATA`` names, or else downloaded once to a cache."""
    folder = _folder()
    if folder and (folder / name).is_file():
        return _checked(folder / name, source)
    try:
        import pooch
    except ImportError as error:
        raise DataUnavailable(
            f'Downloading {name} needs the extra "datasets": pip install pooch. Or get it from {source.url} and put it '
            "in a folder that the environment variable RIESZLIB_DATA names."
        ) from error
    cache = pooch.os_cache("rieszlib")
    try:
        return Path(pooch.retrieve(source.url, source.sha256, name, cache))
    except (OSError, ValueError) as error:
        raise DataUnavailable(
            f"{name} is needed, and downloading it failed ({type(error).__name__}). Get it from {source.url} and "
            f"put it in {folder or cache}, or in any folder that the environment variable RIESZLIB_DATA names."
        ) from error


def _packaged(path: str) -> pd.DataFrame:
    # Importing causaldata would import statsmodels, which takes longer than an analysis.
    return pd.read_stata(distribution("causaldata").locate_file(f"causaldata/{path}.dta"))


def _download(name: str) -> Path:
    return fetch(name, SOURCES[name])


def load_nhefs() -> pd.DataFrame:
    """1,629 smokers of the NHANES I follow-up study: Hernán and Robins's extract, from the causaldata package.

    The treatment ``qsmk`` is quitting between 1971 and 1982. The outcome ``wt82_71`` is the weight gained,
    in kg; 63 people lack it. ``NHEFS_COVARIATES`` lists the textbook's covariates.
    """
    return _packaged("nhefs/nhefs")


def load_401k() -> pd.DataFrame:
    """9,915 households of the 1991 Survey of Income and Program Participation (Chernozhukov and Hansen 2004).

    The outcome ``net_tfa`` is net financial assets, ``e401`` is eligibility for a 401(k) plan and ``p401``
    is participation. ``PENSION_COVARIATES`` lists the usual covariates.
    """
    return pd.read_stata(_download("sipp1991.dta"))


def load_bonus() -> pd.DataFrame:
    """13,913 claimants in the Pennsylvania reemployment bonus experiment (Corson et al. 1992; Bilias 2000).

    ``tg`` is the arm, with 0 for control, and ``inuidur1`` the weeks of unemployment.
    """
    return pd.read_csv(_download("penn_jae.dat"), sep=r"\s+")


def load_gasoline() -> pd.DataFrame:
    """3,640 households of the 2001 National Household Travel Survey (Blundell, Horowitz and Parey 2017).

    ``log_q`` is log gasoline use, ``log_p`` log price and ``log_y`` log income. Prices vary mostly by ``state_fips``.
    """
    return pd.read_csv(_download("data_BHP2.csv"))


def load_minimum_wage() -> pd.DataFrame:
    """2,693 US counties from 2001 to 2007, with the year in which their state raised its minimum wage.

    The data are Callaway and Sant'Anna's (2021), as Chernozhukov, Hansen, Kallus, Spindler and Syrgkanis keep them.
    ``cohort`` is that year, or 0 for none. ``lemp``, ``lpop`` and ``lavg_pay`` are the logarithms of teen employment,
    population and average pay. ``RIESZLIB_DATA`` may hold the file, or the columns used as ``minwage.csv``.
    """
    folder, name = _folder(), "minwage_data.csv"
    if folder and (extract := folder / "minwage.csv").is_file():
        path = _checked(extract, Source(SOURCES[name].url, MINIMUM_WAGE_EXTRACT))
    else:
        path = _download(name)
    county, year, cohort, region, employed, population, pay = (
        values for _, values in pd.read_csv(path)[MINIMUM_WAGE_COLUMNS].items()
    )
    roles = {"county": county, "year": year, "cohort": cohort, "region": region.astype("category")}
    return pd.DataFrame(roles | {"lemp": np.log(employed), "lpop": np.log(population), "lavg_pay": np.log(pay)})


def load_mpdta() -> pd.DataFrame:
    """The 500 of those counties, from 2003 to 2007, that are the example in R's did package.

    ``countyreal`` is the county, ``first.treat`` its cohort or 0, and ``lemp`` and ``lpop`` are as above.
    """
    return pd.read_csv(_download("mpdta.csv"))


def load_job_corps() -> pd.DataFrame:
    """9,240 young people of the National Job Corps Study (Schochet et al. 2001), from R's causalweight.

    ``trainy1`` and ``trainy2`` are training in the first two years, and ``earny4`` is weekly earnings in the fourth.
    The columns from ``female`` to ``alcoholmis`` are from the start, and ``everwkdy1`` to ``health12mis`` after a year.
    """
    folder, url = _folder(), SOURCES["JC.RData"].url
    if not folder or not all((folder / name).is_file() for name in JOB_CORPS_EXTRACTS):
        return read_table(_download("JC.RData"))
    paths = [_checked(folder / name, Source(url, digest)) for name, digest in JOB_CORPS_EXTRACTS.items()]
    return pd.merge(*map(pd.read_csv, paths), on="id").drop(columns="id")


def load_job_corps_hours() -> pd.DataFrame:
    """4,024 of its participants, as Colangelo and Lee keep them.

    ``d`` is the hours of training, ``y`` the percentage of weeks employed, and the other columns are covariates.
    """
    return pd.read_csv(fetch("jobcorps_hours.csv", JOB_CORPS_HOURS), index_col=0).reset_index(drop=True)


def load_lalonde(controls: str = "nsw") -> pd.DataFrame:
    """The 185 treated men of the National Supported Work experiment (LaLonde 1986; Dehejia and Wahba 1999).

    ``controls`` is ``"nsw"`` for the 260 experimental controls, or ``"cps"`` (15,992) or ``"psid"`` (2,490) for a
    survey's. Only the last needs a download. ``treat`` is the treatment, ``re78`` the outcome, and
    ``LALONDE_COVARIATES`` lists the covariates.
    """
    if controls not in ("nsw", "cps", "psid"):
        raise ValueError(f"controls must be 'nsw', 'cps' or 'psid', not {controls!r}.")
    names = {"educ": "education", "hisp": "hispanic", "marr": "married"}
    data = _packaged("nsw_mixtape/nsw_mixtape").rename(columns=names)
    if controls != "nsw":
        others = (
            _packaged("cps_mixtape/cps_mixtape") if controls == "cps" else pd.read_stata(_download("psid_controls.dta"))
        )
        data = pd.concat([data[data["treat"] == 1], others.rename(columns=names)], ignore_index=True)
    return data[["treat", *LALONDE_COVARIATES, "re78"]].astype(float)


def load_ihdp(number: int = 1, redrawn: bool = False) -> pd.DataFrame:
    """One of 1,000 benchmark sets: 747 children of the Infant Health and Development Program, with simulated outcomes.

    The benchmark is Hill's (2011), and the draws are those of Chernozhukov, Newey, Quintas-Martínez and Syrgkanis
    (2022). ``t`` is the treatment, ``y`` the outcome, ``x1`` to ``x25`` the covariates, and the mean of
    ``mu1 - mu0`` the true effect. In 100 further sets, the treatment is ``redrawn`` too. ``RIESZLIB_DATA`` may hold
    the single files, or all in ``ihdp.tar.xz``.
    """
    count, part = (100, "sim_data_redraw_T") if redrawn else (1_000, "sim_data")
    if number not in range(1, count + 1):
        raise ValueError(f"number must be from 1 to {count:,}, not {number!r}.")
    name, folder = f"ihdp_{int(number)}.csv", _folder()
    digests = Path(__file__).with_name("ihdp.sha256").read_text().split()
    digest = (digests[1_000:] if redrawn else digests)[int(number) - 1]
    source = Source(f"{RIESZ_URL}IHDP/{part}/{name}", digest)
    if folder and (archive := folder / "ihdp.tar.xz").is_file():
        content = _members(archive).get(f"IHDP/{part}/{name}", b"")
        if sha256(content).hexdigest() != source.sha256:
            raise DataUnavailable(f"{archive} does not hold the expected {name}. Get it from {source.url}")
    else:
        content = fetch(f"redrawn_{name}" if redrawn else name, source).read_bytes()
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
LALONDE_COVARIATES = ["age", "education", "black", "hispanic", "married", "nodegree", "re74", "re75"]
