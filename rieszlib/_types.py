"""Types that the whole library shares."""

from typing import Any, TypeAlias

import cloudpickle
import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Column: TypeAlias = str | int


class HoldsFunctions:
    """Makes an object picklable although its attributes are lambdas, as users' functions usually are."""

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))
