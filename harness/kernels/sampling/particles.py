"""Weighing and resampling particles. Resampling keeps their order, so relatives stay adjacent."""

import numpy as np
from numba import uint64

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.numerics.elementary import lane_exp


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def _sums_of(weights: Floats) -> tuple[float, float]:
    total, squares = 0.0, 0.0
    for i in range(len(weights)):
        total += weights[i]
        squares += weights[i] * weights[i]
    return total, squares


@kernel(_nrt=False)
def _largest(log_weights: Floats) -> float:
    """Return NaN if there is one. Compared as integers, since a float maximum stays scalar."""
    top, has_nan = np.int64(-(2**63)), False
    for i in range(len(log_weights)):
        bits = np.float64(log_weights[i]).view(np.int64)
        top = max(top, bits ^ ((bits >> 63) & (2**63 - 1)))
        has_nan |= log_weights[i] != log_weights[i]
    return np.nan if has_nan else np.int64(top ^ ((top >> 63) & (2**63 - 1))).view(np.float64)


@kernel(_nrt=False)
def reweigh(log_weights: Floats, gains: Floats, weights: Floats) -> tuple[float, float, float]:
    """Add the gains, then take out the largest log weight. Return it, Σ weight and Σ weight²."""
    for i in range(len(gains)):
        log_weights[i] += gains[i]
    top = _largest(log_weights)
    for i in range(len(gains)):
        log_weights[i] -= top
    for i in range(len(gains)):
        weights[i] = lane_exp(log_weights[i])
    total, squares = _sums_of(weights)
    return top, total, squares


@kernel(_nrt=False)
def _running_sums(weights: Floats, sums: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
        sums[i] = total
    return total


@kernel
def stratum_ends(weights: Floats, uniforms: Floats) -> Integers:
    """Return the running count of children, for one point in each of n equal strata.

    The points' offsets are `uniforms`: one for each stratum, or one that they all share.
    """
    count = len(weights)
    sums, ends = np.empty(count), np.empty(count, np.int64)
    total, last = _running_sums(weights, sums), len(uniforms) - 1
    for i in range(count):
        # Exactly n from the last live particle on, so that no dead one gets a child.
        reach = sums[i] / total * count
        whole = np.int64(reach)
        ends[i] = whole + (uniforms[uint64(min(whole, last))] < reach - whole)
    return ends


@kernel
def multinomial_ends(weights: Floats, gaps: Floats) -> Integers:
    """Return the running count of len(gaps) − 1 children. Summed exponential gaps come sorted."""
    sums, ends = np.empty(len(weights)), np.empty(len(weights), np.int64)
    total, span = _running_sums(weights, sums), _running_sums(gaps, gaps)
    taken = 0
    for i in range(len(weights)):
        reach = sums[i] / total * span
        while taken < len(gaps) - 1 and gaps[taken] <= reach:
            taken += 1
        ends[i] = taken
    return ends


@kernel
def children_of(states: Floats, ends: Integers) -> Floats:
    """Return the states (K, n) with each repeated as its running count of children says."""
    count = len(ends)
    # A child's parent is the number of particles whose children all come before it.
    passed = np.empty(count + 1, np.uint32)
    for i in range(count + 1):
        passed[i] = 0
    for i in range(count):
        passed[uint64(ends[i])] = i + 1
    children = np.empty((len(states), count))
    for row in range(len(states)):
        state, child, parent = states[row], children[row], np.uint32(0)
        for i in range(count):
            parent = max(parent, passed[i])
            child[i] = state[parent]
    return children


@kernel(_nrt=False)
def descend(families: Integers, ends: Integers, ancestors: Floats) -> None:
    """Move the bounds of each row's families on by one resampling, and fill in each row's ESS.

    A family is a run of neighbours at some earlier time, and so are its descendants.
    """
    for row in range(len(families)):
        bounds, before, squares = families[row], 0, 0
        for i in range(len(bounds)):
            bound = ends[uint64(bounds[i] - 1)] if bounds[i] else 0
            squares += (bound - before) ** 2
            bounds[i] = before = bound
        ancestors[row] = len(ends) ** 2 / squares
