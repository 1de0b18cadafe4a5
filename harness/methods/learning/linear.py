"""Solving with a curvature matrix: directly if dense, in linear time and memory if sparse."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import splu

from harness.estimate import Floats

MAX_DENSE = 2000  # parameters: a Cholesky factor of 32 MB, in a tenth of a second
MAX_CONJUGATE_STEPS = 2000  # a matrix that needs more is as good as singular
RESIDUAL_SHARE = 1e-5  # ample for a Newton step or a standard error
MAX_FILL = 0.03  # the share of nonzeros up to which sparse factors beat dense ones
SOLVED_COLUMNS = 32  # at once by sparse factors, so that they stay in the cache

type Solver = Callable[[Floats], Floats]  # of a vector (P,), or of columns (P, K)


class Implicit(NamedTuple):
    """A matrix too large to be written out."""

    times: Callable[[Floats], Floats]  # columns (P, K)
    diagonal: Floats


def solver_of(curvature: Any, penalty: float) -> Solver:
    """Invert curvature + penalty × I. This, or the solver, raises LinAlgError if it is singular."""
    if sparse.issparse(curvature):
        curvature = Implicit(curvature.tocsr().dot, curvature.diagonal())
    if isinstance(curvature, Implicit):
        times, diagonal = curvature.times, curvature.diagonal[:, None] + penalty
        if diagonal.min() <= 0:
            raise np.linalg.LinAlgError
        penalised = (lambda columns: times(columns) + penalty * columns) if penalty else times
        return partial(conjugate_gradients, penalised, lambda columns: columns / diagonal)
    matrix = curvature.copy()
    matrix[np.diag_indices_from(matrix)] += penalty
    if np.count_nonzero(matrix) < MAX_FILL * matrix.size and (solve := _by_sparse_factors(matrix)):
        return solve
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return partial(cho_solve, factor, check_finite=False)


def _by_sparse_factors(matrix: Floats) -> Solver | None:
    """Return None if the factors fill in, or the matrix is not positive definite."""
    try:
        factors = splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0)
    except RuntimeError:
        return None
    if factors.nnz > MAX_FILL * matrix.size or factors.U.diagonal().min() <= 0:
        return None

    def solve(targets: Floats) -> Floats:
        columns = targets.reshape(len(targets), -1)
        parts = np.split(columns, range(SOLVED_COLUMNS, columns.shape[1], SOLVED_COLUMNS), axis=1)
        return np.hstack([factors.solve(part) for part in parts]).reshape(targets.shape)

    return solve


def conjugate_gradients(times: Solver, guess: Solver, targets: Floats) -> Floats:
    """Preconditioned by a `guess` at the inverse. SciPy's would take one column at a time."""
    residuals = targets.reshape(len(targets), -1).copy()
    solutions, directions = np.zeros_like(residuals), guess(residuals)
    sizes = np.einsum("pk,pk->k", residuals, directions)
    enough, tiny = RESIDUAL_SHARE**2 * sizes, np.finfo(float).tiny
    for _ in range(MAX_CONJUGATE_STEPS):
        if (sizes <= enough).all():
            return solutions.reshape(targets.shape)
        images = times(directions)
        lengths = sizes / (np.einsum("pk,pk->k", directions, images) + tiny)
        solutions += lengths * directions
        images *= lengths
        residuals -= images
        scaled = guess(residuals)
        before, sizes = sizes, np.einsum("pk,pk->k", residuals, scaled)
        directions *= sizes / (before + tiny)
        directions += scaled
    raise np.linalg.LinAlgError
