import pytest

import rieszlib as rl


def fit(design, data=None, **changes):
    """The default call on a design, with anything changed."""
    arguments = {"outcome": "y", "estimand": design.estimand, "covariates": design.covariates, "n_jobs": 1}
    return rl.dml(design.data if data is None else data, **arguments | changes)


def quick(design, data=None, **changes):
    linear = {"riesz": rl.RieszLinear(degree=1), "regression": rl.RieszLinear(degree=1)}
    return fit(design, data, **linear | changes)


def oracle(design, data=None, **changes):
    return fit(design, data, **{"riesz": rl.Fixed(design.alpha), "regression": rl.Fixed(design.g)} | changes)


def assert_same(result, expected, scale=1.0, rel=1e-6):
    assert result.estimate == pytest.approx(scale * expected.estimate, rel=rel)
    assert result.std_error == pytest.approx(abs(scale) * expected.std_error, rel=rel)
