"""What is behind every `auto`: one budget, shared among candidates.

Candidates with a share of their own run first, in their order, and an answer that is exact, or
close enough, ends the run. The others each get a pilot, and the rest of the budget goes to the
best: the reliable one with the smallest error. A candidate whose cost does not fit its share is
left out.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate
from harness.kernels.compiler import untimed, working_seconds
from harness.kernels.sampling.lanes import substream
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.costs import UNNOTICED_OPERATIONS
from harness.running.driver import paced, prepare, start
from harness.running.method import Method, Run, Steps
from harness.running.pilots import with_evidence

# Shares of the budget.
PILOT_SHARE, MAX_PILOT_SHARE = 0.07, 0.2  # four pilots of 7% add under a fifth to the final error
RESERVE_SHARE = 0.35  # for a second pilot, where only one is cheap and that doubts itself
PILOTS_END = 0.5  # so that the best always gets about half
MIN_SHARE = 0.02  # given even when nothing is left, as a late answer is better than none
CLOSE_ENOUGH = 3e-4  # an error that no other candidate could better by enough to repay its pilot
CHAIN_HANDICAP = 2.0  # on errors that come with no ln Z: a chain's, which are the less certain
TRIALS_STREAM = 2**31  # a key that no method uses, as the last run gets the seed itself


class Candidate(NamedTuple):
    method: Method
    share: float | None = None  # the most that it may spend; with none, it competes for the rest
    has_pilot: bool = True  # with none, it runs only if no pilot gives an answer


class Result(NamedTuple):
    method: Method
    estimate: Estimate
    error: float

    @property
    def rank(self) -> tuple[bool, float]:
        handicap = CHAIN_HANDICAP if self.estimate.log_evidence is None else 1.0
        return not self.estimate.reliable, self.error * handicap

    @property
    def is_close_enough(self) -> bool:
        return self.estimate.reliable and self.rank[1] <= CLOSE_ENOUGH

    def __str__(self) -> str:
        verdict = "" if self.estimate.reliable else ", unreliable"
        return f"{self.method.name} ±{self.error:.2g}{verdict}"


class Portfolio(Run):
    """Each candidate is asked for only when its turn comes, so a generator can import it late."""

    good_pilot_error = CLOSE_ENOUGH  # a reliable pilot within this is the last

    def __init__(
        self,
        problem: Problem,
        budget: Budget,
        seed: SeedSequence,
        candidates: Iterable[Candidate],
        operations_per_sample: float,
    ) -> None:
        self._problem, self._budget, self._seed = problem, budget, seed
        self._operations = budget.operations(operations_per_sample)
        self._spent, self._started = 0.0, 0
        self._answer: Result | None = None
        self._pilots: list[Result] = []
        self._tried: dict[str, Result | None] = {}  # those with shares of their own, by digest
        self.findings: list[Estimate] = []  # of every run so far
        self._refusals: list[tuple[Method, Declined | NoAnswer]] = []
        self._steps = self._schedule(candidates)

    def advance(self, spent: float) -> None:
        self._spent = spent
        self.finished = next(self._steps, True) is True

    def begin(self, method: Method, budget: Budget, seed: SeedSequence) -> Run:
        """Start a candidate. Override this and `end` to let candidates share what they find."""
        return start(method, self._problem, budget, seed)

    def end(self, method: Method, run: Run) -> Estimate:
        return run.estimate()

    @property
    def _is_exact(self) -> bool:
        return self._answer is not None and self._answer.estimate.exact

    def _schedule(self, candidates: Iterable[Candidate]) -> Steps[None]:
        rivals = []
        for candidate in candidates:
            if candidate.method.declines(self._problem):
                continue
            if candidate.share is None:
                rivals.append(candidate)
            elif self._spent < 1 or not self._started:
                result = yield from self.attempt(candidate.method, candidate.share)
                self._answer = result or self._answer
                if self._is_exact:
                    return
        tried = filter(None, self._tried.values())
        early = [each for each in tried if each.estimate.standard_errors is not None]
        best = min(early, key=lambda result: result.rank, default=None)
        self._answer = best or self._answer
        if not (best and best.is_close_enough):
            yield from self._race(rivals)
            if best and rivals:
                self._pilots[:0] = [each for each in early if each not in self._pilots]
                self._answer = min(self._answer or best, best, key=lambda result: result.rank)

    def _race(self, rivals: list[Candidate]) -> Steps[None]:
        needs = [
            (self._needed_share(each.method), each.method) for each in rivals if each.has_pilot
        ]
        piloted = [method for share, method in needs if share <= MAX_PILOT_SHARE]
        reserves = [method for share, method in needs if MAX_PILOT_SHARE < share <= RESERVE_SHARE]
        if len(piloted) > 1 or (piloted and reserves):
            yield from self._run_pilots(piloted)
            if len(piloted) == 1 and not any(pilot.estimate.reliable for pilot in self._pilots):
                yield from self._run_pilots([min(reserves, key=self._needed_share)])
        yield from self.after_pilots()
        if self._pilots:
            self._answer = min(self._pilots, key=lambda pilot: pilot.rank)
            if not self._is_exact and 1 - self._spent > PILOT_SHARE:
                yield from self._spend_rest([self._answer.method])
        elif self._spent < 1 or not self._answer:
            others = [rival.method for rival in rivals if rival.method not in piloted]
            methods = piloted + sorted(others, key=self._needed_share)
            yield from self._spend_rest(sorted(methods, key=self.had_no_answer))

    def had_no_answer(self, method: Method) -> bool:
        return any(each == method and isinstance(why, NoAnswer) for each, why in self._refusals)

    def after_pilots(self) -> Steps[None]:
        """Override this to `attempt` more before the best gets the rest."""
        yield from ()

    def _needed_share(self, method: Method) -> float:
        cost = method.cost(self._problem)
        if self._budget.samples:
            is_free = cost.sweeps_per_sample == 0
        else:
            is_free = cost.operations <= UNNOTICED_OPERATIONS
        return 0.0 if is_free else cost.operations / self._operations

    def _within_budget(self, share: float) -> float:
        return min(share, max(1 - self._spent, MIN_SHARE))

    def attempt(self, method: Method, share: float) -> Steps[Result | None]:
        if self._needed_share(method) > (share := self._within_budget(share)):
            return None
        self._tried[method.digest] = yield from self._run(method, share)
        return self._tried[method.digest]

    def _run_pilots(self, methods: list[Method]) -> Steps[None]:
        """Their shares are of what the earlier candidates have left. One that ran then is done."""
        left = max(1 - self._spent, MIN_SHARE)
        for method in methods:
            share = max(PILOT_SHARE * left, self._needed_share(method))
            if method.digest in self._tried:
                pilot = self._tried[method.digest]
            elif 1 - self._spent < max((1 - PILOTS_END) * left, share):
                continue
            else:
                pilot = yield from self._run(method, share)
            if pilot:
                self._pilots.append(pilot)
                if pilot.estimate.reliable and pilot.rank[1] <= self.good_pilot_error:
                    return

    def _spend_rest(self, methods: list[Method]) -> Steps[None]:
        """Give what is left to the first of these that answers. One that declines costs little."""
        for method in methods:
            result = yield from self._run(method, self._within_budget(1.0), self._seed)
            self._answer = result or self._answer
            if result or (self._spent >= 1 and (self._answer or self.had_no_answer(method))):
                return

    def _run(
        self, method: Method, share: float, seed: SeedSequence | None = None
    ) -> Steps[Result | None]:
        self._started += 1
        seed = seed or substream(self._seed, TRIALS_STREAM, self._started)
        charge, before = method.cost(self._problem).sweeps_per_sample, self.samples
        budget = self._budget.part(share / (charge or 1) if self._budget.samples else share)
        with untimed():
            prepare(method, self._problem)
        started, result = working_seconds(), None
        try:
            run = self.begin(method, budget, seed)
            for _ in paced(run, budget, started):
                self.samples = before + round(charge * run.samples)
                if not run.finished:
                    yield
            estimate = self.end(method, run)
            estimate = replace(estimate, answered_by=estimate.answered_by or method.name)
            self.findings.append(estimate)
            result = Result(method, estimate, error_of(estimate, self._problem))
        except (Declined, NoAnswer) as refusal:
            self._refusals.append((method, refusal.with_traceback(None)))  # frees its tables
        yield  # so that the next choice sees what this run has spent
        return result

    def wind_up(self) -> None:
        """Let the candidate at work end by its own clock, which runs out with the portfolio's."""
        self._spent = 1.0
        deque(self._steps, 0)

    def estimate(self) -> Estimate:
        self.wind_up()
        reasons = [
            f"`{method.name}` declined ({str(why).rstrip('.')})."
            for method, why in self._refusals
            if not (self._is_exact and self._answer and method == self._answer.method)
        ]
        if (answer := self._answer) is None:
            if len(self._refusals) == 1:
                raise self._refusals[0][1]
            raise NoAnswer(" ".join(dict.fromkeys(reasons)) or "No method applies to this problem.")
        learnt = [doubt for _, why in self._refusals for doubt in getattr(why, "doubts", ())]
        estimate = replace(answer.estimate, doubts=(*answer.estimate.doubts, *learnt))
        if len(self.findings) > 1:
            estimate = with_evidence(estimate, self.findings)
        if not (reasons or self._pilots):
            return estimate
        basis = "The budget left no room to compare methods."
        if answer.is_close_enough and not answer.estimate.exact:
            basis = "Its error is too small for another method to be worth trying."
        if self._pilots:
            basis = f"Typical errors in the pilots were: {'; '.join(map(str, self._pilots))}."
        why = " ".join((f"auto chose {answer.method.name}.", *reasons[:1], basis))
        return replace(estimate, notes=(why, *estimate.notes))


def error_of(estimate: Estimate, problem: Problem) -> float:
    """Return how far off an answer says that it may be: its gap, or a typical standard error."""
    if estimate.exact:
        return 0.0
    if estimate.map_log_value is not None and estimate.upper_bound is not None:
        return estimate.upper_bound - estimate.map_log_value
    if estimate.standard_errors is None:
        return inf
    asked = problem.quantities.asked
    judged = asked & problem.quantities.is_probability
    errors = estimate.standard_errors[judged if judged.any() else asked]
    typical = float(np.sqrt(errors @ errors / max(len(errors), 1)))
    return inf if np.isnan(typical) else typical
