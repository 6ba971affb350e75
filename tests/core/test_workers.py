import os
import pty
import signal
import subprocess
import sys
import threading
import time

import pytest

from rieszlib.core.workers import Workers

FIT = """
import rieszlib as rl
from rieszlib.core import workers
workers.QUIET_SECONDS = 0
design = rl.datasets.make_binary(500, n_covariates=5)
def announce(d):
    print("fitting", flush=True)
    return design.g(d)
rl.dml(design.data, outcome="y", estimand=design.estimand, covariates=design.covariates, n_jobs=2, {})
"""


def test_nested_maps_keep_their_order_and_share_the_threads():
    workers, busy, most = Workers(3), set(), []

    def leaf(item):
        busy.add(threading.get_ident())
        time.sleep(0.003)
        most.append(len(busy))
        busy.discard(threading.get_ident())
        return item

    found = workers.map(lambda outer: workers.map(leaf, range(outer, outer + 8)), range(5))
    assert found == [list(range(outer, outer + 8)) for outer in range(5)]
    assert 1 < max(most) <= 3


def test_the_first_item_to_fail_gives_the_error():
    def fail(item):
        time.sleep(0.02 * (item == 0))
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        Workers(2).map(fail, range(4))


def test_progress_shows_in_a_terminal_and_not_in_a_pipe():
    command, environment = [sys.executable, "-c", FIT.format("")], os.environ.copy()
    environment.pop("TQDM_DISABLE", None)
    assert subprocess.run(command, capture_output=True, check=True, env=environment).stderr == b""
    ours, theirs = pty.openpty()
    subprocess.run(command, stderr=theirs, check=True, env=environment | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"})
    os.write(theirs, b"end")
    assert b"of 1 done" in os.read(ours, 10_000)


def test_ctrl_c_ends_a_fit_that_would_run_for_days():
    endless = "riesz=rl.RieszForest(n_estimators=10**9), regression=rl.Fixed(announce)"
    # A job that was started in the background inherits a SIGINT that is ignored.
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{FIT.format(endless)}"
    with subprocess.Popen([sys.executable, "-c", code], stdout=-1, stderr=-1) as run:
        try:
            assert run.stdout.readline() == b"fitting\n"
            run.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in run.communicate(timeout=60)[1]
        finally:
            run.kill()
