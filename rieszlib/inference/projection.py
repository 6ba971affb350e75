"""From scores to estimates: the β that solves E[b(score − share · b′β)] = 0.

With b = 1 it is the target itself, with an indicator a group's, and with covariates a linear summary.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from rieszlib._types import Array
from rieszlib.core.sampling.design import Sampling, SmallSample
from rieszlib.core.sampling.leverage import WeightedMean
from rieszlib.core.score import Correction
from rieszlib.inference.estimate import Estimate
from rieszlib.inference.scores import WITH_STANDARD_ERROR, Scores


def project_scores(repeats: Sequence[Scores], method: str, sampling: Sampling, basis: Array | None) -> list[Estimate]:
    """An estimate for each column of the basis, averaged over the repeats. With no basis, the target itself."""
    # A whole sample of like rows has the textbook interval. A group may be small.
    is_textbook = basis is None and sampling.is_simple
    if basis is None:
        basis = np.ones((len(sampling), 1))
    projections = [_Projection(scores, method, sampling, basis) for scores in repeats]

    estimates = []
    for j in range(basis.shape[1]):
        values = np.array([each.coefficients[j] for each in projections])
        influence = np.array([each.influence(j) for each in projections])
        contributions = np.array([each.contributions(j) for each in projections])
        estimate = Estimate.of_repeats(values, influence, contributions, sampling)
        if method not in WITH_STANDARD_ERROR or np.isnan(estimate.value):
            estimates.append(replace(estimate, influence=influence * np.nan).without_standard_error())
            continue
        if (events := repeats[0].events) is not None:
            loadings = np.mean([each.outcome_loadings(j) for each in projections], axis=0)
            estimate = replace(estimate, events=[events.times(loadings)])
        estimates.append(estimate if is_textbook else _with_degrees_of_freedom(estimate, projections[0], j))
    return estimates


def _with_degrees_of_freedom(estimate: Estimate, projection: _Projection, j: int) -> Estimate:
    direction = projection.direction(j)
    estimate = replace(estimate, precisions=projection.small_sample.precisions(direction))
    if not projection.small_sample.rests_on_one_cluster(direction):
        return estimate
    unit = "row" if estimate.sampling.cluster is None else "cluster"
    return estimate.without_standard_error(f"No standard error: it rests on one {unit}, whose own error nothing shows.")


class _Projection:
    """That of one split's scores."""

    def __init__(self, scores: Scores, method: str, sampling: Sampling, basis: Array) -> None:
        self.scores, self.sampling, self.basis = scores, sampling, basis
        self.weights = sampling.weights / len(sampling)
        gram = (basis.T * (self.weights * scores.divisor(method))) @ basis
        # A group with none of the rows to average over has no estimate.
        self.inverse = np.linalg.inv(gram) if gram.diagonal().all() else gram * np.nan
        self.coefficients = self.inverse @ (basis.T @ (self.weights * scores.by_method[method]))

        theta = np.nan_to_num(basis @ self.coefficients)
        self.corrections = scores.corrections_at(theta)
        self.errors = scores.estimating_function(method, theta)
        self.restored_errors = self.errors + scores.shrinkage_at(theta)

    def direction(self, j: int) -> Array:
        """What multiplies each row's score in coefficient j."""
        return self.basis @ self.inverse[j]

    def influence(self, j: int) -> Array:
        return self.direction(j) * self.errors

    def contributions(self, j: int) -> Array:
        plain = self.sampling.contributions(self.direction(j) * self.restored_errors)
        return plain if self.sampling.is_simple else plain + self.small_sample.correction(self.direction(j))

    def outcome_loadings(self, j: int) -> Array:
        has_weights = self.scores.events is not None and self.scores.events.has_weights
        return self.weights * (1.0 if has_weights else self.scores.outcome_weights) * self.direction(j)

    @cached_property
    def small_sample(self) -> SmallSample:
        """The estimate is a mean of the plug-in terms, plus a weighted mean of the residuals for each sign of α."""
        plug_in = self.restored_errors - sum(correction.value for correction in self.corrections)
        by_stage = [_by_sign(correction) for correction in self.corrections]
        share = self.scores.share
        if not self.scores.plug_in_has_outcome:
            return self.sampling.small_sample([[WeightedMean(plug_in, share != 0)], *by_stage], self.basis)
        own_residuals = WeightedMean(np.divide(plug_in, share, out=np.zeros(len(share)), where=share != 0), share)
        return self.sampling.small_sample([[own_residuals, *chain(*by_stage)]], self.basis, pools_shocks=True)


def _by_sign(correction: Correction) -> list[WeightedMean]:
    positive = WeightedMean(correction.residual, np.maximum(correction.clever_covariate, 0))
    negative = WeightedMean(correction.residual, np.minimum(correction.clever_covariate, 0))
    return [positive, negative]
