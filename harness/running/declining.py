"""Why a method does not apply to a problem: by its traits, or in its own words."""

from harness.problems.discrete.explanations import beyond_plain_decoding
from harness.problems.problem import Problem
from harness.running.method import Method, Trait


def reason_to_decline(method: Method, problem: Problem) -> str | None:
    lack = None if Trait.EXPLANATIONS in method.traits else beyond_plain_decoding(problem)
    return lack or method.declines(problem)
