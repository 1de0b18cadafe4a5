"""Metropolis within Gibbs: sweep the discrete latents, then move the real variables given them.

Consistent. The real variables take a Hamiltonian step. Latents that are tied closely to each other
or to the real variables slow it or trap it; its chains start far apart, so that they then disagree.
"""

from math import ceil

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Estimate, Floats
from harness.kernels.sampling.leapfrog import DIVERGENT_ENERGY
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, density_operations, quietly
from harness.methods.continuous.mcmc.chains import (
    ContinuousChains,
    MomentRun,
    chain_count,
    require_room,
)
from harness.methods.continuous.mcmc.initial import Initial, given_starts
from harness.methods.continuous.mcmc.latent_moves import LatentMoves
from harness.methods.continuous.mcmc.paths import Divergences, hamiltonian_step
from harness.problems.continuous.latents.joint import JointModel, joint_of
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.chains import ChainOptions
from harness.running.costs import CALL_OPERATIONS
from harness.running.method import Run, Trait

SWEEPS_A_CHAIN, MIN_CHAINS = 4000, 8  # single changes mix slowly, and several starts show a trap
PATH_LENGTH, MAX_LEAPS = 2.0, 12  # in the widest deviation; longer paths would starve the latents
ACCEPTANCE = 0.9
FIRST_WINDOW = 16  # sweeps before the scales are first set; the windows then grow by half


class MetropolisWithinGibbs(ChainOptions, ContinuousMethod):
    """Single-site moves of a PyMC model's discrete latents, in turn with Hamiltonian steps."""

    name = "metropolis-within-gibbs"
    traits = (Trait.DRAWS, Trait.GRADIENTS)
    default_seconds = 3.0

    initial: Initial | None = None

    def declines(self, problem: ContinuousProblem) -> str | None:
        return None if joint_of(problem.model) else "needs a PyMC model with discrete latents"

    @quietly
    def prepare(self, problem: ContinuousProblem) -> None:
        if model := joint_of(problem.model):
            model.prepare("log_density", "constrain", "scatter", "latent_terms")
            model.prepare(*["gradient"] * (not model.is_latent.all()))

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        model, rng = joint_of(problem.model), np.random.default_rng(seed)
        assert model
        moves = LatentMoves(model, rng)
        evaluations = 2 + len(moves.colours) + MAX_LEAPS * (not model.is_latent.all())
        operations = evaluations * density_operations(model, budget, rng)
        budget.require_set_up(MIN_CHAINS * operations)
        sweeps = max(SWEEPS_A_CHAIN, 4 * (self.burn_in or 0))
        count = self.chains or max(chain_count(problem, budget, operations, sweeps), MIN_CHAINS)
        require_room(problem, budget, count)
        starts = moves.starts(count)
        if self.initial:
            starts = given_starts(model, self.initial, starts)
        chains = _Chains(model, moves, starts, LaneNoise(seed))
        chains.operations = operations + evaluations * CALL_OPERATIONS / count
        return MomentRun(problem, budget, chains, self.burn_in)


class _Chains(ContinuousChains):
    advice = "Try a larger budget, or sum out the latents in the model, as pm.Mixture does."

    def __init__(
        self, model: JointModel, moves: LatentMoves, points: Floats, noise: LaneNoise
    ) -> None:
        self._model, self._moves, self._points, self._noise = model, moves, points, noise
        self.count, self._is_real = points.shape[1], ~model.is_latent[:, None]
        # Each chain has its own step, since one that starts far out needs a far smaller one.
        self._scales, self._steps = self._is_real.astype(float), np.full(self.count, 0.1)
        self._length, self._sweeps, self._window_end = PATH_LENGTH, 0, FIRST_WINDOW
        self._sums, self._summed = np.zeros((3, *points.shape)), 0  # of x, x² and the gradient²
        self._origin, self._divergences = points.copy(), Divergences()

    def values(self) -> Floats:
        return self._model.constrain(self._points)

    def move(self, is_adapting: bool) -> None:
        self._sweeps += 1
        gain = is_adapting * min(1.0, 3 / self._sweeps**0.5)
        self._moves.sweep(self._points, gain)
        if not self._is_real.any():
            return
        if is_adapting:
            self._adapt_scales(self._gradient(self._points))
        # Varied steps suit the widths that different states of the latents give.
        jitter = 1.2 * np.sqrt(self._noise.rng.random(self.count))
        strides = self._scales[:, 0], self._steps * jitter
        leaps = min(ceil(self._length / np.median(self._steps)), MAX_LEAPS)
        self._points, errors = hamiltonian_step(
            self._model.log_density, self._gradient, self._points, strides, leaps, self._noise
        )
        self._steps *= np.exp(gain * (np.exp(-np.maximum(errors, 0)) - ACCEPTANCE))
        if not is_adapting:
            # A long step may diverge only because the latents are in a rare state.
            errors = errors[jitter < 0.5]
            self._divergences.add((errors > DIVERGENT_ENERGY) & (errors < np.inf))

    def _gradient(self, points: Floats) -> Floats:
        gradient = self._model.gradient(points)
        return np.where(self._is_real & np.isfinite(gradient), gradient, 0.0)

    def _adapt_scales(self, gradient: Floats) -> None:
        """Take the geometric mean of the draws' deviation and the one that the gradients imply."""
        offsets = self._points - self._origin
        self._sums += offsets, offsets**2, gradient**2
        self._summed += 1
        if self._sweeps < self._window_end:
            return
        means, squares, slopes = self._sums / self._summed
        variances = np.median(squares - means**2, axis=1, keepdims=True)
        scales = (variances / np.median(slopes, axis=1, keepdims=True)) ** 0.25
        is_known = (scales > 0) & (scales < np.inf)
        self._scales = np.where(is_known, scales, self._scales)
        self._length = PATH_LENGTH * np.max(np.sqrt(variances) / scales, where=is_known, initial=1)
        self._sums[:], self._summed, self._origin = 0, 0, self._points.copy()
        self._window_end = ceil(1.5 * self._window_end) + FIRST_WINDOW // 2

    def report(self) -> Estimate:
        doubts = self._moves.doubts() or self._divergences.doubts()
        return Estimate(doubts=doubts)
