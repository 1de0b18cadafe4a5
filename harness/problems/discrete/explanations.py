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


def shortfall(answer: Estimate, best: Estimate | Truth) -> tuple[int, float, float] | None:
    """Return the rank, from 1, at which the two log values differ most, and then both values.

    A list that is too short has minus infinity where it lacks an explanation.
    """
    if answer.map_log_value is None or best.map_log_value is None:
        return None
    mine = [each.log_value for each in answer.explanations] or [answer.map_log_value]
    theirs = [each.log_value for each in best.explanations] or [best.map_log_value]
    pairs = list(zip(mine + [-inf] * len(theirs), theirs, strict=False))
    place = max(range(len(pairs)), key=lambda at: abs(pairs[at][1] - pairs[at][0]))
    return place + 1, *pairs[place]
