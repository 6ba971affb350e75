"""The code that needs torch. It is imported only when a network is fitted."""

from importlib import import_module
from importlib.util import find_spec

from rieszlib.from_r import own_symbols

if find_spec("torch") is None:
    raise ImportError("Neural networks need torch. Install it with: pip install torch")
with own_symbols():
    import_module("torch")
