"""Fully connected variables with one symmetric table for every pair, by a sum over counts.

The pairs' tables then depend only on how many variables are in each state. A pass forwards and a
pass backwards go through the variables, with a table over the counts of all states but the last.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from harness.errors import Declined
from harness.estimate import Estimate, Floats
from harness.kernels.search.simplify import Simplified
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND
from harness.truth.wide.pairwise import Pairwise, Unstructured

OPERATIONS_PER_ENTRY = 60  # for one state, over both passes


def sum_over_counts(view: Simplified, budget: Budget) -> Estimate:
    unary, edges, tables = Pairwise.of(view.graph)
    (count, states), table = unary.shape, tables[0]
    if len(edges) < count * (count - 1) // 2 or (tables != table.T).any():
        raise Unstructured("the pairs do not all have one symmetric table")
    entries = sum(size ** (states - 1) for size in range(1, count + 2))
    if OPERATIONS_PER_ENTRY * states * entries > (budget.seconds or 0) * OPERATIONS_PER_SECOND:
        raise Declined(f"it would take over {budget}")
    at_work = 4 * states * (count + 1) ** (states - 1)
    budget.require_memory(8 * (entries + at_work), "its tables", "Give it more")

    forwards = [np.zeros((1,) * (states - 1))]
    for seen, logs in enumerate(unary[:-1]):
        forwards.append(np.full((seen + 2,) * (states - 1), -np.inf))
        for window, log_weight in zip(_windows(forwards[-1]), logs, strict=True):
            np.logaddexp(window, forwards[-2] + log_weight, out=window)
    backward, joints = _pair_logs(table, count), np.empty(unary.shape)
    for variable in reversed(range(count)):
        terms = [each + log for each, log in zip(_windows(backward), unary[variable], strict=True)]
        joints[variable] = [logsumexp(forwards[variable] + term) for term in terms]
        backward = np.logaddexp.reduce(terms)
    values = view.marginals(softmax(joints, axis=1).ravel())
    return Estimate(values=values, log_evidence=backward.item() + view.log_constant, exact=True)


def _windows(table: Floats) -> list[Floats]:
    """Return, for each state, the view that holds the counts after one more variable takes it."""
    axes = range(table.ndim)
    return [
        table[tuple(slice(1, None) if axis == state else slice(-1) for axis in axes)]
        for state in range(table.ndim + 1)
    ]


def _pair_logs(table: Floats, count: int) -> Floats:
    """Counts that add up to too many get a value too, but the forward pass gives them no weight."""
    counts = np.indices((count + 1,) * (len(table) - 1), float)
    counts = np.stack((*counts, count - counts.sum(axis=0)), axis=-1)
    return ((counts @ table - table.diagonal()) * counts).sum(axis=-1) / 2
