"""A result as one HTML file that a referee could read. It holds summaries only."""

from rieszlib.report.code import Origin
from rieszlib.report.findings import Findings
from rieszlib.report.page import write_report

__all__ = ["Findings", "Origin", "write_report"]
