"""Holding an answer against an independent route.

No statistic of a run's own draws can see a mode that it never reached. So the exact answer is
sought where it is cheap, and otherwise a short run of a method of another family.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import StrEnum
from itertools import count, islice
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.checking.comparison import Gap, Standing, gap_between, lacks_mass
from harness.checking.routes import as_on_a_wide_model, family_of, methods_named, routes_for
from harness.diagnostics.codes import Code
from harness.errors import Declined, ImpossibleEvidence, Improper, InputError, NoAnswer, listed
from harness.estimate import Doubt, Estimate, Statistic
from harness.kernels.sampling.lanes import substream
from harness.problems.continuous.real_problem import RealProblem
from harness.problems.problem import Problem
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, sample_operations
from harness.running.driver import drive_once
from harness.running.method import Method


class Allowance(NamedTuple):
    share: float  # of the answer's own budget
    min_seconds: float


EXACT = Allowance(1.0, 0.1)  # no user notices a tenth of a second, and it solves most networks
FIRST_LOOK = Allowance(0.07, 0.02)  # for each approximate route, until one does not doubt itself
SECOND_LOOK = Allowance(0.2, 0.2)  # at a gap that the first could not tell from its own noise
MAX_FIRST_LOOKS, MAX_SECOND_LOOKS = 3, 2
CHECK_STREAM = 2**31 + 1  # a key that no method or portfolio uses


class Opinion(NamedTuple):
    route: Method
    estimate: Estimate
    gap: Gap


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
    doubting = []
    for route, other, gap in _Inquiry(answer, method, problem, budget, seed).opinions(check):
        if other.has_doubt(Code.IMPROPER):
            return replace(answer, doubts=(*answer.doubts, *other.doubts))
        if not other.reliable:
            doubting.append(f"`{route.name}`")
            continue
        # Rounded, since an exact route's last digit depends on whether its kernels are compiled.
        size = gap.size and float(f"{gap.size:.6g}")
        answer = replace(answer, checked_by=route.name, checked_error=size)
        if gap.standing is Standing.AGREES:
            return answer
        if gap.standing is Standing.SUSPECT:  # this route is too noisy, and the next may not be
            continue
        advice = "They cannot both be right. Try a larger budget, or another method."
        if other.exact:
            advice = f"Use `{route.name}`."
        text = f"A second opinion disagrees: `{route.name}` {gap.contradiction}. {advice}"
        return replace(answer, exact=False, doubts=(*answer.doubts, Doubt(Code.DISAGREEMENT, text)))
    if answer.checked_by:
        return answer
    why = "no independent method could answer as fully within this budget"
    if doubting:
        why = f"{listed(doubting)} gave no reliable answer in a short run"
    note = f"Nothing could check this answer: {why}. It rests on the method's own diagnostics."
    return replace(answer, notes=(*answer.notes, note))


class _Inquiry:
    def __init__(
        self, answer: Estimate, method: Method, problem: Problem, budget: Budget, seed: SeedSequence
    ) -> None:
        self._method, self._budget, self._seed, self._runs = method, budget, seed, count()
        self._problem, self._answer = _without_own_points(problem, answer)
        chosen = () if method.is_foreign or not answer.answered_by else (answer.answered_by,)
        self._author = next(methods_named(chosen, problem), method)  # what `auto` chose
        self._routes = routes_for(self._problem)

    def opinions(self, check: Check) -> Iterator[Opinion]:
        """Yield them in the order of the routes. Each is sought only when it is asked for."""
        if check is Check.ANY:
            yield from self._exact_opinions()
        second_looks = 0
        for first in islice(self._first_looks(check), MAX_FIRST_LOOKS):
            if self._has_missed_mass(first.estimate):
                return  # the routes that follow search less widely still
            # A route that doubts itself may do so again, so only one such gets a second look.
            allowed = MAX_SECOND_LOOKS if first.estimate.reliable else 1
            if self._is_settled(first) or second_looks >= allowed:
                yield first
            else:
                second_looks += 1
                yield next(filter(self._is_sound, self._ask([first.route], SECOND_LOOK)), first)

    def _exact_opinions(self) -> Iterator[Opinion]:
        """No other route could tell more about a gap that an exact one excuses."""
        for opinion in self._ask(methods_named(self._routes.exact, self._problem), EXACT):
            is_excused = opinion.gap.standing is Standing.SUSPECT
            yield opinion._replace(gap=Gap(opinion.gap.size)) if is_excused else opinion

    def _first_looks(self, check: Check) -> Iterator[Opinion]:
        routes = methods_named(self._routes.approximate, self._problem)
        if check is Check.INEXACT:
            routes = (as_on_a_wide_model(route, self._problem) for route in routes)
        looks = self._ask(filter(self._is_affordable, routes), FIRST_LOOK)
        return (look for look in looks if check is Check.ANY or not look.estimate.exact)

    def _is_settled(self, first: Opinion) -> bool:
        if first.gap.standing is Standing.CONTRADICTED:
            # Against a grid, a short run is the likelier to have missed something.
            return first.estimate.reliable and self._author.name not in self._routes.exact
        return first.gap.standing is Standing.AGREES

    def _is_sound(self, opinion: Opinion) -> bool:
        return opinion.estimate.reliable and not self._has_missed_mass(opinion.estimate)

    def _ask(self, routes: Iterable[Method], allowance: Allowance) -> Iterator[Opinion]:
        for route in routes:
            if family_of(route) == family_of(self._author) or self._method.includes(type(route)):
                continue
            stream = substream(self._seed, CHECK_STREAM, next(self._runs))
            try:
                estimate = drive_once(route, self._problem, self._budget_of(allowance), stream)
            except ImpossibleEvidence:
                raise
            except Improper as reason:
                estimate = Estimate(doubts=(Doubt(Code.IMPROPER, str(reason)),))
                yield Opinion(route, estimate, Gap(None))
                continue
            except (Declined, NoAnswer, InputError):  # users' code may refuse the route's points
                continue
            if gap := gap_between(self._answer, estimate, self._problem.quantities):
                yield Opinion(route, estimate, gap)

    def _has_missed_mass(self, other: Estimate) -> bool:
        """A short run can miss a narrow mode that ours found, and ours cannot make mass up."""
        answer, is_ours = self._answer, not self._method.is_foreign
        if not (is_ours and answer.reliable and self._problem.kind is Kind.DENSITY):
            return False
        return lacks_mass(other, answer)

    def _is_affordable(self, route: Method) -> bool:
        operations = self._budget_of(SECOND_LOOK).operations(sample_operations(self._problem))
        return route.cost(self._problem).operations <= operations

    def _budget_of(self, allowance: Allowance) -> Budget:
        """Under `samples`, seconds are turned into operations, so that the check repeats."""
        budget, (share, min_seconds) = self._budget, allowance
        if budget.seconds:
            return replace(budget, seconds=max(share * budget.seconds, min_seconds))
        per_second = OPERATIONS_PER_SECOND / sample_operations(self._problem)
        samples = ceil(max(share * (budget.samples or 0), min_seconds * per_second))
        return replace(budget, samples=samples, solving_seconds=samples / per_second)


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
