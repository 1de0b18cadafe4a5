"""Finding where a density's mass lies, by tempering from the prior or from a wide reference law.

Tempering loses a mode that is much narrower than its neighbours, since it holds next to no mass
until β is near 1. So the particles of every temperature are kept, and those that lie across a
valley from the fit are followed uphill. Rays out from the fit look for more, at less cost.
"""

from dataclasses import replace
from itertools import compress, cycle
from typing import NamedTuple

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Flags, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit, checked
from harness.methods.continuous.laplace.modes import (
    PATH,
    Surface,
    climb,
    rises_to,
    shape_at,
)
from harness.methods.continuous.mcmc.starts import GOOD_EFFICIENCY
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
from harness.running.method import Steps

# Of the reference law in successive passes. Tempering goes through all smaller scales on its way.
SCALES = (30.0, 300.0, 3.0)
MIN_POSSIBLE_SHARE = 0.1  # of its draws; with fewer in the support, it is narrowed
MAX_PARTICLES = 4096  # more would leave the cache; a larger budget makes more passes
MAX_TEMPERATURES = 400  # enough to narrow 100 dimensions a thousandfold
MAX_MEMORY, MAX_MOVES = 0.45, 20  # at each temperature, moves go on until one of these is reached
LOCAL_ACCEPTANCE = 0.35  # the aim: a little above a random walk's best, as the steps vary
POOR_ACCEPTANCE = 0.45  # of jumps, below which the fit may need more components
RADII = 2 * 1.25 ** np.arange(24)  # along a ray, in deviations of the widest component: up to 400
MAX_RAY_NUMBERS = 2**16  # at once, so that they stay in the cache
MAX_SUSPECTS = 64  # each costs a dozen evaluations for every climb
MAX_FAILED_CLIMBS = 2  # in one batch of suspects: a curved mode gives any number of false ones
MAX_MODES = 200  # every draw pays for each
MIN_EXCESS = 4.0  # in log density above a component, which marks a spike within it
MIN_NOTABLE_LOG_MASS = -7.0  # a thousandth: finding a lighter mode is no sign of heavy ones to come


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


def least_evaluations(model: ContinuousModel) -> float:
    """Return what one pass takes on a normal target. A prior is the nearer to it."""
    return least_particles(model.dimension) * model.dimension**0.75 * (5 if model.has_prior else 15)


class Search:
    """Its generators yield after each short piece of work."""

    def __init__(self, model: ContinuousModel, noise: LaneNoise) -> None:
        self.model, self.noise, self.evaluations = model, noise, 0
        self.fit: MixtureFit | None = None
        self._modes: list[MixtureComponent] = []  # Laplace's approximations, from climbs
        self.discoveries = 0  # of modes that lay across a valley from all that was known
        self.passes, self.count = 0, least_particles(model.dimension)
        self._surface, self._scales = Surface(self._log_density), cycle(SCALES)

    def _log_density(self, points: Floats) -> Floats:
        self.evaluations += points.shape[1]
        return self.model.log_density(points)

    def explore(self) -> Steps[None]:
        """Make one more pass from the reference, and add what it finds to the fit."""
        found = yield from self._temper(*self.first_particles())
        self.fit, suspects = self.fit or found.fit, []
        self.passes += 1
        self.fit = joined(self.fit, self._modes)
        for points, heights in found.visited:
            suspects.append(self._across_valleys(points, heights))
            yield
        yield from self._climb_from(*map(np.hstack, zip(*suspects, strict=True)))
        self._replace_fit(found.fit)

    def refine(self, count: int) -> Steps[bool]:
        """Temper from the fit, to correct its shapes and masses. Tell whether it was good."""
        assert self.fit is not None
        particles = self._particles(self.fit, count)
        found = yield from self._temper(particles, self.fit)
        fit, weights = found.fit, particles.weights
        is_good = len(found.ladder) == 1 and float(count * weights @ weights) < 1 / GOOD_EFFICIENCY
        if not is_good:
            fit = split(fit, particles.points, weights, self.noise.rng)
            fit = scaled_to(refitted(fit, particles.points, weights), particles.log_evidence)
        self._replace_fit(fit)
        yield
        return is_good

    def ladder(self, fit: MixtureFit, count: int) -> Steps[list[Temperature]]:
        """Return the temperatures and moves that lead from a fit to the target."""
        found = yield from self._temper(self._particles(fit, count), fit, refits=False)
        return found.ladder

    def _particles(self, reference: Prior | MixtureFit, count: int) -> Particles:
        return Particles(self._surface.heights, reference, self.noise, count)

    def first_particles(self) -> tuple[Particles, MixtureFit]:
        model, scale = self.model, next(self._scales)
        if model.has_prior:
            particles = self._particles(Prior(model), self.count)
            if np.isfinite(particles.log_target).mean() >= MIN_POSSIBLE_SHARE:
                low, middle, high = np.quantile(particles.points, [0.16, 0.5, 0.84], axis=1)
                return particles, student_around(middle, np.where(high > low, high - low, 2) / 2)
        start = getattr(model, "start", np.zeros(model.dimension))
        for narrowed in scale * 0.25 ** np.arange(16):
            centre = start
            for _ in range(3):  # the start may lie in a corner of the support
                reference = student_around(centre, np.full(model.dimension, narrowed))
                particles = self._particles(reference, self.count)
                if (is_possible := np.isfinite(particles.log_target)).mean() >= MIN_POSSIBLE_SHARE:
                    return particles, reference
                if not is_possible.any():
                    break
                centre = particles.points[:, is_possible].mean(axis=1)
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
            steps: list[float] = []
            ladder.append(Temperature(particles.beta, steps))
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

    def probe(self) -> Steps[None]:
        """Follow random rays out from a component, and climb wherever the density rises again."""
        size, rng = self.model.dimension, self.noise.rng
        count = int(min(self.count, MAX_RAY_NUMBERS / size / len(RADII)))
        white = self.noise.normal(size, count)
        white *= (RADII[1] / RADII[0]) ** rng.random(count) / np.linalg.norm(white, axis=0)
        directions = max(self.parts, key=lambda part: part.log_volume).unwhiten(white)
        origin = self.parts[rng.integers(len(self.parts))].centre
        points = origin[:, None, None] + directions[:, None] * RADII[:, None]
        heights = self._surface.heights(points.reshape(size, -1)).reshape(len(RADII), count)
        is_rise = heights[1:] > heights[:-1] + 1e-6
        yield
        yield from self._climb_from(points[:, 1:][:, is_rise], heights[1:][is_rise])

    def _nearest(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Take each mode for normal. Return the centre that accounts best for each point, the log
        density that it foretells there, and the point's squared distance from it."""
        assert self.fit is not None
        squares = np.array([(part.whiten(points) ** 2).sum(axis=0) for part in self.parts])
        foretold = self._surface.heights(self.fit.centres)[:, None] - squares / 2
        best = foretold.argmax(axis=0), np.arange(points.shape[1])
        return self.fit.centres[:, best[0]], foretold[best], squares[best]

    def _across_valleys(self, points: Floats, heights: Floats) -> tuple[Floats, Floats]:
        """Keep the points from which the density falls towards the nearest component."""
        nudged = points + PATH[1] * (self._nearest(points)[0] - points)
        is_across = self._surface.heights(nudged) < heights - 1e-6
        return points[:, is_across], heights[is_across]

    def _climb_from(self, points: Floats, heights: Floats) -> Steps[None]:
        """Add the modes above these points, taking first those that the fit explains least."""
        centres, foretold, squares = self._nearest(points)
        # A component's centre is only near its mode, so within it a slope tells nothing.
        is_outside = self._is_far(squares) | (heights > foretold + MIN_EXCESS)
        order = np.argsort((foretold - heights) / squares)
        if not len(order := order[is_outside[order]][:MAX_SUSPECTS]):
            return
        starts, failed = points[:, order], 0
        starts = starts[:, ~rises_to(self._surface, starts, centres[:, order])]
        while starts.size and failed < MAX_FAILED_CLIMBS and len(self._modes) < MAX_MODES:
            assert self.fit is not None
            known = self.fit
            mode = shape_at(self._surface, climb(self._surface, starts[:, 0], self.parts[0].root))
            if not self.add(mode):
                failed += 1
            elif self._modes[-1].log_mass > log_total(self.fit) + MIN_NOTABLE_LOG_MASS:
                self.discoveries += self._is_beyond(known, mode.centre)
            if (starts := starts[:, 1:]).size:
                starts = starts[:, ~rises_to(self._surface, starts, mode.centre)]
            yield

    def _is_beyond(self, fit: MixtureFit, mode: Floats) -> bool:
        """Tell a mode across a valley, and out of the fit's reach, from one more on a ridge."""
        covered = log_total(fit) + fit.log_density(mode[:, None])[0]
        is_covered = self._surface.height(mode) < covered + MIN_EXCESS
        return not (is_covered or rises_to(self._surface, fit.centres, mode).any())

    @property
    def parts(self) -> tuple[MixtureComponent, ...]:
        return self.fit.parts if self.fit else ()

    def add(self, mode: MixtureComponent) -> bool:
        """Take in Laplace's approximation at a mode, and tell whether it was new."""
        mode = replace(mode, log_mass=mode.log_mass + self.model.dimension * LOG_TWO_PI / 2)
        if any(self._is_near(known, mode) for known in self._modes):
            return False
        before, self.fit = self.fit, self.fit and joined(self.fit, [mode])
        if is_new := before is None or self.fit is not before:
            self._modes.append(mode)
        return is_new

    @staticmethod
    def _is_near(first: MixtureComponent, second: MixtureComponent) -> bool:
        return bool(np.abs(second.whiten(first.centre[:, None])).max() < 1)

    def _is_far(self, squares: Floats) -> Flags:
        """Mark the squared distances that lie well outside a normal law."""
        return squares > 10 + 2 * self.model.dimension

    def _replace_fit(self, fit: MixtureFit) -> None:
        """Keep the modes that were climbed, and what else the new fit has lost altogether."""
        before, self.fit = self.fit, joined(fit, self._modes)
        assert before is not None
        is_lost = self._is_far(self._nearest(before.centres)[2])
        self.fit = joined(self.fit, compress(before.parts, is_lost))
