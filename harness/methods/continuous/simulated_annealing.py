"""Simulated annealing for the mode: accept a move with probability min(1, exp(gain / T)).

It returns the best point seen, climbed to the top of its hill, and proves nothing.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Estimate, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, quietly
from harness.methods.continuous.laplace.mixture import MixtureFit, checked
from harness.methods.continuous.laplace.modes import (
    climb,
    has_pole_at,
    original_scale,
    scattered_starts,
    shape_at,
)
from harness.methods.continuous.quadrature.meter import Meter, Spent
from harness.methods.continuous.quadrature.scan import MAX_SCAN, MAX_SCANNED_DIMENSION, scan
from harness.problems.continuous.model import ContinuousModel, Positive
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.costs import CALL_OPERATIONS
from harness.running.method import Guarantee, Run

MOVES_PER_CHAIN = 500  # fewer cannot both tune a step and cool
SCAN_SHARE = 0.6  # of the budget: where a scan applies, it finds more than the chains do
TARGET_ACCEPTANCE = 0.3  # between the best rates of a random walk in one dimension and in many


class ContinuousAnnealing(ContinuousMethod):
    """Cooling random walks from scattered starts, for the mode on the original scale."""

    name = "simulated-annealing"
    guarantee = Guarantee.APPROXIMATE
    tasks = ("map",)
    functions = (*ContinuousMethod.functions, "log_jacobian")

    hot: Positive = 100.0
    cold: Positive = 1e-3
    polish: bool = True  # finish with a gradient ascent
    scan: bool = True  # in one or two dimensions, start a chain on a dense scan's highest peak

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _Annealing(self, problem.model, budget, LaneNoise(seed))


class _Annealing(Run):
    def __init__(
        self, method: ContinuousAnnealing, model: ContinuousModel, budget: Budget, noise: LaneNoise
    ) -> None:
        self._method, self._model, self._budget, self._noise = method, model, budget, noise
        self._surface = original_scale(model)
        operations = 2 * model.operations + 10 * model.dimension
        count = max(int(budget.expected_samples(operations) / MOVES_PER_CHAIN), 1)
        self._points = scattered_starts(model, noise.rng)[:, :count]
        if method.scan and model.dimension <= MAX_SCANNED_DIMENSION:
            meter = Meter(self._surface.function, budget.part(SCAN_SHARE))
            with suppress(Spent):
                # A third, since its climbs and further rounds may take twice as many again.
                size = min(meter.affordable(model, noise.rng) / 3, MAX_SCAN)
                peaks, _ = scan(model, meter, noise.rng, int(size), self._points[:, :1])
                self._points[:, 0] = peaks.points[:, peaks.heights.argmax()]
            self.samples = meter.samples
        self._heights = self._surface.heights(self._points)
        self._steps = np.full(len(self._heights), model.dimension**-0.5)
        self._stretch = budget.samples_per_stretch(len(self._steps) * operations + CALL_OPERATIONS)
        self._best, self._best_height = self._points[:, 0], float(self._heights[0])

    @quietly
    def advance(self, spent: float) -> None:
        method, limit, count = self._method, self._budget.samples, len(self._steps)
        for _ in range(self._stretch):
            share = self.samples / limit if limit else spent
            temperature = method.hot * (method.cold / method.hot) ** share
            proposed = self._points + self._steps * self._noise.normal(*self._points.shape)
            heights = self._surface.heights(proposed)
            allowance = temperature * self._noise.rng.standard_exponential(count)
            is_accepted = heights > self._heights - allowance
            self._points = np.where(is_accepted, proposed, self._points)
            self._heights = np.where(is_accepted, heights, self._heights)
            self._steps = np.minimum(
                self._steps * np.exp(0.2 * (is_accepted - TARGET_ACCEPTANCE)), 1e6
            )
            if heights[top := heights.argmax()] > self._best_height:
                self._best, self._best_height = proposed[:, top], float(heights[top])
            self.samples += count
            if limit and self.samples + count > limit:
                self.finished = True
                return

    def levels(self) -> Mapping[str, float]:
        return {"value": self._best_height}

    @quietly
    def estimate(self) -> Estimate:
        model, surface = self._model, self._surface
        best = (climb(surface, self._best) if self._method.polish else self._best)[:, None]
        self._check_near(best)
        doubt = "The density still rises at the edge of its support, so it may have no mode."
        return Estimate(
            values=model.constrain(best)[:, 0],
            map_log_value=surface.height(best[:, 0]),
            doubts=(Doubt(Code.NO_OPTIMUM, doubt),) if has_pole_at(model, best[:, 0]) else (),
        )

    def _check_near(self, best: Floats) -> None:
        """A NaN beside the best point may hide a better one. Hot chains' far overflows cannot."""
        near = MixtureFit((shape_at(self._surface, best[:, 0]),), 3.0)
        points = near.draw(self._noise, max(1024 // len(best), 8))[0]
        checked(self._model, self._model.log_density(points), points, near)
