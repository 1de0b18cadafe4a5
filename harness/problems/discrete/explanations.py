"""What an optimum's assignment covers, and how far a list of explanations is from the best."""

from math import inf

from harness.estimate import Estimate, Flags, Truth
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.tasks import MAP, MARGINAL_MAP


def is_maximised(problem: DiscreteProblem) -> Flags:
    """(V,) flag the graph's variables that get a state. The others are summed out, and get -1."""
    return problem.is_asked if problem.task == MARGINAL_MAP else problem.is_own


def beyond_plain_decoding(problem: Problem) -> str | None:
    """Say why a method cannot answer, if it only finds one assignment of the tables it is given."""
    if not isinstance(problem, DiscreteProblem):
        return None
    if problem.top > 1:
        return f"gives one explanation, and {problem.top:,} are asked for. Use `auto` or `exact`"
    if problem.task == MAP and (reason := problem.model.lacks_tables("it")):
        return f"{reason.removeprefix('it ')}. Use `auto`"
    return None


def is_plain_map(problem: DiscreteProblem) -> bool:
    """Tell whether one assignment is asked for, of all the graph's variables."""
    return problem.task == MAP and problem.top == 1 and not problem.model.owners


def log_values_of(found: Estimate | Truth) -> list[float]:
    """Return those of its explanations, best first, or none if it could not compute them."""
    if found.map_log_value is None:
        return []
    return [each.log_value for each in found.explanations] or [found.map_log_value]


def shortfall(answer: Estimate, best: Estimate | Truth) -> tuple[int, float, float] | None:
    """Return the rank, from 1, at which the answer is furthest below, and both values there.

    A list that is too short has minus infinity where it lacks an explanation.
    """
    mine, theirs = log_values_of(answer), log_values_of(best)
    if not (mine and theirs):
        return None
    pairs = list(zip(mine + [-inf] * len(theirs), theirs, strict=False))
    place = max(range(len(pairs)), key=lambda at: pairs[at][1] - pairs[at][0])
    return place + 1, *pairs[place]


def map_gap(answer: Estimate, truth: Truth) -> float | None:
    """Return the most by which an explanation's log value is below the true one of its rank."""
    return worst[2] - worst[1] if (worst := shortfall(answer, truth)) else None
