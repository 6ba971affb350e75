import base64
import html
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import rieszlib as rl
from analyses.harness import defaults, run_notebook
from analyses.store import ROOT
from rieszlib.command.main import main
from rieszlib.command.parameters import PARAMETERS, listed
from rieszlib.command.question import Question
from rieszlib.report import findings, write_report
from tests.helpers import code_in, words_in

AWKWARD = "<b>$x$</b> `id` $(shell id) {{7*7}} *é*"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    rng, data = np.random.default_rng(0), rl.datasets.make_instrument(400, n_covariates=2).data
    data = data.assign(dose=data.x0 / 2 + rng.normal(size=400), arm=data.z.map({0: "Placebo", 1: "Drug"}))
    data = data.assign(site=np.arange(400) // 10, w=1 + rng.random(400), cured=np.where(data.y > 0, "yes", "no"))
    data = data.assign(unit=np.arange(400) // 4, year=2000 + np.arange(400) % 4, start=np.arange(400) // 200 * 2002)
    data[AWKWARD] = rng.choice(["=1+1", "<script>alert(1)</script>", "$\\bad{$"], 400)
    data.to_csv(path := tmp_path_factory.mktemp("data") / "my data.csv", index=False, sep=";", decimal=",")
    return path


def question(file, tmp_path, **changes):
    given = {"data": file, "outcome": "y", "treatment": "z", "covariates": "x0 x1", "out": tmp_path / "r.html"}
    return Question.of(given | changes)


def make(**parameters):
    command = ["make", "--no-print-directory", "report", *(f"{name}={value}" for name, value in parameters.items())]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=os.environ | {"MAKEFLAGS": ""})


@pytest.fixture(autouse=True)
def one_other_learner(monkeypatch):
    monkeypatch.setattr(findings, "OTHER_LEARNERS", {"lasso": rl.RieszLinear})


def test_the_installed_command_needs_no_extras(file, tmp_path):
    python = Path(os.environ.get("WHEEL_PYTHON", sys.executable))  # CI names one that has only the wheel
    command = [python.with_name("rieszlib"), "report", file, "--outcome", "cured", "--treatment", "z"]
    environment = os.environ | {"PYTHONWARNINGS": "error"}
    run = subprocess.run([*command, "--covariates", "x0 x1"], cwd=tmp_path, capture_output=True, env=environment)
    assert (run.returncode, run.stderr.decode()) == (0, "")
    assert run.stdout.decode().startswith("Read 400 rows.")
    assert "risk ratio" in words_in(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--outcome y --treatment arm --covariates x0", "'Drug', 'Placebo'. Choose with --treated."),
        ("--outcome y --treatment z", "needs --covariates."),
        ("--outcome y --treatment z --covariates x0 --delta -1", "pass --estimand AdditiveShift"),
        ("--outcome y --treatment z --covariates x0 x1", "Put a list of names in quotation marks"),
        ("--outcom y", "unrecognized arguments: --outcom"),
    ],
)
def test_bad_input_ends_the_command_with_one_line(file, capsys, typed, message):
    with pytest.raises(SystemExit) as stop:
        main(["report", str(file), *typed.split()])
    printed = stop.value.code if isinstance(stop.value.code, str) else capsys.readouterr().err
    assert stop.value.code and message in printed and len(printed.splitlines()) == 1


def test_the_advice_in_an_error_can_be_typed_as_it_is(tmp_path, file):
    data = rl.read_table(file, columns=["y", "z"]).assign(age=np.r_[999.0, 20 + np.arange(399) % 50])
    pyreadstat.write_sav(data, path := tmp_path / "d.sav", variable_value_labels={"age": {999: "refused"}})
    typed = ["report", str(path), "--outcome", "y", "--treatment", "z", "--covariates", "age"]
    with pytest.raises(SystemExit, match="pass --missing 'age=999'"):
        main(typed)
    assert question(path, tmp_path, covariates="age", missing="age=999").data.age.isna().sum() == 1


@pytest.mark.parametrize(("typed", "shown"), [("--version", rl.__version__), ("report --help", "--day-first")])
def test_help_and_version(capsys, typed, shown):
    with pytest.raises(SystemExit, match="0"):
        main(typed.split())
    assert shown in capsys.readouterr().out


def test_the_notebook_takes_the_same_parameters(file, tmp_path):
    assert defaults("report") == {name: each.default for name, each in PARAMETERS.items()}
    given = {"data": str(file), "outcome": "y", "treatment": "z", "covariates": "none", "out": str(tmp_path / "r.html")}
    run_notebook("report", given, cwd=ROOT)
    assert "We adjusted for nothing" in words_in(tmp_path / "r.html")


def test_codes_for_a_gap_by_column(file, tmp_path):
    asked = question(file, tmp_path, covariates="x0 site", missing="site=0 site=39")
    assert asked.data.isna().sum().to_dict() == {"y": 0, "z": 0, "x0": 0, "site": 20}
    assert "missing={'site': ['0', '39']}" in code_in(write_report(asked.findings(), asked.out)[0])


def test_make_report_keeps_text_as_text_and_survives_bad_input(file, tmp_path):
    given = {"DATA": file, "OUTCOME": "Y", "TREATMENT": "arm", "COVARIATES": f"x0, x1, {AWKWARD}"}
    given |= {"OUT": (out := tmp_path / "new folder" / "r.html"), "BY": AWKWARD}
    run = make(**given, TREATED="drug")
    assert run.returncode == 0, run.stderr
    page, estimates = out.read_text(encoding="utf-8"), pd.read_csv(out.with_name("r-estimates.csv"))
    assert html.escape(AWKWARD) in page
    assert not re.search(r"<script|<b>|(src|href)=\"(?!data:)", page)
    drawings = b"".join(map(base64.b64decode, re.findall(r"base64,([^\"]+)", page))).decode()
    assert "$\\bad{$" in drawings and "<script" not in drawings
    assert "'=1+1" in estimates.group.tolist()

    for change, message in [({}, "Choose with TREATED="), ({"TRETED": "drug"}, "Did you mean 'TREATED'")]:
        run = make(**given | change)
        assert run.returncode and message in run.stderr and len(run.stderr.splitlines()) == 2
    assert out.read_text(encoding="utf-8") == page


@pytest.mark.parametrize(
    "changes",
    [
        {"outcome": "cured", "cluster": "site", "weights": "w", "by": "x0"},
        {"outcome": "cured", "estimand": "risk ratio", "by": "x0"},
        {"treatment": "", "unit": "unit", "time": "year", "cohort": "start", "control": "never-treated"},
        {"outcome": "", "time": "w", "event": "cured", "horizon": 1.6, "by": "x0"},
        {"estimand": "att", "covariates": "none"},
        {"estimand": "TSM", "treatment": "arm", "level": "placebo"},
        {"estimand": "PolicyValue", "policy": "x0 > 0"},
        {"estimand": "LATE", "treatment": "a", "instrument": "z"},
        {"estimand": "additive shift", "treatment": "dose", "delta": "0.3", "upper": 2},
        {"estimand": "LocalShift", "treatment": "dose", "delta": -0.2, "threshold": 1},
        {"estimand": "AverageDerivative", "treatment": "dose"},
        {"estimand": "StochasticIntervention", "treatment": "dose", "policy": "norm(x0, 0.5)"},
    ],
    ids=lambda changes: changes.get("estimand", "ATE"),
)
def test_the_code_in_the_report_gives_its_number(file, tmp_path, changes):
    asked = question(file, tmp_path, benchmarks="" if "none" in changes.values() else "x1", **changes)
    page, table = write_report(asked.findings(), asked.out)
    exec(code_in(page), namespace := {})
    assert pd.read_csv(table).estimate[0] == pytest.approx(namespace["fit"].estimate)
    assert not re.search(r"\bnan\b|\bNone\b(?! of| is)", words_in(page))


def test_the_unadjusted_comparison_is_the_gap_in_means(file, tmp_path):
    asked = question(file, tmp_path)
    means = asked.data.groupby("z").y.mean()
    assert asked.findings().unadjusted.entries[0].value == pytest.approx(means[1] - means[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariates": ""}, "needs covariates="),
        ({"outcome": "curd"}, "Did you mean 'cured'"),
        ({"out": "README.md"}, "ends in .html"),
        ({"covariate": "x0"}, "Did you mean 'covariates'"),
        ({"unit": "unit"}, "needs time="),
        ({"time": "year", "estimand": "LATE"}, "A panel takes no estimand="),
        ({"delta": 1}, "ATE takes no delta="),
        ({"estimand": "LocalShift", "delta": 1}, "needs threshold="),
        ({"by": "site"}, "must name a covariate"),
        ({"seed": "one"}, "must be a number"),
        ({"estimand": "StochasticIntervention", "policy": "__import__('os')"}, "scipy distribution"),
    ],
)
def test_bad_parameters_are_named(file, tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        question(file, tmp_path, **changes)


def test_lists_as_people_type_them():
    assert listed("age  sex") == listed("age,sex,") == listed(["age", "sex"]) == ["age", "sex"]
    assert listed("a b, mother's age") == listed("""'a b' "mother's age" """) == ["a b", "mother's age"]


def test_git_ignores_what_a_run_writes():
    for name in ("report.html", "report-estimates.csv"):
        assert any(
            re.fullmatch(line.replace("*", ".*"), name) for line in (ROOT / ".gitignore").read_text().split("\n")
        )
