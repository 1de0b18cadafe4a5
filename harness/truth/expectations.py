"""The true expectations on a network, each from the true joint of the variables that it reads."""

from dataclasses import replace

import numpy as np

from harness.estimate import Floats, Truth
from harness.problems.discrete.joint import MAX_CELLS, cell_count, mean_and_variance
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import JOINT
from harness.truth import discrete
from harness.truth.finding import LimitedCall


def with_expectations(
    truth: Truth, problem: DiscreteProblem, *, seconds: float, memory: int, call: LimitedCall
) -> Truth:
    """Extend the truth of the probabilities. An expectation with no exact joint is not scored."""
    tables: dict[tuple[int, ...], Floats | None] = {(): np.ones(1)}
    for scope in set(problem.function_scopes) - {()}:
        if cell_count(problem.model, scope) <= MAX_CELLS:
            question = problem.asking(JOINT, scope)
            if joint := discrete.solve(question, seconds=seconds, memory=memory, call=call).truth:
                tables[scope] = joint.values
    means, variances = np.full((2, len(problem.function_scopes)), np.nan)
    for index, scope in enumerate(problem.function_scopes):
        if (table := tables.get(scope)) is not None:
            cells, values = problem.function_on_table(index, table)
            means[index], variances[index] = mean_and_variance(values, table[cells])
    states = np.full(len(problem.quantities) - len(means), np.nan)
    probabilities = states if truth.values is None else truth.values
    return replace(
        truth,
        values=np.append(probabilities, means),
        draw_variances=np.append(probabilities * (1 - probabilities), variances),
        scales=np.append(np.ones(len(states)), np.where(variances > 0, np.sqrt(variances), 1.0)),
    )
