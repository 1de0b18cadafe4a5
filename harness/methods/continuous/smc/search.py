"""Finding where a density's mass lies, by tempering from the prior or from a wide reference law.

Tempering loses a mode that is much narrower than its neighbours, since it holds next to no mass
until β is near 1. So the particles of every temperature are kept, and those that lie across a
valley from the fit are followed uphill.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit, checked
from harness.methods.continuous.laplace.modes import (
    MAX_FAILED_CLIMBS,
    Surface,
    climb,
    rises_to,
    shape_at,
)
from harness.methods.continuous.smc.clusters import (
    joined,
    log_total,
    refitted,
    scaled_to,
    split,
    student_around,
)
from harness.methods.continuous.smc.particles import Particles, Prior
from harness.problems.continuous.model import LOG_TWO_PI, ContinuousModel
from harness.running.portfolio import Steps

# Of the reference law in successive passes. Tempering goes through all smaller scales on its way.
SCALES = (30.0, 300.0, 3.0)
MIN_POSSIBLE_SHARE = 0.1  # of its draws; with fewer in the support, it is narrowed
MAX_PARTICLES = 4096  # more would leave the cache; a larger budget makes more passes
MAX_TEMPERATURES = 400  # enough to narrow 100 dimensions a thousandfold
MAX_MEMORY, MAX_MOVES = 0.45, 20  # at each temperature, moves go on until one of these is reached
LOCAL_ACCEPTANCE = 0.35  # the aim: a little above a random walk's best, as the steps vary
POOR_ACCEPTANCE = 0.45  # of jumps, below which the fit may need more components
NUDGE = 0.01  # of the way to a mode: a step that shows whether the density rises towards it
MAX_SUSPECTS = 512  # each costs a dozen evaluations for every mode that is found
MAX_MODES = 128  # every draw pays for each


class Temperature(NamedTuple):
    beta: float
    steps: list[float]  # of the moves that follow it


class Pass(NamedTuple):
    fit: MixtureFit  # whose masses sum to the estimate of Z
    ladder: list[Temperature]
    visited: list[tuple[Floats, Floats]]  # particles and their log densities, at each temperature


def least_particles(dimension: int) -> int:
    """Return as many as can fit a covariance."""
    return 100 + 24 * dimension


def least_evaluations(dimension: int) -> float:
    """Return what one pass takes on a normal target."""
    return least_particles(dimension) * 20 * dimension**0.75


class Search:
    """Its generators yield after each short piece of work."""

    def __init__(self, model: ContinuousModel, noise: LaneNoise) -> None:
        self.model, self.noise, self.evaluations = model, noise, 0
        self.fit: MixtureFit | None = None
        self.is_finding_modes = False  # the last climb found one, and there are more to make
        self.passes, self.count = 0, least_particles(model.dimension)
        self._surface, self._scales = Surface(self._log_density), cycle(SCALES)

    def _log_density(self, points: Floats) -> Floats:
        self.evaluations += points.shape[1]
        return self.model.log_density(points)

    def explore(self) -> Steps[None]:
        """Make one more pass from the reference, and add what it finds to the fit."""
        found = yield from self._temper(*self._first_particles())
        self.fit = joined(found.fit, self.fit.parts if self.fit else ())
        self.passes += 1
        suspects = []
        for points, heights in found.visited:
            suspects.append(self._across_valleys(points, heights))
            yield
        starts = np.hstack(suspects[::-1])
        yield from self.climb_from(starts[:, :: 1 + starts.shape[1] // MAX_SUSPECTS])

    def settle(self) -> Steps[list[Temperature]]:
        """Temper from the fit, to correct its shapes and masses. Return a ladder from there."""
        assert self.fit is not None
        count = min(2 * self.count + 32 * len(self.fit.parts), 2 * MAX_PARTICLES)
        found = yield from self._temper(self._particles(self.fit, count), self.fit)
        self.fit = joined(found.fit, self.fit.parts)
        found = yield from self._temper(self._particles(self.fit, count // 2), self.fit, False)
        return found.ladder

    def _particles(self, reference: Prior | MixtureFit, count: int) -> Particles:
        return Particles(self._surface.heights, reference, self.noise, count)

    def _first_particles(self) -> tuple[Particles, MixtureFit]:
        model, scale = self.model, next(self._scales)
        if model.has_prior:
            particles = self._particles(Prior(model), self.count)
            if np.isfinite(particles.log_target).mean() >= MIN_POSSIBLE_SHARE:
                low, middle, high = np.quantile(particles.points, [0.16, 0.5, 0.84], axis=1)
                return particles, student_around(middle, np.where(high > low, high - low, 2) / 2)
        start = getattr(model, "start", np.zeros(model.dimension))
        for narrowed in scale * 0.25 ** np.arange(16):
            reference = student_around(start, np.full(model.dimension, narrowed))
            particles = self._particles(reference, self.count)
            if np.isfinite(particles.log_target).mean() >= MIN_POSSIBLE_SHARE:
                return particles, reference
        checked(model, model.log_density(particles.points), particles.points)
        raise NoAnswer(
            f"{model.name}: the density is zero at nearly all the points tried. Check that the "
            "data are possible, or give the model a starting point inside its support."
        )

    def _temper(self, particles: Particles, fit: MixtureFit, refits: bool = True) -> Steps[Pass]:
        ladder, visited, step, is_poor = [], [], 1.0, False
        if not np.isfinite(particles.log_target).any():
            raise NoAnswer("The particles collapsed: none has a positive density.")
        for _ in range(MAX_TEMPERATURES):
            visited.append((particles.points, particles.log_target))
            particles.reweight(particles.next_beta())
            ladder.append(Temperature(particles.beta, steps := []))
            if refits:
                fit = refitted(fit, particles.points, weights := particles.weights)
                if is_poor:
                    fit = split(fit, particles.points, weights, self.noise.rng)
            if particles.beta == 1:
                return Pass(scaled_to(fit, particles.log_evidence), ladder, visited)
            particles.resample()
            memory = np.ones(particles.count)
            while memory.mean() > MAX_MEMORY and len(steps) < MAX_MOVES:
                steps.append(step)
                moved = particles.move(fit, step)
                memory *= moved.memory
                step = min(step * np.exp(2 * (moved.local_acceptance - LOCAL_ACCEPTANCE)), 4.0)
                yield
            is_poor = moved.jump_acceptance < POOR_ACCEPTANCE
        raise NoAnswer(
            f"The tempering had reached only β = {particles.beta:.2g} after {MAX_TEMPERATURES} "
            "temperatures. Check that the posterior is proper, or try metropolis-hastings."
        )

    def _across_valleys(self, points: Floats, heights: Floats) -> Floats:
        """Return the points from which the density falls towards the nearest component."""
        fit = self.fit
        assert fit is not None
        log_parts = fit.log_parts(points)
        nearest = log_parts.argmax(axis=0)
        centres = np.column_stack([part.centre for part in fit.parts])
        # Within a component, whose centre is only near its mode, a slope tells nothing.
        floors = fit.log_parts(centres).diagonal() - (2 + fit.dimension)
        is_excess = heights - fit.log_sum(log_parts) - log_total(fit) > 4
        is_tested = np.isfinite(heights) & (is_excess | (log_parts.max(axis=0) < floors[nearest]))
        if not (points := points[:, is_tested]).size:
            return points
        nudged = points + NUDGE * (centres[:, nearest[is_tested]] - points)
        return points[:, self._surface.heights(nudged) < heights[is_tested] - 1e-6]

    def climb_from(self, starts: Floats) -> Steps[None]:
        """Add the modes above these points, until several climbs in a row find nothing new."""
        failed = 0
        while starts.size and failed < MAX_FAILED_CLIMBS and len(self.parts) < MAX_MODES:
            mode = shape_at(self._surface, climb(self._surface, starts[:, 0], self.parts[0].root))
            is_new = self.add([mode])
            failed, starts = 0 if is_new else failed + 1, starts[:, 1:]
            if starts.size:
                starts = starts[:, ~rises_to(self._surface, starts, mode.centre)]
            self.is_finding_modes = is_new and bool(starts.size)
            yield

    @property
    def parts(self) -> tuple[MixtureComponent, ...]:
        return self.fit.parts if self.fit else ()

    def add(self, modes: Iterable[MixtureComponent]) -> bool:
        """Take in Laplace's approximations. Tell whether any was new."""
        assert self.fit is not None
        constant, before = self.model.dimension * LOG_TWO_PI / 2, len(self.parts)
        self.fit = joined(self.fit, (replace(m, log_mass=m.log_mass + constant) for m in modes))
        return len(self.parts) > before
