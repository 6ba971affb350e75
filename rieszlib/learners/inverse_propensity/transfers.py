"""How much weight an estimand moves between the arms of a discrete treatment.

If a unit (b, x) sends t(b → a | x) to the evaluation point (a, x), the representer is
Σ_b t(b → a | x) P(b | x) / P(a | x).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rieszlib._types import Array
from rieszlib.core.nuisances import Nuisance, Representer
from rieszlib.core.regressors import Regressors
from rieszlib.core.rows import StackedRows
from rieszlib.core.stages import mean_share
from rieszlib.data.table import with_values
from rieszlib.estimands import Estimand
from rieszlib.learners.errors import Unsuitable


@dataclass(frozen=True, eq=False)
class ArmTransfers:
    estimand: Estimand
    regressors: Regressors
    mean_share: float
    filler: pd.DataFrame  # one row of the columns outside Z, on which the weights must not depend

    @classmethod
    def of(cls, nuisance: Nuisance) -> ArmTransfers:
        """It raises `Unsuitable` unless each unit's weights follow from its own treatment and covariates."""
        stage, estimand = nuisance.stage, nuisance.stage.estimand
        if not isinstance(nuisance, Representer) or estimand is None or stage.regressors.n_arms < 2:
            what = repr(estimand) if isinstance(nuisance, Representer) else "a regression"
            raise Unsuitable(
                "PropensityRiesz learns the representer of an estimand that moves a discrete treatment among "
                f"its levels, and cannot fit {what}."
            )
        others = stage.rows.data.drop(columns=stage.regressors.columns)
        columns = [] if estimand._reads_only_treatment else ~others.columns.duplicated()
        filler = others.iloc[[stage.has_outcome.argmax()], columns]
        transfers = cls(estimand, stage.regressors, mean_share(stage, nuisance.weights), filler)
        has_own_treatment = stage.population is not None and not stage.population.is_like_study
        if (
            has_own_treatment
            or not nuisance.is_first
            or not (estimand._reads_only_treatment or transfers._reproduce(nuisance))
        ):
            raise Unsuitable(
                f"PropensityRiesz cannot fit {estimand!r}: its weights depend on more than each row's "
                "treatment and covariates. Use a learner of the Riesz loss, such as RieszBoost."
            )
        return transfers

    def __call__(self, rows: StackedRows) -> Array:
        """What each row receives from each arm."""
        if self.estimand._reads_only_treatment:
            levels = pd.DataFrame(map(self.regressors.levels_of, range(self.regressors.n_arms)))
            return self._sent(levels).T[rows.arm]
        # A unit's rows share its covariates, so each unit is asked once.
        units, position = np.unique(rows.unit, return_inverse=True)
        table = rows.data[self.regressors.columns].iloc[units].reset_index(drop=True)
        return np.column_stack([sent[position, rows.arm] for sent in self._sent_from_each_arm(table)])

    def _reproduce(self, representer: Representer) -> bool:
        """A user's own function can only be tried: on the table in another order, and with each row in each arm."""
        rows = representer.rows
        actual = np.zeros((representer.stage.n, self.regressors.n_arms))
        np.add.at(actual, (rows.unit, rows.arm), representer.point_weights)
        backwards = rows.data.iloc[::-1].reset_index(drop=True)
        population = representer.stage.population
        in_target = population.in_target[:, None] if population else 1
        try:
            is_same = np.allclose(self._sent(backwards)[::-1] * in_target, actual)
            return is_same and all(np.isfinite(sent).all() for sent in self._sent_from_each_arm(backwards))
        except ValueError, IndexError:
            return False

    def _sent_from_each_arm(self, table: pd.DataFrame) -> list[Array]:
        arms = range(self.regressors.n_arms)
        return [self._sent(with_values(table, self.regressors.levels_of(arm))) for arm in arms]

    def _sent(self, table: pd.DataFrame) -> Array:
        """What each unit sends to each arm."""
        filled = self.filler.iloc[np.zeros(len(table), int)].set_axis(table.index)
        table = pd.concat([table.filter(self.regressors.columns), filled], axis=1)
        terms = self.estimand.terms(table, np.random.default_rng(0))
        share = np.broadcast_to(terms.share, len(table)).astype(float)
        sent = np.zeros((len(table), self.regressors.n_arms))
        for point in terms.points:
            weight = share * point.weight
            used = np.flatnonzero(weight)
            arm = self.regressors.arm(with_values(table[self.regressors.treatments], point.changes).iloc[used])
            sent[used, arm] += weight[used] / self.mean_share
        return sent
