"""The typed parameters that say how to read the file."""

from typing import Any

from rieszlib.command.parameters import Typed


def file_settings(typed: Typed) -> dict[str, Any]:
    """As arguments of `read_table`."""
    settings: dict[str, Any] = typed.given("sheet", "decimal", "encoding")
    settings |= {name: typed.listed(name) for name in typed.given("categories", "numbers")}
    settings |= {name: typed.number(name) for name in typed.given("header", "skip", "footer")}
    if typed["missing"]:
        settings["missing"] = _gaps(typed.listed("missing"))
    if separator := typed.raw["separator"]:  # not stripped: it may be a space or a tab
        settings["separator"] = {"tab": "\t", "space": " "}.get(typed["separator"].lower(), str(separator))
    if answer := typed["day_first"].lower():
        if answer not in ("yes", "true", "1", "no", "false", "0"):
            raise ValueError(f"day_first= must be yes or no, not {answer!r}.")
        settings["day_first"] = answer in ("yes", "true", "1")
    return settings


def _gaps(items: list[str]) -> list[str] | dict[str, list[str]]:
    """Codes for every column, or pairs such as age=999."""
    pairs = [item.split("=", 1) for item in items if "=" in item[1:]]
    if not pairs:
        return items
    if len(pairs) < len(items):
        raise ValueError("missing= must name a column for each code, as in age=999, or for none.")
    by_column: dict[str, list[str]] = {}
    for name, code in pairs:
        by_column.setdefault(name.strip(), []).append(code.strip())
    return by_column
