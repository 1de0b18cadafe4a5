"""Bounds on ln Z that cost one pass over the tables, for when nothing better fits."""

from contextlib import suppress

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.kernels.search.constraints import find_states, has_zeros
from harness.problems.discrete.problem import DiscreteProblem


def crude_bounds(problem: DiscreteProblem, operations: float) -> tuple[float | None, float]:
    """The lower one is Jensen's under the uniform law or, with zeros, one assignment's value.

    It is missing if the search, which gets at least those operations, finds no assignment.
    """
    graph, lower = problem.graph, None
    log_count, maxima = float(np.log(graph.cardinality).sum()), graph.log_maxima()
    upper = maxima[problem.child < 0].sum() if problem.is_directed else maxima.sum() + log_count
    if has_zeros(graph):
        with suppress(NoAnswer):
            (states,) = find_states(problem, 1, SeedSequence(0), operations)
            lower = problem.log_value(states)
    else:
        means = np.add.reduceat(graph.log_table, graph.first_entry[:-1]) / np.diff(
            graph.first_entry
        )
        lower = float(means.sum()) + log_count + problem.log_constant
    return lower, float(upper) + problem.log_constant
