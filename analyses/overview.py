"""The book's page on what replicated, put together from the executed studies."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

VERDICTS = ("agrees", "better", "worse", "differs")
OPENING = """# What replicated, and what did not

Each study sets published figures beside ours, at the paper's settings and at our defaults. A figure **agrees** when
the gap is within two Monte Carlo errors. A replication that does not agree **differs**, whichever way. Our default
is another method, and so can be **better** or **worse**, unless it is about as far from the ideal on the other side.
An estimate from real data has no
truth to be judged by: it agrees when it lies within one published standard error, and otherwise **differs**. Where a
study has few runs, agreement is weak evidence. Each page gives its numbers of runs.
"""


def outputs(path: Path) -> list[dict[str, Any]]:
    return [output for cell in json.loads(path.read_bytes())["cells"] for output in cell.get("outputs", [])]


def write_overview(folder: Path, studies: list[str]) -> None:
    table = [f"| Study | Ours | {' | '.join(VERDICTS)} |", "|---|---|" + "--:|" * len(VERDICTS)]
    findings = []
    for study in studies:
        shown = outputs(folder / f"{study}.ipynb")
        counts: dict[str, Counter[str]] = {}
        for output in shown:
            for column, verdicts in output.get("metadata", {}).get("verdicts", {}).items():
                counts.setdefault(column, Counter()).update(verdicts)
        for index, (column, count) in enumerate(counts.items()):
            link = f"{{doc}}`{study}`" * (index == 0)
            table.append(f"| {link} | {column} | {' | '.join(str(count[verdict]) for verdict in VERDICTS)} |")
        headline = next(data["text/markdown"] for each in shown if "text/markdown" in (data := each.get("data", {})))
        findings.append(f"{{doc}}`{study}`\n: {''.join(headline).replace('**', '')}\n")
    text, path = "\n".join([OPENING, *table, "", "## The findings", "", *findings]), folder / "overview.md"
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")
