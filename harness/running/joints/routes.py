"""How a method that answers marginals comes to answer a joint, or an expectation."""

from numpy.random import SeedSequence

from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.joints.from_draws import DrawsRun
from harness.running.joints.from_tables import TablesRun
from harness.running.method import Method, Run


def marginals_for(method: Method, problem: DiscreteProblem) -> DiscreteProblem:
    """Return the plain problem that the method is first run on."""
    return problem.for_draws if method.gives_draws(problem.for_draws) else problem.without_joints


def start_joints(
    method: Method, problem: DiscreteProblem, budget: Budget, seed: SeedSequence
) -> Run:
    if method.gives_draws(problem.for_draws):
        return DrawsRun(problem, method.start(problem.for_draws, budget, seed))
    return TablesRun(method, problem, budget, seed)
