"""The truth for any problem."""

from importlib import import_module

from harness.problems.discrete.explanations import is_plain_map
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.tasks import Kind
from harness.running.workers import call_limited
from harness.truth.finding import Finding, LimitedCall

SOLVERS = {
    Kind.NETWORK: "discrete",
    Kind.DENSITY: "continuous",
    Kind.TIME_SERIES: "sequential",
    Kind.DATA: "learning",
}
DEFAULT_SECONDS = 60.0
DEFAULT_MEMORY = 2 * 2**30


def find_truth(
    problem: Problem,
    *,
    seconds: float = DEFAULT_SECONDS,
    memory: int = DEFAULT_MEMORY,
    call: LimitedCall = call_limited,
    reference: bool = True,
) -> Finding:
    """Return the truth, or the reason why there is none. The limits hold for each route to it.

    Without `reference`, a network's truth is exact or missing.
    Raises ImpossibleEvidence on a proof of that, and TruthsDisagree when two routes differ.
    """
    solver = import_module(f"harness.truth.{_solver_for(problem)}")
    finding = solver.solve(problem, seconds=seconds, memory=memory, call=call)
    if finding.truth or not reference or problem.kind is not Kind.NETWORK or problem.asks_joints:
        return finding
    from harness.truth.wide.reference import with_reference

    return with_reference(finding, problem, seconds=seconds, memory=memory, call=call)


def _solver_for(problem: Problem) -> str:
    if isinstance(problem, DiscreteProblem):
        if problem.expectations:
            return "expectations"
        if problem.task.is_optimum and not is_plain_map(problem):
            return "explanations"
    return SOLVERS[problem.kind]
