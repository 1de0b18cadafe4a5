"""Sequential Monte Carlo: reweight, resample and move particles, from a wide law to the target.

Consistent. Adaptive passes from the prior, or from a wide Student law, find the modes and fit a
mixture to them. Independent islands then temper from that mixture, and give the answer and ln Z.
"""

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.estimate import Doubt, Estimate
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import (
    ContinuousMethod,
    density_operations,
    quietly,
    require_proper,
)
from harness.methods.continuous.smc.clusters import defended
from harness.methods.continuous.smc.islands import IslandRun
from harness.methods.continuous.smc.search import (
    MAX_PARTICLES,
    Search,
    least_evaluations,
    least_particles,
)
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, Cost
from harness.running.method import Run, Steps, Trait
from harness.running.phases import SET_UP_SHARE

MAX_DIMENSION = 100  # beyond it, the particles that fit a covariance take minutes
GROWTH = 4  # of the particles from one pass to the next, so that the last does most of the work
# A search goes on for so many times as long as its last mode took to find. Had it to stop at under
# twice as long, then one more mode that is as hard to find would be missed one time in seven.
PATIENCE, MIN_PATIENCE = 4.0, 2.0
MULTIMODAL_SHARES = 0.5, 0.75  # of the budget: a missed mode costs more than a wider error bar
REFINING_SHARE = 0.12  # at most; a good fit takes far less
MIN_PASSES = 8  # that any budget of samples is taken to be worth, when it sizes the search


class SequentialMonteCarlo(ContinuousMethod):
    """Particles tempered from the prior or a wide law. It weighs modes, and gives ln Z."""

    name = "sequential-monte-carlo"
    traits = (Trait.DRAWS, Trait.TEMPERED)
    functions = ("log_density", "constrain", "scatter", "draw_prior", "log_prior")

    def declines(self, problem: ContinuousProblem) -> str | None:
        if problem.model.dimension > MAX_DIMENSION:
            return f"handles up to {MAX_DIMENSION} dimensions; try nuts"
        return super().declines(problem)

    def cost(self, problem: ContinuousProblem) -> Cost:
        return Cost(least_evaluations(problem.model) * problem.model.operations)

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        require_proper(problem.model, budget)
        noise = LaneNoise(seed)
        operations = density_operations(problem.model, budget, noise.rng)
        needed = least_evaluations(problem.model) * operations / OPERATIONS_PER_SECOND
        if needed > (budget.seconds or budget.solving_seconds):
            raise Declined(f"needs at least {needed:.2g} s to temper this model, and has {budget}")
        return TemperedRun(problem, budget, noise, operations)


class TemperedRun(Run):
    """A search, and then the run that `begin` starts.

    Each move of a particle is a sample. Under a budget of samples the search is set-up, as a
    Laplace fit is: it is sized by the budget, and not charged to it.
    """

    share = SET_UP_SHARE  # for the search
    deadline = np.inf  # for its first pass, as a share too

    def __init__(
        self, problem: ContinuousProblem, budget: Budget, noise: LaneNoise, operations: float
    ) -> None:
        self.problem, self.budget, self.operations = problem, budget, operations
        self.search = Search(problem.model, noise)
        self._spent = self._started = self._begun = self._found_at = 0.0
        self._run: Run | None = None
        self._steps = self._set_up()

    @property
    def spent(self) -> float:
        """The share of the budget that the search has used, or all of it once time is up."""
        if self.budget.samples is None:
            return self._spent - self._started if self._spent < 1 else 1.0
        least = MIN_PASSES * least_evaluations(self.problem.model)
        return self.search.evaluations / max(self.budget.samples, least)

    @property
    def rest(self) -> Budget:
        return self.budget.part(max(1 - self._spent, 0.01))

    def _set_up(self) -> Steps[None]:
        self._started = self._spent
        self._run = yield from self.begin()
        self._begun = self._spent

    def begin(self) -> Steps[Run]:
        yield from self.explore()
        return (yield from self.islands())

    def explore(self) -> Steps[None]:
        """Search until the share is used. New modes earn it more, since others may follow."""
        search, discoveries = self.search, 0
        for _ in self._searching():
            if search.discoveries > discoveries:
                discoveries, self._found_at = search.discoveries, self.spent
                self.share = np.clip(PATIENCE * self.spent, *MULTIMODAL_SHARES)
            yield
            if self.spent > (self.share if search.fit else self.deadline):
                return

    def _searching(self) -> Steps[None]:
        """Make passes with ever more particles, and after each, probe for as long as it took."""
        search = self.search
        while True:
            before = self.spent
            yield from search.explore()
            took = max(self.spent - before, 1e-9)
            until = self.spent + took
            while self.spent < until or self.share - self.spent < took:
                yield from search.probe()
            growth = np.clip((self.share - self.spent) / (2 * took), 1, GROWTH)
            search.count = int(min(search.count * growth, MAX_PARTICLES))

    def islands(self) -> Steps[Run]:
        text = "The search was still finding new modes when it had to end. Raise the budget."
        is_cut_short = self.spent < MIN_PATIENCE * self._found_at
        doubts = (Doubt(Code.MISSED_MASS, text),) if is_cut_short else ()
        search, until = self.search, self.spent + REFINING_SHARE
        count = 2 * least_particles(self.problem.model.dimension) + 32 * len(search.parts)
        while True:
            before = self.spent
            is_good = yield from search.refine(count)
            is_late = self._spent >= 1 or 3 * self.spent - 2 * before > until
            if is_late or (is_good and count >= MAX_PARTICLES):
                break
            count = max(min(2 * count, 2 * MAX_PARTICLES), count)
        assert search.fit is not None
        search.fit = defended(search.fit)
        ladder = yield from search.ladder(search.fit, count)
        return IslandRun(self.problem, self.rest, self.search, ladder, self.operations, doubts)

    @quietly
    def advance(self, spent: float) -> None:
        self._spent = spent
        if (run := self._run) is None:
            next(self._steps, None)
            return
        run.advance((spent - self._begun) / max(1 - self._begun, 1e-9))
        self.samples = run.samples * (run.moves if isinstance(run, IslandRun) else 1)
        self.finished = run.finished

    def estimate(self) -> Estimate:
        if self._run is None:
            raise NoAnswer("The time ran out during the tempering. Try a larger budget.")
        if not self.samples:
            self.advance(1.0)
        return self._run.estimate()
