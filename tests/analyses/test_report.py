import base64
import html
import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

import rieszlib as rl
from analyses.harness import defaults
from analyses.reporting import Findings, Question, findings, write_report
from analyses.reporting.question import listed
from analyses.store import ROOT

AWKWARD = "<b>$x$</b> `id` $(shell id) {{7*7}} *é*"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    rng, data = np.random.default_rng(0), rl.datasets.make_instrument(400, n_covariates=2).data
    data = data.assign(dose=data.x0 / 2 + rng.normal(size=400), arm=data.z.map({0: "Placebo", 1: "Drug"}))
    data = data.assign(site=np.arange(400) // 10, w=1 + rng.random(400), cured=np.where(data.y > 0, "yes", "no"))
    data[AWKWARD] = rng.choice(["=1+1", "<script>alert(1)</script>", "$\\bad{$"], 400)
    data.to_csv(path := tmp_path_factory.mktemp("data") / "my data.csv", index=False, sep=";", decimal=",")
    return path


def question(file, tmp_path, **changes):
    given = {"data": file, "outcome": "y", "treatment": "z", "covariates": "x0 x1", "out": tmp_path / "r.html"}
    return Question.of(defaults("report") | given | changes)


def make(**parameters):
    command = ["make", "--no-print-directory", "report", *(f"{name}={value}" for name, value in parameters.items())]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=os.environ | {"MAKEFLAGS": ""})


def test_codes_for_a_gap_by_column(file, tmp_path):
    asked = question(file, tmp_path, covariates="x0 site", missing="site=0 site=39")
    assert asked.data.isna().sum().to_dict() == {"y": 0, "z": 0, "x0": 0, "site": 20}
    assert "missing={'site': ['0', '39']}" in asked.code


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
def test_the_code_in_the_report_gives_its_number(file, tmp_path, monkeypatch, changes):
    monkeypatch.setattr(findings, "OTHER_LEARNERS", {"lasso": rl.RieszLinear})
    page, table = write_report(
        Findings(question(file, tmp_path, benchmarks="" if "none" in changes.values() else "x1", **changes))
    )
    text, namespace = page.read_text(encoding="utf-8"), {}
    exec(html.unescape(re.search(r"<code>(.*?)</code>", text, re.S)[1]), namespace)
    assert pd.read_csv(table).estimate[0] == pytest.approx(namespace["fit"].estimate)
    assert not re.search(r"\bnan\b|\bNone\b(?! of)", re.sub(r"<img.*?>|<code>.*?</code>", "", text, flags=re.S))


def test_the_unadjusted_comparison_is_the_gap_in_means(file, tmp_path):
    found = Findings(question(file, tmp_path))
    means = found.question.data.groupby("z").y.mean()
    assert found.unadjusted.estimate == pytest.approx(means[1] - means[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariates": ""}, "needs covariates="),
        ({"outcome": "curd"}, "Did you mean 'cured'"),
        ({"out": "README.md"}, "ends in .html"),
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
