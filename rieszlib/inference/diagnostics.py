"""How good is a representer? Its held-out loss, the spread of its weights, and the balance that it reaches."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rieszlib._types import Array
from rieszlib.inference import display, plots
from rieszlib.rows import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THIN_SHARE = 0.2  # of a group's rows: an effective size below it is thin overlap
DOMINANT_SHARE = 0.1  # of a group's total weight, in one row
IMBALANCE = 0.1  # standard deviations
NOISE = 3.0  # standard errors


@dataclass(frozen=True, repr=False)
class Diagnosis(display.Displayed):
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


def diagnose(rows: Rows, alpha: Array, cluster: Array | None = None) -> Diagnosis:
    """Describe a representer from its values at the sites."""
    group = rows.sites.arm * rows.separate_arms
    means = np.bincount(group, rows.C) / np.maximum(np.bincount(group, rows.D), 1e-12)
    constant = means[group]
    label = rows.layout.label if rows.separate_arms else lambda _: "all rows"
    members = {label(g): group == g for g in np.unique(group[rows.c != 0])}
    values = {name: alpha[inside & (rows.D > 0)] for name, inside in members.items()}
    weights = pd.DataFrame([_spread(alpha[i], rows.D[i]) for i in members.values()], index=list(members))
    member = rows.sites.unit if cluster is None else cluster[rows.sites.unit]  # each site's independent unit
    balance = _balance(rows, alpha, constant, members, member)
    excess = np.bincount(member, (rows.D * (alpha + constant) - 2 * rows.C) * (alpha - constant))
    worse = excess.mean() > 2 * excess.std() / np.sqrt(len(excess)) + 1e-12 * abs(rows.squared_loss(constant))
    findings = _findings(rows, weights, balance, worse)
    return Diagnosis(rows.squared_loss(alpha), rows.squared_loss(constant), weights, balance, findings, values)


def _spread(alpha: Array, D: Array) -> dict[str, float]:
    size, mass = np.abs(alpha[D > 0]), (D * np.abs(alpha))[D > 0]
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


def _balance(rows: Rows, alpha: Array, constant: Array, members: dict[str, Array], member: Array) -> pd.DataFrame:
    """Each f is a standardised covariate: within one arm or, for a dose, alone and times the dose."""
    X, n, tables = rows.sites.X, rows.n, []
    multipliers = {f" where {name}": inside * 1.0 for name, inside in members.items()}
    columns = np.flatnonzero(~rows.layout.moved)
    if not rows.separate_arms:
        multipliers, columns = {"": np.ones(len(X))}, np.arange(X.shape[1])
        if rows.layout.moved.sum() == 1:
            dose = rows.sites.dose
            multipliers[f" × {rows.layout.treatments[0]}"] = (dose - dose[:n].mean()) / (dose[:n].std() or 1)
    mean, spread = X[:n].mean(0), X[:n].std(0)
    columns, site = columns[spread[columns] > 0], np.arange(len(X))
    for suffix, multiplier in multipliers.items():
        # The unit is the weight that the estimand puts on the arm, or else the typical size of α.
        unit = max(abs(rows.C @ multiplier), rows.D @ np.abs(multiplier * constant)) / n if rows.separate_arms else 0
        unit = unit or np.sqrt(rows.D @ alpha**2 / n) or 1.0
        sums = multiplier * np.array([rows.C, rows.D * constant - rows.C, rows.D * alpha - rows.C])
        target, before, after = (sums @ X - np.outer(sums.sum(1), mean))[:, columns] / (spread[columns] * n)
        to_clusters = csr_array((sums[2], (member, site)))
        gaps = to_clusters @ X
        gaps -= np.outer(to_clusters.sum(1), mean)
        noise = (gaps.std(0) * np.sqrt(len(gaps)))[columns] / (spread[columns] * n)
        measures = np.column_stack([target, target + after, before / unit, after / unit, noise / unit])
        names = [rows.layout.names[j] + suffix for j in columns]
        tables.append(pd.DataFrame(measures, names, ["target", "weighted", "before", "after", "std_error"], float))
    return pd.concat(tables)


def _findings(rows: Rows, weights: pd.DataFrame, balance: pd.DataFrame, worse_than_constant: bool) -> dict[str, str]:
    findings = {}
    easier = "a smaller shift" if not rows.separate_arms else "ATT" if np.all(rows.terms.share) else None
    remedy = (
        f"An estimand that stays closer to the data, such as {easier}, needs less overlap; so does" if easier else "Try"
    )
    for name, arm in weights.iterrows():
        where = f"with {name}" if rows.separate_arms else "in all"
        if 0 < arm["effective size"] < THIN_SHARE * arm["rows"] or arm.get("largest's share", 0) > max(
            DOMINANT_SHARE, 5 / arm["rows"]
        ):
            findings["overlap"] = (
                f"Overlap is thin: the {arm['rows']:,.0f} rows {where} have an effective sample size of "
                f"{arm['effective size']:,.0f}, and one carries {arm.iloc[-1]:.1%} of their weight. "
                f"{remedy} a narrower population."
            )
    if worse_than_constant:
        findings["loss"] = (
            "The representer has a higher Riesz loss than a constant, so it is mostly noise. Regularise it "
            "more, or use RieszStack."
        )
    off = balance[balance["after"].abs() > np.maximum(IMBALANCE, NOISE * balance["std_error"])]
    if len(off):
        findings["balance"] = (
            f"The weights leave {len(off)} of {len(balance)} terms unbalanced; the worst is "
            f"{off['after'].abs().idxmax()}, "
            f"off by {off['after'].abs().max():.2f} standard deviations. Try a more flexible or less "
            "regularised learner for the representer, and see whether the estimate moves."
        )
    return findings
