"""Pseudo-likelihood: maximise the product of each variable's conditional given its neighbours.

Consistent and concave, and it needs no partition function, so the width does not matter. It is
less efficient than the likelihood when the couplings are strong.
"""

from collections.abc import Generator
from functools import partial

import numpy as np

from harness.estimate import Floats, Integers
from harness.methods.learning.ascent import ascend
from harness.methods.learning.contexts import Contexts
from harness.methods.learning.dense_regressions import DenseRegressions, is_dense
from harness.methods.learning.learner import STRETCH
from harness.methods.learning.likelihood import LikelihoodLearner, Objective
from harness.methods.learning.linear import Solver, solver_of
from harness.methods.learning.regressions import Regressions, suits_regressions
from harness.problems.learning.problem import Dataset
from harness.running.budget import Budget


class PseudoLikelihood(LikelihoodLearner):
    """The product of the variables' conditionals, with sandwich errors."""

    name = "pseudo-likelihood"
    advice = (
        "The fitted marginals can then be far from the data's; `maximum-likelihood` matches them. "
        f"{LikelihoodLearner.advice}"
    )

    def objective(self, data: Dataset, budget: Budget) -> Objective:
        if not suits_regressions(data):
            return Conditionals(data, budget)
        return (DenseRegressions if is_dense(data) else Regressions)(data, budget)


class Conditionals(Objective):
    def __init__(self, data: Dataset, budget: Budget) -> None:
        self._contexts = Contexts(data, budget)
        self._latest: tuple[Floats, Floats, Floats] | None = None

    def _conditionals(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return each cell's probability and its log. One point is asked for several times."""
        if self._latest is None or not np.array_equal(self._latest[0], parameters):
            starts, logits = self._contexts.starts[:-1], self._contexts.features @ parameters
            logits -= np.maximum.reduceat(logits, starts)[self._contexts.context]
            logits -= np.log(np.add.reduceat(np.exp(logits), starts))[self._contexts.context]
            self._latest = parameters.copy(), np.exp(logits), logits
        return self._latest[1:]

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        counts, (probabilities, logs) = self._contexts.counts, self._conditionals(parameters)
        gradient = (counts - self._contexts.totals * probabilities) @ self._contexts.features
        return float((counts * logs).sum()), gradient

    def solver(self, parameters: Floats, penalty: float) -> Solver:
        return solver_of(self._contexts.covariance(self._conditionals(parameters)[0]), penalty)

    def maximise(self, penalty: float) -> Generator[int, None, Floats]:
        start = np.zeros(self._contexts.features.shape[1])
        return ascend(self.evaluate, start, penalty, partial(self.solver, penalty=penalty))

    def curvature(self, parameters: Floats, penalty: float) -> Generator[int, None, Solver]:
        yield STRETCH
        return self.solver(parameters, penalty)

    def scores(self, parameters: Floats, rows: Integers, groups: Integers) -> Floats:
        return self._contexts.scores(self._conditionals(parameters)[0], rows, groups)
