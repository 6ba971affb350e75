"""The limits and the wording that several checks share."""

import numpy as np

from rieszlib._types import Array

MIN_ROWS = 20  # for a normal interval
MIN_CLUSTERS_AN_ARM = 4  # with fewer, even a t interval covers too rarely
SEPARATED = 0.9  # the share of an arm's evaluation points that lie beyond all of its rows
MAX_CHECKED_COLUMNS = 200  # a check that is cubic in the columns must cost little beside the fit
SIGNIFICANCE = 0.001  # of a test whose finding changes the analysis

NO_OVERLAP = "There is no overlap, so the data cannot answer."
USE_FEATURES = "If it is built from the treatment, drop it and build it in the learner's features= instead."


def subsample(index: Array, size: int) -> Array:
    """The same for every seed, so that a refusal does not depend on ``random_state``."""
    return np.sort(np.random.default_rng(0).permutation(index)[:size])
