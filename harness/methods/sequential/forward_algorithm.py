"""The forward and forward-backward algorithms: a hidden Markov model's laws are a few numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from harness.estimate import Estimate, Floats
from harness.methods.sequential.recursion import (
    FilteredLaws,
    Recursion,
    Rule,
    Work,
    before,
    log_product,
)
from harness.problems.continuous.summaries import Summaries
from harness.problems.sequential.linear import HiddenMarkov
from harness.problems.sequential.model import StateSpaceModel
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.costs import CALL_OPERATIONS
from harness.running.method import Guarantee


class ForwardAlgorithm(Recursion):
    """The exact filter of a hidden Markov model."""

    name = "forward-algorithm"
    guarantee = Guarantee.EXACT

    def declines(self, problem: SequentialProblem) -> str | None:
        is_markov = isinstance(problem.model, HiddenMarkov)
        return None if is_markov else "needs a hidden Markov model from the catalog"

    def recurse(self, model: StateSpaceModel, budget: Budget) -> Work:
        assert isinstance(model, HiddenMarkov)
        steps, size, moves = model.steps, len(model.means), model.transitions.T
        log_shares, log_moves = np.empty((steps, size)), np.log(moves)
        logs, log_evidence = np.full(size, -np.log(size)), 0.0
        for step, is_seen in enumerate(model.is_seen.tolist()):
            yield (steps - step) * (CALL_OPERATIONS + size**2)
            if step:
                logs = log_product(moves, log_moves, logs)
            if is_seen:
                logs = logs + model.log_emissions(step)
                gain = float(np.logaddexp.reduce(logs))
                logs, log_evidence = logs - gain, log_evidence + gain
            log_shares[step] = logs
        yield DiscreteLaws(log_shares, log_evidence)


class ForwardBackward(ForwardAlgorithm):
    """The exact smoother of a hidden Markov model."""

    name = "forward-backward"
    tasks = ("smoothing",)

    def recurse(self, model: StateSpaceModel, budget: Budget) -> Work:
        assert isinstance(model, HiddenMarkov)
        moves, a_step = model.transitions, CALL_OPERATIONS + model.transitions.size
        laws = yield from before(model.steps * a_step, super().recurse(model, budget))
        log_moves, log_later, is_seen = np.log(moves), np.zeros(len(moves)), model.is_seen
        for step in range(model.steps - 1, 0, -1):
            yield step * a_step
            if is_seen[step]:
                log_later = log_later + model.log_emissions(step)
            log_later = log_product(moves, log_moves, log_later - log_later.max())
            laws.log_shares[step - 1] += log_later
        yield laws


@dataclass(eq=False)
class DiscreteLaws(FilteredLaws):
    log_shares: Floats  # (steps, states) up to a constant for each step
    log_evidence: float

    @cached_property
    def shares(self) -> Floats:
        shares = np.exp(self.log_shares - self.log_shares.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)

    def estimate(self, summaries: Summaries) -> Estimate:
        steps, size = self.shares.shape
        means, table = self.shares @ np.arange(size), np.zeros((summaries.rows, size + 1))
        variances = (self.shares * (np.arange(size) - means[:, None]) ** 2).sum(axis=1)
        below = self.shares[:, :-1].cumsum(axis=1).clip(max=1)
        table[:steps] = np.column_stack((means, variances, below))
        return Estimate(values=summaries.pack(table))

    def rules(self, step: int) -> list[Rule]:
        states = np.flatnonzero(self.shares[step])
        return [(states[None].astype(float), self.shares[step, states])]

    def draw_last(self, rng: Generator, count: int) -> Floats:
        return rng.choice(np.arange(float(self.shares.shape[1])), (count, 1), p=self.shares[-1])
