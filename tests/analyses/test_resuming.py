"""Real processes, and real kills."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest

from analyses.store import ROOT

ROWS = 80
STUDY = f"""
import os, sys, time
from analyses.harness import Study, defaults

def draw(scenario, method, replicate, seed):
    time.sleep(0.04)
    return {{"draw": seed % 1_000_003, "process": os.getpid()}}

study = Study("doubleml", defaults("doubleml") | {{"replicates": {ROWS}, "n_jobs": 2, "scheduler": sys.argv[1]}})
print(study.run(draw, ["s"], ["m"]).to_json())
"""


@pytest.fixture
def start(tmp_path):
    with ExitStack() as running:

        def started(*arguments, folder="build"):
            environment = os.environ | {
                "RIESZLIB_BUILD": str(tmp_path / folder),
                "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
            }
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
            process = running.enter_context(
                subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=environment, **options)
            )
            running.callback(kill, process)
            return process

        yield started


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def stored(folder):
    lines = [line for path in folder.glob("rows/*.jsonl") for line in path.read_text().splitlines()[1:]]
    return [json.loads(line) for line in lines if line.endswith("}")]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def draws(process):
    return json.loads(process.communicate(timeout=120)[0])["draw"]


@pytest.fixture(scope="module")
def unbroken():
    from analyses.computing import compute
    from analyses.store import Key

    return {
        str(r): compute(lambda *key: {"draw": key[3] % 1_000_003}, Key("s", "m", r), 0)[1]["draw"] for r in range(ROWS)
    }


def test_a_killed_run_resumes_with_nothing_lost_or_doubled(start, tmp_path, unbroken):
    first = start("-c", STUDY, "")
    wait_for(lambda: len(stored(tmp_path / "build")) >= 5)
    kill(first)
    first.wait()
    before = stored(tmp_path / "build")
    assert len(before) < ROWS
    assert draws(start("-c", STUDY, "")) == unbroken
    after = stored(tmp_path / "build")
    assert after[: len(before)] == before and len(after) == ROWS


def test_two_runs_at_once_share_a_file(start, tmp_path, unbroken):
    both = [start("-c", STUDY, "") for _ in range(2)]
    assert [draws(run) for run in both] == [unbroken] * 2
    assert all(unbroken[str(row["replicate"])] == row["draw"] for row in stored(tmp_path / "build"))


def test_a_dask_cluster_gives_the_same_rows_although_a_worker_dies(start, tmp_path, unbroken):
    from distributed import Client

    file, local = (
        tmp_path / "scheduler.json",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    start("-m", "dask", "scheduler", "--port", "0", "--scheduler-file", file, *local)
    workers = [
        start("-m", "dask", "worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny", *local)
        for _ in range(2)
    ]
    with Client(scheduler_file=file, timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
        run = start("-c", STUDY, client.scheduler.address)
    wait_for(lambda: len({row["process"] for row in stored(tmp_path / "build")}) == 2)
    kill(workers[0])
    assert len(stored(tmp_path / "build")) < ROWS
    assert draws(run) == unbroken
    assert {row["process"] for row in stored(tmp_path / "build")} == {worker.pid for worker in workers}
