"""Parallel tempering: chains on the path from a reference law q to the target p, as q¹⁻ᵝ pᵝ.

Consistent. The hottest rung draws afresh from the prior, or from a wide Student law, so it can
reach a mode that the Laplace fit lacks. The fit only shapes the moves.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.estimate import Estimate, Floats, Integers
from harness.kernels.sampling.ladders import swap
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, quietly, survey, with_defined_evidence
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit, checked
from harness.methods.continuous.mcmc.chains import ContinuousChains, MomentRun, require_room
from harness.methods.continuous.mcmc.far_tails import far_tail_doubts
from harness.methods.continuous.mcmc.initial import Initial, given_starts
from harness.methods.continuous.mcmc.starts import possible_starts
from harness.methods.continuous.smc.sampler import SequentialMonteCarlo
from harness.methods.continuous.smc.search import Search
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.users_density import UserDensity
from harness.running.budget import Budget
from harness.running.chains import require_chains
from harness.running.method import Run, Trait
from harness.running.tempering import (
    ADVICE,
    MAX_TEMPERATURES,
    TemperingOptions,
    TemperingRun,
    ladders_for,
)

MAX_MODES = 8  # of the fit, that shape moves: every move pays for each
JUMP_SHARE = 0.5  # of moves, which are fresh draws from a rung's mixture; the rest are walks
STEP_RANGE = 30.0  # walks are up to so many times shorter than suits a normal, for narrow places
PRIOR_DRAWS = 10  # for each dimension, since a rung's draws repeat
MAX_OFFSET = 1e100  # so that the square of a vague prior's draw is finite
MIN_THREADED_OPERATIONS = 1e6  # in a scan: with fewer, threads mostly wait for the interpreter
WIDE_GROUP = 16  # ladders that share NumPy's calls, on one thread


class ContinuousTempering(TemperingOptions, ContinuousMethod):
    """Chains at many temperatures that swap states, for several modes and ln Z."""

    name = "parallel-tempering"
    traits = (Trait.DRAWS, Trait.TEMPERED)
    functions = (*SequentialMonteCarlo.functions, "gradient")
    default_seconds = 3.0

    initial: Initial | None = None  # of every rung

    def declines(self, problem: ContinuousProblem) -> str | None:
        return SequentialMonteCarlo().declines(problem)

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        if isinstance(problem.model, UserDensity):  # it may not be safe to call from two threads
            budget = replace(budget, threads=1)
        return _Run(problem, self, budget, LaneNoise(seed))


class _Mixtures:
    """For each rung, Student laws of equal weight: centres (K, R, D, 1), roots (K, R, D, D)."""

    def __init__(self, centres: Floats, covariances: Floats) -> None:
        spectra, axes = np.linalg.eigh(covariances)
        deviations = np.sqrt(np.maximum(spectra, 1e-14 * spectra[..., -1:]))[..., None, :]
        self.centres, self.covariances = centres, covariances
        self._roots, self._inverses = axes * deviations, (axes / deviations).mT
        self._log_volumes = np.log(deviations).sum(axis=-1)
        self._freedom = 4 + centres.shape[2] / 2

    def propose(self, points: Floats, rng: Generator) -> tuple[Floats, Floats]:
        """Return proposals for the points (R, D, L), and the logs of their Hastings ratios."""
        rungs, size, count = points.shape
        is_jump = rng.random((rungs, 1, count)) < JUMP_SHARE
        radii = np.sqrt(self._freedom / rng.chisquare(self._freedom, is_jump.shape))
        steps = 3 / size**0.5 * STEP_RANGE ** -(rng.random(is_jump.shape) ** 3)
        offsets = self._roots @ (
            rng.standard_normal(points.shape) * np.where(is_jump, radii, steps)
        )
        chosen = rng.integers(len(offsets), size=(1, *is_jump.shape))
        proposed = np.take_along_axis(offsets + np.where(is_jump, self.centres, points), chosen, 0)[
            0
        ]
        ratios = self._log_density(points) - self._log_density(proposed)
        return proposed, np.where(is_jump[:, 0], ratios, 0.0)

    def _log_density(self, points: Floats) -> Floats:
        white = self._inverses @ (points - self.centres)
        power = (self._freedom + len(points[0])) / 2
        squares = np.einsum("krdl,krdl->krl", white, white)
        return MixtureFit.log_sum(-power * np.log1p(squares / self._freedom) - self._log_volumes)


class _Top(ContinuousChains):
    """Plays back the top rungs' points for the tally."""

    advice = ADVICE

    def __init__(self, problem: ContinuousProblem, count: int, operations: float) -> None:
        self._model, self.count, self.operations = problem.model, count, operations

    def load(self, points: Floats) -> None:
        values = self._model.constrain(points.reshape(len(points), -1))
        self._steps = iter(values.reshape(len(values), -1, self.count).swapaxes(0, 1))

    def move(self, is_adapting: bool) -> None:
        self._values = next(self._steps)

    def values(self) -> Floats:
        return self._values


class _Run(TemperingRun):
    """A lane's state is a column: its point, then ln q, then ln p."""

    group = WIDE_GROUP

    def __init__(
        self,
        problem: ContinuousProblem,
        given: ContinuousTempering,
        budget: Budget,
        noise: LaneNoise,
    ) -> None:
        self._model = model = problem.model
        self._noise, size = noise, model.dimension
        self._fit, operations = survey(model, budget, noise.rng)
        particles, wide = Search(model, noise).first_particles()
        self._reference, self._wide = particles.reference, wide.parts[0]
        parts = 1 + min(len(self._fit.parts), MAX_MODES)
        operations = 2 * operations + 300 + parts * size * (30 + size)
        lowest = min(particles.next_beta(), 0.5)
        rungs = given.temperatures or 3 + int(-np.log(lowest) * size**0.5 / 2)
        count = given.chains or ladders_for(budget, budget.expected_samples(operations), rungs)
        if count * rungs * operations < MIN_THREADED_OPERATIONS:
            budget = replace(budget, threads=1)
        elif budget.seconds:
            self.group = max(count // budget.threads, 1)
        require_room(problem, budget, count)
        rung_bytes = 64 * parts * size * (size + count)
        require_chains(budget, count, (least := given.temperatures or 2) * rung_bytes / count)
        most = given.temperatures or min(budget.memory // rung_bytes, MAX_TEMPERATURES)
        super().__init__(budget, operations, count, rungs, (least, most), lowest)

        self._rngs = noise.rng.spawn(len(self.ladders))
        starts = (possible_starts(model, self._fit, noise, len(one.rung)) for one in self.ladders)
        if initial := given.initial:
            starts = (given_starts(model, initial, points) for points in starts)
        self._states = [self._evaluated(points) for points in starts]
        self._shape_moves(self._midway([self._fit.parts[0]]))
        self._top = _Top(problem, count, operations * len(self.powers))
        self._tally = MomentRun(problem, budget, self._top, 0)

    def _evaluated(self, points: Floats) -> Floats:
        is_finite = np.isfinite(points).all(axis=0)  # a vague prior's draws may overflow
        points = np.where(is_finite, points, 0.0)
        log_reference = self._reference.log_density(points)
        log_target = checked(self._model, self._model.log_density(points), points, self._fit)
        is_live = is_finite & np.isfinite(log_reference)
        logs = np.where(is_live, (log_reference, log_target), [[0.0], [-np.inf]])
        return np.vstack((points, logs))

    def _midway(self, modes: Sequence[MixtureComponent]) -> tuple[Floats, Floats]:
        """Return each rung's centres and covariances, were the reference and the modes normal."""
        identity, parts = np.eye(self._model.dimension), (self._wide, *modes)
        inverses = np.array([part.whiten(part.centre[:, None] + identity) for part in parts])
        precisions = (inverses.mT @ inverses)[:, None]
        pulls = precisions @ np.array([part.centre for part in parts])[:, None, :, None]
        powers = self.powers[:, None, None]
        covariances = np.linalg.inv((1 - powers) * precisions[0] + powers * precisions[1:])
        return covariances @ ((1 - powers) * pulls[0] + powers * pulls[1:]), covariances

    def _shape_moves(self, learnt: tuple[Floats, Floats]) -> None:
        """The last part of each rung's mixture is learnt from its draws."""
        fitted = self._midway(self._fit.parts[:MAX_MODES])
        self._mixtures = _Mixtures(*map(np.concatenate, zip(fitted, learnt, strict=True)))
        size = self._model.dimension + 1
        self._moments = np.zeros((len(self.ladders), len(self.powers), size, size))

    def stretch(self) -> int:
        """It ignores the threads, since each stretch takes its own draws from the reference."""
        return max(1, self.budget.samples_per_stretch(self._operations) // self.width)

    def rearrange(self, group: int, sources: Integers) -> None:
        self._states[group] = self._states[group][:, sources]

    def retuned(self, nearest: Integers) -> None:
        centres, covariances = self._mixtures.centres[-1], self._mixtures.covariances[-1]
        moments = self._moments.sum(axis=0)
        # The last shape counts as a few draws, which keeps the new one of full rank.
        counts = moments[:, -1:, -1:] + (weight := PRIOR_DRAWS * self._model.dimension)
        shifts = moments[:, :-1, -1:] / counts
        covariances = (moments[:, :-1, :-1] + weight * covariances) / counts - shifts @ shifts.mT
        self._shape_moves(((centres + shifts)[None, nearest], covariances[None, nearest]))

    @quietly
    def move(self, steps: int, segment: int | None) -> None:
        """The draws from the reference, and the tally, are users' code, so no thread runs them."""
        fresh = self._evaluated(self._reference.draw(self._noise, steps * self.count)[0])
        self._fresh = fresh.reshape(-1, steps, self.count)
        self._tops = np.empty((self._model.dimension, steps, self.count))
        super().move(steps, segment)
        if segment is not None:
            self._top.load(self._tops)
            self._tally.move(steps, segment)

    @quietly
    def scan(self, group: int, scans: int, segment: int | None, stones: Floats) -> None:
        states, ladders, rng = self._states[group], self.ladders[group], self._rngs[group]
        own, powers = np.s_[group * self.group : (group + 1) * self.group], self.powers
        for scan in range(scans):
            old = states[:, ladders.lane]  # (D + 2, R, L)
            points, log_ratios = self._mixtures.propose(old[:-2].swapaxes(0, 1), rng)
            new = np.empty_like(old)
            points = points[1:].swapaxes(0, 1).reshape(self._model.dimension, -1)
            new[:, 0] = self._fresh[:, scan, own]
            new[:, 1:] = self._evaluated(points).reshape(old[:, 1:].shape)
            log_ratios += ((new[-2:] - old[-2:]) * [1 - powers[:, None], powers[:, None]]).sum(0)
            is_accepted = log_ratios > -rng.standard_exponential(log_ratios.shape)
            is_accepted[0] = True
            states[:, ladders.lane] = new = np.where(is_accepted, new, old)
            self._tops[:, scan, own] = new[:-2, -1]
            if self.is_tuning:
                offsets = new[:-1].swapaxes(0, 1)
                offsets[:, :-1] -= self._mixtures.centres[-1]
                offsets[:, -1] = 1
                offsets = offsets.clip(-MAX_OFFSET, MAX_OFFSET)
                self._moments[group] += offsets @ offsets.mT
            gains = (powers[ladders.partner] - powers[ladders.rung]) * (states[-1] - states[-2])
            swap(ladders, gains, rng.random(len(gains)), stones)

    def pool_top(self, segments: Integers, draws: int, round_trips: int) -> Estimate:
        self._tally.phases = self.phases
        estimate, model = self._tally.pool(segments, draws), self._model
        doubts = estimate.doubts or far_tail_doubts(model, self._fit.parts[0], self._tops[:, -1, 0])
        return replace(estimate, log_evidence=0.0, doubts=doubts)

    def estimate(self) -> Estimate:
        return with_defined_evidence(super().estimate(), self._model)
