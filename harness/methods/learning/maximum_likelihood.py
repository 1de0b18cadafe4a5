"""Maximum likelihood: match each term's marginal, by a junction tree, to its share of the data.

The most efficient fit, and so the yardstick, for structures narrow enough for `exact`.
"""

from collections.abc import Generator

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined
from harness.estimate import Floats, Integers
from harness.kernels.elimination import junction_tree
from harness.methods.discrete.exact.planning import Planner
from harness.methods.learning.ascent import ascend
from harness.methods.learning.learner import STRETCH, entry_counts, total_counts
from harness.methods.learning.likelihood import WEAK_PENALTY, LikelihoodLearner, Objective
from harness.methods.learning.linear import MAX_DENSE, Solver, solver_of
from harness.methods.learning.pseudo_likelihood import Conditionals
from harness.problems.learning.problem import Dataset
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND

USUAL_PASSES = 30  # of L-BFGS from the pseudo-likelihood's fit
NUDGE = 1.0  # of a parameter, to find its row of the Hessian


class MaximumLikelihood(LikelihoodLearner):
    """The exact likelihood, by a junction tree and L-BFGS, where the width allows."""

    name = "maximum-likelihood"

    def objective(self, data: Dataset, budget: Budget) -> Objective:
        seconds = budget.seconds or self.default_seconds
        return Likelihood(data, Budget(seconds=seconds, memory=budget.memory))


class Likelihood(Objective):
    def __init__(self, data: Dataset, budget: Budget) -> None:
        self._data, self._structure = data, data.structure
        try:
            planner = Planner(budget, SeedSequence(0))
            self._plan = planner.plan(data.structure.tables, share=1 / USUAL_PASSES)
        except Declined as error:
            raise Declined(
                f"a fit takes about {USUAL_PASSES} passes of a junction tree, and {error}. "
                "Try `pseudo-likelihood`"
            ) from None
        self._most_passes = (budget.seconds or 0) * OPERATIONS_PER_SECOND / self._plan.operations
        self._counts = total_counts(data)[data.structure.entries]
        self._conditionals = Conditionals(data, budget)

    def _expected(self, parameters: Floats) -> tuple[float, Floats]:
        """Return ln Z and its gradient: the probability of each parameter's configuration."""
        work = junction_tree.marginals(
            self._structure.graph(parameters), self._plan, of_factors=True
        )
        log_partition, _, marginals = junction_tree.finish(work)
        return log_partition, marginals[self._structure.entries]

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        rows, (log_partition, expected) = self._data.rows, self._expected(parameters)
        value = float(self._counts @ parameters) - rows * log_partition
        return value, self._counts - rows * expected

    def maximise(self, penalty: float) -> Generator[int, None, Floats]:
        """The pseudo-likelihood gives a start near the maximum, and a fair guess at the curvature.

        That guess is poor where tables are nearly deterministic, and the true curvature takes over.
        """
        weak = max(penalty, WEAK_PENALTY)
        start = yield from self._conditionals.maximise(weak)
        guess = self._conditionals.solver(start, weak)
        return (yield from ascend(self.evaluate, start, penalty, guess=guess, renew=self.curvature))

    def curvature(self, parameters: Floats, penalty: float) -> Generator[int, None, Solver | None]:
        if len(parameters) > min(MAX_DENSE, self._most_passes - USUAL_PASSES):
            return None
        _, expected = self._expected(parameters)
        covariance = np.empty((len(parameters), len(parameters)))
        for index, row in enumerate(covariance):
            nudged = parameters.copy()
            nudged[index] += NUDGE
            # A feature is 0 or 1, so this difference quotient is exact for a nudge of any size.
            scale = np.expm1(NUDGE) / (1 + expected[index] * np.expm1(NUDGE))
            row[:] = (self._expected(nudged)[1] - expected) / scale
            yield STRETCH
        return solver_of(self._data.rows * covariance, penalty)

    def scores(self, parameters: Floats, rows: Integers, groups: Integers) -> Floats:
        counts = entry_counts(self._data, rows, groups)[self._structure.entries]
        return counts - np.outer(self._expected(parameters)[1], np.bincount(groups))
