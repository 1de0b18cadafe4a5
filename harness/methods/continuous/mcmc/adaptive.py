"""Chains that follow the gradient, and learn their step and mass matrix from their own burn-in."""

from abc import abstractmethod
from collections import deque
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from harness.estimate import Estimate, Flags, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import budgets_for, quietly
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit, checked
from harness.methods.continuous.mcmc.chains import (
    ContinuousChains,
    MomentRun,
    chain_count,
    require_room,
)
from harness.methods.continuous.mcmc.far_tails import far_tail_doubts
from harness.methods.continuous.mcmc.metric import diagonal, fitted_metric, fitted_scales
from harness.methods.continuous.mcmc.paths import Divergences, Paths, divergent
from harness.methods.continuous.mcmc.starts import (
    MAX_JUMPED_DIMENSION,
    MAX_NUMBERS,
    StartedChains,
    fit_around_start,
    mixing_advice,
    possible_starts,
    starting_fit,
)
from harness.problems.continuous.model import ContinuousModel, Positive, Share
from harness.problems.continuous.native import LANES
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS
from harness.running.costs import CALL_OPERATIONS, timed_operations
from harness.running.method import Run, Trait

# The moves after which the metric is fitted anew, to the later half of the draws so far.
REFITS = (4, 8, 12, 18, 28, 42, 64, 96, 144, 216, 324)
DESCENT = 28  # moves in which the chains fall towards the mass, each with a step of its own
SETTLING = 8  # moves in which the step follows a new metric
STUCK_RATIO = 4  # by which a stuck chain's step or acceptance falls short of the others'
MAX_FITTED_DRAWS = 1024  # more would improve the metric by less than they cost
TARGET_ACCEPT, MAX_TARGET_ACCEPT = 0.8, 0.98  # Stan's default, and what divergences raise it to
STEP_JITTER = 0.7, 1.15  # varied steps break periodic orbits, and let paths into narrow places
MAX_LEAPS = 1024  # Stan's limit
MIN_MOVES = 400  # of a chain: paths are shortened where the time would not last for so many
TYPICAL_LEAPS, MOVES_A_CHAIN = 12, 8000  # so that a burn-in is a small part of each chain
# What a query that names no budget should buy: 8 chains of 2,000 paths, each of 12 leaps.
DEFAULT_GRADIENTS = 200_000
MOVES_A_DIMENSION = 40  # under a budget of samples, where more chains save calls in few dimensions
STEP_TUNING = 30  # moves of other chains, which tune the transition that `step` makes


class Outcome(NamedTuple):
    acceptance: Floats  # (chains,) its chance
    rise: Floats  # in the log density
    heat: Floats  # the rise in kinetic energy


class AdaptiveChains(ContinuousChains):
    burn_in_share = 0.35  # a poor metric costs more than a late start
    name: ClassVar[str]
    function: ClassVar[str]  # of the model, that each leap calls

    def __init__(
        self,
        model: ContinuousModel,
        fit: MixtureFit,
        starts: Floats,
        noise: LaneNoise,
        method: "AdaptiveMethod",
    ) -> None:
        self.model, self.noise, self.native = model, noise, model.native(self.function)
        self.threads, self.max_leaps, self.leap_operations = 1, MAX_LEAPS, 2 * model.operations
        self.leaps, self.divergences = float(TYPICAL_LEAPS), Divergences()
        self._is_tuned = method.step_size is None
        self._target = method.target_accept or TARGET_ACCEPT
        self._is_target_free, self._fit = method.target_accept is None, fit
        self.advice = mixing_advice(fit, has_paths=True)
        self.place(starts)
        self._accepted = np.zeros(self.count)  # by each chain, since the last refit
        near = possible_starts(model, MixtureFit(fit.parts[:1], np.inf), noise, LANES)
        widths = np.linalg.norm(fit.parts[0].root, axis=1)
        self.metric = diagonal(fitted_scales(near, model.gradient(near), widths))
        self.steps = np.full(self.count, method.step_size or 0.5 / model.dimension**0.25)
        self._settled, self._moves, self._since_refit = (self.metric, self.steps), 0, 0
        kept = min(MAX_FITTED_DRAWS, 2 * MAX_NUMBERS // model.dimension)
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=max(kept // self.count, 4))
        self._acceptance, self.ample_burn_in = 0.0, REFITS[-1] * (1.25 if self.count > 3 else 3)

    def place(self, points: Floats) -> None:
        self.points, self.count = points, points.shape[1]
        self.log_density = self.density_at(points)
        self.gradient = np.nan_to_num(self.model.gradient(points), posinf=0, neginf=0)

    def density_at(self, points: Floats) -> Floats:
        return checked(self.model, self.model.log_density(points), points, self._fit)

    @property
    def operations(self) -> float:  # type: ignore[override]
        return self.leaps * self.leap_operations + 4 * CALL_OPERATIONS / self.count

    @property
    def step_size(self) -> float:
        """The middle one, while each chain has its own."""
        return float(np.sort(self.steps)[len(self.steps) // 2])

    @property
    def divergent_paths(self) -> int:
        return self.divergences.count

    def values(self) -> Floats:
        return self.model.constrain(self.points)

    @abstractmethod
    def follow(self, paths: Paths, is_adapting: bool) -> Outcome:
        """Move each chain to a point of its path."""

    def adapt_length(self, draws: Floats) -> None:
        """Learn from the paths since the last call, given recent draws (D, n)."""

    def move(self, is_adapting: bool) -> None:
        if not is_adapting and not self.divergences.paths:
            if self._since_refit < SETTLING and self._moves > DESCENT + SETTLING:
                self.metric, self.steps = self._settled
            self.steps = np.full(self.count, self.step_size)
        steps = self.steps
        if self._is_tuned:
            steps = steps * self.noise.rng.uniform(*STEP_JITTER, self.count)
        paths = Paths(self.native, self.metric, steps, self.points, self.gradient, self.noise)
        outcome = self.follow(paths, is_adapting)
        is_divergent = divergent(self.model, outcome.rise, outcome.heat)
        if not is_adapting:
            self.divergences.add(is_divergent)
            self._acceptance += float(outcome.acceptance.sum())
            return
        self._moves, self._since_refit = self._moves + 1, self._since_refit + 1
        if self._is_tuned:
            self._adapt_steps(outcome, is_divergent)
        self._accepted += outcome.acceptance
        self._history.append((self.points, self.gradient))
        if self._moves in REFITS:
            self._refit()
        elif self._moves > DESCENT and self._since_refit % (4 * SETTLING) == 0:
            self.adapt_length(self._recent()[0])

    def _adapt_steps(self, outcome: Outcome, is_divergent: Flags) -> None:
        """Robbins and Monro's rule, on the log of the step."""
        # A shorter step hardly helps a path that left the support.
        has_left = ~(outcome.rise > -np.inf) & ~is_divergent
        gaps = np.where(has_left, -0.1, outcome.acceptance - self._target)
        if self._moves < DESCENT:
            self.steps = self.steps * np.where(outcome.acceptance > 0.98, 1.7, np.exp(1.5 * gaps))
            return
        is_settled = self._since_refit > SETTLING and self._moves > 3 * DESCENT
        if self._is_target_free and is_settled and is_divergent.any():
            slack = (1 - self._target) * 0.75 ** min(is_divergent.mean() * LANES, 1)
            self._target = min(1 - slack, MAX_TARGET_ACCEPT)
        gain = min(self.count / LANES, 1) ** 0.5 / (1 - self._target) ** 0.5
        gain = min(gain / (self._since_refit + 3) ** 0.7, 1.0)
        self.steps = np.full(self.count, self.step_size * np.exp(gain * gaps.mean()))

    def _recent(self) -> tuple[Floats, Floats]:
        points, gradients = zip(*list(self._history)[-(self._moves // 2) :], strict=True)
        return np.hstack(points), np.hstack(gradients)

    def _rescue(self) -> None:
        """Restart from the others any chain that is stuck on a steep slope.

        Where it is, the density is both lower and narrower than theirs, so no mass is given up.
        """
        is_slow = self.steps < self.step_size / STUCK_RATIO
        is_slow |= self._accepted < np.median(self._accepted) / STUCK_RATIO
        margin = STUCK_RATIO * self.model.dimension**0.5
        is_stuck = is_slow & (self.log_density < np.median(self.log_density) - margin)
        self._accepted = np.zeros(self.count)
        if is_stuck.any():
            order = np.arange(self.count)
            order[is_stuck] = self.noise.rng.choice(order[~is_stuck], is_stuck.sum())
            self.place(self.points.take(order, axis=1))
            self.steps = self.steps[order]
            for at, (points, gradient) in enumerate(list(self._history)):
                self._history[at] = points[:, order], gradient[:, order]

    def _refit(self) -> None:
        self._rescue()
        draws, gradients = self._recent()
        self._settled, self._since_refit = (self.metric, self.steps), 0
        if self._moves < DESCENT:
            self.metric = diagonal(fitted_scales(draws, gradients, self.metric.scales))
            return
        self.adapt_length(draws)
        self.metric = fitted_metric(
            draws, gradients, self.metric.scales, self.leap_operations, self.noise.rng
        )
        spread = np.maximum(draws.std(axis=1), self.metric.scales)[:, None]
        self._fit = MixtureFit((MixtureComponent(draws.mean(axis=1), spread, 0.0),), np.inf)

    def report(self) -> Estimate:
        details = {
            "acceptance": self._acceptance / self.divergences.paths,
            "divergences": self.divergences.count,
            "step_size": self.step_size,
            "leaps": round(float(self.leaps), 1),
            "rank": len(self.metric.stretches),
            "moves": [self.name],
        }
        doubts = self.divergences.doubts()
        doubts = doubts or far_tail_doubts(self.model, self._fit.parts[0], self.points[:, 0])
        return Estimate(doubts=doubts, details=details, answered_by=self.name)


class AdaptiveMethod(StartedChains):
    traits = (Trait.DRAWS, Trait.STEP, Trait.GRADIENTS)
    chains_kind: ClassVar[type[AdaptiveChains]]

    step_size: Positive | None = None  # in the metric's deviations; tuned if not given
    target_accept: Share | None = None  # 0.8 if not given, and more after divergences

    def default_budgets(self, problem: ContinuousProblem) -> tuple[float, ...]:
        """They follow the cost of the gradient. How slowly the chains mix, only a run can tell."""
        if problem.model.dimension <= MAX_JUMPED_DIMENSION:
            return super().default_budgets(problem)
        with problem.scope:
            problem.model.prepare("gradient", "scatter")
            operations = DEFAULT_GRADIENTS * gradient_operations(problem.model, is_timed=True)
        return budgets_for(operations)

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        noise = LaneNoise(seed)
        return self.start_from(problem, budget, noise, starting_fit(problem.model, budget, noise))

    def start_from(
        self, problem: ContinuousProblem, budget: Budget, noise: LaneNoise, fit: MixtureFit
    ) -> Run:
        """The fit only places the starts."""
        model = problem.model
        operations = gradient_operations(model, budget.seconds is not None)
        moves = min(MOVES_A_DIMENSION * (model.dimension + 3), MOVES_A_CHAIN)
        moves = MOVES_A_CHAIN if budget.seconds else moves
        count = chain_count(problem, budget, TYPICAL_LEAPS * operations, moves)
        if model.native(self.chains_kind.function).is_compiled:  # lanes and threads come free
            count = LANES * max(count // LANES, budget.threads if budget.seconds else 1)
            count = min(count, max((budget.samples or MAX_NUMBERS) // MIN_MOVES, MIN_CHAINS))
        count = self.chains or count
        require_room(problem, budget, count)
        starts, modes = self.starts(model, fit, noise, count)
        chains = self.chains_kind(model, fit, starts, noise, self)
        chains.threads, chains.leap_operations = budget.threads, operations
        chains.unstarted_modes = modes
        if budget.seconds:
            affordable = budget.threads * budget.expected_samples(count * operations) / MIN_MOVES
            chains.max_leaps = int(np.clip(affordable, 4, MAX_LEAPS))
        return MomentRun(problem, budget, chains, self.burn_in)

    @quietly
    def step(
        self, problem: ContinuousProblem, states: NDArray[Any], seed: SeedSequence
    ) -> NDArray[Any]:
        model, noise = problem.model, LaneNoise(seed)
        fit = fit_around_start(model, noise)
        chains = self.chains_kind(
            model, fit, possible_starts(model, fit, noise, LANES), noise, self
        )
        chains.burn_in(STEP_TUNING)
        chains.place(model.unconstrain(np.array(states, float).T))
        chains.move(is_adapting=False)
        return chains.values().T


@quietly
def gradient_operations(model: ContinuousModel, is_timed: bool) -> float:
    """Return what a leap costs for one chain. Only a budget of seconds may rest on the clock."""
    if not is_timed:
        return 2 * model.operations
    points = model.scatter(np.random.default_rng(0), LANES)[:, :1].repeat(LANES, axis=1)
    # On ever more points, until the work outweighs the call.
    while (
        operations := timed_operations(partial(model.gradient, points), points.shape[1])
    ) * points.shape[1] < 10 * CALL_OPERATIONS and points.size < MAX_NUMBERS / 16:
        points = np.tile(points, 4)
    least = 0 if model.native("gradient").is_compiled else model.operations
    return max(operations, least) + model.dimension
