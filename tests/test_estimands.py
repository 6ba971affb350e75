import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rieszlib as rl
from rieszlib.datasets import make_binary, make_dose, make_instrument, make_levels
from tests.helpers import assert_same, fit, oracle, quick

DESIGNS = [(make_binary, {"target": t}) for t in ("ate", "att", "tsm", "policy", "stochastic")]
DESIGNS += [(make_dose, {"target": t}) for t in ("shift", "local shift", "derivative", "stochastic")]
DESIGNS += [(make_levels, {})]


@pytest.mark.parametrize(("make", "options"), DESIGNS)
def test_points_and_closed_forms_agree(make, options):
    """The estimand's points at the true g, and the closed-form α on the outcome, both give the closed-form θ."""
    design = make(200_000, n_covariates=5, **options)
    result = oracle(design, folds=1)
    weighted = design.alpha(design.data) * design.data.y
    assert abs(result.compare().estimate["plug-in"] - design.theta) < 3.5 * result.std_error
    assert abs(result.estimate - design.theta) < 3.5 * result.std_error
    assert abs(weighted.mean() - design.theta) < 3.5 * weighted.sem()


@pytest.mark.parametrize(
    ("built_in", "twin"),
    [
        (rl.ATE("a"), rl.Functional(lambda g, d: g(d.assign(a=1)) - g(d.assign(a=0)))),
        (rl.ATT("a"), rl.Functional(lambda g, d: g(d) - g(d.assign(a=0)), given=lambda d: d.a == 1)),
        (rl.TSM("a", 0), rl.Functional(lambda g, d: g(d.assign(a=0)))),
        (rl.PolicyValue("a", lambda d: d.x0 > 0), rl.Functional(lambda g, d: g(d.assign(a=(d.x0 > 0) * 1)))),
        (
            rl.StochasticIntervention("a", stats.bernoulli(0.25)),
            rl.Functional(lambda g, d: 0.75 * g(d.assign(a=0)) + 0.25 * g(d.assign(a=1))),
        ),
        (rl.AdditiveShift("a", 0.5), rl.Functional(lambda g, d: g(d.assign(a=d.a + 0.5)) - g(d))),
        (
            rl.AdditiveShift("a", 0.5, bounds=(None, 1)),
            rl.Functional(lambda g, d: np.where(d.a + 0.5 > 1, 0, g(d.assign(a=d.a + 0.5)) - g(d))),
        ),
        (
            rl.LocalShift("a", 0.5, 0),
            rl.Functional(lambda g, d: g(d.assign(a=d.a + 0.5)) - g(d), given=lambda d: d.a < 0),
        ),
        (
            rl.AverageDerivative("a", weight=lambda d: d.x0**2, step=0.25),
            rl.Functional(lambda g, d: d.x0**2 * (g(d.assign(a=d.a + 0.25)) - g(d.assign(a=d.a - 0.25))) / 0.5),
        ),
    ],
    ids=lambda estimand: type(estimand).__name__,
)
def test_a_functional_equals_its_built_in_twin(binary, dose, built_in, twin):
    design = dose if hasattr(built_in, "delta") or hasattr(built_in, "step") else binary
    assert_same(fit(design, estimand=twin), fit(design, estimand=built_in))


def test_a_functional_may_read_the_outcome(binary):
    att = rl.Functional(lambda g, d: d.y - g(d.assign(a=0)), given=lambda d: d.a == 1)
    result, d = fit(binary, estimand=att, regression=rl.Fixed(binary.g)), binary.data
    score = d.a * (d.y - binary.g(d.assign(a=0))) / d.a.mean() + result.representer * (d.y - binary.g(d))
    assert result.estimate == pytest.approx(score.mean())
    assert result.std_error == pytest.approx((score - score.mean() * d.a / d.a.mean()).std(ddof=0) / len(d) ** 0.5)
    assert_same(result, fit(binary, estimand=rl.ATT("a"), regression=rl.Fixed(binary.g)))
    assert result.compare().estimate["weighted"] == pytest.approx(
        d.y[d.a == 1].mean() + (result.representer * d.y).mean()
    )
    with pytest.raises(ValueError, match=r"missing.*'y'"):
        quick(binary, d.assign(y=d.y.where(d.index > 20)), estimand=att)


@pytest.mark.parametrize(
    "m",
    [
        lambda g, d: g(d) ** 2,
        lambda g, d: np.exp(g(d.assign(a=1))),
        lambda g, d: np.log(g(d.assign(a=1))),
        lambda g, d: g(d.assign(a=1)) / g(d.assign(a=0)),
        lambda g, d: g(d.assign(a=1)) * g(d.assign(a=0)),
        lambda g, d: np.maximum(g(d.assign(a=1)), g(d.assign(a=0))),
        lambda g, d: g(d.assign(a=1)).clip(-50, 50),
        lambda g, d: g(d.assign(a=1)) - g(d.assign(a=1)).mean(),
        lambda g, d: g(d.assign(a=1)).mean(),
        lambda g, d: g(d.assign(a=1)).to_numpy()[::-1],
    ],
)
def test_a_functional_that_is_not_linear_is_refused(binary, m):
    with pytest.raises(ValueError, match=r"not linear.*arithmetic"):
        quick(binary, estimand=rl.Functional(m))


@pytest.mark.parametrize(
    ("m", "message"),
    [
        (lambda g, d: g(d.assign(A=1)), "Did you mean 'a'"),
        (lambda g, d: g(d.assign(a=2)), "never 2"),
        (lambda g, d: g(d[d.a == 1]), "given="),
        (lambda g, d: g(d.assign(x0=0)), "continuous"),
        (lambda g, d: g(d.assign(y=d.y + 1)), "both the outcome"),
        (lambda g, d: d.y, "must call g"),
        (lambda g, d: d.age * g(d), "age"),
        (lambda g, d: d.a * (g(d) - g(d.assign(a=0))) / d.a.mean(), "given="),
    ],
)
def test_other_mistakes_in_a_functional_are_named(binary, m, message):
    with pytest.raises(ValueError, match=message):
        quick(binary, estimand=rl.Functional(m))


def test_a_functional_may_move_two_treatments(binary):
    rng = np.random.default_rng(0)
    data = binary.data.assign(b=rng.integers(2, size=500)).eval("y = y + 2 * a * b")
    both = rl.Functional(lambda g, d: sum((-1) ** (a + b) * g(d.assign(a=a, b=b)) for a in (0, 1) for b in (0, 1)))
    result = fit(binary, data, estimand=both)
    assert abs(result.estimate - 2) < 3 * result.std_error < 1


def test_late_is_the_ratio_of_two_effects_with_one_sided_compliance():
    design = make_instrument(1_000, n_covariates=3)
    same_weights = {"riesz": rl.PropensityRiesz()}  # the default's are balanced for one outcome
    effects = [fit(design, outcome=name, estimand=rl.ATE("z"), **same_weights) for name in ("y", "a")]
    assert_same(fit(design, **same_weights), effects[0] / effects[1], rel=1e-9)
    late = fit(design)
    assert abs(late.estimate - design.theta) < 3 * late.std_error
    with pytest.raises(ValueError, match="ratio"):
        rl.RieszBoost(design.estimand).fit(design.data)
    with pytest.raises(ValueError, match="ratio"):
        late.sensitivity()


def test_a_weak_instrument_is_noted():
    design = make_instrument(500, n_covariates=2)
    assert "weak" in str(quick(design, design.data.assign(a=np.arange(500) % 2)))


def test_the_derivative_of_a_binary_outcome_is_the_marginal_effect():
    rng = np.random.default_rng(1)
    x, noise, hidden = rng.normal(size=(3, 3_000))
    data = pd.DataFrame({"x": x, "a": x + noise, "y": 0.5 * (x + noise) - 0.5 * x + hidden > 0})
    result = rl.dml(data, outcome="y", estimand=rl.AverageDerivative("a"), covariates=["x"])
    assert abs(result.estimate - 0.5 * stats.norm.pdf(0, scale=1.25**0.5)) < 3 * result.std_error < 0.03
    assert f"± {data.a.std(ddof=0) / 10:.3g}" in str(result).replace("\n", " ")


@pytest.fixture(scope="module")
def whole_doses():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2_000)
    a = rng.binomial(7, 0.5 + 0.1 * x)
    return pd.DataFrame({"a": a, "x": x, "y": a + 2 * x + rng.normal(size=2_000)})


def test_whole_number_doses(whole_doses):
    def estimate(estimand):
        return rl.dml(whole_doses, outcome="y", estimand=estimand, covariates=["x"])

    for estimand, theta in [
        (rl.AdditiveShift("a", 1, bounds=(0, 7)), np.mean(whole_doses.a < 7)),
        (rl.AdditiveShift("a", -1), -1),
        (rl.AverageDerivative("a"), 1),
        (rl.StochasticIntervention("a", stats.binom(7, 0.6)), 4.2),
        (rl.ATE("a", 5, 2), 3),
    ]:
        result = estimate(estimand)
        assert abs(result.estimate - theta) < 3 * result.std_error < 0.4
    for estimand in (rl.AdditiveShift("a", 0.5), rl.AverageDerivative("a", step=0.1)):
        with pytest.raises(ValueError, match="AdditiveShift"):
            estimate(estimand)
    with pytest.raises(ValueError, match="discrete policy"):
        estimate(rl.StochasticIntervention("a", stats.norm(3)))
    with pytest.raises(ValueError, match="never 8"):
        estimate(rl.StochasticIntervention("a", stats.poisson(6)))


def test_an_estimand_of_the_wrong_kind_names_the_right_one(binary, dose):
    for estimand in (rl.AdditiveShift("a", 1), rl.AverageDerivative("a"), rl.LocalShift("a", 1, 1)):
        with pytest.raises(ValueError, match="ATE"):
            quick(binary, estimand=estimand)
    for estimand in (rl.ATE("a"), rl.TSM("a", 1), rl.PolicyValue("a", lambda d: d.x0 > 0)):
        with pytest.raises(ValueError, match="AdditiveShift"):
            quick(dose, estimand=estimand)
    for estimand in (rl.TSM("a", 7), rl.PolicyValue("a", lambda d: np.where(d.x0 > 0, 7, 0))):
        with pytest.raises(ValueError, match="never 7"):
            quick(binary, estimand=estimand)


def test_a_shift_past_the_observed_doses(dose):
    share = np.mean(dose.data.a + 2.5 > dose.data.a.max())
    assert f"{share:.0%} of the new doses" in (notes := quick(dose, estimand=rl.AdditiveShift("a", 2.5)).notes)[0]
    assert "bounds=" in notes[0]
    with pytest.raises(ValueError, match="outside the observed range"):
        quick(dose, estimand=rl.AdditiveShift("a", 6))


def test_three_levels_need_a_contrast():
    design = make_levels(600, n_covariates=2)
    with pytest.raises(ValueError, match=r"'high', 'low', 'none'.*treated= and control="):
        quick(design, estimand=rl.ATE("a"))
    high, none = (fit(design, estimand=rl.TSM("a", level)) for level in ("high", "none"))
    assert fit(design).estimate == pytest.approx((high - none).estimate, abs=0.05)


def test_a_new_estimand_takes_a_few_lines(dose):
    from dataclasses import dataclass

    @dataclass(frozen=True)
    class Scaled(rl.Estimand):
        factor: float
        formula = "E[g(factor · a, X)]"

        def terms(self, data, rng):
            return rl.Terms([rl.Point(1, {"a": self.factor * data.a.to_numpy()})])

    twin = rl.Functional(lambda g, d: g(d.assign(a=0.8 * d.a)))
    assert_same(quick(dose, estimand=Scaled(0.8)), quick(dose, estimand=twin))


def test_an_estimand_prints_its_formula():
    assert str(rl.ATT("d", 1, 0)) == "ATT: E[g(d=1, X) − g(d=0, X) | d=1]"
    assert str(rl.LocalShift("d", -1, 3)) == "LocalShift: E[g(d − 1, X) − g(d, X) | d < 3]"
    assert repr(rl.TSM("d", "low")) == "TSM(treatment='d', level='low')"
