"""A Sphinx extension that offers each chapter as a notebook, in plain Markdown and with its solutions."""

from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx

from analyses.course import CHAPTERS, notebook

BEFORE_THE_THEME = 400  # which adds a button if it finds ipynb_source


def add_notebook(app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    if (source := Path(app.srcdir, f"{page}.md")) in CHAPTERS:
        context["ipynb_source"] = f"{page}.ipynb"
        path = Path(app.outdir, "_sources", context["ipynb_source"])
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook(source, solutions=True), path)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", add_notebook, priority=BEFORE_THE_THEME)
    return {"parallel_read_safe": True}
