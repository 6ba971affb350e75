import subprocess
import sys
from pathlib import Path

import nbformat
from myst_nb.core.read import read_myst_markdown_notebook

from analyses.course import CHAPTERS, notebook

ROOT = Path(__file__).parents[2]


def test_the_chapters_code_passes_ruff(tmp_path):
    """ruff reads notebooks but not MyST, so each chapter is checked as the notebook that it is.

    So are the teachers' notebooks, which shows that they use no name from a cell that they leave out.
    """
    for page in [*ROOT.glob("book/*.md"), *ROOT.glob("book/chapters/*.md")]:
        if "{code-cell}" in (text := page.read_text(encoding="utf-8")):
            nbformat.write(read_myst_markdown_notebook(text), tmp_path / f"{page.stem}.ipynb")
    for chapter in CHAPTERS:
        nbformat.write(notebook(chapter, solutions=True), tmp_path / f"teachers-{chapter.stem}.ipynb")
    assert len(list(tmp_path.iterdir())) > 13
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", "--config", ROOT / "pyproject.toml", "."]
    run = subprocess.run([*command, "--ignore", "I001,B018"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
