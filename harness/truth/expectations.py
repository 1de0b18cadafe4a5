"""The true expectations on a network, each from the true joint of the variables that it reads."""

from dataclasses import replace

import numpy as np

from harness.problems.discrete.joint import MAX_CELLS, cell_count
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import JOINT
from harness.truth import discrete
from harness.truth.finding import Finding, LimitedCall


def solve(problem: DiscreteProblem, *, seconds: float, memory: int, call: LimitedCall) -> Finding:
    """An expectation whose joint has no exact answer is left out, and so is not scored."""

    def truth_of(question: DiscreteProblem) -> Finding:
        return discrete.solve(question, seconds=seconds, memory=memory, call=call)

    found = truth_of(replace(problem, expectations=None))
    if (truth := found.truth) is None:
        return found
    tables = {(): np.ones(1)}
    for scope in set(problem.function_scopes) - {()}:
        if cell_count(problem.model, scope) <= MAX_CELLS:
            joint = truth_of(problem.asking(JOINT, scope)).truth
            if joint and joint.values is not None and joint.precision <= truth.precision:
                tables[scope] = joint.values
    means, variances = np.full((2, len(problem.function_scopes)), np.nan)
    for index, scope in enumerate(problem.function_scopes):
        if (table := tables.get(scope)) is not None:
            cells, values = problem.function_on_table(index, table)
            means[index] = table[cells] @ values
            variances[index] = table[cells] @ np.square(values - means[index])
    states = np.full(len(problem.quantities) - len(means), np.nan)
    probabilities = states if truth.values is None else truth.values
    return Finding(
        replace(
            truth,
            values=np.append(probabilities, means),
            draw_variances=np.append(probabilities * (1 - probabilities), variances),
            scales=np.append(np.ones(len(states)), np.sqrt(variances)),
        )
    )
