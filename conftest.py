import pytest

import rieszlib as rl


@pytest.fixture(autouse=True)
def library_in_doctests(doctest_namespace):
    doctest_namespace["rl"] = rl
