"""The code that needs torch. It is imported only when a network is fitted."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError("Neural networks need torch. Install it with: pip install torch")
