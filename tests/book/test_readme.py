import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
NUMBER = r"\d+\.\d+"


def test_the_example_prints_what_the_readme_shows_without_the_extras(tmp_path):
    code, shown = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", README, re.DOTALL).groups()
    check = "\nimport sys\nassert not {'torch', 'doubleml', 'matplotlib', 'papermill'} & set(sys.modules)"
    python = os.environ.get("WHEEL_PYTHON", sys.executable)  # CI names one that has only the wheel
    run = subprocess.run([python, "-Xutf8", "-Werror", "-c", code + check], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stderr.decode()) == (0, "")
    printed = run.stdout.decode()
    assert re.sub(NUMBER, "", printed).split() == re.sub(NUMBER, "", shown).split()
    # Another processor rounds differently, which can tip a learner's choice.
    expected = pytest.approx([float(number) for number in re.findall(NUMBER, shown)], abs=0.05)
    assert [float(number) for number in re.findall(NUMBER, printed)] == expected
