"""Sequential Monte Carlo: reweight, resample and move particles, from a wide law to the target.

Consistent. Adaptive passes from the prior, or from a wide Student law, find the modes and fit a
mixture to them. Independent islands then temper from that mixture, and give the answer and ln Z.
"""

from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Estimate
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, density_operations, quietly
from harness.methods.continuous.smc.islands import IslandRun, move_operations
from harness.methods.continuous.smc.search import MAX_PARTICLES, Search, least_evaluations
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.costs import Cost
from harness.running.method import Run, Trait
from harness.running.phases import SET_UP_SHARE
from harness.running.portfolio import Steps

MAX_DIMENSION = 100  # beyond it, the particles that fit a covariance take minutes
GROWTH = 4  # of the particles from one pass to the next, so that the last does most of the work
OVERTIME = 2.0  # times its share, for a search that is still finding modes


class SequentialMonteCarlo(ContinuousMethod):
    """Particles tempered from the prior or a wide law. It weighs modes, and gives ln Z."""

    name = "sequential-monte-carlo"
    traits = (Trait.DRAWS, Trait.TEMPERED)
    functions = ("log_density", "constrain", "scatter", "draw_prior", "log_prior")

    def declines(self, problem: ContinuousProblem) -> str | None:
        if problem.model.dimension > MAX_DIMENSION:
            return f"handles up to {MAX_DIMENSION} dimensions; try metropolis-hastings"
        return super().declines(problem)

    def cost(self, problem: ContinuousProblem) -> Cost:
        size = problem.model.dimension
        return Cost(least_evaluations(size) * move_operations(problem.model.operations, size, 1))

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        run = TemperedRun(problem, budget, seed)
        budget.require_set_up(least_evaluations(problem.model.dimension) * run.operations)
        return run


class TemperedRun(Run):
    """A search, and then the run that `begin` starts.

    Each move of a particle is a sample. Under a budget of samples the search is set-up, as a
    Laplace fit is: it is sized by the budget, and not charged to it.
    """

    share = SET_UP_SHARE  # for the search

    def __init__(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> None:
        self.problem, self.budget = problem, budget
        self.search = Search(problem.model, noise := LaneNoise(seed))
        self.operations = density_operations(problem.model, budget, noise.rng)
        self._stretch = budget.samples_per_stretch(
            move_operations(self.operations, problem.model.dimension, 1)
        )
        self._spent = self._begun = 0.0
        self._run: Run | None = None
        self._steps = self._set_up()

    @property
    def spent(self) -> float:
        return self.search.evaluations / self.budget.samples if self.budget.samples else self._spent

    @property
    def rest(self) -> Budget:
        return self.budget.part(max(1 - self._spent, 0.01))

    def _set_up(self) -> Steps[None]:
        self._run = yield from self.begin()
        self._begun = self._spent

    def begin(self) -> Steps[Run]:
        yield from self.explore()
        return (yield from self.islands())

    def explore(self) -> Steps[None]:
        """Make passes with ever more particles, while the search's share lasts."""
        search = self.search
        while True:
            before = self.spent
            for _ in search.explore():
                yield
                if self.is_overdue():
                    return
            affordable = (self.share - self.spent) / max(self.spent - before, 1e-9)
            if affordable < 1:
                return
            search.count = int(min(search.count * min(affordable, GROWTH), MAX_PARTICLES))

    def is_overdue(self) -> bool:
        search = self.search
        # A small budget of samples still pays for the climbs of the first pass.
        is_first = self.budget.samples and (
            search.passes == 1
            and search.evaluations < 4 * least_evaluations(search.model.dimension)
        )
        limit = self.share * (OVERTIME if search.is_finding_modes or search.passes == 1 else 1)
        return search.fit is not None and not is_first and self.spent > limit

    def islands(self) -> Steps[Run]:
        ladder = yield from self.search.settle()
        return IslandRun(self.problem, self.rest, self.search, ladder, self.operations)

    @quietly
    def advance(self, spent: float) -> None:
        self._spent = spent
        if (run := self._run) is None:
            until = self.search.evaluations + self._stretch
            for _ in self._steps:
                if self.search.evaluations >= until:
                    break
            return
        run.advance((spent - self._begun) / max(1 - self._begun, 1e-9))
        self.samples = run.samples * (run.moves if isinstance(run, IslandRun) else 1)
        self.finished = run.finished

    def estimate(self) -> Estimate:
        if self._run is None or not self.samples:
            raise NoAnswer("The time ran out during the tempering. Try a larger budget.")
        return self._run.estimate()
