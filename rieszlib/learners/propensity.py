"""The representer from a propensity, with the user's choice of classifier and bounds."""

from typing import Any

from rieszlib.core.nuisances import Fitted, Nuisance
from rieszlib.core.sampling.folds import Folds
from rieszlib.estimands import Estimand
from rieszlib.learners.base import Learner
from rieszlib.learners.defaults import RieszStack
from rieszlib.learners.inverse_propensity.inverting import inverse_propensity
from rieszlib.learners.inverse_propensity.known import KnownPropensity
from rieszlib.settings import require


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
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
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

    def _train(self, nuisance: Nuisance, folds: Folds) -> Fitted:
        require(self, clip=self.clip is None or 0 <= self.clip < 0.5)
        classifier = RieszStack() if self.classifier is None else self.classifier
        return inverse_propensity(nuisance, folds, classifier, self.clip, self.propensity)
