from dataclasses import replace

import pytest
import torch

import rieszlib as rl
from rieszlib.datasets import make_binary, make_dose, make_instrument, make_levels
from tests.helpers import assert_same, error_against_constant, fit

JOINT = [rl.RieszNet(), rl.MomentForest(n_estimators=40)]
SHORT = rl.Training(1e-2, max_epochs=25)


@pytest.mark.parametrize("joint", JOINT, ids=type)
@pytest.mark.parametrize(
    "design",
    [make_binary(1_000, target, 5) for target in ("att", "tsm")]
    + [make_dose(1_000, target, 2) for target in ("shift", "derivative")]
    + [make_levels(2_000, 2), make_instrument(1_000, 2)],
    ids=lambda design: type(design.estimand).__name__,
)
def test_one_model_serves_every_estimand(joint, design):
    result = fit(design, joint=joint)
    assert abs(result.estimate - design.theta) < 3.5 * result.std_error < 0.6
    found, treatment = result.nuisances(), design.Z.iloc[:, 0]
    assert error_against_constant(found.alpha, design.alpha(design.data), treatment) < 0.6
    assert error_against_constant(found.g, design.g(design.data), treatment) < 0.2


@pytest.mark.parametrize("joint", JOINT, ids=type)
def test_a_functional_and_other_units_give_the_same(joint, binary):
    twin = rl.Functional(lambda g, d: g(d.assign(a=1)) - g(d.assign(a=0)))
    data = binary.data.assign(y=1e6 * (binary.data.y + 5), x0=100 * binary.data.x0)
    assert_same(fit(binary, data, estimand=twin, joint=joint), fit(binary, joint=joint), 1e6, rel=1e-3)


def test_targeting_after_training_leaves_no_correction(binary):
    net = rl.RieszNet(targeted_weight=0, ensemble=1, training=SHORT)
    estimates = fit(binary, joint=net, folds=1).compare().estimate
    assert estimates["plug-in"] == pytest.approx(estimates["one-step"], rel=1e-9)


@pytest.mark.parametrize(
    "changes",
    [
        {"sharing": "separate"},
        {"sharing": "frozen"},
        {"trunk": lambda width: torch.nn.Sequential(torch.nn.Linear(width, 20), torch.nn.Tanh())},
    ],
)
def test_ablations_and_a_custom_trunk_train(binary, changes):
    result = fit(binary, joint=rl.RieszNet(training=SHORT, **changes))
    assert result.history["square"].min() < 0.8 * result.history["square"][0]
    assert result.history["Riesz"].min() < result.history["Riesz"][0]
    assert result.estimate != fit(binary, joint=rl.RieszNet(training=SHORT)).estimate
    assert result.history.plot().get_xlabel() == "epoch"


def test_the_papers_settings_run_in_two_stages(binary):
    net = rl.RieszNet.paper()
    net.set_params(training=[replace(stage, max_epochs=2, patience=2) for stage in net.training])
    history = fit(binary, joint=net, folds=1).history
    assert len(history) == 6
    assert history["loss"].iloc[-1] < history["loss"][0]


def test_joint_stands_alone(binary):
    with pytest.raises(ValueError, match="without riesz"):
        fit(binary, joint=rl.RieszNet(), riesz=rl.RieszBoost())
    with pytest.raises(TypeError, match="RieszNet"):
        fit(binary, joint=rl.RieszBoost())
    with pytest.raises(TypeError, match="joint="):
        fit(binary, riesz=rl.RieszNet())
