"""How good is a representer? Its held-out loss, the spread of its weights, and the balance that it reaches."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rieszlib._types import Array
from rieszlib.core.nuisances import Nuisance
from rieszlib.core.sampling.design import Sampling
from rieszlib.core.stages import Stage
from rieszlib.display import plots
from rieszlib.display.text import Displayed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THIN_SHARE = 0.2  # of a group's rows: an effective size below it is thin overlap
DOMINANT_SHARE = 0.1  # of a group's total weight, in one row
DOMINANT_ROWS = 5  # in a small group, a dominant row also weighs as much as so many average ones
IMBALANCE = 0.1  # standard deviations: the usual limit for a standardised difference
NOISE = 3.0  # standard errors: among many terms, a smaller gap is chance
NO_ROWS = 1e-12  # an arm's total weight


@dataclass(frozen=True, repr=False)
class Diagnosis(Displayed):
    """What ``diagnose`` returns. Print it, `plot` it, or read its attributes.

    ``riesz_loss``, ``constant_loss``
        E[α² − 2m(α)], and the same for the best constant in each arm. Lower is better.
    ``weights``
        For each arm: rows, effective sample size (Σ|α|)² / Σα², and the size and tails of abs(α).
    ``balance``
        For functions f of each covariate: ``target`` E[m(f)], ``weighted`` E[αf], and their gap
        ``before`` and ``after`` weighting, in the covariate's standard deviations, with its ``std_error``.
    ``findings``
        Sentences on what looks wrong and what to try next, keyed by topic.
    """

    riesz_loss: float
    constant_loss: float
    weights: pd.DataFrame
    balance: pd.DataFrame
    findings: dict[str, str]
    values: dict[str, Array]  # α on the observed rows of each arm

    @property
    def effective_sample_size(self) -> float:
        """The sum of the arms' effective sample sizes."""
        return float(self.weights["effective size"].sum())

    def plot(self) -> "Figure":
        """The weights and the balance, side by side."""
        return plots.diagnosis(self.values, self.worst(15))

    def worst(self, count: int) -> pd.DataFrame:
        """The lines of ``balance`` with the largest gaps, before or after weighting."""
        size = self.balance[["before", "after"]].abs().max(axis=1)
        return self.balance.iloc[np.argsort(-size.to_numpy(), kind="stable")[:count]]

    def _sections(self) -> list[str | pd.DataFrame]:
        return [
            f"Riesz loss {self.riesz_loss:.4g}, against {self.constant_loss:.4g} for a constant. Lower is better.",
            self.weights,
            "Largest gaps between E[αf] and E[m(f)], in standard deviations:",
            self.worst(6)[["before", "after", "std_error"]].round(3),
            *(self.findings.values() or ["Nothing here needs attention."]),
        ]


def diagnose(representer: Nuisance, alpha: Array, sampling: Sampling, unbalanced: Array | None = None) -> Diagnosis:
    """Describe a representer from its values on the stacked rows. Its loss is that of the ``unbalanced`` ones."""
    function = alpha if unbalanced is None else unbalanced
    stage, D, C = representer.stage, representer.D, representer.C
    best_constants = np.bincount(stage.arm, C) / np.maximum(np.bincount(stage.arm, D), NO_ROWS)
    constant = best_constants[stage.arm]
    arms = {_arm_label(stage, arm): stage.arm == arm for arm in stage.visited_arms}
    independent_unit = sampling.units[stage.rows.unit]

    weights = pd.DataFrame([spread_of_weights(alpha[inside], D[inside]) for inside in arms.values()], index=list(arms))
    balance = _balance(representer, alpha, constant, arms, independent_unit)
    findings = _thin_overlap(stage, weights)
    findings |= _worse_than_constant(representer, function, constant, independent_unit)
    findings |= _imbalance(balance)
    values = {name: alpha[inside & (D > 0)] for name, inside in arms.items()}
    losses = representer.squared_loss(function), representer.squared_loss(constant)
    return Diagnosis(*losses, weights, balance, findings, values)


def _arm_label(stage: Stage, arm: int) -> str:
    return stage.regressors.label(arm) if stage.has_arms else "all rows"


def spread_of_weights(alpha: Array, D: Array) -> dict[str, float]:
    size = np.abs(alpha[D > 0])
    mass = D[D > 0] * size
    if not mass.any():
        return {"rows": len(size), "effective size": 0.0}
    return {
        "rows": len(size),
        "effective size": mass.sum() ** 2 / (mass @ mass),
        "mean": mass.sum() / D.sum(),
        "99th percentile": float(np.quantile(size, 0.99)),
        "largest": size.max(),
        "largest's share": mass.max() / mass.sum(),
    }


def _test_functions(stage: Stage, arms: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Some columns, and by name what multiplies them: an arm's indicator or, for a dose, one and the dose."""
    rows, regressors = stage.rows, stage.regressors
    if stage.has_arms:
        indicators = {f" where {name}": inside.astype(float) for name, inside in arms.items()}
        return np.flatnonzero(~regressors.is_treatment), indicators
    multipliers = {"": np.ones(len(rows))}
    if regressors.treatment_is_one_column:
        doses = rows.observed.dose
        multipliers[f" × {regressors.treatments[0]}"] = (rows.dose - doses.mean()) / (doses.std() or 1)
    return np.arange(len(regressors.names)), multipliers


def _balance(
    representer: Nuisance, alpha: Array, constant: Array, arms: dict[str, Array], independent_unit: Array
) -> pd.DataFrame:
    """Each f is a standardised column times one of the multipliers."""
    stage, D, C = representer.stage, representer.D, representer.C
    X, n = stage.rows.X, stage.n
    mean, spread = stage.rows.observed.X.mean(0), stage.rows.observed.X.std(0)
    columns, multipliers = _test_functions(stage, arms)
    columns = columns[spread[columns] > 0]

    tables = []
    for suffix, multiplier in multipliers.items():
        row_weights = multiplier * np.array([C, D * constant - C, D * alpha - C])
        centred_sums = row_weights @ X - np.outer(row_weights.sum(1), mean)
        target, before, after = centred_sums[:, columns] / (spread[columns] * n)

        to_units = csr_array((row_weights[2], (independent_unit, np.arange(len(X)))))
        gaps = to_units @ X
        gaps -= np.outer(to_units.sum(1), mean)
        std_error = (gaps.std(0) * np.sqrt(len(gaps)))[columns] / (spread[columns] * n)

        # Gaps are measured against the weight that the estimand puts on the arm, or else the typical size of α.
        size = max(abs(C @ multiplier), D @ np.abs(multiplier * constant)) / n if stage.has_arms else 0
        size = size or np.sqrt(D @ alpha**2 / n) or 1.0
        measures = np.column_stack([target, target + after, before / size, after / size, std_error / size])
        names = [stage.regressors.names[j] + suffix for j in columns]
        tables.append(pd.DataFrame(measures, names, ["target", "weighted", "before", "after", "std_error"], float))
    return pd.concat(tables)


def _thin_overlap(stage: Stage, weights: pd.DataFrame) -> dict[str, str]:
    if stage.population:
        remedy = "Try"
    elif not stage.has_arms:
        remedy = "An estimand that stays closer to the data, such as a smaller shift, needs less overlap; so does"
    elif np.all(stage.terms.share):
        remedy = "An estimand that stays closer to the data, such as ATT, needs less overlap; so does"
    else:
        remedy = "Try"
    findings = {}
    for name, arm in weights.iterrows():
        is_thin = 0 < arm["effective size"] < THIN_SHARE * arm["rows"]
        if is_thin or arm.get("largest's share", 0) > max(DOMINANT_SHARE, DOMINANT_ROWS / arm["rows"]):
            where = f"with {name}" if stage.has_arms else "in all"
            findings["overlap"] = (
                f"Overlap is thin: the {arm['rows']:,.0f} rows {where} have an effective sample size of "
                f"{arm['effective size']:,.0f}, and one carries {arm.iloc[-1]:.1%} of their weight. "
                f"{remedy} a narrower population."
            )
    return findings


def _worse_than_constant(
    representer: Nuisance, alpha: Array, constant: Array, independent_unit: Array
) -> dict[str, str]:
    """By more than two standard errors, and more than rounding."""
    excess_by_row = (representer.D * (alpha + constant) - 2 * representer.C) * (alpha - constant)
    excess = np.bincount(independent_unit, excess_by_row)
    std_error = excess.std() / np.sqrt(len(excess))
    rounding = 1e-12 * abs(representer.squared_loss(constant))
    if excess.mean() <= 2 * std_error + rounding:
        return {}
    return {
        "loss": "The representer has a higher Riesz loss than a constant, so it is mostly noise. Regularise it "
        "more, or use RieszStack."
    }


def _imbalance(balance: pd.DataFrame) -> dict[str, str]:
    gaps = balance["after"].abs()
    too_large = gaps[gaps > np.maximum(IMBALANCE, NOISE * balance["std_error"])]
    if not len(too_large):
        return {}
    return {
        "balance": f"The weights leave {len(too_large)} of {len(balance)} terms unbalanced; the worst is "
        f"{too_large.idxmax()}, off by {too_large.max():.2f} standard deviations. Try a more flexible or less "
        "regularised learner for the representer, and see whether the estimate moves."
    }
