"""The truth for any problem."""

from importlib import import_module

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
) -> Finding:
    """Return the truth, or the reason why there is none. The limits hold for each route to it.

    Raises ImpossibleEvidence on a proof of that, and TruthsDisagree when two routes differ.
    """
    has_expectations = problem.kind is Kind.NETWORK and getattr(problem, "expectations", None)
    name = "expectations" if has_expectations else SOLVERS[problem.kind]
    solver = import_module(f"harness.truth.{name}")
    return solver.solve(problem, seconds=seconds, memory=memory, call=call)
