"""What users' code is told of an optimum's question, and the true values of its assignments."""

from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter, signature
from math import inf
from typing import Any

import numpy as np

from harness.errors import Declined, InputError, NoAnswer
from harness.estimate import Estimate, Explanation, Integers
from harness.kernels.compiler import untimed
from harness.methods.discrete.exact.explanations import listing, summed_log_value
from harness.problems.discrete.explanations import is_maximised
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import MARGINAL_MAP

TOO_WIDE = "No log value is given, since the sum over the other variables is too wide to compute."


def with_true_values(problem: DiscreteProblem, estimate: Estimate) -> Estimate:
    """Replace every claimed value, and put the explanations in the order of the true ones."""
    listed: list[object] = (
        [each.assignment for each in estimate.explanations] if problem.top > 1 else []
    )
    if problem.top > 1 and not listed:
        raise Declined(f"returned one explanation, and {problem.top:,} are asked for")
    given = [_checked(problem, states) for states in listed or [estimate.assignment]]
    if len({states[problem.is_asked].tobytes() for states in given}) < len(given):
        raise InputError("two of the `explanations` are the same.")
    try:
        with untimed():  # the harness's work, and no part of the method's
            values = [summed_log_value(problem, states) for states in given]
    except Declined:
        values = [np.nan] * len(given)
        estimate = replace(estimate, notes=(*estimate.notes, TOO_WIDE))
    if -inf in values:
        whose = "One of its `explanations`" if listed else "Its `map`"
        raise NoAnswer(f"{whose} has probability zero.")
    found = sorted(map(Explanation, given, values), key=lambda each: -each.log_value)
    true = listing(problem, found[: problem.top])
    return replace(
        estimate,
        assignment=true.assignment,
        map_log_value=true.map_log_value,
        explanations=true.explanations,
    )


def _checked(problem: DiscreteProblem, given: object) -> Integers:
    """The state of a variable that is summed out is passed over."""
    states, counts, maximised = np.asarray(given), problem.graph.cardinality, is_maximised(problem)
    if states.shape != counts.shape or (states != states.astype(int) % counts)[maximised].any():
        raise InputError(f"`assignment` must number a state of each of {len(counts)} variables.")
    return np.where(maximised, states, -1).astype(np.int64)


def question_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Return those of `variables` and `top` that a function takes after the four usual ones."""
    later = list(signature(function).parameters.values())[4:]
    named = (each for each in later if each.kind is each.POSITIONAL_OR_KEYWORD)
    return {each.name: each for each in named if each.name in ("variables", "top")}


def question_for(function: Callable[..., Any], problem: DiscreteProblem) -> dict[str, Any]:
    """Return their arguments. One with a default keeps it, unless the question rests on it."""
    asked = [problem.model.variables[variable] for variable in problem.free[problem.is_asked]]
    arguments = {"variables": asked, "top": problem.top}
    matters = {"variables": problem.task == MARGINAL_MAP or problem.top > 1, "top": problem.top > 1}
    return {
        name: arguments[name]
        for name, parameter in question_parameters(function).items()
        if matters[name] or parameter.default is Parameter.empty
    }
