"""What the continuous methods share: their set-up, and the cost of a density."""

from importlib import import_module
from time import thread_time
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from harness.methods.continuous.bumps import Bumps
from harness.methods.continuous.peaks import MOST_CLIMBS, laplace_fit
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import OPERATIONS_PER_SECOND, Budget
from harness.running.method import Guarantee, Method

# Samplers stray where densities overflow. What matters of that is checked, and the rest is noise.
quietly = np.errstate(all="ignore")

TIMED_POINTS = 16
CALL_OPERATIONS = 3e4  # what a few NumPy calls cost, however small their arrays
SAMPLES_A_CLIMB = 2000


class ContinuousMethod(Method[ContinuousProblem]):
    guarantee = Guarantee.CONSISTENT
    libraries: ClassVar[tuple[str, ...]] = ("scipy.optimize",)
    functions: ClassVar[tuple[str, ...]] = ("log_density", "gradient", "constrain", "scatter")

    def declines(self, problem: ContinuousProblem) -> str | None:
        return None if problem.model.has_density else "needs a density, and this law has none"

    @quietly
    def prepare(self, problem: ContinuousProblem) -> None:
        for library in self.libraries:
            import_module(library)
        problem.model.prepare(*self.functions)


def survey(model: ContinuousModel, budget: Budget, rng: Generator) -> tuple[Bumps, float]:
    """Return a fit to the modes, and the operations that the density costs at a point."""
    operations = model.operations
    if budget.seconds is not None:
        # Users' code can cost anything, so under a time budget it is timed.
        points, started = model.scatter(rng, TIMED_POINTS), thread_time()
        model.log_density(points)
        spent = (thread_time() - started) * OPERATIONS_PER_SECOND
        operations = max(operations, (spent - 5 * CALL_OPERATIONS) / TIMED_POINTS)
    climbs = np.clip(budget.expected_samples(operations) / SAMPLES_A_CLIMB, 4, MOST_CLIMBS)
    return laplace_fit(model, rng, int(climbs)), operations
