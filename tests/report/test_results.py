"""``fit.report()``, for each kind of result."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rieszlib as rl
from rieszlib.report import findings
from tests.helpers import code_in, words_in

LINEAR = {"riesz": rl.RieszLinear(degree=1), "regression": rl.RieszLinear(degree=1)}
LONG_NAME = "a_covariate_whose_name_goes_on_and_on_with_no_space_to_break_the_line_at"
CUT = 0.25
TOO_WIDE = """() => [...document.querySelectorAll('body *')]
    .filter((each) => each.getBoundingClientRect().right > innerWidth || each.scrollWidth > innerWidth)
    .map((each) => each.outerHTML.slice(0, 80))"""


@pytest.fixture(autouse=True)
def one_other_learner(monkeypatch):
    monkeypatch.setattr(findings, "OTHER_LEARNERS", {"lasso": rl.RieszLinear})


@pytest.fixture(scope="module")
def data():
    data = rl.datasets.make_binary(400, n_covariates=5).data
    data = data.assign(site=np.arange(400) // 10, week=np.arange(400) % 10, target=np.arange(400) % 4 == 0)
    data = data.assign(unit=np.arange(400) // 4, year=np.arange(400) % 4 + 1, start=np.arange(400) // 200 * 3)
    data = data.assign(days=np.exp(data.x4), pair=np.arange(400) // 2, visit=np.arange(400) % 2)
    return data.assign(cured=(data.y > data.y.median()) * 1, **{LONG_NAME: 1e7 * data.x2})


def dml(data, estimand=None, **changes):
    roles = {"outcome": "y", "estimand": estimand or rl.ATE("a"), "covariates": ["x0", "x1"]}
    return rl.dml(data, **roles | LINEAR | changes)


def own_models(data):
    logit = rl.PropensityRiesz(classifier=make_pipeline(StandardScaler(), LogisticRegression(max_iter=200)))
    return dml(data, regression=LinearRegression(), riesz=logit, folds=3, repeats=2, method="tmle")


def rule(data):
    return dml(data, rl.PolicyValue("a", lambda d: np.where(d.x0 > CUT, 1, 0)))


def functional(data):
    return dml(data, rl.Functional(lambda g, d: g(d.assign(x3=0.9 * d.x3)) - g(d)))


def structural(data):
    training = rl.Training(max_epochs=3)
    return rl.structural(data, outcome="y", treatment="a", covariates=["x0"], folds=2, training=training)


def panel(data):
    return rl.did(data, outcome="y", unit="unit", time="year", cohort="start", covariates=["x0"], **LINEAR)


def censored(data, estimand=None, **changes):
    roles = {"time": "days", "event": "cured", "covariates": ["x0"], "horizon": 1.0}
    return rl.survival(data, estimand=estimand or rl.ATE("a"), **roles | LINEAR | changes)


def history(data, policy):
    roles = {"outcome": "y", "treatment": "a", "unit": "pair", "time": "visit", "covariates": ["x0"]}
    return rl.longitudinal(data, policy=policy, **roles | LINEAR)


def mediated(data):
    return rl.mediation(data, outcome="y", treatment="a", mediators=["x3"], covariates=["x0"], **LINEAR)


def nested(data):
    first = rl.Stage(lambda g, d: g(d.assign(a=0)), on="a")
    second = rl.Stage(lambda g, d: g(d.assign(a=1)), on=["a", "x3"])
    return dml(data, rl.Sequential([first, second]))


def curve(data):
    return rl.dose_response(data, outcome="y", treatment="x3", covariates=["x0"], doses=[0, 1], **LINEAR)


def arms(data):
    return rl.arm_means(data, outcome="y", treatment="year", covariates=["x0"], **LINEAR)


def slope(data, **changes):
    return rl.partially_linear(
        data, outcome="y", treatment="a", covariates=["x0"], regression=LinearRegression(), **changes
    )


KINDS = {
    lambda data: curve(data).slope[1.0]: ["slope of the mean of y", "Kennedy, E. H."],
    lambda data: arms(data).contrasts[3]: ["setting “year” to 3 rather than 1"],
    slope: ["One slope", "Robinson, P. M."],
    lambda data: slope(data, instrument="x1"): ["A valid instrument"],
    censored: ["Censoring at random", "Over time", "risk if treated", "Hanley, J. A."],
    lambda data: censored(data, rl.TSM("a", 1), measure="rmst"): ["the mean time without cured = 1"],
    lambda data: history(data, [1, 0]): ["set to 1, 0 in turn", "with a weight in period 1", "Díaz, I., Williams"],
    lambda data: history(data, 1) - history(data, 0): ["mean − mean"],
    lambda data: mediated(data)["indirect"]: ["natural indirect effect through 'x3'", "pure direct decomposition"],
    nested: ["over 2 stages"],
    own_models: ["LinearRegression()", "3 folds", "2 random splits", "van der Laan, M. J."],
    rule: ["set by the rule “np.where(d.x0 > CUT, 1, 0)”", "As observed"],
    functional: ["where g is the regression of “y”"],
    structural: ["Farrell, M. H.", "The right model"],
    panel: ["The event study", "Parallel trends", "Callaway, B."],
    lambda data: panel(data).aggregate("cohort"): ["ATT over cohort"],
    lambda data: dml(data, rl.TSM("a", 1)) / (10 + dml(data, rl.TSM("a", 0))): ["Fieller, E. C."],
    lambda data: dml(data, rl.OddsRatio("a"), outcome="cured"): ["log scale", "risk if treated", "E-values"],
    lambda data: dml(data, method="plug-in"): ["no interval"],
    lambda data: dml(data, cluster=["site", "week"], folds=2): ["clustered two ways by site and week"],
    lambda data: dml(data, strata="week", population="target"): ["within 10 strata", "target population"],
    lambda data: dml(data, joint=rl.MomentForest(n_estimators=20), riesz=None, regression=None): ["together"],
}


@pytest.mark.parametrize("kind", KINDS, ids=[words[0] for words in KINDS.values()])
def test_it_says_what_was_run_and_its_code_gives_its_number(data, tmp_path, kind):
    result = kind(data)
    report = result.report(tmp_path / "r.html")
    words = words_in(report)
    assert [each for each in KINDS[kind] if each not in words] == []
    assert not re.search(r"\bnan\b|\bNone\b(?! of| is)|stack", words)
    exec(code_in(report), namespace := {"data": data})
    assert namespace["fit"].estimate == pytest.approx(result.estimate)
    assert pd.read_csv(tmp_path / "r-estimates.csv").estimate[0] == pytest.approx(result.estimate)


@pytest.mark.parametrize(
    ("kind", "title"), [(mediated, "The parts of the effect"), (curve, "At each dose"), (arms, "Every arm")]
)
def test_a_set_of_results_shows_them_all(data, tmp_path, kind, title):
    assert title in words_in((parts := kind(data)).report(tmp_path / "r.html"))
    found = pd.read_csv(tmp_path / "r-estimates.csv").set_index("analysis").estimate
    assert found[title.lower()].tolist() == pytest.approx(parts.tidy().estimate.tolist())


def test_it_holds_no_row_of_the_data(data, tmp_path):
    weights = np.r_[1.234567, np.ones(399)]
    data = data.assign(town=["Tinyville", *np.where(data.x3[1:] > 0, "Big", "Large")])
    report = dml(data, covariates=["x0", "town"], weights=weights).report(tmp_path / "r.html")
    assert "# Define weights as you did." in code_in(report)
    assert not re.search("1.23456|Tinyville", words_in(report) + code_in(report))


def test_nothing_is_cut_off_on_a_phone(data, tmp_path, page):
    result = dml(data, outcome=LONG_NAME, covariates=["x0", "week"]), dml(data, covariates=[LONG_NAME])
    for each, by in zip(result, ["week", LONG_NAME], strict=True):
        page.goto(each.report(tmp_path / "r.html", by=by).as_uri())
        page.click("summary")
        assert page.locator("img").count() > 4
        assert page.evaluate(TOO_WIDE) == []
