"""Target populations, strata and two-way clusters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import rieszlib as rl
from analyses import populations
from tests.helpers import assert_near, assert_same, error_against_constant, estimate, run_r, trial

MEAN = rl.Functional(lambda g, d: g(d))


@pytest.fixture(scope="module")
def complete():
    """A trial with N(0, 1) covariates, and a target with N(0.6, 1). The effect is 1 + x, and so is the dose's slope."""
    rng = np.random.default_rng(0)
    in_target = np.arange(1_800) >= 1_200
    x, a, dose = rng.normal(0.6 * in_target), rng.integers(2, size=1_800), rng.normal(size=1_800)
    y, response = rng.normal([a * (1 + x) + x, dose * (1 + x) + x])
    return pd.DataFrame({"x": x, "a": a, "y": y, "dose": dose, "response": response, "target": in_target})


@pytest.fixture(scope="module")
def two_samples(complete):
    return complete.assign(**{name: complete[name].mask(complete.target) for name in ("a", "y", "dose", "response")})


def test_the_variance_is_the_sum_of_both_samples(two_samples):
    def alpha(d):
        return 1_800 / 1_200 * np.exp(0.6 * d.x - 0.18) * (4 * d.a - 2)

    known = {"regression": rl.Fixed(lambda d: d.a * (1 + d.x) + d.x), "riesz": rl.Fixed(alpha)}
    result = estimate(two_samples, population="target", **known)
    target, study = two_samples[two_samples.target], two_samples[~two_samples.target]
    corrections = alpha(study) * 1_200 / 1_800 * (study.y - study.a * (1 + study.x) - study.x)
    assert result.estimate == pytest.approx(1 + target.x.mean() + corrections.mean())
    assert result.std_error == pytest.approx(np.hypot(target.x.sem(), corrections.sem()), rel=2e-3)

    for riesz in (None, rl.PropensityRiesz(propensity=0.5)):
        learned = estimate(two_samples, population="target", riesz=riesz).representer[study.index]
        assert error_against_constant(learned, alpha(study), study.a) < 0.3


@pytest.mark.parametrize(
    ("estimand", "outcome", "theta"),
    [
        (rl.ATE("a"), "y", 1.6),
        (rl.ATT("a"), "y", 1.6),
        (rl.PolicyValue("a", lambda d: d.x > -9), "y", 2.2),
        (MEAN, "y", 1.4),
        (rl.Functional(lambda g, d: d.y - g(d.assign(a=0)), given=lambda d: d.a == 1), "y", 1.6),
        (rl.AdditiveShift("dose", 0.5), "response", 0.8),
        (rl.AverageDerivative("dose"), "response", 1.6),
        (rl.StochasticIntervention("dose", stats.norm(0.5, 0.7)), "response", 1.4),
    ],
    ids=repr,
)
def test_any_estimand_is_carried(two_samples, estimand, outcome, theta):
    result = rl.dml(two_samples, outcome=outcome, estimand=estimand, covariates=["x"], population="target", n_jobs=1)
    assert_near(result, theta, within=0.25 * theta)
    assert "missing at random" not in str(result)


def test_a_target_s_own_treatments_are_used(complete):
    """There only those with a high x are treated, which the trial could not tell."""
    data = complete.assign(
        y=complete.y.mask(complete.target), a=complete.a.mask(complete.target, (complete.x > 0.6) * 1)
    )
    assert_near(estimate(data, rl.ATT("a"), population="target"), 1.6 + np.sqrt(2 / np.pi), within=0.5)


def test_a_trial_inside_its_population(two_samples):
    assert_near(estimate(two_samples.assign(target=True), population="target"), 1.2, within=0.25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(x=d.x.where(d.target, d.x.clip(upper=1))), "of the target has values of 'x' beyond"),
        (lambda d: d.assign(target=d.target.map({True: "yes", False: "no"})), "True or False"),
        (lambda d: d.assign(target=False), "marks none"),
        (lambda d: d.assign(a=d.a.mask(d.index < 3)), "missing in 3 rows"),
    ],
)
def test_a_target_that_cannot_be_reached_is_named(two_samples, change, message):
    with pytest.raises(ValueError, match=message):
        estimate(change(two_samples), population="target")


def test_a_mean_matches_r_s_survey_package(tmp_path):
    data = populations.survey(np.random.default_rng(0), lonely=2).data
    data["cluster"] -= data.groupby("stratum").cluster.transform("min")  # labels that recur, as in NHANES
    data["in_domain"] = (data.x0 > 0) & ((data.cluster > 0) | (data.stratum != 7))
    data.assign(in_domain=data.in_domain * 1).to_csv(tmp_path / "d.csv")
    script = f"""options(survey.lonely.psu = "adjust"); d <- read.csv("{tmp_path.as_posix()}/d.csv")
    design <- function(ids) survey::svydesign(ids, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
    for (each in list(design(~cluster), design(~1), subset(design(~cluster), in_domain == 1))) {{
      found <- survey::svymean(~y, each); cat(sprintf("%.12g ", c(coef(found), survey::SE(found))))
    }}"""
    designs = [{"cluster": "cluster"}, {}, {"cluster": "cluster", "weights": data.w * data.in_domain}]
    results = [estimate(data, MEAN, [], **{"strata": "stratum", "weights": "w"} | each) for each in designs]
    found = [value for result in results for value in (result.estimate, result.std_error)]
    assert found == pytest.approx([float(word) for word in run_r(script, needs="survey").split()], rel=1e-8)
    assert "2 of the strata have one cluster" in " ".join(results[0].notes)


def test_equal_strata_give_the_textbook_variance_and_degrees_of_freedom():
    data = trial(240).assign(stratum=np.arange(240) // 40, psu=np.arange(240) // 10)
    data["y"] += 3 * data.stratum
    means = data.groupby(["stratum", "psu"]).y.mean()
    result = estimate(data, MEAN, [], strata="stratum", cluster="psu")
    assert result.std_error == pytest.approx(np.linalg.norm(means.groupby("stratum").sem()) / 6)
    assert result.degrees_of_freedom == pytest.approx(24 - 6)


@pytest.fixture(scope="module")
def crossed():
    return populations.two_way(np.random.default_rng(0), 30, 20)


def test_the_two_way_variance_is_cameron_gelbach_and_miller_s(crossed):
    data = crossed.data
    expected = sm.OLS(data.y, np.ones(len(data))).fit(cov_type="cluster", cov_kwds={"groups": data[["firm", "year"]]})
    result = estimate(data, MEAN, [], cluster=["firm", "year"])
    assert result.std_error == pytest.approx(expected.bse.iloc[0], rel=1e-6)
    assert result.degrees_of_freedom == pytest.approx(19)


def test_no_fold_trains_on_a_firm_or_a_year_that_it_predicts(crossed):
    class Witness(rl.RieszLinear):
        def _solve(self, problem):
            seen.append((problem.folds.train, problem.folds.test))
            return super()._solve(problem)

    seen = []
    first, second = (
        crossed.fit(0, regression=Witness(), folds=2, cluster=list(each))
        for each in (("firm", "year"), ("year", "firm"))
    )
    assert_same(first, second)
    trains, tests = seen[0]
    assert len(tests) == 4 and (tests.sum(axis=0) == 1).all()
    for train, test in zip(trains, tests, strict=True):
        assert train.sum() == 150
        assert all(not set(crossed.data[way][train]) & set(crossed.data[way][test]) for way in ("firm", "year"))


def test_two_way_fixed_effects_are_absorbed(crossed):
    data = crossed.data.astype({"firm": "category", "year": "category"})
    result = estimate(data, covariates=["x0", "x1", "firm", "year"], cluster=["firm", "year"], folds=3)
    assert_near(result, 1, within=0.75)
    assert sum("absorbed" in note for note in result.notes) == 2


def test_nested_clusters_are_one_way(crossed):
    data = crossed.data.assign(state=crossed.data.firm // 3)
    assert_same(*(estimate(data, MEAN, [], cluster=cluster) for cluster in (["firm", "state"], "state")))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cluster": ["firm", "year", "a"]}, "one column or two"),
        ({"strata": "a"}, "strata goes with one cluster"),
        ({"folds": np.arange(600) % 2}, "must be a number"),
        ({"cluster": "firm", "strata": "stratum"}, "'stratum' is not a column"),
    ],
)
def test_misuse_is_named(crossed, changes, message):
    with pytest.raises(ValueError, match=message):
        crossed.fit(0, **changes)
