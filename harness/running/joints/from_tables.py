"""A joint and expectations from a method that makes no draws.

A method that declares the task `joint` gives a table itself. From any other it comes by the chain
rule, P(a, b) = P(a) P(b | a), with a run for each factor. An expectation is a sum over the table
of the variables that its function reads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from operator import mul

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined, ImpossibleEvidence, NoAnswer
from harness.estimate import Estimate, Floats
from harness.kernels.compiler import untimed, working_seconds
from harness.kernels.sampling.lanes import substream
from harness.problems.discrete.joint import MAX_CELLS, cell_count, mean_and_variance
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import JOINT, MARGINALS
from harness.running.budget import UNNOTICED_SECONDS, Budget
from harness.running.driver import paced
from harness.running.joints.assembly import assembled
from harness.running.method import Method, Run, Steps
from harness.running.phases import PILOT_SHARE

MAX_RUNS = 256  # of the chain rule; with more, each would get too little of the budget
MAX_OVERRUN = 2.0  # times the budget, which the set-up of many runs can pass


class TablesRun(Run):
    def __init__(
        self, method: Method, problem: DiscreteProblem, budget: Budget, seed: SeedSequence
    ) -> None:
        self._method, self._problem, self._budget, self._seed = method, problem, budget, seed
        self._runs: list[Estimate] = []
        self._started, self._done = working_seconds(), 0.0  # the share of the work
        self._steps = self._answer()

    def advance(self, spent: float) -> None:
        try:
            next(self._steps)
        except StopIteration as stop:
            self._estimate: Estimate = stop.value
            self.finished = True

    def estimate(self) -> Estimate:
        while not self.finished:  # each part keeps its own share of the budget
            self.advance(1.0)
        return self._estimate

    def _answer(self) -> Steps[Estimate]:
        problem, tables = self._problem, {}
        asked = [problem.wanted or ()] if problem.task == JOINT else []
        scopes = list(dict.fromkeys(filter(None, [*asked, *problem.function_scopes])))
        for scope in scopes:
            if cell_count(problem.model, scope) > MAX_CELLS:
                raise Declined(
                    f"makes no draws, and an expectation reads {len(scope):,} variables, whose "
                    "joint table is too large. Name a sampler"
                )
        share = 1 / (len(scopes) + (not asked))
        if not asked:
            yield from self._run(problem.without_joints, share)
        for scope in scopes:
            tables[scope] = yield from self._table(scope, share)
        expectations = _expectations(problem, tables) if problem.expectations else None
        whole = assembled(self._runs[0], tables[asked[0]] if asked else None, expectations)
        doubts = {doubt.code: doubt for run in reversed(self._runs) for doubt in run.doubts}
        exact = all(run.exact for run in self._runs)
        return replace(whole, exact=exact, doubts=tuple(doubts.values()), trace=None)

    def _table(self, scope: Sequence[int], share: float) -> Steps[Estimate]:
        if JOINT.name not in self._method.tasks:
            return (yield from self._by_chain_rule(scope, share))
        try:
            return (yield from self._run(self._problem.asking(JOINT, scope), share))
        except Declined as refusal:
            # Joining the variables can make a model wide that is not so given some of them.
            try:
                return (yield from self._by_chain_rule(scope, share))
            except Declined:
                raise refusal from None

    def _by_chain_rule(self, scope: Sequence[int], share: float) -> Steps[Estimate]:
        sizes = self._problem.model.factors.cardinality[list(scope)]
        order = np.argsort(sizes, kind="stable")  # the last variable's states need no runs
        if (runs := sum(accumulate(sizes[order][:-1].tolist(), mul, initial=1))) > MAX_RUNS:
            raise Declined(
                f"makes no draws, so it needs {runs:,} runs for this joint, and the limit is "
                f"{MAX_RUNS}. Name a sampler, or fewer variables"
            )
        first = len(self._runs)
        moments = yield from self._conditional([scope[at] for at in order], {}, share / runs)
        values, squares = (each.transpose(np.argsort(order)).ravel() for each in moments)
        if not values.any():
            raise NoAnswer("It gave probability only to impossible states. Try another method.")
        errors = np.sqrt(np.clip(squares - values**2, 0, 0.25))
        own = self._runs[first:]
        return Estimate(
            values=values / values.sum(),
            standard_errors=errors if any(r.standard_errors is not None for r in own) else None,
            degrees_of_freedom=own[0].degrees_of_freedom,
            exact=all(run.exact for run in own),
        )

    def _conditional(
        self, variables: list[int], given: Mapping[int, int], share: float
    ) -> Steps[Floats]:
        """Return the table of these variables and its expected squares, as (2, states, ...).

        The runs are independent, so both multiply along the chain rule.
        """
        first, *rest = variables
        question = self._problem.asking(MARGINALS, [first], given)
        found = yield from self._run(question, share)
        own = question.marginals.asked
        if found.values is None or not np.isfinite(values := found.values[own]).all():
            raise NoAnswer("It gave no marginals to build a joint from. Try a larger budget.")
        errors = 0.0 if found.standard_errors is None else found.standard_errors[own]
        moments = np.stack((values, values**2 + np.square(errors)))
        table = np.zeros((2, *self._problem.model.factors.cardinality[variables]))
        for state in np.flatnonzero(moments[1] > 0).tolist() if rest else ():
            try:
                below = yield from self._conditional(rest, {**given, first: state}, share)
            except ImpossibleEvidence:  # an approximation gave this state a chance that it lacks
                continue
            table[:, state] = moments[:, state].reshape(2, *[1] * len(rest)) * below
        return table if rest else moments

    def _run(self, problem: DiscreteProblem, share: float) -> Steps[Estimate]:
        self._require_time()
        budget, before = self._budget.part(share), self.samples
        with untimed():
            self._method.prepare(problem)
        started = working_seconds()
        run = self._method.start(problem, budget, substream(self._seed, len(self._runs)))
        for _ in paced(run, budget, started):
            self.samples = before + run.samples
            yield
        self._runs.append(estimate := run.estimate())
        self._done += share
        if estimate.values is None:
            raise NoAnswer("It gave no probabilities to build on. Try a larger budget.")
        return estimate

    def _require_time(self) -> None:
        """A method cannot keep to a share that is less than its set-up takes."""
        seconds, elapsed = self._budget.seconds, working_seconds() - self._started
        if seconds and 0 < self._done < 0.5 and elapsed > PILOT_SHARE * seconds:
            needed = elapsed / self._done
            if needed > max(MAX_OVERRUN * seconds, UNNOTICED_SECONDS):
                raise Declined(
                    f"makes no draws, so it builds a joint from many runs, which need about "
                    f"{needed:.2g} s, not {self._budget}. Give it more time, or name a sampler"
                )


def _expectations(problem: DiscreteProblem, tables: Mapping[tuple[int, ...], Estimate]) -> Estimate:
    found = []
    for index, scope in enumerate(problem.function_scopes):
        table = tables[scope] if scope else Estimate(values=np.ones(1), exact=True)
        assert table.values is not None
        cells, values = problem.function_on_table(index, table.values)
        mean, variance = mean_and_variance(values, table.values[cells])
        error = 0.0 if table.exact else np.nan
        if table.standard_errors is not None:  # the cells' errors depend on each other: a bound
            bound = table.standard_errors[cells] @ np.abs(values - mean)
            error = float(np.minimum(bound, np.ptp(values) / 2))
        found.append((mean, error, np.sqrt(variance)))
    means, errors, deviations = np.array(found).T
    has_errors = any(table.standard_errors is not None for table in tables.values())
    return Estimate(
        values=means,
        standard_errors=errors if has_errors else None,
        scales=deviations,
        exact=all(table.exact for table in tables.values()),
    )
