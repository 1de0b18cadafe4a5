"""One method on one case: its seeds, its runs, and how a finding is put into words."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Estimate, Floats
from harness.problems.digest import keyed_seed
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.running.method import Method, Trait
from harness.truth.blinding import blinded
from harness.truth.cdfs import at_true_quantiles
from harness.verification.cases import Case
from harness.verification.sequential import ROUNDS, Expected, Result
from harness.verification.wrong_laws import late_states, likely_cause

MANY_CALLS = (32, 200, 200)


class Evidence(NamedTuple):
    """What one check found on one case."""

    check: str
    fault: str | None = None
    note: str | None = None
    sensitivity: float | None = None
    passed: str | None = None  # how a pass is told, if not by its sensitivity
    error: float = 0.0  # an approximation's, of which only the largest is told


@dataclass(frozen=True, eq=False)
class Inquiry:
    method: Method
    case: Case
    samples: int  # of one call in the first round
    seed: int
    rate: float  # of false alarms, for each test
    _rounds: dict[int, list[Estimate]] = field(default_factory=dict)

    def stream(self, *key: object) -> SeedSequence:
        return keyed_seed(self.seed, self.case.problem.name, *key)

    def run(self, number: int, call: int) -> Estimate:
        budget = Budget(samples=self.samples * ROUNDS[number][1])
        # Each call of each round is a replicate, with data of its own.
        problem = blinded(self.case.problem, self.seed, call * len(ROUNDS) + number)
        return self.restated(drive(self.method, problem, budget, self.stream("run", number, call)))

    def restated(self, estimate: Estimate) -> Estimate:
        return at_true_quantiles(estimate, self.case.problem.quantities, self.case.truth)

    def answers(self, number: int) -> list[Estimate]:
        """Return a round's runs that gave an answer. The checks share them."""
        if number not in self._rounds:
            self._rounds[number] = self._answered(number, range(ROUNDS[number][0]))
        return self._rounds[number]

    def many_answers(self, number: int) -> list[Estimate]:
        """An interval holds or misses, so a round on coverage needs more runs, not longer ones."""
        end = sum(MANY_CALLS[: number + 1])
        if number:
            return self._answered(0, range(end - MANY_CALLS[number], end))
        return self.answers(0) + self._answered(0, range(ROUNDS[0][0], end))

    def _answered(self, number: int, calls: range) -> list[Estimate]:
        found = []
        for call in calls:
            with suppress(NoAnswer):
                found.append(self.run(number, call))
        return found

    def is_our_summary(self, answer: Estimate) -> bool:
        """Tell whether the method gave only draws, and the rest of the answer is the harness's."""
        return Trait.BLACK_BOX in self.method.traits and answer.trace is not None

    def expected_quantities(self, transient: float) -> Expected:
        truth = self.case.truth
        assert truth.values is not None
        return Expected(
            truth.values,
            np.zeros(len(truth.values)) if truth.draw_variances is None else truth.draw_variances,
            1.0 if truth.scales is None else np.where(truth.scales > 0, truth.scales, 1.0),
            max(truth.precision, Expected.slack),
            transient,
        )

    def expected_events(self, transient: float) -> Expected:
        """The joint states, and then the marginals, which show a bias spread over many of them."""
        assert self.case.joint
        shares = self.events(self.case.joint.law)
        return Expected(shares, shares * (1 - shares), transient=transient)

    def events(self, law: Floats) -> Floats:
        assert self.case.joint
        return np.concatenate((law, self.case.joint.marginals(law)))

    def on_events(self, check: str, result: Result, expected: Expected) -> Evidence:
        joint, quantities = self.case.joint, self.case.problem.quantities
        assert joint
        size = len(joint.law)
        found = worded(
            check,
            result,
            expected,
            lambda at: joint.describe(at) if at < size else quantities.describe(at - size),
        )
        if not result.fault:
            return found
        seen = result.fault.seen[:size]
        cause = likely_cause(joint, seen)
        hint = late_states(joint, seen) or (cause and f"The draws match {cause}.")
        return found._replace(fault=f"{found.fault}\n{hint}") if hint else found


def worded(check: str, result: Result, expected: Expected, name: Callable[[int], str]) -> Evidence:
    if result.fault is None:
        return Evidence(check, sensitivity=result.sensitivity)
    index, seen, error = result.fault
    text = f"{name(index)} should be {expected.means[index]:.4g}, but is {seen[index]:.4g}"
    return Evidence(check, fault=f"{text} ± {error:.1g}.")
