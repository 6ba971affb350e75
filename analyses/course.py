"""``make course``: the book's chapters as notebooks, for students without the solutions and for teachers with them.

An exercise is an ``exercise`` directive, a solution between ``solution-start`` and ``solution-end``, and then a cell
tagged ``check``. The student's blank has the names that the solution sets and the check reads.
"""

import ast
import re
from functools import cache
from pathlib import Path
from typing import Any

import nbformat
from myst_nb.core.read import read_myst_markdown_notebook
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from pybtex.database import parse_file

from analyses.store import BUILD, ROOT

BOOK = ROOT / "book"
CHAPTERS = sorted((BOOK / "chapters").glob("*.md"))
UNANSWERED = "Not answered yet."
EXERCISE = re.compile(r"```\{exercise\} (\w+)\n:label: \S+-(\d+)\n(.*?)```", re.S)
SOLUTION_START, SOLUTION_END = re.compile(r"```\{solution-start\}.*?```", re.S), "```{solution-end}\n```"


def notebook(chapter: Path, solutions: bool) -> Any:
    text = chapter.read_text(encoding="utf-8")
    source, cells = read_myst_markdown_notebook(text), []
    equations = {label: number for number, label in enumerate(re.findall(r"\$\$ \((\S+)\)", text), 1)}
    solution = None  # the code of the exercise that awaits its check
    for cell in source.cells:
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "markdown":
            prose, *answer = SOLUTION_START.split(cell.source.replace(SOLUTION_END, ""))
            solution = "" if answer else solution
            prose += "".join(f"**Solution.** {each.strip()}" for each in answer if solutions)
            cells += [new_markdown_cell(_plain(prose, chapter, equations))] * bool(prose.strip())
        elif solution == "":
            solution = cell.source
        elif "check" in tags:
            blank, guards = _blank(solution or "", cell.source)
            cells.append(_code(solution if solutions else blank, "answer"))
            cells.append(
                _code("\n".join(["# Run this to check your answer.", *guards, cell.source, 'print("Right.")']), "check")
            )
            solution = None
        elif "remove-cell" not in tags:
            cells.append(_code(cell.source, "aside" if tags and "hide-cell" not in tags else None))
            if caption := cell.metadata.get("mystnb", {}).get("figure", {}).get("caption"):
                cells.append(new_markdown_cell(f"*{caption}*"))
    for index, cell in enumerate(cells):
        cell["id"] = f"cell-{index}"
    return new_notebook(cells=cells, metadata={"kernelspec": source.metadata["kernelspec"]})


def _code(source: str | None, tag: str | None) -> Any:
    metadata: dict[str, Any] = {"tags": [tag]} if tag else {}
    return new_code_cell(
        source, metadata=metadata | ({"jupyter": {"source_hidden": True}} if tag in ("check", "aside") else {})
    )


def _blank(solution: str, check: str) -> tuple[str, list[str]]:
    """The cell to fill in, and lines for the check that tell if it was left as it is."""
    read = {node.id for node in ast.walk(ast.parse(check)) if isinstance(node, ast.Name)}
    lines, guards = ["# Your answer."], []
    for node in ast.parse(solution).body:
        if isinstance(node, ast.FunctionDef) and node.name in read:
            lines.append(f'def {node.name}({ast.unparse(node.args)}):\n    raise NotImplementedError("{UNANSWERED}")')
        elif isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in read:
            lines.append(f"{name} = ...")
            guards.append(f'assert {name} is not ..., "{UNANSWERED}"')
    return "\n".join(lines), guards


def _plain(text: str, chapter: Path, equations: dict[str, int]) -> str:
    """The book's markup as Markdown that Jupyter shows."""

    def quoted(found: re.Match[str]) -> str:
        return "\n".join(f"> {line}".rstrip() for line in [f"**{found[1]}**", "", *found[2].strip().splitlines()])

    def link(found: re.Match[str]) -> str:
        page = chapter.parent / f"{found[1]}.md"
        if page in CHAPTERS:
            return f"[{re.findall('^# (.+)', page.read_text(encoding='utf-8'), re.M)[0]}]({page.stem}.ipynb)"
        return f"the book's {'study' if 'studies/' in found[1] else 'page'} “{page.stem}”"

    text = re.sub(r"\$\$ \((\S+)\)", lambda found: f"\\tag{{{equations[found[1]]}}}\n$$", text)
    text = re.sub(r"\{eq\}`(\S+?)`", lambda found: f"({equations[found[1]]})", text)
    text = re.sub(r"\{cite:([pt])\}`(\S+?)`", lambda found: _citation(found[2].split(","), found[1] == "t"), text)
    text = re.sub(r"\{doc\}`([^`]+) <\S+>`", r"\1", text)
    text = re.sub(r"\{doc\}`(\S+?)`", link, text)
    text = re.sub(r"```\{index\}.*?```\n*", "", text, flags=re.S)
    text = re.sub(r"^\(\S+\)=\n", "", text, flags=re.M)
    text = re.sub(r":::\{\w+\} (.+?)\n(.*?):::", quoted, text, flags=re.S)
    return EXERCISE.sub(lambda found: f"### Exercise {found[2]}: {found[1].lower()}\n{found[3]}", text).strip()


@cache
def _references() -> Any:
    return parse_file(BOOK / "references.bib", "bibtex").entries


def _citation(keys: list[str], in_text: bool) -> str:
    parts = []
    for entry in (_references()[key] for key in keys):
        names = [" ".join(each.prelast_names + each.last_names) for each in entry.persons["author"]]
        authors, year = f"{names[0]} et al." if len(names) > 2 else " and ".join(names), entry.fields["year"]
        parts.append(f"{authors} ({year})" if in_text else f"{authors} {year}")
    return "; ".join(parts) if in_text else f"({'; '.join(parts)})"


def main() -> None:
    for reader, solutions in {"students": False, "teachers": True}.items():
        (folder := BUILD / "course" / reader).mkdir(parents=True, exist_ok=True)
        for chapter in CHAPTERS:
            nbformat.write(notebook(chapter, solutions), folder / f"{chapter.stem}.ipynb")
    print(f"Wrote {len(CHAPTERS)} notebooks each for students and teachers to {BUILD / 'course'}.")


if __name__ == "__main__":
    main()
