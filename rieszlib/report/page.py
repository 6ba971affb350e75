"""Writing the report: one HTML file, in which the template escapes all text, and the estimates as CSV."""

import base64
import platform
from collections.abc import Callable
from datetime import date
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import pandas as pd

from rieszlib._version import __version__
from rieszlib.display import plots
from rieszlib.display.text import as_spreadsheet_text, decimals_for, typeset
from rieszlib.report import methods
from rieszlib.report.answer import Answer
from rieszlib.report.code import Script
from rieszlib.report.findings import MIN_GROUP_ROWS, Findings
from rieszlib.report.references import cited_in

PACKAGES = ("numpy", "pandas", "scipy", "scikit-learn")
WIDTH = 5.4  # inches, at which a figure's text can still be read on a phone
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rieszlib.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


def checked_path(path: str | Path, role: str = "path") -> Path:
    page = Path(path).expanduser()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise ValueError(f"{role}= must name a file that ends in .html, not {str(path)!r}.")
    return page


def write_report(findings: Findings, path: str | Path) -> tuple[Path, Path]:
    """The page, and the estimates beside it. Nothing is replaced until both files are whole."""
    page = checked_path(path)
    estimates = page.with_name(f"{page.stem}-estimates.csv")
    for each in (page, estimates):
        if findings.origin and each.exists() and each.samefile(Path(findings.origin.path).expanduser()):
            raise ValueError(f"out={str(page)!r} would write over the data file. Choose another name.")
    contents = {estimates: _csv(findings.estimates), page: _html(findings)}
    page.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=page.parent) as drafts:
        for each, text in contents.items():
            Path(drafts, each.name).write_text(text, encoding="utf-8")
        for each in contents:
            Path(drafts, each.name).replace(each)
    return page, estimates


def _csv(estimates: pd.DataFrame) -> str:
    return estimates.assign(group=estimates["group"].map(as_spreadsheet_text)).to_csv(index=False, lineterminator="\n")


def _image(draw: Callable[[None], Any]) -> str:
    """SVG whose text the browser draws, so that any alphabet shows. The margin allows for a wider font."""
    import matplotlib.pyplot as plt

    with plt.ioff(), plt.style.context(["rieszlib.figures", {"svg.fonttype": "none"}]):
        figure = draw(None)
        figure.set_figwidth(WIDTH)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg := BytesIO(), format="svg", metadata=metadata, bbox_inches="tight", pad_inches=0.15)
        plt.close(figure)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _methods(findings: Findings, answer: Answer) -> str:
    sentences = [sentence for account in findings.accounts for sentence in methods.on_fit(account)]
    if not findings.fit:
        sentences.append(f"From those we formed {answer.name}, by the delta method.")
    sentences += methods.on_inference(findings.estimate, [account.fit for account in findings.accounts])
    if findings.sensitivity:
        sentences.append("We bounded the bias from an omitted confounder (Chernozhukov, Cinelli et al. 2022).")
    if findings.fit and findings.fit.has_risks:
        sentences.append("We give E-values for the risk ratio (VanderWeele and Ding 2017).")
    return " ".join([*dict.fromkeys(sentences), f"The estimate was {answer.figure}."])


def _html(findings: Findings) -> str:
    fit, account, answer = findings.fit, findings.accounts[0], Answer(findings)
    paragraph = _methods(findings, answer)
    label = f"{answer.name}, with 95% interval"
    figures = {
        "estimates": lambda table: _image(lambda ax: plots.plot_estimates(table, ax, label)),
        "love": lambda: _image(partial(plots.love, findings.balance)),
        "gaps": lambda: _image(partial(plots.balance, account.fit.diagnosis.worst(12))),
        "overlap": lambda: _image(account.fit.plot_overlap),
        "weights": lambda: _image(partial(plots.weights, account.fit.diagnosis.values)),
        "contours": lambda found: _image(lambda _: found.plot()),
        "own": _image,
    }
    return TEMPLATES.get_template("report.html.jinja").render(
        findings=findings,
        fit=fit,
        account=account,
        answer=answer,
        assumptions=dict.fromkeys(item for each in findings.accounts for item in each.assumptions()),
        sample=findings.target.sample,
        missing=findings.target.sample.covariates.isna().sum().loc[lambda counts: counts > 0],
        file=findings.origin and Path(findings.origin.path).name,
        figure=figures,
        typeset=typeset,
        decimals_for=decimals_for,
        min_rows=MIN_GROUP_ROWS,
        methods=paragraph,
        references=cited_in(paragraph),
        code=Script(findings.origin).of(findings.source),
        versions=[
            f"Python {platform.python_version()}",
            f"rieszlib {__version__}",
            *(f"{name} {version(name)}" for name in PACKAGES),
        ],
        today=date.today().isoformat(),
    )
