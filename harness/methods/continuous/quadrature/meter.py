"""A log density that keeps a budget, however slow it is."""

import numpy as np
from numpy.random import Generator

from harness.estimate import Floats
from harness.kernels.compiler import working_seconds
from harness.methods.continuous.coordinate_ascent import LogDensity, forgiving
from harness.problems.continuous.model import ContinuousModel
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND

FIRST_BLOCK, MAX_BLOCK = 4, 2**13  # points: one may take a second, and more would leave the cache
TIMED_POINTS = 128  # enough to hide what a call costs by itself
NODE_SECONDS = 500 / OPERATIONS_PER_SECOND  # to choose a point, and to use its density
BLOCK_SHARE = 0.02  # of the time, which is what the budget may be overrun by


class Spent(Exception):
    """The budget ran out in the middle of some work."""


class Meter:
    """Counts each point as a sample. It gives NaN where users' code raises an error."""

    def __init__(self, log_density: LogDensity, budget: Budget) -> None:
        self._log_density, self._budget = log_density, budget
        self._started, self.samples = working_seconds(), 0
        self.limit = 1.0  # the share of the budget at which to stop
        self._block = FIRST_BLOCK if budget.seconds else MAX_BLOCK
        self._seconds_a_point = np.inf  # the least that was seen

    @property
    def spent(self) -> float:
        """The share of the budget."""
        if self._budget.seconds:
            return (working_seconds() - self._started) / self._budget.seconds
        return self.samples / (self._budget.samples or 1)

    def affordable(self, model: ContinuousModel, rng: Generator) -> float:
        """Return the points that the rest of the budget buys."""
        if not (seconds := self._budget.seconds):
            return (self._budget.samples or 0) - self.samples
        # The first few points tell whether more can be timed.
        for points in np.split(model.scatter(rng, TIMED_POINTS), [FIRST_BLOCK], axis=1):
            self(points)
            count = (1 - self.spent) * seconds / (self._seconds_a_point + NODE_SECONDS)
            if count < 4 * TIMED_POINTS:
                break
        return count

    def __call__(self, points: Floats) -> Floats:
        if self.samples + points.shape[1] > (self._budget.samples or np.inf):
            raise Spent
        heights, done = np.empty(points.shape[1]), 0
        while done < len(heights):
            if self.spent >= self.limit:
                raise Spent
            block, before = (
                np.ascontiguousarray(points[:, done:][:, : self._block]),
                working_seconds(),
            )
            count = block.shape[1]
            heights[done : done + count] = forgiving(self._log_density, block)
            done, self.samples = done + count, self.samples + count
            if self._budget.seconds:
                each = max(working_seconds() - before, 1e-9) / count
                self._seconds_a_point = min(self._seconds_a_point, each)
                fitting = BLOCK_SHARE * self._budget.seconds / self._seconds_a_point
                self._block = int(np.clip(fitting, 1, MAX_BLOCK))
        return heights
