"""Writing the report: one HTML file, in which the template escapes all text, and the estimates as CSV."""

import base64
import platform
from datetime import date
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rieszlib as rl
from analyses.reporting.findings import Findings
from rieszlib.data.table import is_discrete, levels, show
from rieszlib.display import plots

PACKAGES = ("numpy", "pandas", "scipy", "scikit-learn")
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_report(findings: Findings) -> tuple[Path, Path]:
    """Nothing is replaced until both files are whole."""
    page = findings.question.out
    contents = {page: _html(findings), page.with_name(f"{page.stem}-estimates.csv"): _csv(findings.estimates)}
    if any(path.exists() and path.samefile(Path(findings.question.path).expanduser()) for path in contents):
        raise ValueError(f"out={str(page)!r} would write over the data file. Choose another name.")
    page.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=page.parent) as drafts:
        for path, text in contents.items():
            Path(drafts, path.name).write_text(text, encoding="utf-8")
        for path in reversed(contents):
            Path(drafts, path.name).replace(path)
    return page, list(contents)[1]


def _csv(estimates: pd.DataFrame) -> str:
    """A label that a spreadsheet would run as a formula starts with an apostrophe."""
    is_formula = estimates["group"].str.match(r"\s*[-+=@]") & pd.to_numeric(estimates["group"], errors="coerce").isna()
    return estimates.assign(group=estimates["group"].mask(is_formula, "'" + estimates["group"])).to_csv(
        index=False, lineterminator="\n"
    )


def _image(figure: Any) -> str:
    """SVG whose text the browser draws, so that any alphabet shows."""
    figure.savefig(svg := BytesIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    plt.close(figure)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _panel(draw: Any, content: Any, height: float) -> str:
    figure, ax = plt.subplots(figsize=(6.5, height))
    draw(ax, content)
    ax.set_title("")
    return _image(figure)


def _html(findings: Findings) -> str:
    question, fit, diagnosis = findings.question, findings.fit, findings.fit.diagnose()
    outcome, data = question.roles["outcome"], question.data
    is_binary = set(findings.outcome.dropna()) == {0, 1}
    if np.isnan(fit.std_error):
        raise ValueError(" ".join(fit.notes))
    decimals = max(0, 1 - int(np.floor(np.log10(fit.std_error))))

    def amount(value: float, scale: int = 0) -> str:
        """To two digits of the standard error."""
        text = "" if np.isnan(value) else f"{value * 10**scale:z,.{max(decimals - scale, 0)}f}"
        return text.replace("-", "−").replace("inf", "∞")

    estimand: Any = question.target.estimand
    treatment, arms = data[estimand.treatment], None
    if is_discrete(treatment):
        arms = findings.outcome.groupby(treatment, observed=True).agg(["size", "count", "mean"])
        arms = arms.rename(index=lambda level: level if isinstance(level, str) else show(level))
    gaps = {
        name: rl.second_opinion(fit, other).gap
        for name, other in findings.opinions.items()
        if isinstance(other, rl.Result)
    }
    label = f"{'mean of' if question.target.is_mean else 'effect on'} {outcome}, with 95% interval"
    with plt.style.context(["rieszlib.figures", {"svg.fonttype": "none"}]):
        worst = diagnosis.worst(12)
        images = {
            "overlap": _panel(plots.concentration, diagnosis.values, 3),
            "weights": _panel(plots.weights, diagnosis.values, 3),
            "balance": _panel(plots.balance, worst, 1.6 + 0.25 * len(worst)) if len(worst) else None,
            "opinions": _image(rl.plot_estimates(findings.comparison, label=label)),
            "sensitivity": _image(findings.sensitivity.plot()),
        }
        group_images = {name: _image(rl.plot_estimates(table, label=label)) for name, table in findings.groups.items()}
    return TEMPLATES.get_template("report.html.jinja").render(
        findings=findings,
        question=question,
        file=Path(question.path).name,
        fit=fit,
        diagnosis=diagnosis,
        event=show(levels(data[outcome])[-1]).strip("'") if is_binary else None,
        amount=amount,
        arms=arms,
        gaps=gaps,
        missing=data.isna().sum().loc[lambda counts: counts > 0],
        images=images,
        group_images=group_images,
        versions=[
            f"Python {platform.python_version()}",
            f"rieszlib {rl.__version__}",
            *(f"{p} {version(p)}" for p in PACKAGES),
        ],
        today=date.today().isoformat(),
    )
