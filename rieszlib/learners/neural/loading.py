"""Importing torch, which is optional."""

from importlib import import_module
from importlib.util import find_spec

from rieszlib.from_r import own_symbols


def load_torch() -> None:
    if find_spec("torch") is None:
        raise ImportError("Neural networks need torch. Install it with: pip install torch")
    with own_symbols():
        import_module("torch")
