import pytest
import torch

import rieszlib as rl
from tests.helpers import fit, oracle

BRIEF = rl.Training(max_epochs=2)
ROUTES = {
    "RieszMLP": lambda design, **options: oracle(design, riesz=rl.RieszMLP(training=BRIEF, **options)),
    "RieszNet": lambda design, **options: fit(design, joint=rl.RieszNet(**options), folds=2),
    "structural": lambda design, **options: rl.structural(
        design.data, outcome="y", treatment="a", covariates=["x0"], hessian="learned", training=BRIEF, **options
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_torch_s_own_settings_change_no_answer_and_are_left_as_they_were(binary, route):
    expected, threads = ROUTES[route](binary), torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(3)
    try:
        assert ROUTES[route](binary).estimate == expected.estimate
        assert torch.get_default_dtype() == torch.float64
        assert torch.get_num_threads() == 3
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(threads)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("device", ["cuda:99", "mps:99", "meta", "hpu", "graphics card"])
def test_a_device_that_cannot_be_used_is_named(binary, route, device):
    with pytest.raises(ValueError, match=f"device='{device}' is not available"):
        ROUTES[route](binary, device=device)
