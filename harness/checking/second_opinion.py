"""Holding an answer against an independent route.

No statistic of a run's own draws can see a mode that it never reached. So the exact answer is
sought where it is cheap, and otherwise a short run of a method of another family.
"""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from itertools import islice
from math import ceil

import numpy as np
from numpy.random import SeedSequence

from harness.checking.comparison import gap_between
from harness.checking.routes import ROUTES, as_on_a_wide_model, family_of, methods_named
from harness.diagnostics.codes import Code
from harness.errors import Declined, ImpossibleEvidence, InputError, NoAnswer
from harness.estimate import Doubt, Estimate, Statistic
from harness.kernels.sampling.lanes import substream
from harness.problems.continuous.real_problem import RealProblem
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, sample_operations
from harness.running.driver import drive
from harness.running.method import Method

MIN_EXACT_SECONDS = 0.1  # no user notices it, and it solves most networks
# An approximate route gets a share of the budget, or enough to resolve the default tolerance on a
# small model. A second one is asked if the first doubts itself.
SHARE, MIN_SECONDS, MAX_APPROXIMATE_ROUTES = 0.15, 0.02, 2
CHECK_STREAM = 2**31 + 1  # a key that no method or portfolio uses

type Opinion = tuple[str, Estimate]


class Check(StrEnum):
    NONE = "false"
    ANY = "true"
    INEXACT = "inexact"  # the exact routes are barred, as they are on a wide model


def with_second_opinion(
    answer: Estimate,
    method: Method,
    problem: Problem,
    budget: Budget,
    seed: SeedSequence,
    check: Check,
) -> Estimate:
    """Return the answer with `checked_by` and any doubt, or with a note that nothing checked it."""
    # An exact answer of our own comes from the very route that a check would run.
    if check is Check.NONE or (answer.exact and not method.is_foreign):
        return answer
    author = method
    if answer.answered_by and not method.is_foreign:  # `auto` is judged as the method it chose
        author = next(methods_named((answer.answered_by,), problem), method)
    question, compared = _without_own_points(problem, answer)
    doubting = []
    for name, other in _opinions(method, author, question, budget, seed, check):
        if not other.reliable:
            doubting.append(name)
        elif gap := gap_between(compared, other, question.quantities):
            answer = replace(answer, checked_by=name, checked_error=gap.size)
            if not gap.contradiction:
                return answer
            advice = "They cannot both be right. Try a larger budget, or another method."
            if other.exact:
                advice = f"Use `{name}`, or try a larger budget."
            text = f"A second opinion disagrees: `{name}` {gap.contradiction}. {advice}"
            return replace(
                answer, exact=False, doubts=(*answer.doubts, Doubt(Code.DISAGREEMENT, text))
            )
    why = "no independent method applies within this budget"
    if doubting:
        why = f"{' and '.join(f'`{name}`' for name in doubting)} gave no reliable answer in time"
    note = f"Nothing could check this answer: {why}. It rests on the method's own diagnostics."
    return replace(answer, notes=(*answer.notes, note))


def _without_own_points(problem: Problem, answer: Estimate) -> tuple[Problem, Estimate]:
    """Leave out the CDFs that each method takes at points of its own, as they cannot be paired."""
    if not isinstance(problem, RealProblem) or not problem.asks_shape:
        return problem, answer
    question = replace(problem, asks_shape=False)
    if len(question.quantities) == len(problem.quantities):
        return question, answer
    kept = np.flatnonzero(problem.quantities.statistic != Statistic.CDF)
    values, errors = (
        None if array is None else array[kept] for array in (answer.values, answer.standard_errors)
    )
    return question, replace(answer, values=values, standard_errors=errors)


def _opinions(
    method: Method,
    author: Method,
    problem: Problem,
    budget: Budget,
    seed: SeedSequence,
    check: Check,
) -> Iterator[Opinion]:
    if (routes := ROUTES.get((problem.kind, problem.task))) is None:
        return

    def answers(methods: Iterator[Method], allowed: Budget) -> Iterator[Opinion]:
        for route in methods:
            if family_of(route) == family_of(author) or method.includes(type(route)):
                continue
            try:
                yield route.name, drive(route, problem, allowed, substream(seed, CHECK_STREAM))
            except ImpossibleEvidence:
                raise
            except (Declined, NoAnswer, InputError):  # users' code may refuse a stranger's points
                continue

    approximate = methods_named(routes.approximate, problem)
    if check is Check.ANY:
        exact = methods_named(routes.exact, problem)
        yield from answers(exact, _allowance(budget, problem, 1.0, MIN_EXACT_SECONDS))
    else:
        approximate = (as_on_a_wide_model(route, problem) for route in approximate)
    found = answers(approximate, _allowance(budget, problem, SHARE, MIN_SECONDS))
    allowed = (opinion for opinion in found if check is Check.ANY or not opinion[1].exact)
    yield from islice(allowed, MAX_APPROXIMATE_ROUTES)


def _allowance(budget: Budget, problem: Problem, share: float, min_seconds: float) -> Budget:
    """Under `samples`, seconds are turned into operations, so that the check repeats exactly."""
    if budget.seconds:
        return replace(budget, seconds=max(share * budget.seconds, min_seconds))
    per_second = OPERATIONS_PER_SECOND / sample_operations(problem)
    samples = ceil(max(share * (budget.samples or 0), min_seconds * per_second))
    return replace(budget, samples=samples, solving_seconds=samples / per_second)
