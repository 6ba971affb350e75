import hashlib
import io
import os
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pandas as pd
import pytest

import rieszlib as rl
from rieszlib.datasets import public


def test_nhefs_gives_the_textbook_effect():
    data = rl.datasets.load_nhefs()
    assert data.groupby("qsmk").wt82_71.mean().diff().iloc[1] == pytest.approx(2.5406, abs=1e-4)
    fit = rl.dml(data, outcome="wt82_71", estimand=rl.ATE("qsmk"), covariates=rl.datasets.NHEFS_COVARIATES)
    assert fit.estimate == pytest.approx(3.45, abs=0.25)
    assert fit.std_error == pytest.approx(0.5, abs=0.06)
    assert "63 rows have no outcome" in str(fit)


@pytest.mark.skipif("RIESZLIB_DATA" not in os.environ, reason="RIESZLIB_DATA does not name a folder of data")
def test_401k_has_the_published_gap():
    assert rl.datasets.load_401k().groupby("e401").net_tfa.mean().diff().iloc[1] == pytest.approx(19_559.34, abs=0.1)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A stand-in for the 401(k) file on a local server, and an empty cache."""
    content = io.BytesIO()
    pd.DataFrame({"e401": [0, 1]}).to_stata(content, write_index=False)
    (file := tmp_path / "sipp1991.dta").write_bytes(content.getvalue())
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/{file.name}"
    monkeypatch.setitem(public.SOURCES, file.name, public.Source(url, hashlib.sha256(content.getvalue()).hexdigest()))
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("RIESZLIB_DATA", raising=False)
    yield file
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once(served):
    assert rl.datasets.load_401k().e401.tolist() == [0, 1]
    served.unlink()
    assert rl.datasets.load_401k().e401.tolist() == [0, 1]


def test_a_changed_file_is_refused(served, monkeypatch):
    served.write_bytes(b"something else")
    with pytest.raises(rl.datasets.DataUnavailable):
        rl.datasets.load_401k()
    monkeypatch.setenv("RIESZLIB_DATA", str(served.parent))
    with pytest.raises(rl.datasets.DataUnavailable, match="SHA-256"):
        rl.datasets.load_401k()


def test_a_missing_file_says_what_where_from_and_where_to(served):
    served.unlink()
    with pytest.raises(rl.datasets.DataUnavailable, match=r"sipp1991.dta.*http://127.*cache.*RIESZLIB_DATA"):
        rl.datasets.load_401k()


@pytest.mark.skipif("RIESZLIB_DATA" not in os.environ, reason="RIESZLIB_DATA does not name a folder of data")
def test_an_ihdp_set_has_its_139_treated_children():
    data = rl.datasets.load_ihdp(1_000)
    assert (len(data), data.t.sum()) == (747, 139)
    assert (data.y - data.mu1.where(data.t == 1, data.mu0)).std() == pytest.approx(1, abs=0.1)
