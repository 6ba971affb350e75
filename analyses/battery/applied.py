"""Designs that resemble applied work, first held out, each of which showed a fault."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from analyses.battery.building import category, two_arms, with_rows
from rieszlib.datasets import Design


@with_rows(1_800)
def care_management(rng: Generator, n: int) -> Design:
    """Insurance claims: the effect on enrolees of a programme for costly members, on next year's skewed costs."""
    need = rng.normal(size=n)
    data = pd.DataFrame({"x_age": rng.integers(19, 65, n), "x_plan": category(rng, n, 4)})
    for service, use, log_cost in [("clinic", 1.8, 7.0), ("pharmacy", 1.0, 6.4), ("hospital", -2.0, 9.0)]:
        for year in ("last", "earlier"):
            is_used = rng.random(n) < expit(use + need)
            data[f"x_{service}_{year}"] = (is_used * rng.lognormal(log_cost + 0.5 * need, 0.8)).round()
    data = data.assign(
        x_conditions=rng.poisson(np.exp(0.45 * need + 0.02 * (data.x_age - 42))),
        x_emergencies=rng.poisson(np.exp(0.6 * need - 1)),
        x_female=rng.binomial(1, 0.52, n),
        x_miles_to_clinic=rng.lognormal(1.8, 0.8, n).round(1),
    )

    def p(d: pd.DataFrame) -> Any:
        spent = np.log1p((d.x_clinic_last + d.x_pharmacy_last + d.x_hospital_last) / 1_000)
        referral = 1.3 * np.tanh(spent - 1.4) + 0.6 * (d.x_conditions >= 2) + 0.4 * (d.x_emergencies > 0)
        return expit(referral - 0.25 * np.log1p(d.x_miles_to_clinic) + 0.4 * (d.x_plan == 1) - 1)

    def g(d: pd.DataFrame) -> Any:
        routine = d.x_clinic_last + 1.5 * d.x_pharmacy_last + 0.5 * (d.x_clinic_earlier + d.x_pharmacy_earlier)
        recurring = 2_200 * (0.3 + (routine + 0.15 * d.x_hospital_last) / 2_000) ** 0.7
        by_person = 0.12 * np.minimum(d.x_conditions, 5) + 0.008 * (d.x_age - 42) + 0.25 * d.x_female * (d.x_age < 40)
        saving = 0.06 + 0.1 * (d.x_emergencies > 0)
        return recurring * np.exp(by_person - 0.15 * (d.x_plan == 2) - saving * d.a)

    def draw(mean: Any) -> Any:
        any_claim = mean / (mean + 250)
        return (rng.random(n) < any_claim) * mean / any_claim * rng.lognormal(-(0.7**2) / 2, 0.7, n)

    return two_arms(data, rng, p, g, draw, treated=True)


@with_rows(1_600)
def forest_reserves(rng: Generator, n: int) -> Design:
    """Satellite plots: what reserves, sited on steep and remote land, do to the percentage of their forest cleared."""
    towns = np.array([[35, 50], [150, 25], [95, 160]])
    farmland = {"ferralsol": 0, "acrisol": -0.2, "nitisol": 0.6, "gleysol": -0.5, "leptosol": -0.7, "fluvisol": 0.4}
    east, north = rng.uniform(0, 240, n), rng.uniform(0, 180, n)
    to_town = np.hypot(east[:, None] - towns[:, 0], north[:, None] - towns[:, 1]).min(axis=1)
    upland = np.exp(-(((east - 0.5 * north - 130) / 45) ** 2))
    slope = np.minimum(rng.gamma(1.6, 2.5 + 8 * upland), 55).round()
    to_road = rng.gamma(1.3, 1 + to_town / 9)
    pressure = rng.normal(1 - 0.6 * np.log1p(to_road) - upland / 2, 0.7)
    lost_before = (rng.random(n) < expit(pressure)) * 100 * rng.beta(1, 14 * np.exp(-pressure / 2))
    data = pd.DataFrame(
        {
            "x_easting": (410_000 + 1_000 * east).round(),
            "x_northing": (8_620_000 + 1_000 * north).round(),
            "x_elevation": rng.lognormal(5.3 + 1.8 * upland, 0.3).round(),
            "x_slope": slope,
            "x_aspect": np.where(slope < 2, -1, rng.integers(360, size=n)),  # -1 on flat ground
            "x_rain": 50 * rng.normal(32 + north / 18 + 10 * upland, 2).round(),
            "x_soil": np.where(
                (slope > 15) & (rng.random(n) < 0.5), "leptosol", np.array([*farmland])[category(rng, n, 6).codes]
            ),
            "x_metres_to_road": 30 * np.round(to_road / 0.03),
            "x_minutes_to_town": ((1.5 * to_town + 12 * to_road) * rng.lognormal(slope / 80, 0.25)).round(),
            "x_people_per_km2": rng.poisson(rng.lognormal(0.8 + 1.3 * pressure, 0.8)),
            "x_tree_cover": np.clip(rng.normal(92 - 9 * pressure, 13), 30, 100).round(),
            "x_lost_before": np.where(rng.random(n) < 0.08 + 0.25 * upland, np.nan, lost_before.round(1)),  # clouds
        }
    )

    def remoteness(d: pd.DataFrame) -> Any:
        return 0.6 * np.log((d.x_minutes_to_town + 20) / 180) + 0.4 * np.log((d.x_metres_to_road + 500) / 6_000)

    def near(d: pd.DataFrame, easting: float, northing: float) -> Any:
        return np.exp(-((d.x_easting - easting) ** 2 + (d.x_northing - northing) ** 2) / 55_000**2)

    def p(d: pd.DataFrame) -> Any:
        of_land = (
            0.7 * np.tanh((d.x_slope - 9) / 8)
            + 0.4 * (d.x_elevation > 800)
            - 0.5 * d.x_soil.map(farmland).astype(float)
        )
        of_use = 0.6 * remoteness(d) - 0.2 * np.log1p(d.x_people_per_km2) + 0.4 * (d.x_tree_cover >= 90)
        return expit(of_land + of_use + 0.7 * near(d, 600_000, 8_760_000) - 0.7 * near(d, 490_000, 8_660_000) - 0.8)

    def g(d: pd.DataFrame) -> Any:
        sun = 0.2 * (d.x_aspect >= 0) * np.cos(np.radians(d.x_aspect))
        of_land = (
            d.x_soil.map(farmland).astype(float)
            + sun
            - 0.9 * expit((d.x_slope - 12) / 3)
            - np.maximum(d.x_rain - 2_000, 0) / 1_200
        )
        of_use = 0.3 * np.log1p(d.x_lost_before).fillna(0.5) + 0.15 * np.log1p(d.x_people_per_km2)
        frontier = 0.8 * near(d, 490_000, 8_660_000) - 0.7 * remoteness(d) - 0.008 * (d.x_tree_cover - 90)
        return 100 * expit(of_land + of_use + frontier - 2.4 - d.a * (0.25 + 0.4 * expit(-2 * remoteness(d))))

    def draw(mean: Any) -> Any:
        share = mean / 100
        any_cleared = share**0.3
        extent = share / any_cleared
        return 100 * (rng.random(n) < any_cleared) * rng.beta(5 * extent, 5 * (1 - extent))

    return two_arms(data, rng, p, g, draw, treated=True)
