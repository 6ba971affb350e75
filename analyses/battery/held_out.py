"""Designs that resemble applied work, checked with the oracle alone. Choosing anything on them would spoil them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit

import rieszlib as rl
from analyses.battery.building import OfTable, category, covariates, index, table, two_arms, with_rows
from rieszlib.datasets import Design


def _shifted(data: pd.DataFrame, delta: float, density: OfTable, g: OfTable) -> Design:
    """The effect in these rows of adding delta to a dose that has this density."""

    def alpha(d: pd.DataFrame) -> Any:
        return density(d.assign(a=d.a - delta)) / density(d) - 1

    effect = np.mean(g(data.assign(a=data.a + delta)) - g(data))
    return Design(data, rl.AdditiveShift("a", delta), covariates(data), effect, g, alpha)


@with_rows(2_000)
def anticoagulants(rng: Generator, n: int) -> Design:
    """Health records in which a points score guides a prescription, the frail go without, and the outcome is death."""
    age = np.clip(rng.normal(72, 10, n), 40, 98).round()
    illness = 0.03 * (age - 72) + rng.normal(size=n)
    diagnoses = rng.random((n, 24)) < expit(np.linspace(-0.3, -3, 24) + 0.8 * illness[:, None])
    data = table(diagnoses.astype(int)).assign(
        x_age=age,
        x_female=rng.binomial(1, 0.47, n),
        x_kidney_function=np.clip(rng.normal(68 - 9 * illness, 16), 8, 120).round(),
        x_blood_pressure=rng.normal(130 + 10 * diagnoses[:, 0], 16).round(),
        x_admissions=rng.poisson(np.exp(0.5 * illness - 0.7)),
    )
    hazards = np.random.default_rng(11).uniform(0, 0.35, 24)

    def points(d: pd.DataFrame) -> Any:
        return d.x0 + d.x2 + d.x4 + 2 * d.x9 + d.x_female + (d.x_age >= 65) + (d.x_age >= 75)

    def p(d: pd.DataFrame) -> Any:
        frailty = 0.7 * d.x14 + 0.6 * (d.x_kidney_function < 30)
        return expit(-1.7 + 0.9 * (points(d) >= 2) + 0.28 * points(d) + 0.3 * np.minimum(d.x_admissions, 3) - frailty)

    def g(d: pd.DataFrame) -> Any:
        of_history = index(d, hazards) + 0.45 * (d.x2 + d.x4) + 0.7 * d.x9 + 0.45 * np.log1p(d.x_admissions)
        of_tests = np.maximum(60 - d.x_kidney_function, 0) / 40 + 0.15 * ((d.x_blood_pressure - 135) / 20) ** 2
        return expit(-2.8 + 0.06 * (d.x_age - 72) + of_history + of_tests - d.a * (0.25 + 0.2 * d.x9))

    return two_arms(data, rng, p, g, lambda risk: rng.binomial(1, risk))


@with_rows(2_000)
def coupons(rng: Generator, n: int) -> Design:
    """A shop's log, where a tree of marketing rules sets the chance of a coupon, and the outcome counts orders."""
    interest = rng.normal(size=n)
    data = pd.DataFrame(
        {
            "x_days_since_order": np.ceil(rng.exponential(45 * np.exp(-0.6 * interest))),
            "x_past_orders": 1 + rng.poisson(3 * np.exp(0.6 * interest)),
            "x_basket": rng.lognormal(3.7, 0.6, n).round(2),
            "x_visits": rng.negative_binomial(2, 2 / (2 + 5 * np.exp(0.6 * interest))),
            "x_opened_share": rng.binomial(10, expit(0.7 * interest - 1)) / 10,
            "x_months_joined": rng.integers(1, 73, n),
            "x_has_app": rng.binomial(1, expit(0.6 * interest - 0.4)),
            "x_channel": category(rng, n, 6),
            "x_country": category(rng, n, 9),
        }
    )
    by_channel = np.array([0, 0.2, -0.25, 0.1, -0.4, 0.3])

    def p(d: pd.DataFrame) -> Any:
        is_lapsed, is_loyal = d.x_days_since_order > 60, d.x_past_orders >= 5
        segments = [is_lapsed & (d.x_basket > 60), is_lapsed, is_loyal & (d.x_has_app == 1), is_loyal, d.x_visits >= 6]
        return np.select(segments, [0.45, 0.15, 0.85, 0.65, 0.5], 0.25)

    def g(d: pd.DataFrame) -> Any:
        habit = 0.55 * np.log(d.x_past_orders) - 0.4 * np.log1p(d.x_days_since_order / 20) + 0.2 * np.log1p(d.x_visits)
        loyalty = 0.25 * d.x_has_app - 0.12 * np.log(d.x_months_joined / 24) + by_channel[d.x_channel.astype(int)]
        return np.exp(habit + loyalty - 0.5 + d.a * (0.05 + 0.4 * d.x_opened_share))

    return two_arms(data, rng, p, g, lambda mean: rng.negative_binomial(2.5, 2.5 / (2.5 + mean)))


@with_rows(1_500)
def licences(rng: Generator, n: int) -> Design:
    """A labour force survey: what a licence adds to its holders' log wages, given schooling, occupation and state."""
    fixed = np.random.default_rng(12)
    job_pay, job_schooling, job_rules = fixed.multivariate_normal(
        np.zeros(3), 0.5 + np.eye(3) / 2, 22, method="cholesky"
    ).T
    state_pay, state_rules = fixed.normal(size=(2, 30))
    occupation = category(rng, n, 22)
    data = pd.DataFrame(
        {
            "x_occupation": occupation,
            "x_state": category(rng, n, 30),
            "x_schooling": np.array([10, 12, 14, 16, 18])[
                np.digitize(rng.normal(0.6 * job_schooling[occupation.codes]), [-1.4, -0.2, 0.4, 1.3])
            ],
            "x_age": rng.integers(24, 65, n),
            "x_female": rng.binomial(1, 0.48, n),
            "x_married": rng.binomial(1, 0.55, n),
            "x_children": rng.poisson(0.9, n),
            "x_urban": rng.binomial(1, 0.75, n),
            "x_public_sector": rng.binomial(1, 0.17, n),
        }
    )

    def p(d: pd.DataFrame) -> Any:
        of_rules = 0.5 * job_rules[d.x_occupation.astype(int)] + 0.2 * state_rules[d.x_state.astype(int)]
        return expit(of_rules + 0.16 * (d.x_schooling - 14) + 0.02 * (d.x_age - 44) + 0.6 * d.x_public_sector - 1.1)

    def g(d: pd.DataFrame) -> Any:
        experience = d.x_age - d.x_schooling - 6
        of_skill = 0.065 * d.x_schooling + 0.12 * (d.x_schooling >= 16) + 0.036 * experience - 0.0006 * experience**2
        of_market = 0.16 * job_pay[d.x_occupation.astype(int)] + 0.07 * state_pay[d.x_state.astype(int)]
        of_family = 0.1 * d.x_married * (1 - d.x_female) - d.x_female * (0.1 + 0.04 * d.x_children)
        return 1.6 + of_skill + of_market + of_family + 0.12 * d.x_urban + d.a * (0.1 - 0.01 * (d.x_schooling - 14))

    def draw(mean: Any) -> Any:
        return mean + (0.32 + 0.02 * (data.x_schooling - 14) + 0.003 * (data.x_age - 44)) * rng.standard_t(7, n)

    return two_arms(data, rng, p, g, draw, treated=True)


@with_rows(1_000)
def county_grants(rng: Generator, n: int) -> Design:
    """Counties with sixteen past quarters of unemployment, where a high level and a late rise both attract a grant."""
    population = rng.lognormal(10.3, 1.1, n).round()
    industries = rng.dirichlet([3, 1, 2, 6, 3], n)
    steps = rng.normal(0, 0.22, (n, 16)) + rng.normal(0.3 * (industries[:, :1] - 0.2), 0.05)
    rates = rng.lognormal(1.8, 0.25, (n, 1)) * np.exp((steps.cumsum(axis=1) + rng.normal(0, 0.2, (n, 16))) / 6)
    data = table(rates.round(1)).assign(
        x_population=population,
        x_manufacturing=industries[:, 0],
        x_mining=industries[:, 1],
        x_farming=industries[:, 2],
        x_services=industries[:, 3],
        x_graduates=rng.beta(6, 18, n),
        x_governors_party=rng.binomial(1, 0.5, n),
    )

    def level(d: pd.DataFrame) -> Any:
        return (d.x12 + d.x13 + d.x14 + d.x15) / 4

    def rise(d: pd.DataFrame) -> Any:
        return level(d) - (d.x8 + d.x9 + d.x10 + d.x11) / 4

    def p(d: pd.DataFrame) -> Any:
        distress = 1.2 * np.log(level(d) / 6) + 0.9 * np.tanh(rise(d) / 0.6) + 2 * (d.x_manufacturing - 0.2)
        return expit(distress + 0.25 * np.log(d.x_population / 30_000) + 0.5 * d.x_governors_party - 0.6)

    def g(d: pd.DataFrame) -> Any:
        inertia = 0.5 * level(d) + 0.3 * d.x15 + 0.1 * d.x3 + 0.3 * rise(d)
        return 0.6 + inertia + 1.5 * d.x_manufacturing + 2 * d.x_mining - 2 * d.x_graduates - 0.05 * d.a * level(d)

    return two_arms(data, rng, p, g, lambda mean: rng.normal(mean, np.sqrt(0.3 + 6_000 / (population + 2_000))))


@with_rows(1_200)
def fertiliser(rng: Generator, n: int) -> Design:
    """A farm survey: 15 kg more nitrogen a hectare, on a yield that levels off and that rain and soil both limit."""
    altitude, wealth = rng.uniform(0.2, 2.2, n), rng.normal(size=n)
    data = pd.DataFrame(
        {
            "x_altitude": altitude,
            "x_rain": rng.gamma(14, (600 + 200 * altitude) / 14),
            "x_heat": rng.normal(30 - 5 * altitude, 1.5),
            "x_soil_ph": rng.normal(6.4 - 0.3 * altitude, 0.6).round(1),
            "x_soil_carbon": rng.lognormal(0.3, 0.4, n),
            "x_hectares": np.ceil(4 * rng.lognormal(0.3 * wealth, 0.6)) / 4,
            "x_assets": rng.lognormal(6 + 0.8 * wealth, 0.4),
            "x_km_to_market": np.ceil(rng.exponential(14, n)),
            "x_irrigated": rng.binomial(1, expit(wealth - 1.5)),
            "x_hybrid_seed": rng.binomial(1, expit(0.8 * wealth)),
            "x_household_size": 1 + rng.poisson(4, n),
        }
    )

    def water(d: pd.DataFrame) -> Any:
        return np.minimum((d.x_rain + 350 * d.x_irrigated) / 950, 1)

    def dose(d: pd.DataFrame) -> Any:
        means = 0.12 * np.log(d.x_assets / 400) + 0.25 * d.x_hybrid_seed - 0.1 * np.log(d.x_km_to_market / 10)
        return stats.gamma(6, scale=12 * np.exp(means + 0.7 * (water(d) - 0.85)))

    def g(d: pd.DataFrame) -> Any:
        climate = water(d) * np.exp(-0.05 * np.maximum(d.x_heat - 26, 0))
        soil = np.exp(-0.2 * (d.x_soil_ph - 6.3) ** 2)
        nutrition = -np.expm1(-(d.a + 22 * d.x_soil_carbon) / 85)
        return (5 + 1.8 * d.x_hybrid_seed) * climate * soil * nutrition * (d.x_assets / 400) ** 0.06

    data["a"] = dose(data).rvs(random_state=rng)
    data["y"] = g(data) * rng.gamma(12, 1 / 12, n)
    return _shifted(data, 15, lambda d: dose(d).pdf(d.a), g)


@with_rows(2_000)
def loan_offers(rng: Generator, n: int) -> Design:
    """A lender's offers: the slope of acceptance in an interest rate that is set by credit grade, with discretion."""
    standing = rng.normal(size=n)
    income = rng.lognormal(4.1 + 0.15 * standing, 0.5)
    data = pd.DataFrame(
        {
            "x_credit_score": np.clip(rng.normal(700 + 45 * standing, 20), 560, 840).round(),
            "x_income": income.round(),
            "x_amount": np.clip(income * rng.lognormal(-1.7, 0.6, n), 1, 40).round(),
            "x_debt_ratio": rng.beta(4, 14 * np.exp(0.2 * standing)),
            "x_card_use": expit(rng.normal(-0.7 * standing)),
            "x_inquiries": rng.poisson(np.exp(-0.4 * standing)),
            "x_years_employed": np.minimum(rng.geometric(0.14, n) - 1, 10),
            "x_is_long_term": rng.binomial(1, 0.3, n),
            "x_owns_home": rng.binomial(1, expit(0.5 * standing)),
            "x_purpose": category(rng, n, 7),
            "x_month": rng.integers(36, size=n),
        }
    )
    grade_rates, urgency = np.array([14.5, 12.5, 11, 9.8, 9]), np.array([0, 0.3, -0.4, 0.1, 0.6, -0.6, 0.2])

    def listed_rate(d: pd.DataFrame) -> Any:
        of_grade = grade_rates[np.digitize(d.x_credit_score, [640, 680, 720, 760])]
        return of_grade + 1.2 * d.x_is_long_term + 0.8 * (d.x_debt_ratio > 0.35) + 0.75 * (d.x_month >= 20)

    def discretion(d: pd.DataFrame) -> Any:
        return 1.1 + 0.5 * (d.x_credit_score < 680)

    def sensitivity(d: pd.DataFrame) -> Any:
        return 0.2 + 0.08 * np.tanh((d.x_credit_score - 700) / 60) + 0.003 * d.x_amount

    def g(d: pd.DataFrame) -> Any:
        rival_rate = 11.5 - (d.x_credit_score - 700) / 22 + d.x_is_long_term + (d.x_month - 18) / 25
        need = 1.2 * d.x_card_use + 2 * d.x_debt_ratio - 0.3 * np.log(d.x_income / 60) - 0.1 * d.x_inquiries
        return expit(need + urgency[d.x_purpose.astype(int)] - 1 - sensitivity(d) * (d.a - rival_rate))

    def alpha(d: pd.DataFrame) -> Any:
        return (d.a - listed_rate(d)) / discretion(d) ** 2

    data["a"] = rng.normal(listed_rate(data), discretion(data))
    acceptance = g(data)
    data["y"] = rng.binomial(1, acceptance)
    slope = -np.mean(sensitivity(data) * acceptance * (1 - acceptance))
    return Design(data, rl.AverageDerivative("a"), covariates(data), slope, g, alpha)


@with_rows(1_200)
def diet_cohort(rng: Generator, n: int) -> Design:
    """A nutrition cohort: the slope of a skewed blood marker in log sugar intake, amid 48 foods eaten in patterns."""
    fixed = np.random.default_rng(13)
    loadings = fixed.normal(0, 0.3, (3, 48))
    with_sugar = 0.06 * loadings[0] + fixed.normal(0, 0.025, 48)
    with_marker = 0.6 * with_sugar + fixed.laplace(0, 0.018, 48)
    patterns = rng.normal(size=(n, 3))
    weekly_servings = rng.poisson(np.exp(fixed.uniform(-0.5, 1.5, 48) + rng.normal(patterns @ loadings, 0.4)))
    data = table(weekly_servings).assign(
        x_age=rng.integers(35, 76, n),
        x_female=rng.binomial(1, 0.55, n),
        x_bmi=rng.lognormal(3.28 + 0.04 * patterns[:, 0], 0.15).round(1),
        x_smoking=pd.Categorical(rng.choice(3, n, p=[0.5, 0.3, 0.2]), categories=range(3)),
        x_exercise_hours=rng.poisson(rng.gamma(1.2, 2.5 * np.exp(-0.3 * patterns[:, 0]))),
    )

    def diet(d: pd.DataFrame, slopes: Any) -> Any:
        return (np.log1p(d[covariates(d)[:48]].to_numpy(float)) - 1) @ slopes

    def usual_intake(d: pd.DataFrame) -> Any:
        return 4 + diet(d, with_sugar) - 0.15 * d.x_female + 0.12 * (d.x_smoking == 2) - 0.004 * (d.x_age - 55)

    def g(d: pd.DataFrame) -> Any:
        of_body = 0.9 * np.log(d.x_bmi / 27) + d.x_female * (0.2 * expit((d.x_age - 51) / 2) - 0.25)
        of_habits = diet(d, with_marker) + 0.15 * (d.x_smoking == 2) - 0.06 * np.sqrt(d.x_exercise_hours)
        return 130 * np.exp(of_body + of_habits + 0.15 * (d.a - 4))

    data["a"] = rng.normal(usual_intake(data), 0.35)
    marker = g(data)
    data["y"] = marker * rng.lognormal(-(0.35**2) / 2, 0.35, n)
    slope = 0.15 * marker.mean()
    return Design(
        data, rl.AverageDerivative("a"), covariates(data), slope, g, lambda d: (d.a - usual_intake(d)) / 0.35**2
    )


@with_rows(1_500)
def college_tutoring(rng: Generator, n: int) -> Design:
    """A registrar's file: what tutoring, urged on students who place low in maths, adds to first-year grade points."""
    demands = {"business": 0, "undeclared": 0.1, "biology": 0.6, "arts": -0.6, "engineering": 1, "nursing": 0.4}
    school_standing, school_advice = np.random.default_rng(14).normal(size=(2, 40))
    school, means = category(rng, n, 40).astype(int), rng.normal(size=n)
    ability = rng.normal(0.3 * school_standing[school] + 0.3 * means, 0.9)
    diligence = rng.normal(0.3 * ability, 0.95)
    test = np.where(rng.random(n) < expit(-1.2 - 0.7 * ability), "none", rng.choice(["SAT", "ACT"], n, p=[0.6, 0.4]))
    score = rng.normal(ability, 0.45)
    school_grades = rng.normal(3.35 + 0.25 * (ability + diligence) - 0.1 * school_standing[school], 0.2)
    first_generation = np.where(rng.random(n) < expit(-0.7 - means), "yes", "no")
    contribution = np.minimum(np.maximum(rng.lognormal(9 + means, 0.6) - 4_000, 0), 99_999).round()
    data = pd.DataFrame(
        {
            "x_school": pd.Categorical(school, categories=range(40)),
            "x_school_grades": np.clip(school_grades, 2, 4).round(2),
            "x_sat": np.where(test == "SAT", 10 * np.clip(112 + 15 * score, 40, 160).round(), np.nan),
            "x_act": np.where(test == "ACT", np.clip(23 + 4.5 * score, 1, 36).round(), np.nan),
            "x_placement": 4 * rng.binomial(25, expit(rng.normal(0.4 + 0.7 * ability, 0.3))),
            "x_advanced_credits": 3 * rng.poisson(rng.gamma(0.7, np.exp(0.6 * ability + 0.3 * diligence))),
            "x_major": np.array([*demands])[category(rng, n, 6).codes],
            "x_family_contribution": np.where(rng.random(n) < expit(1.2 * means - 2), np.nan, contribution),  # no form
            "x_first_generation": np.where(rng.random(n) < 0.1, "unknown", first_generation),
            "x_age": 18 + (rng.random(n) < 0.15) * rng.geometric(0.2, n),
            "x_days_registered_early": np.ceil(rng.gamma(3, 20 * np.exp(0.3 * diligence))) - 10,
            "x_credits": rng.choice([6, 9, 12, 13, 15, 16, 18], n, p=[0.04, 0.06, 0.3, 0.1, 0.33, 0.12, 0.05]),
            "x_work_hours": (rng.random(n) < expit(-0.6 * means)) * np.minimum(5 + 5 * rng.poisson(2.5, n), 40),
            "x_on_campus": rng.binomial(1, expit(0.3 + 0.6 * means)),
            "x_entry_year": rng.integers(2015, 2023, n),
        }
    )

    def at_school(d: pd.DataFrame, values: Any) -> Any:
        return values[d.x_school.astype(int)]

    def readiness(d: pd.DataFrame) -> Any:
        admission = ((d.x_sat - 1_120) / 150).fillna((d.x_act - 23) / 4.5).fillna(-0.5)
        return 0.5 * admission + (d.x_placement - 60) / 40

    def demand(d: pd.DataFrame) -> Any:
        return d.x_major.map(demands).astype(float)

    def has_need_grant(d: pd.DataFrame) -> Any:
        return d.x_family_contribution < 6_000

    def p(d: pd.DataFrame) -> Any:
        is_referred = d.x_placement < np.where(demand(d) > 0.5, 68, 52)
        of_advice = 1.0 * is_referred - 0.5 * np.tanh(readiness(d)) - 0.6 * (d.x_school_grades - 3.3)
        of_outreach = 0.6 * (has_need_grant(d) & (d.x_first_generation == "yes")) + 0.2 * at_school(d, school_advice)
        of_time = 0.3 * d.x_on_campus - 0.5 * (d.x_work_hours >= 20) + 0.4 * np.tanh(d.x_days_registered_early / 40 - 1)
        return expit(of_advice + of_outreach + of_time + 0.3 * demand(d) - 0.6 * (d.x_entry_year == 2020) - 1.1)

    def g(d: pd.DataFrame) -> Any:
        of_school = (
            0.8 * (d.x_school_grades - 3.3) + 0.2 * (d.x_school_grades == 4) + 0.15 * at_school(d, school_standing)
        )
        of_courses = (0.25 + 0.25 * demand(d)) * readiness(d) - 0.4 * demand(d) + 0.08 * np.log1p(d.x_advanced_credits)
        of_time = (
            0.25 * np.tanh(d.x_days_registered_early / 40 - 1)
            - np.maximum(3 * d.x_credits + d.x_work_hours - 55, 0) / 35
        )
        of_home = (
            0.12 * d.x_on_campus
            + 0.2 * (d.x_age >= 24)
            - 0.15 * has_need_grant(d)
            - 0.2 * (d.x_first_generation == "yes")
        )
        gain = 0.08 + 0.3 * expit(-2 * readiness(d)) + 0.1 * demand(d)
        return 4 * expit(
            0.9 + of_school + of_courses + of_time + of_home + 0.25 * (d.x_entry_year == 2020) + d.a * gain
        )

    def draw(mean: Any) -> Any:
        """The mean of ten whole grades, or zero for those who stop attending."""
        share = mean / 4
        attends = 1 - 0.5 * (1 - share) ** 2
        level = share / attends
        return (rng.random(n) < attends) * rng.binomial(40, rng.beta(10 * level, 10 * (1 - level))) / 10

    return two_arms(data, rng, p, g, draw)
