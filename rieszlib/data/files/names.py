"""Matching the column names that a user types to a file's own."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rieszlib.data.files.errors import Unclear
from rieszlib.data.table import listing, suggest


def name_key(name: Any) -> str:
    """What two spellings of one name have in common."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


def matched(present: Sequence[Any], names: Iterable[Any], path: Path) -> dict[Any, Any]:
    """For each name, the file's own spelling."""
    by_key: dict[str, list[Any]] = {}
    for each in present:
        by_key.setdefault(name_key(each), []).append(each)
    spellings = {}
    for name in names:
        similar = by_key.get(name_key(name), [])
        found = [each for each in similar if each == name] or similar
        if not found:
            raise Unclear(f"{path.name} has no column {name!r}. {suggest(name, present)}")
        if len(found) > 1:
            raise Unclear(f"{path.name} has {len(found)} columns named {listing(found)}. Give each its own name.")
        spellings[name] = found[0]
    return spellings
