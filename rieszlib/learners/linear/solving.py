"""The linear algebra of penalised fits."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dposv
from scipy.optimize import nnls

from rieszlib._types import Array

JITTER = 1e-7  # of the mean curvature: keeps collinear terms solvable
PIVOT_FROM = 60  # terms: with fewer, nnls is the faster
MAX_PIVOTS = 8  # block pivoting can cycle, and then nnls takes over


def gram(columns: Array, weights: Array) -> Array:
    weighted = columns * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


def solve(hessian: Array, right: Array, jitter: float = JITTER) -> Array:
    """By Cholesky's method, without scipy's checks: for a few terms, those take longer than the solve."""
    if not len(hessian):
        return right
    steadied = hessian.copy()
    steadied.flat[:: len(hessian) + 1] += jitter * max(np.trace(hessian) / len(hessian), 1e-9)
    _, solution, failed = dposv(steadied.T, right, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("The Hessian is not positive definite.")
    return solution


def nonnegative_minimum(hessian: Array, linear: Array) -> Array:
    """The x ≥ 0 that minimises x′Hx / 2 − linear′x."""
    size = len(linear)
    if not size:
        return linear
    hessian = hessian + JITTER * (np.trace(hessian) / size or 1.0) * np.eye(size)
    if size > PIVOT_FROM and (x := _by_block_pivoting(hessian, linear)) is not None:
        return x
    root = np.linalg.cholesky(hessian)
    target = solve_triangular(root, linear, lower=True, check_finite=False)
    return nnls(root.T, target, maxiter=100 * size)[0]


def _by_block_pivoting(hessian: Array, linear: Array) -> Array | None:
    """Swapping all the wrong signs at once usually ends in a few solves, where nnls takes one a term."""
    support = np.ones(len(linear), bool)
    for _ in range(MAX_PIVOTS):
        x = np.zeros(len(linear))
        x[support] = solve(hessian[support][:, support], linear[support], jitter=0)
        is_wrong = np.where(support, x < 0, hessian @ x < linear)
        if not is_wrong.any():
            return x
        support ^= is_wrong
    return None
