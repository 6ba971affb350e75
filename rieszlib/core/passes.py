"""The two passes over a target's stages (Chernozhukov, Newey, Singh and Syrgkanis 2022).

    backward    V_{T+1} = Y,      gₜ = E[V_{t+1} | Zₜ, Rₜ = 1],      Vₜ = mₜ(W; gₜ)
    forward     α₀ = s / E[s],    αₜ minimises E[Rₜ α² − 2 αₜ₋₁ mₜ(W; α)]

Neither needs the other. Each is given the function that fits a nuisance, and returns its fits from stage 1 to T.

A stage passes on its held-out values, pooled over the folds, so that all folds share one problem. That leaks a little,
which giving each fold its own models' values would not. But over 229 samples of 300 rows with two curved stages, the
default learners did no worse pooled (RMSE 0.143 against 0.147, coverage 0.95 against 0.93), in three quarters of the
time. With fully grown forests, pooling moved the estimate by a tenth of its standard error, and left coverage alone.
"""

from collections.abc import Callable

from rieszlib.core.nuisances import Fitted, OutcomeRegression, Representer
from rieszlib.core.stages import Target


def backward_pass(target: Target, fit: Callable[[OutcomeRegression], Fitted]) -> list[Fitted]:
    regressions: list[Fitted] = []
    pseudo_outcome = target.outcome
    for stage in reversed(target.stages):
        g = fit(OutcomeRegression.of(stage, target.weights, pseudo_outcome))
        pseudo_outcome = stage.pseudo_outcome(g.held_out)
        regressions.insert(0, g)
    return regressions


def forward_pass(target: Target, fit: Callable[[Representer], Fitted]) -> list[Fitted]:
    representers: list[Fitted] = []
    previous = target.share
    for stage in target.stages:
        alpha = fit(Representer(stage, target.weights, previous, is_first=stage is target.stages[0]))
        previous = stage.clever_covariate(alpha.held_out)
        representers.append(alpha)
    return representers
