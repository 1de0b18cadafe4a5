"""The truth for any problem."""

from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

from harness.problems.discrete.explanations import is_plain_map
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.tasks import Kind
from harness.running.workers import call_limited
from harness.truth.finding import Finding, LimitedCall

SOLVERS = {Kind.DENSITY: "continuous", Kind.TIME_SERIES: "sequential", Kind.DATA: "learning"}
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
    limits: dict[str, Any] = {"seconds": seconds, "memory": memory, "call": call}
    if not isinstance(problem, DiscreteProblem):
        return _solver(SOLVERS[problem.kind]).solve(problem, **limits)
    if problem.expectations:
        finding = find_truth(replace(problem, expectations=None), reference=reference, **limits)
        extended = _solver("expectations").with_expectations
        return finding._replace(truth=finding.truth and extended(finding.truth, problem, **limits))
    is_explanation = problem.task.is_optimum and not is_plain_map(problem)
    finding = _solver("explanations" if is_explanation else "discrete").solve(problem, **limits)
    if finding.truth or not reference or problem.task.is_optimum:
        return finding
    return _solver("wide.reference").with_reference(finding, problem, **limits)


def _solver(name: str) -> ModuleType:
    """Each is imported late, since it brings the methods of its kind with it."""
    return import_module(f"harness.truth.{name}")
