"""The classical route to the representer: estimate the propensity, and divide by it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.data.table import with_values
from rieszlib.estimands import ATE, ATT, TSM, Estimand
from rieszlib.folds import Folds
from rieszlib.learners.base import Learner, Model, Trained, Unsuitable, require
from rieszlib.learners.external import as_learner
from rieszlib.learners.known_propensity import KnownPropensity, known_chances
from rieszlib.rows import Layout, Rows, Sites


@dataclass(frozen=True)
class Flows:
    """For a site (a, x): the weight that the estimand sends to it from a unit (b, x), for each arm b.

    The representer is then Σ_b flow(b → a) P(b | x) / P(a | x).
    """

    estimand: Estimand
    layout: Layout
    mean_share: float
    filler: pd.DataFrame  # one row of the columns outside Z, on which the weights must not depend

    @classmethod
    def of(cls, rows: Rows) -> Flows:
        if rows.outcome is not None or rows.estimand is None or rows.layout.n_arms < 2:
            raise Unsuitable(
                "PropensityRiesz learns the representer of an estimand that moves a discrete treatment among "
                f"its levels, and cannot fit {'a regression' if rows.outcome is not None else repr(rows.estimand)}."
            )
        others = rows.sites.data.drop(columns=rows.layout.columns)
        filler = others.iloc[[rows.observed.argmax()], ~others.columns.duplicated()]
        flows = cls(rows.estimand, rows.layout, rows.mean_share, filler)
        if type(rows.estimand) in (ATE, ATT, TSM):  # these read nothing but the treatment
            return replace(flows, filler=filler.iloc[:, :0])
        # The table in another order shows whether each row's weights follow from its own Z.
        units = np.arange(rows.n)[::-1]
        table = rows.sites.data.iloc[units].reset_index(drop=True)
        actual = np.zeros((rows.n, rows.layout.n_arms))
        np.add.at(actual, (rows.sites.unit, rows.sites.arm), rows.c)
        try:
            valid = np.allclose(flows._sent(table), actual[units])
            for arm in range(rows.layout.n_arms):
                valid &= bool(np.isfinite(flows._sent(with_values(table, rows.layout.levels_of(arm)))).all())
        except ValueError, IndexError:
            valid = False
        if not valid:
            raise Unsuitable(
                f"PropensityRiesz cannot fit {rows.estimand!r}: its weights depend on more than each row's "
                "treatment and covariates. Use a learner of the Riesz loss, such as RieszBoost."
            )
        return flows

    def _sent(self, table: pd.DataFrame) -> Array:
        """Each row's weight on each arm."""
        filled = self.filler.iloc[np.zeros(len(table), int)].set_axis(table.index)
        table = pd.concat([table[self.layout.columns], filled], axis=1)
        terms = self.estimand.terms(table, np.random.default_rng(0))
        sent = np.zeros((len(table), self.layout.n_arms))
        for weight, changes in terms.points:
            weight = np.broadcast_to(terms.share * np.float64(1) * weight, len(table))
            used = np.flatnonzero(weight)
            arm = self.layout.arm(with_values(table[self.layout.treatments], changes).iloc[used])
            sent[used, arm] += weight[used] / self.mean_share
        return sent

    def __call__(self, sites: Sites) -> Array:
        # A unit's sites share its covariates, so each unit is asked once.
        units, position = np.unique(sites.unit, return_inverse=True)
        table = sites.data[self.layout.columns].iloc[units].reset_index(drop=True)
        origins = (with_values(table, self.layout.levels_of(arm)) for arm in range(self.layout.n_arms))
        return np.column_stack([self._sent(origin)[position, sites.arm] for origin in origins])


@dataclass(frozen=True)
class Inverted:
    flows: Flows
    chances: list[Model]  # of each arm; of two arms, the second only
    response: Model | None  # the chance that the outcome is observed
    clip: float  # for every chance
    floors: Array  # for the divisor, by arm

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        covariates = self.flows.layout.covariates_only(sites)
        chances = np.array([model(covariates, which) for model in self.chances])
        return self.representer(sites, chances, self.response(sites, which) if self.response else 1.0)[0]

    def representer(self, sites: Sites, chances: Array, response: Array | float) -> tuple[Array, Array]:
        """α for each site and fold, and where a bound changed it."""
        p = np.clip(chances, self.clip, 1 - self.clip)
        clipped = np.any(p != chances, axis=0) | (response < self.clip)
        p = np.concatenate([1 - p, p]) if len(p) == 1 else p
        # Measured from a base flow, so that the chances need not add up to one.
        flows = self.flows(sites).T[:, :, None]
        base = np.median(flows, axis=0) if len(p) > 2 else flows[0]
        received = base + ((flows - base) * p).sum(0)
        chance, floor = (
            p[sites.arm, np.arange(len(sites))] * np.maximum(response, self.clip),
            self.floors[sites.arm, None],
        )
        with np.errstate(divide="ignore"):
            alpha = np.divide(received, np.maximum(chance, floor), out=np.zeros_like(chance), where=received != 0)
        return alpha, clipped | (
            (chance < floor) & np.any(flows * (np.arange(len(p))[:, None] != sites.arm)[:, :, None], axis=0)
        )


class PropensityRiesz(Learner):
    """The representer from an estimated or known propensity, such as A/π − (1 − A)/(1 − π) for the ATE.

    It serves any estimand that moves a discrete treatment among its levels, a `Functional` too. With
    more than two levels, each gets its own classifier. Missing outcomes get one more.

    Parameters
    ----------
    classifier
        A scikit-learn classifier, or one of this library's learners. By default `RieszStack`.
    clip
        Estimated chances are kept within [clip, 1 − clip]. By default only the divisor is bounded: for an
        arm with m rows, at its share of the rows over √m·log(m)/2. The result says how many were moved.
    propensity
        The known chances by level, such as ``{"drug": 0.8}``, each a number or a column; one level may be left out.
        A bare number or column is for the larger of two ordered levels. It is not clipped.

    Examples
    --------
    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.PropensityRiesz(rl.ATE("a")).fit(design.Z)
    >>> print(abs(model.predict(design.Z) - design.alpha(design.Z)).mean() < 0.7)
    True
    """

    _tuning_folds = 0

    def __init__(
        self,
        estimand: Estimand | None = None,
        classifier: Any = None,
        *,
        clip: float | None = None,
        propensity: KnownPropensity | None = None,
        features: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimand = estimand
        self.classifier = classifier
        self.clip = clip
        self.propensity = propensity
        self.features = features
        self.random_state = random_state

    def _train(self, rows: Rows, folds: Folds) -> Trained:
        from rieszlib.learners.stack import RieszStack  # which has this learner as a member

        require(self, clip=self.clip is None or 0 <= self.clip < 0.5)
        flows, n_arms, arm = Flows.of(rows), rows.layout.n_arms, rows.sites.arm[: rows.n]
        classifier = RieszStack() if self.classifier is None else self.classifier
        everyone = replace(rows, observed=np.ones(rows.n, bool))

        def chance_of(event: Array, problem: Rows) -> Trained:
            problem = problem.regression(event.astype(float))
            return as_learner(classifier, problem).cross_fit(problem, folds)

        clip, floors = self.clip or 0.0, np.zeros(n_arms)
        if self.propensity is None:
            on_covariates = everyone.of_covariates()
            chances = [chance_of(arm == level, on_covariates) for level in range(n_arms == 2, n_arms)]
        else:
            clip, known = 0.0, known_chances(self.propensity, rows)
            chances = [
                Trained(chance, chance(rows.sites, [0])[:, 0]) for chance in (known[1:] if n_arms == 2 else known)
            ]
        if self.clip is None and self.propensity is None:
            size = np.maximum(np.bincount(arm[rows.observed], minlength=n_arms), 4)
            floors = np.bincount(arm, rows.D[: rows.n], n_arms) / rows.n / (np.sqrt(size) * np.log(size) / 2)
        response = None if rows.observed.all() else chance_of(rows.observed, everyone)

        model = Inverted(flows, [c.model for c in chances], response.model if response else None, clip, floors)
        held_out = np.array([chance.held_out[rows.sites.unit, None] for chance in chances])
        values, bounded = model.representer(rows.sites, held_out, response.held_out[:, None] if response else 1.0)
        count = int(bounded[: rows.n].sum())
        how = f"clipped to [{clip:g}, {1 - clip:g}]" if clip else "kept away from zero, to bound the weight,"
        return Trained(model, values[:, 0], [f"The propensity was {how} in {count:,} of the rows."] * bool(count))
