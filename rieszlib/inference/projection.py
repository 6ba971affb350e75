"""From scores to estimates: the β that solves E[b(numerator − share · b′β)] = 0.

With b = 1 it is the target itself, with an indicator a group's, and with covariates a linear summary.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rieszlib._types import Array
from rieszlib.inference.leverage import ClusteredRegression, RandomEffects
from rieszlib.inference.sample import Sample
from rieszlib.inference.scores import WITH_STANDARD_ERROR, Scores
from rieszlib.inference.uncertainty import Uncertainty


@dataclass(frozen=True)
class Term:
    estimate: float
    uncertainty: Uncertainty
    rests_on_one_cluster: bool = False


def project_scores(repeats: Sequence[Scores], method: str, sample: Sample, basis: Array | None = None) -> list[Term]:
    """One term for each column of the basis, averaged over the repeats. With no basis, the target itself."""
    is_whole = basis is None
    basis = np.ones((len(sample), 1)) if basis is None else basis
    splits = [_Split(scores, method, sample, basis) for scores in repeats]
    coefs = np.array([split.coefs for split in splits])
    # A whole sample of like rows has the textbook interval. A group may be small.
    noise = splits[0].noise() if not (is_whole and sample.is_simple) else None
    terms = []
    for j, estimates in enumerate(coefs.T):
        influences, contributions = zip(*(split.error(j) for split in splits), strict=True)
        uncertainty = Uncertainty(np.array(influences), np.array(contributions), estimates - estimates.mean())
        if method not in WITH_STANDARD_ERROR or np.isnan(estimates).any():
            uncertainty = replace(uncertainty.unknown(), influences=uncertainty.influences * np.nan)
            terms.append(Term(float(estimates.mean()), uncertainty))
            continue
        if (events := repeats[0].events) is not None:
            loadings = np.mean([split.weights * split.scores.alpha * split.direction(j) for split in splits], axis=0)
            uncertainty = replace(uncertainty, events=[events.times(loadings)])
        if noise is not None:
            uncertainty = replace(uncertainty, precision=noise.precision(splits[0].direction(j)))
        on_one = noise is not None and noise.rests_on_one_cluster(splits[0].direction(j))
        terms.append(Term(float(estimates.mean()), uncertainty.unknown() if on_one else uncertainty, on_one))
    return terms


class _Split:
    """The projection of one split's scores."""

    def __init__(self, scores: Scores, method: str, sample: Sample, basis: Array) -> None:
        self.scores, self.sample, self.basis = scores, sample, basis
        self.weights = sample.weights / len(sample)
        gram = (basis.T * (self.weights * scores.divisor(method))) @ basis
        # A group with none of the rows to average over has no estimate.
        self.inverse = np.linalg.inv(gram) if gram.diagonal().all() else gram * np.nan
        self.coefs = self.inverse @ (basis.T @ (self.weights * scores.numerators[method]))
        self.errors, self.residual = scores.errors(method, np.nan_to_num(basis @ self.coefs))
        if basis.shape[1] == 1 and basis.all():  # the unseen error's mean is not zero
            self.errors = self.errors - self.weights @ self.errors
        self.regressions = [] if sample.is_simple else self._regressions()
        self.inflations = [regression.inflation(regression.residuals) for regression in self.regressions]

    def _regressions(self) -> list[ClusteredRegression]:
        """The estimate is a mean of the plug-in terms, plus a weighted mean of the residuals for each sign of α."""
        alpha, sample = self.scores.alpha, self.sample
        parts = [
            (self.errors - alpha * self.residual, self.scores.share != 0),
            (self.residual, np.maximum(alpha, 0)),
            (self.residual, np.minimum(alpha, 0)),
        ]
        return [
            ClusteredRegression(values, self.basis, self.weights * factor, sample.units, sample.n_units)
            for values, factor in parts
        ]

    def noise(self) -> RandomEffects:
        plug_in, *arms = self.regressions or self._regressions()
        return RandomEffects.of([[plug_in], arms])

    def direction(self, j: int) -> Array:
        return self.basis @ self.inverse[j]

    def error(self, j: int) -> tuple[Array, Array]:
        """For one term: each row's influence value, and each independent unit's part of the error."""
        direction = self.direction(j)
        influence = direction * self.errors
        contributions = self.sample.totals(self.weights * influence)
        for regression, inflation in zip(self.regressions, self.inflations, strict=True):
            contributions = contributions + regression.by_cluster @ (regression.loadings(direction) * inflation)
        return influence, contributions
