"""An environment of their own for the peers in ``peer-requirements.txt``, which need older libraries than ours."""

import subprocess
import sys
import sysconfig
import venv
from hashlib import sha256
from pathlib import Path

from analyses.store import ANALYSES, BUILD

REQUIREMENTS = ANALYSES / "peer-requirements.txt"
FOLDER = BUILD / "peers"


def python() -> Path:
    """Its interpreter. The first call builds it, on top of this environment, so that torch is not installed twice."""
    paths = sysconfig.get_paths("venv", vars={"base": FOLDER, "platbase": FOLDER})
    interpreter = Path(paths["scripts"], "python")
    stamp = FOLDER / sha256(REQUIREMENTS.read_bytes() + sys.version.encode()).hexdigest()
    if not stamp.exists():
        venv.create(FOLDER, clear=True, symlinks=True)
        Path(paths["purelib"], "underneath.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
        install = ["-m", "pip", "install", "--quiet", "--no-warn-conflicts", "--requirement", str(REQUIREMENTS)]
        subprocess.run([interpreter, *install], check=True)
        stamp.touch()
    return interpreter
