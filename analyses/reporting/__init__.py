"""From a user's file and question to a one-file HTML report: what `analyses/report.ipynb` calls."""

from analyses.reporting.findings import Findings
from analyses.reporting.page import write_report
from analyses.reporting.question import Question

__all__ = ["Findings", "Question", "write_report"]
