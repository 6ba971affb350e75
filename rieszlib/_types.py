"""Types that the whole library shares."""

from typing import Any

import cloudpickle
import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]
type Column = str | int

TINY = 1e-300  # keeps a divisor from zero, and changes no other


class HoldsFunctions:
    """Makes an object picklable although its attributes are lambdas, as users' functions usually are."""

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


class TooFewCovariates(list[Column]):
    """What is left of a fit's covariates when some are left out on purpose, to see what they change.

    The table has passed its checks with them all, and a rule may still read the others.
    """
