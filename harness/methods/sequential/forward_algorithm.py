"""The forward algorithm: in a hidden Markov model, each filtered law is a few probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from harness.estimate import Estimate, Floats
from harness.methods.sequential.recursion import FilteredLaws, Recursion, Rule, Work, log_product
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
        shares, log_moves = np.empty((steps, size)), np.log(moves)
        logs, log_evidence = np.full(size, -np.log(size)), 0.0
        for step, is_seen in enumerate(model.is_seen.tolist()):
            yield (steps - step) * (CALL_OPERATIONS + size**2)
            if step:
                logs = log_product(moves, log_moves, logs)
            if is_seen:
                logs = logs + model.log_emissions(step)
                gain = float(np.logaddexp.reduce(logs))
                logs, log_evidence = logs - gain, log_evidence + gain
            shares[step] = np.exp(logs)
        yield DiscreteLaws(shares / shares.sum(axis=1, keepdims=True), log_evidence)


@dataclass(eq=False)
class DiscreteLaws(FilteredLaws):
    shares: Floats  # (steps, states)
    log_evidence: float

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
