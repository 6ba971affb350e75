"""Growing trees with xgboost from our own gradients, for boosting and for forests."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.rows import StackedRows
from rieszlib.data.scaling import Scaler
from rieszlib.learners.problem import Problem

type Condition = tuple[int, float, bool]  # a column, a threshold, and whether the row lies below it
type Rule = frozenset[Condition]  # all must hold

# A split on a covariate gains nothing until the dose has been split, so the dose is all but always on offer.
TREATMENT_ODDS = 1e3


class Trees:
    """One xgboost model a fold, all on one binned matrix. Held-out rows take part with zero gradient."""

    def __init__(self, problem: Problem, max_bin: int, **settings: Any) -> None:
        import xgboost

        self.scaler = Scaler(problem.sites.X)  # xgboost's 32-bit floats would blur a column such as a date
        odds = np.where(problem.is_treatment, TREATMENT_ODDS, 1.0)[self.scaler.keep]
        self.matrix = xgboost.DMatrix(self._columns(problem.sites), nthread=1, feature_weights=odds)
        settings |= {"tree_method": "hist", "max_bin": max_bin, "base_score": 0.0, "nthread": 1}
        settings |= {"seed": problem.folds.seed, "seed_per_iteration": True}
        self.boosters = [xgboost.Booster(settings, [self.matrix]) for _ in problem.every_fold]

    def _columns(self, rows: StackedRows) -> Array:
        return np.concatenate([self.scaler(chunk.X).astype("f4", order="C") for chunk in rows.chunks()])

    def grow(self, k: int, round_: int, gradient: Array, hessian: Array) -> None:
        self.boosters[k].boost(self.matrix, round_, grad=gradient.astype("f4"), hess=hessian.astype("f4"))

    def fitted(self, k: int) -> Array:
        return self.boosters[k].predict(self.matrix, output_margin=True, validate_features=False)

    def finish(self, rounds: int) -> Trees:
        """Keep the first rounds, and drop the training data."""
        self.boosters = [booster[:rounds] for booster in self.boosters]
        del self.matrix
        return self

    def __call__(self, rows: StackedRows, which: Sequence[int]) -> Array:
        X = self._columns(rows)
        return np.array([self.boosters[k].inplace_predict(X, predict_type="margin") for k in which], float).T

    def rules(self, k: int, most: int) -> list[Rule]:
        """The nodes of fold k's trees whose splits gained most, each also with only its last conditions."""
        model = json.loads(self.boosters[k].save_raw("json"))["learner"]["gradient_booster"]["model"]
        gains: Counter[Rule] = Counter()
        for tree in model["trees"]:
            for conditions, gain in _splits(tree):
                gains[frozenset(conditions)] += gain / len(conditions)
        return [rule for rule, _ in gains.most_common(most)]

    def indicators(self, rows: StackedRows, rules: Sequence[Rule]) -> Array:
        """For each rule, whether each row meets it."""
        X = self.scaler(rows.X).astype("f4")
        met = np.ones((len(rules), len(rows)), bool)
        for meets, rule in zip(met, rules, strict=True):
            for column, threshold, below in rule:
                meets &= (X[:, column] < threshold) == below
        return met


def _splits(tree: dict[str, Any]) -> Iterator[tuple[list[Condition], Any]]:
    """With each split's gain: its own condition, and every longer end of the paths to its two children."""
    paths: dict[int, list[Condition]] = {0: []}
    for node, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
        if left <= 0 or node not in paths:
            continue
        column, threshold = tree["split_indices"][node], tree["split_conditions"][node]
        paths[left] = [*paths[node], (column, threshold, True)]
        paths[right] = [*paths[node], (column, threshold, False)]
        gain = tree["loss_changes"][node]
        yield paths[left][-1:], gain
        for child in (left, right):
            for start in range(len(paths[node])):
                yield paths[child][start:], gain
