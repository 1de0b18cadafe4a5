"""Marginal MAP and lists of explanations: their problems, their truth, and their checks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logsumexp

from harness.errors import Declined
from harness.estimate import Estimate, Explanation, Floats, Truth
from harness.methods.discrete.exact.explanations import summed_log_value
from harness.problems.discrete.explanations import is_maximised
from harness.problems.discrete.model import markov_network
from harness.problems.discrete.problem import DiscreteProblem, pose
from harness.problems.tasks import MARGINAL_MAP, Task
from harness.truth.explanations import best_cells

LISTED = 5  # more than the smallest problems have, so that a short list is checked too


def further_problems(plain: Sequence[Any], task: Task) -> Iterator[tuple[DiscreteProblem, str]]:
    """Given problems for plain MAP, yield the others that the task needs, with their purposes."""
    if task == MARGINAL_MAP:
        plain = [each.asking(task, each.free[::2].tolist()) for each in plain]
        yield from ((each, "every other variable is summed out") for each in plain)
        # The largest cell, the largest sum over C, and each variable's own best state all differ.
        table = [[[0, 0], [3, 3], [3, 2]], [[4, 4], [0, 1], [0, 0]], [[7, 0], [0, 0], [2, 3]]]
        states = [["x", "y", "z"], ["x", "y", "z"], ["x", "y"]]
        model = markov_network("sums", list("ABC"), states, [[0, 1, 2]], [np.array(table, float)])
        yield pose(model, task=task, variables="AB"), "a sum and a maximum choose differently"
    yield from ((replace(each, top=LISTED), f"the {LISTED} best explanations") for each in plain)


def brute_force_optimum(problem: DiscreteProblem, log_values: Floats) -> Truth:
    """The log values are those of every assignment, last variable fastest."""
    table = log_values.reshape(problem.graph.cardinality)
    if summed := tuple(np.flatnonzero(~is_maximised(problem)).tolist()):
        table = logsumexp(table, axis=summed)
    best = best_cells(problem, table)
    return Truth(
        origin="brute force", map_log_value=best.map_log_value, explanations=best.explanations
    )


def invalid_explanation(problem: DiscreteProblem, answer: Estimate, slack: float) -> str | None:
    """Say what is wrong with an optimum's assignment or list, whether or not it is the best."""
    if answer.assignment is None or answer.map_log_value is None:
        return "There is no assignment with a value."
    listed = answer.explanations
    if problem.top > 1 and not (listed and (listed[0].assignment == answer.assignment).all()):
        return f"{problem.top} explanations are asked for, and `map` must be the first of them."
    if len({each.assignment[problem.is_asked].tobytes() for each in listed}) < len(listed):
        return "Two of its explanations are the same."
    if any(later.log_value > each.log_value + slack for each, later in pairwise(listed)):
        return "Its explanations are not listed best first."
    for each in (Explanation(answer.assignment, answer.map_log_value), *listed):
        try:
            true = summed_log_value(problem, np.where(is_maximised(problem), each.assignment, -1))
        except Declined:
            return None
        if not np.isclose(true, each.log_value, slack, slack):
            return f"The assignment's log value is {true:.8g}, not {each.log_value:.8g}."
    return None
