"""What papermill passed to a running notebook."""

from typing import Any


def injected(namespace: dict[str, Any]) -> list[str]:
    """The names set in the cell that papermill adds."""
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    return [line.split(" = ")[0] for cell in cells for line in cell.splitlines()[1:] if " = " in line]
