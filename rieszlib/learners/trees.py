"""Growing trees with xgboost from our own gradients, for boosting and for forests."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.learners.dictionary import Scaler
from rieszlib.learners.parts import Problem
from rieszlib.rows import Sites

# Conditions (column, threshold, whether below it) that must all hold.
type Rule = frozenset[tuple[int, float, bool]]


class Trees:
    """One xgboost model a fold, all on one binned matrix. Held-out rows take part with zero gradient."""

    def __init__(self, problem: Problem, max_bin: int, **settings: Any) -> None:
        import xgboost

        self.scaler = Scaler(problem.sites.X)  # xgboost's 32-bit floats would blur a column such as a date
        # A split on a covariate gains nothing until the dose has been split, so the dose is always on offer.
        odds = np.where(problem.moved, 1e3, 1.0)[self.scaler.keep]
        self.matrix = xgboost.DMatrix(self._columns(problem.sites), nthread=1, feature_weights=odds)
        settings |= {"tree_method": "hist", "max_bin": max_bin, "base_score": 0.0, "nthread": 1}
        settings |= {"seed": problem.folds.seed, "seed_per_iteration": True}
        self.boosters = [xgboost.Booster(settings, [self.matrix]) for _ in problem.train]

    def _columns(self, sites: Sites) -> Array:
        return np.concatenate([self.scaler(chunk.X).astype("f4", order="C") for chunk in sites.chunks()])

    def grow(self, k: int, round_: int, gradient: Array, hessian: Array) -> None:
        self.boosters[k].boost(self.matrix, round_, grad=gradient.astype("f4"), hess=hessian.astype("f4"))

    def fitted(self, k: int) -> Array:
        return self.boosters[k].predict(self.matrix, output_margin=True, validate_features=False)

    def finish(self, rounds: int) -> Trees:
        """Keep the first rounds, and drop the training data."""
        self.boosters = [booster[:rounds] for booster in self.boosters]
        del self.matrix
        return self

    def __call__(self, sites: Sites, which: Sequence[int]) -> Array:
        X = self._columns(sites)
        return np.array([self.boosters[k].inplace_predict(X, predict_type="margin") for k in which], float).T

    def rules(self, k: int, most: int) -> list[Rule]:
        """The nodes of fold k's trees whose splits gained most, each also with only its last conditions."""
        gains: Counter[Rule] = Counter()
        for tree in json.loads(self.boosters[k].save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
            paths: dict[int, list[tuple[int, float, bool]]] = {0: []}
            for node, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
                if left > 0 and node in paths:
                    split = (tree["split_indices"][node], tree["split_conditions"][node])
                    paths[left], paths[right] = [*paths[node], (*split, True)], [*paths[node], (*split, False)]
                    for rule in [
                        paths[left][-1:],
                        *(paths[side][i:] for side in (left, right) for i in range(len(paths[node]))),
                    ]:
                        gains[frozenset(rule)] += tree["loss_changes"][node] / len(rule)
        return [rule for rule, _ in gains.most_common(most)]

    def indicators(self, sites: Sites, rules: Sequence[Rule]) -> Array:
        """For each rule, whether each site meets it."""
        X, met = self.scaler(sites.X).astype("f4"), np.ones((len(rules), len(sites)), bool)
        for row, rule in zip(met, rules, strict=True):
            for column, threshold, below in rule:
                row &= (X[:, column] < threshold) == below
        return met
