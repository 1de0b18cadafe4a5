"""What every move that is accepted or rejected shares: the chains, their tuning, and the method.

A move proposes x′ and accepts it with probability min(1, p(x′) q(x | x′) / (p(x) q(x′ | x))).
Moves work in the unconstrained space, are shaped by a Laplace fit, and adapt during burn-in only.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import ceil, exp
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Estimate, Flags, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import quietly, survey
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit, checked
from harness.methods.continuous.laplace.modes import laplace_fit
from harness.methods.continuous.mcmc.chains import (
    ContinuousChains,
    MomentRun,
    chain_count,
    require_room,
)
from harness.methods.continuous.mcmc.far_tails import far_tail_doubts
from harness.methods.continuous.mcmc.starts import (
    GOOD_EFFICIENCY,
    MAX_NUMBERS,
    StartedChains,
    efficiency_of,
    mixing_advice,
)
from harness.problems.continuous.model import ContinuousModel, Positive
from harness.problems.continuous.native import LANES
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Run

# Rejections in a row that chance does not explain, and that weigh in the answer.
LONG_WAIT, MAX_WAITING_SHARE = 200, 0.002
FIRST_WINDOW = 10  # moves before the first refit; the windows then grow, as Stan's do


class FittedTarget(NamedTuple):
    model: ContinuousModel
    fit: MixtureFit
    is_good: bool  # the fit needs no tuning
    operations: float  # of the density at a point

    @property
    def proposal_operations(self) -> float:
        """With the drawing, shaping and testing of that point."""
        return self.operations + 100 + 8 * self.model.dimension


class Move(ABC):
    name: ClassVar[str]
    gradients = 0  # that one move evaluates

    @abstractmethod
    def __call__(self, chains: "MetropolisChains", is_adapting: bool) -> Flags:
        """Propose a point for each chain, and return what `chains.accept` made of it."""

    @abstractmethod
    def adapt(self, acceptance: float, gain: float) -> None: ...

    def doubts(self) -> tuple[Doubt, ...]:
        return ()


class LocalMove(Move):
    """Its step is tuned to a rate of acceptance (Robbins and Monro), unless it is given."""

    def __init__(self, dimension: int, step_size: float | None) -> None:
        first_guess, self._goal = self.scaling(dimension)
        self.step_size, self.is_tuned = step_size or first_guess, not step_size

    @abstractmethod
    def scaling(self, dimension: int) -> tuple[float, float]:
        """Return the step that suits a normal target, and the rate of acceptance to aim for."""

    def adapt(self, acceptance: float, gain: float) -> None:
        if self.is_tuned:
            self.step_size *= exp(gain * (acceptance - self._goal))


class MetropolisChains(ContinuousChains):
    def __init__(self, target: FittedTarget, points: Floats, noise: LaneNoise, move: Move) -> None:
        self.model, self.fit, self.noise = target.model, target.fit, noise
        self._target, self._move = target, move
        self.advice = mixing_advice(target.fit, has_paths=False)
        self.points, self.count = np.array(points, order="C"), points.shape[1]
        self.log_density = self.density_at(self.points).copy()
        # What is known of the present points, until a move of another kind makes it stale.
        self.log_proposal: Floats | None = None
        self.gradient: Floats | None = None
        self._moves, self._window_end = 0, FIRST_WINDOW
        self._window: list[Floats] = []
        self._proposed = self._accepted = 0
        self._waits, self._longest_wait = np.zeros(self.count, int), 0  # rejections in a row

    @property
    def cycle(self) -> Sequence[Move]:
        """The moves, taken in turn."""
        return (self._move,)

    @property
    def operations(self) -> float:  # type: ignore[override]
        evaluations = np.mean([1 + 2 * move.gradients for move in self.cycle])
        overhead = 0.1 * self.fit.parts[0].root.size + 2e4 / self.count
        return float(evaluations * (self._target.proposal_operations + overhead))

    def values(self) -> Floats:
        return self.model.constrain(self.points)

    def density_at(self, points: Floats) -> Floats:
        return checked(self.model, self.model.log_density(points), points, self.fit)

    def accept(
        self, proposed: Floats, log_density: Floats, log_correction: Floats | float
    ) -> Flags:
        """The Hastings test. A rejected move keeps the old state, which is counted again."""
        thresholds = -self.noise.rng.standard_exponential(self.count)
        is_accepted = log_density - self.log_density + log_correction > thresholds
        self.points = np.where(is_accepted, proposed, self.points)
        self.log_density = np.where(is_accepted, log_density, self.log_density)
        self.log_proposal = self.gradient = None
        return is_accepted

    def move(self, is_adapting: bool) -> None:
        cycle = self.cycle
        move = cycle[self._moves % len(cycle)]
        self._moves += 1
        is_accepted = move(self, is_adapting)
        accepted = int(np.count_nonzero(is_accepted))
        if is_adapting:
            gain = min(1.0, 2 * (self.count / 4 / self._moves) ** 0.5, 8 / self._moves**0.5)
            move.adapt(accepted / self.count, gain)
            if not self._target.is_good:
                self._adapt_fit()
        else:
            self._proposed, self._accepted = self._proposed + self.count, self._accepted + accepted
            self._waits = np.where(is_accepted, 0, self._waits + 1)
            self._longest_wait = max(self._longest_wait, int(self._waits.max()))

    def _adapt_fit(self) -> None:
        stride = 1 + self._window_end * self.points.size // MAX_NUMBERS
        if self._moves % stride == 0:
            self._window.append(self.points)
        if self._moves == self._window_end:
            if len(self._window) > 1:
                self.fit, self.log_proposal = _refitted(self.fit, np.stack(self._window, 1)), None
            self._window, self._window_end = [], ceil(1.6 * self._window_end)

    def report(self) -> Estimate:
        moves = sorted({move.name for move in self.cycle})
        return Estimate(
            doubts=self._doubts(),
            details={"acceptance": self._accepted / self._proposed, "moves": moves},
            # A move that follows the gradient is an algorithm with a name of its own.
            answered_by=next((move.name for move in self.cycle if move.gradients), None),
        )

    def _doubts(self) -> tuple[Doubt, ...]:
        if self._longest_wait > max(LONG_WAIT, MAX_WAITING_SHARE * self._proposed):
            text = (
                f"A chain was stuck for {self._longest_wait:,} moves in a row, so there is a "
                f"region that the proposal enters and leaves too rarely. {self.advice}"
            )
            return (Doubt(Code.NOT_MIXED, text),)
        doubts = self.cycle[-1].doubts()
        return doubts or far_tail_doubts(self.model, self.fit.parts[0], self.points[:, 0])


class MetropolisMethod(StartedChains):
    """Fits the target, and starts chains on every mode found. A subclass brings their move."""

    local_move: ClassVar[type[LocalMove]]

    step_size: Positive | None = None  # in deviations of the fit; tuned if not given

    def chains_at(self, target: FittedTarget, points: Floats, noise: LaneNoise) -> MetropolisChains:
        move = self.local_move(target.model.dimension, self.step_size)
        return MetropolisChains(target, points, noise, move)

    def chain_length(self, target: FittedTarget, budget: Budget) -> int:
        """Return the moves that each chain should get, for its burn-in to be a small part."""
        if target.is_good:
            return 2000
        return 4000 if budget.samples else 10_000  # a move may take several gradients

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        noise = LaneNoise(seed)
        return self.start_from(problem, budget, noise, *survey(problem.model, budget, noise.rng))

    def start_from(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        noise: LaneNoise,
        fit: MixtureFit,
        operations: float,
    ) -> Run:
        model = problem.model
        target = _judged(model, fit, operations, noise)
        length = max(self.chain_length(target, budget), 4 * (self.burn_in or 0))
        count = chain_count(problem, budget, target.proposal_operations, length)
        if budget.seconds and model.native("log_density").is_compiled:
            count = LANES * ceil(count / LANES)  # the code takes as long over fewer points
        count = self.chains or count
        require_room(problem, budget, count)
        starts, modes = self.starts(model, target.fit, noise, count)
        chains = self.chains_at(target, starts, noise)
        chains.unstarted_modes = modes
        if self.initial:  # which may lie far out
            chains.ample_burn_in = ContinuousChains.ample_burn_in
        return MomentRun(problem, budget, chains, self.burn_in)

    @quietly
    def step(
        self, problem: ContinuousProblem, states: NDArray[Any], seed: SeedSequence
    ) -> NDArray[Any]:
        model, noise = problem.model, LaneNoise(seed)
        target = _judged(model, laplace_fit(model, noise.rng), model.operations, noise)
        chains = self.chains_at(target, model.unconstrain(np.array(states, float).T), noise)
        for _ in chains.cycle:
            chains.move(is_adapting=False)
        return chains.values().T


def _judged(
    model: ContinuousModel, fit: MixtureFit, operations: float, noise: LaneNoise
) -> FittedTarget:
    return FittedTarget(model, fit, efficiency_of(model, fit, noise) >= GOOD_EFFICIENCY, operations)


def _refitted(fit: MixtureFit, window: Floats) -> MixtureFit:
    """Move each component to the draws (D, moves, chains) nearest to it, as far as they merit."""
    size, points = len(window), window.reshape(len(window), -1)
    white = np.stack([fit.parts[0].whiten(window[:, at]) for at in range(window.shape[1])], 1)
    # The mean squared jump over the variance: the effective draws that a slow chain adds a move.
    mobility = (np.diff(white, axis=1) ** 2).mean((1, 2)) / (4 * white.var((1, 2)) + 1e-300)
    ess_share = max(np.median(mobility), 1 / window.shape[1])
    nearest, parts = fit.log_parts(points).argmax(axis=0), []
    for index, part in enumerate(fit.parts):
        own = points[:, nearest == index]
        ess = ess_share * own.shape[1]
        if ess < 4:
            parts.append(part)
            continue
        trust, white = ess / (ess + 4), part.whiten(own)
        centre = part.centre + trust * (own.mean(axis=1) - part.centre)
        deviations = np.maximum(white.std(axis=1), 0.1) ** trust
        if part.root.shape[1] == 1:
            root = part.root * deviations[:, None]
        else:
            # Correlations are shrunk towards those of the present shape, more so in more variables.
            kept = ess / (ess + 4 * size)
            correlation = kept * np.nan_to_num(np.corrcoef(white)) + (1 - kept) * np.eye(size)
            root = part.root * deviations @ np.linalg.cholesky(correlation)
        parts.append(MixtureComponent(centre, root, part.log_mass))
    return MixtureFit(tuple(parts), fit.degrees_of_freedom)
