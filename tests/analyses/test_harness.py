import json
import os
import subprocess
import sys

import pytest

from analyses import store
from analyses.__main__ import PROFILES, parameters
from analyses.checking import compare
from analyses.harness import Study, defaults
from analyses.store import ANALYSES, Key, Store
from rieszlib.datasets import DataUnavailable


@pytest.fixture(autouse=True)
def own_build_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "BUILD", tmp_path)


def study(**changes):
    return Study("doubleml", defaults("doubleml") | {"n_jobs": 1} | changes)


class Counted:
    calls = 0

    def __call__(self, scenario, method, replicate, seed):
        self.calls += 1
        if scenario == "absent":
            raise DataUnavailable("Fetch it.")
        if scenario == "broken":
            raise ValueError("no {overlap}")
        return {"draw": seed % 1_000_003}


def test_only_missing_rows_are_computed():
    function = Counted()
    first = study(replicates=2).run(function, ["s", "t"], ["m", "n"])
    second = study(replicates=3).run(function, ["s", "t"], ["m", "n"])
    assert function.calls == 12
    assert second[second.replicate < 2].draw.tolist() == first.draw.tolist()
    assert second.groupby(["scenario", "replicate"]).draw.nunique().eq(1).all()
    assert second.draw.nunique() == 6


def test_other_parameters_never_reuse_rows():
    function = Counted()
    for n in (100, 200, "2e2"):
        study(n=n, replicates=2).run(function, ["s"], ["m"])
    assert function.calls == 4
    with pytest.raises(ValueError, match="parameter n needs a number"):
        study(n="many")
    with pytest.raises(ValueError, match="was made with"):
        study(n=100, rows="stored").run(function, ["s"], ["m"])


def test_a_torn_line_is_computed_again():
    first = study(replicates=3)
    whole = first.run(Counted(), ["s", "broken"], ["m"])
    text = first.store.path.read_text()
    first.store.path.write_text(text[: text.rindex("overlap") + 8])
    function = Counted()
    again = study(replicates=3).run(function, ["s", "broken"], ["m"])
    assert function.calls == 1
    assert again.drop(columns="cpu_seconds").equals(whole.drop(columns="cpu_seconds"))
    assert again.failure.dropna().tolist() == ["ValueError: no {overlap}"] * 3


def test_absent_data_is_reported_and_not_stored(capsys):
    assert set(study().run(Counted(), ["absent", "s"], ["m"]).scenario) == {"s"}
    assert "Not run: absent. Fetch it." in capsys.readouterr().out
    assert {key.scenario for key in study().store.read()} == {"s"}


def test_fresh_rows_are_judged_against_the_stored_ones():
    values = parameters("doubleml", "quick")
    stored, fresh = Store.stored("doubleml", values), Store.fresh("doubleml", values)
    assert compare("doubleml", values)["verdict"] == "not run"
    for factor, verdict in [(1.0, "agrees"), (1.5, "DIFFERS")]:
        fresh.write([row | {"estimate": factor * row["estimate"]} for row in stored.read().values()], stored.header())
        assert compare("doubleml", values)["verdict"] == verdict


def test_format_1_opens(tmp_path):
    (path := tmp_path / "old.jsonl").write_text(
        '{"format":1,"parameters":{"seed":0},"versions":{}}\n'
        '{"scenario":"s","method":"m","replicate":0,"error":0.5,"cpu_seconds":0.1}\n'
    )
    assert Store(path, {"seed": 0}).read()[Key("s", "m", 0)]["error"] == 0.5


def test_runs_lifts_the_cap_on_a_costly_part_but_not_the_limit():
    counts = [
        len(study(**given).run(Counted(), ["s"], ["m"], most=2, limit=4)) for given in ({}, {"runs": 3}, {"runs": 9})
    ]
    assert counts == [2, 3, 4]


def test_a_study_without_its_data_is_listed_and_the_others_go_on(tmp_path):
    """The file is there but is not the right one, so that nothing is downloaded."""
    (tmp_path / "ihdp_1.csv").write_text("not the data")
    call = "replicate(['ihdp', 'robustness'], 'quick', {'replicates': 1, 'n_jobs': 1})"
    code = f"from analyses.__main__ import replicate; assert {call}"
    environment = os.environ | {
        "JUPYTER_PREFER_ENV_PATH": "1",
        "RIESZLIB_BUILD": str(tmp_path),
        "RIESZLIB_DATA": str(tmp_path),
    }
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, check=True)
    assert "Get it again from" in run.stdout
    assert [line.split()[-1] for line in run.stdout.splitlines()[-2:]] == ["run", "agrees"]


def test_papermill_refuses_a_misspelt_parameter(tmp_path):
    command = [sys.executable, "-m", "papermill", ANALYSES / "coverage.ipynb", tmp_path / "out.ipynb"]
    environment = os.environ | {"JUPYTER_PREFER_ENV_PATH": "1", "RIESZLIB_BUILD": str(tmp_path)}
    run = subprocess.run([*command, "-p", "replicats", "2"], capture_output=True, text=True, env=environment)
    assert run.returncode
    assert "no parameter 'replicats'. Did you mean 'replicates'" in run.stderr


@pytest.mark.parametrize("name", [*PROFILES, "report"])
def test_notebooks_are_kept_without_output(name):
    assert not any(cell.get("outputs") for cell in json.loads((ANALYSES / f"{name}.ipynb").read_bytes())["cells"])
