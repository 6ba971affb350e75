"""The adversarial estimator, whose critic has a closed form in a kernel's space."""

from typing import Any

import numpy as np

from rieszlib._types import Array
from rieszlib.core.losses import Loss
from rieszlib.estimands import Estimand
from rieszlib.learners.kernel.learner import RieszKernel
from rieszlib.settings import require

CRITIC_RATIOS = (0.1, 1.0, 10.0)  # of λ to μ: a path is tried for each


class AdversarialRiesz(RieszKernel):
    """min over α, max over f, of E[m(f) − αf − f²] − λ‖f‖² + μ‖α‖² (Chernozhukov, Newey, Singh, Syrgkanis 2020).

    α and the critic f range over `RieszKernel`'s space, where the best critic has a closed form and
    then so has α. ``strength`` is μ and ``critic_strength`` is λ; by default both are chosen on held-out
    Riesz loss. The other parameters are `RieszKernel`'s.

    >>> design = rl.datasets.make_binary(1000)
    >>> model = rl.AdversarialRiesz(rl.ATE("a")).fit(design.Z)
    >>> on_new_rows = model.diagnose(rl.datasets.make_binary(3000, random_state=1).Z)
    >>> on_new_rows.riesz_loss < on_new_rows.constant_loss - 0.5
    True
    """

    def __init__(
        self,
        estimand: Estimand | None = None,
        *,
        loss: Loss | None = None,
        features: Any = None,
        bandwidth: float | None = None,
        strength: float | None = None,
        critic_strength: float | None = None,
        n_landmarks: int = 300,
        metric_rounds: int = 5,
        trend: bool = True,
        by_arm: bool = True,
        undersmooth: bool = False,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimand,
            loss=loss,
            features=features,
            bandwidth=bandwidth,
            strength=strength,
            n_landmarks=n_landmarks,
            metric_rounds=metric_rounds,
            trend=trend,
            by_arm=by_arm,
            undersmooth=undersmooth,
            random_state=random_state,
        )
        self.critic_strength = critic_strength

    def _candidates(self, G: Array, M: Array, strengths: Array) -> Array:
        # Along an eigenvector with eigenvalue s, the best critic is (M − sα) / 2(s + λ), which leaves
        # (M − sα)² / 4(s + λ) + μα² to minimise.
        require(self, critic_strength=self.critic_strength is None or self.critic_strength > 0)
        critic = [self.critic_strength] if self.critic_strength else [ratio * strengths for ratio in CRITIC_RATIOS]
        spectrum, vectors = np.linalg.eigh(G)
        s = np.maximum(spectrum, 0)[:, None]
        gains = np.hstack([s / (s**2 + 4 * strengths * (s + penalty)) for penalty in critic])
        return vectors @ (gains * (M @ vectors)[:, None])
