"""Fully connected spins whose couplings have low rank, by a Gaussian integral.

If the couplings are U Uᵀ off the diagonal, the spins are independent given a normal z with an entry
for each column of U (Hubbard and Stratonovich). Each assignment s adds a normal density of unit
variance around Uᵀs to the integrand, so one even grid integrates them all to the same precision.
"""

from math import log, pi, prod

import numpy as np
from scipy.special import expit, logsumexp

from harness.errors import Declined
from harness.estimate import Estimate, Floats
from harness.kernels.search.simplify import Simplified
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND
from harness.truth.wide.pairwise import Spins, Unstructured

STEP = 0.8  # the trapezoid rule errs on a unit normal by 2 exp(-2π² / STEP²), which is 1e-13
MARGIN = 8.0  # deviations beyond the farthest assignment, outside which lies 1e-13 of its mass
MAX_MISFIT = 4e-10  # summed over the couplings, so that it bounds the change in any log value
RANK_CUT = 1e-10  # of the largest singular value: what is smaller is rounding
OPERATIONS_PER_CELL, CELLS = 50, 2**17  # for one spin at one point; cells that fit the cache


def low_rank_spins(view: Simplified, budget: Budget) -> Estimate:
    spins = Spins.of(view)
    patterns = _patterns(spins)
    count, rank = patterns.shape
    reaches = np.ceil((np.abs(patterns).sum(axis=0) + MARGIN) / STEP)
    shape = [2 * int(reach) + 1 for reach in reaches]
    if OPERATIONS_PER_CELL * count * prod(shape) > (budget.seconds or 0) * OPERATIONS_PER_SECOND:
        raise Declined(f"couplings of rank {rank} would take over {budget}")
    log_sum, marginals, batch = -np.inf, np.zeros((2, count)), 1 + CELLS // count
    for first in range(0, prod(shape), batch):
        places = np.unravel_index(np.arange(first, min(first + batch, prod(shape))), shape)
        points = STEP * (np.column_stack(places) - reaches)
        fields = spins.fields + points @ patterns.T
        logs = np.logaddexp(fields, -fields).sum(axis=1) - np.square(points).sum(axis=1) / 2
        before, log_sum = log_sum, np.logaddexp(log_sum, logsumexp(logs))
        marginals *= np.exp(before - log_sum)
        marginals += np.exp(logs - log_sum) @ expit([-2 * fields, 2 * fields])
    log_sum += rank * (log(STEP) - log(2 * pi) / 2) - np.square(patterns).sum() / 2
    return spins.answer((marginals / marginals.sum(axis=0)).T, float(log_sum))


def _patterns(spins: Spins) -> Floats:
    """Return U. The tables leave out the diagonal of U Uᵀ, which the other entries determine."""
    count = len(spins.fields)
    if count < 3 or len(spins.edges) < count * (count - 1) // 2:
        raise Unstructured("the spins are not fully connected")
    matrix, (rows, columns) = np.zeros((count, count)), spins.edges.T
    matrix[rows, columns] = matrix[columns, rows] = spins.couplings
    for third in range(3):
        own, a, b = (np.arange((third + shift) % 3, count, 3) for shift in range(3))
        between = np.linalg.pinv(matrix[np.ix_(a, b)], RANK_CUT)
        matrix[own, own] = (matrix[np.ix_(own, b)] @ between * matrix[np.ix_(own, a)]).sum(axis=1)
    values, vectors = np.linalg.eigh(matrix)
    is_kept = values > RANK_CUT * np.abs(values).max()
    patterns = vectors[:, is_kept] * np.sqrt(values[is_kept])
    misfit = np.abs((patterns @ patterns.T)[rows, columns] - spins.couplings).sum()
    if not (is_kept.any() and misfit <= MAX_MISFIT):
        raise Unstructured("the couplings are no product U Uᵀ of low rank")
    return patterns
