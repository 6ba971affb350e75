"""The structural route (Farrell, Liang and Misra): the score H − H_θ Λ(x)⁻¹ ℓ_θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rieszlib._types import Array, Column
from rieszlib.data.table import complete_column, show, suggest
from rieszlib.estimands import ATE, AverageDerivative
from rieszlib.estimands.doses import require_dose
from rieszlib.estimation.analysis import Analysis, Repeat
from rieszlib.estimation.inputs import Inputs
from rieszlib.estimation.overlap import check_reach
from rieszlib.families import FAMILIES, Family
from rieszlib.folds import Folds
from rieszlib.inference.result import Result
from rieszlib.inference.scores import Scores
from rieszlib.learners.base import Diverged
from rieszlib.learners.propensity import PropensityRiesz
from rieszlib.rows import Rows
from rieszlib.training import Training

if TYPE_CHECKING:
    from rieszlib.networks.structural import StructuralNetworks

TARGETS = {
    "ate": "the average effect of {t} on the mean of {y}",
    "ame": "the average marginal effect of {t} on the mean of {y}",
    "slope": "the average coefficient of {t} in the index of {y}",
}
HESSIANS = ("auto", "learned", "propensity", "global")
DEFAULT_TRAINING = Training(learning_rate=5e-3, weight_decay=0.5, patience=8)
ILL_CONDITIONED = 1_000.0


def structural(
    data: pd.DataFrame,
    *,
    outcome: Column,
    treatment: Column,
    covariates: Sequence[Column],
    family: str | Family = "linear",
    target: Any = "ate",
    treated: Any = None,
    hessian: Any = "auto",
    classifier: Any = None,
    parameters: Any = None,
    hidden: Sequence[int] = (32, 32),
    training: Training = DEFAULT_TRAINING,
    device: str = "cpu",
    folds: Any = 5,
    repeats: int = 1,
    cluster: Any = None,
    weights: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Result:
    """Estimate E[H(T, θ(X))], where a network maps the covariates to the parameters θ of a loss ℓ(Y, T, θ).

    The score is H − H_θ Λ(x)⁻¹ ℓ_θ with Λ(x) = E[ℓ_θθ | x]. It needs torch. The result's ``representer`` is
    what multiplies the residual in that score. Arguments not listed here are as in `dml`.

    Parameters
    ----------
    family
        ``"linear"``, ``"logit"``, ``"probit"``, ``"poisson"``, ``"gamma"`` or ``"negative binomial"``, each in
        the index θ₀ + θ₁T; or a `Family`. A binary treatment enters as 0 and 1.
    target
        ``"ate"``, on the scale of the mean, for a binary treatment; ``"ame"``, the average marginal effect, which
        for a binary treatment is the same; ``"slope"``, the average θ₁; or a function H(t, θ) of tensors.
    treated
        The treated level, if the treatment is text.
    hessian
        How to get Λ(x). ``"propensity"`` forms it exactly from the estimated chances of a binary treatment.
        ``"learned"`` regresses the rows' Hessians on X; where they depend on θ, each training set is cut in two for
        that. ``"auto"`` takes the first where it can. ``"global"``, one mean for all rows, undercovers under
        confounding. A function of the table gives a known Λ, as an array of rows by parameters by parameters.
    classifier
        The learner of the propensity, as in `PropensityRiesz`.
    parameters
        A known θ in place of the network: a function from the table to an array of rows by parameters.
    hidden, training, device
        The networks' layer widths, `Training` and device.
    """
    call = partial(structural, **locals())
    name = family.lower().replace("_", " ") if isinstance(family, str) else "given"
    if not isinstance(family, Family) and name not in FAMILIES:
        raise ValueError(f"There is no family {family!r}. {suggest(family, FAMILIES)}")
    for argument, value, options in (("target", target, TARGETS), ("hessian", hessian, HESSIANS)):
        if not callable(value) and not (isinstance(value, str) and value in options):
            raise ValueError(f"{argument} must be a function or a name, not {value!r}. {suggest(value, options)}")
    model = family if isinstance(family, Family) else FAMILIES[name]
    inputs = Inputs.check(data, outcome, covariates, cluster, weights)
    inputs.require_distinct([treatment])
    if outside := int(np.sum((inputs.y < model.support[0]) | (inputs.y > model.support[1]))):
        raise ValueError(
            f"The {name} family needs an outcome within {model.support}; {outcome!r} is not in {outside} rows."
        )
    binary = complete_column(inputs.data, treatment, "treatment").nunique() <= 2
    if not binary and (target == "ate" or hessian == "propensity"):
        raise ValueError(
            f"target='ate' and hessian='propensity' need a treatment with two levels, and {treatment!r} has more. For a "
            "dose, use target='ame' or 'slope'. For a contrast of two levels, use dml with ATE."
        )
    # The matching estimand supplies the checks, and the points at which diagnose looks at the representer.
    twin = ATE(treatment, treated).bind(inputs.data) if binary else _slope_in(treatment, inputs.data)
    analysis = Analysis(inputs, twin, folds, repeats, False, random_state, n_jobs)

    from rieszlib.networks.derivatives import Calculus
    from rieszlib.networks.structural import StructuralNetworks

    rows = analysis.rows
    is_treated = rows.m(rows.sites.dose)[0] > 0  # false if `treated` names the smaller level
    doses = rows.sites.dose if is_treated or not binary else 1 - rows.sites.dose
    y = np.where(rows.observed, inputs.y, np.nanmean(inputs.y))
    X = rows.sites.X[: rows.n, ~rows.layout.moved]
    networks = StructuralNetworks(
        Calculus(model, target, binary), X, doses[: rows.n], y, rows.weights, rows.observed, hidden, training, device
    )
    if hessian == "auto":
        hessian = "propensity" if binary else "learned"
    route = _Route(networks, rows, doses, hessian, classifier, parameters)
    what = "E[H(T, θ(X))] for {y}" if callable(target) else TARGETS[target]
    levels = f" ({show(twin.treated)} against {show(twin.control)})" if isinstance(twin, ATE) else ""
    title = f"Structural model, {name} family: {what.format(t=f'{treatment}{levels}', y=outcome)}"
    return analysis.result(route, "target" if callable(target) else target.upper(), title, "one-step", call)


def _slope_in(treatment: Column, data: pd.DataFrame) -> AverageDerivative:
    """The model supplies the slope, so the dose may lie on a grid."""
    doses = require_dose(AverageDerivative(treatment), data, treatment)
    return AverageDerivative(treatment, step=0.1 * float(doses.std()))


@dataclass(frozen=True)
class _Route:
    networks: "StructuralNetworks"
    rows: Rows
    doses: Array  # at the sites
    hessian: Any
    classifier: Any
    parameters: Any

    def __call__(self, folds: Folds, _: Folds) -> Repeat:
        rows, networks, calculus = self.rows, self.networks, self.networks.calculus
        units, t, size = np.arange(rows.n), networks.t, calculus.family.n_parameters
        hessian_varies, slope_varies = self._what_varies()
        learns = self.hessian == "learned" or (slope_varies and not calculus.binary)
        inner = folds.for_tuning(5, refit=False) if folds.in_sample else folds
        splits = learns and hessian_varies and self.parameters is None
        for_theta, for_lambda = inner.halves() if splits else (inner, inner)
        if self.parameters is None:
            thetas, history = networks.parameters(for_theta)
        else:
            thetas, history = np.tile(self._known(self.parameters, "parameters", size), (len(inner), 1, 1)), None
        theta, notes = folds.pick(thetas, units), []
        value, slope = calculus.H(t, theta)
        if learns:
            Lambda, mean_slope = (folds.pick(each, units) for each in networks.curvature(for_lambda, thetas))
            slope = mean_slope if slope_varies else slope
        elif slope_varies:
            chances = self._chances(replace(rows, observed=np.ones(rows.n, bool)), folds)[0]
            slope = sum(chance[:, None] * calculus.H(0 * t + arm, theta)[1] for arm, chance in enumerate(chances))
        own = calculus.expected_hessian(t, theta) * rows.observed[:, None, None]
        if self.hessian == "propensity":
            chances, notes = self._chances(rows, folds)
            Lambda = sum(
                p[:, None, None] * calculus.expected_hessian(0 * t + arm, theta) for arm, p in enumerate(chances)
            )
        elif self.hessian == "global":
            Lambda = np.broadcast_to(np.average(own, 0, rows.weights), own.shape)
            notes = ["One Λ serves all rows, so under confounding the interval will cover too rarely."]
        elif callable(self.hessian):
            Lambda = self._known(self.hessian, "hessian", size, size)

        condition = _condition(Lambda, np.average(own, 0, rows.weights))
        notes += ["Λ(x) is close to singular in some rows, where the treatment hardly varies. See diagnose()."] * bool(
            condition > ILL_CONDITIONED
        )
        unit = rows.sites.unit
        per_residual = calculus.per_residual(self.doses, theta[unit])

        def representer(slope: Array) -> Array:
            return np.sum(np.linalg.solve(Lambda, slope[..., None])[unit, :, 0] * per_residual, axis=1)

        # Overlap is judged on the effect on the mean, whatever the target.
        on_mean = self._is_effect_on_mean(theta)
        alpha = representer(slope)
        effect = alpha if on_mean else representer(replace(calculus, target="ame").H(t, theta)[1])
        factor, widened = (
            check_reach(rows, effect) if calculus.binary and self.hessian in ("propensity", "learned") else (1.0, [])
        )
        weight, residual = alpha[: rows.n] * rows.observed, (networks.y - calculus.mean(t, theta)) * rows.observed
        correction = -np.sum(
            np.linalg.solve(Lambda, slope[..., None])[..., 0] * calculus.loss(networks.y, t, theta, 1)[1], axis=1
        )
        numerators = {"plug-in": value, "one-step": value + correction * rows.observed}
        if not np.isfinite(numerators["one-step"]).all():
            raise Diverged("The structural score is not finite in some rows. Check the family against the outcome.")
        m_alpha = rows.m(alpha) if on_mean and calculus.binary else weight**2
        scores = Scores(
            numerators,
            dict.fromkeys(numerators, np.ones(rows.n)),
            weight,
            m_alpha,
            residual,
            (factor - 1) * weight * residual,
        )
        source = "given" if callable(self.hessian) else self.hessian.replace("propensity", "from the propensity")
        facts = [f"Λ {source}{' on a further split' * splits}, with condition numbers up to {condition:.3g}"]
        return Repeat(scores, effect, [*notes, *widened], history, facts)

    def _what_varies(self) -> tuple[bool, bool]:
        """Whether the Hessian depends on θ, and whether H_θ depends on the treatment."""
        calculus, t = self.networks.calculus, self.networks.t
        theta = np.random.default_rng(0).uniform(0.5, 1, (len(t), calculus.family.n_parameters)) / (1 + np.abs(t).max())
        same_hessian = np.allclose(
            calculus.expected_hessian(t, theta), calculus.expected_hessian(t, theta / 2), 1e-9, 0
        )
        return not same_hessian, not np.allclose(calculus.H(t, theta)[1], calculus.H(t[::-1].copy(), theta)[1], 1e-9, 0)

    def _is_effect_on_mean(self, theta: Array) -> bool:
        calculus, t = self.networks.calculus, self.networks.t
        return bool(np.allclose(calculus.H(t, theta)[0], replace(calculus, target="ame").H(t, theta)[0], 1e-9, 0))

    def _chances(self, rows: Rows, folds: Folds) -> tuple[Array, list[str]]:
        """The chance of each arm with an observed outcome: the inverse of the ATE's weight at that point."""
        weights = PropensityRiesz(classifier=self.classifier).cross_fit(rows, folds)
        chances = np.empty((2, rows.n))
        chances[self.doses.astype(int), rows.sites.unit] = 1 / np.abs(weights.held_out)
        return chances, weights.notes

    def _known(self, function: Any, name: str, *shape: int) -> Array:
        values = np.asarray(function(self.rows.sites.data.copy(deep=False)), float)
        if values.shape != (self.rows.n, *shape) or not np.isfinite(values).all():
            raise ValueError(f"{name} must return finite numbers of shape {(self.rows.n, *shape)}, not {values.shape}.")
        return values


def _condition(Lambda: Array, typical: Array) -> float:
    """The largest condition number of Λ(x), in the coordinates in which the mean Hessian is the identity."""
    whiten = np.linalg.inv(np.linalg.cholesky(typical))
    spectrum = np.linalg.eigvalsh(whiten @ Lambda @ whiten.T)
    if singular := int(np.sum(spectrum[:, 0] <= 1e-12 * spectrum[:, -1])):
        raise ValueError(f"Λ(x) is singular in {singular} rows: there, the data do not identify every parameter.")
    return float(np.max(spectrum[:, -1] / spectrum[:, 0]))
