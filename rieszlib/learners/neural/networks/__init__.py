"""The code that needs torch. It is imported only when a network is fitted."""

from rieszlib.learners.neural.loading import load_torch

load_torch()
