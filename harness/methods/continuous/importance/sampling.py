"""Importance sampling: draw from a proposal q, and weigh by p̃ / q.

Consistent. A q with lighter tails than the target gives infinite variance and calm error bars,
so the weights' tail is fitted. Mass that q never reaches is left to the second opinion.
"""

from dataclasses import replace

from numpy.random import SeedSequence

from harness.diagnostics.pareto import MAX_STUDENT_K, WeightTail
from harness.estimate import Doubt, Estimate, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import quietly
from harness.methods.continuous.importance.proposals import Proposal, ProposalMethod, advice_on
from harness.methods.continuous.independent import IndependentRun
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Run


class Importance(ProposalMethod):
    """Weighted draws from a fitted Student law, the prior, or your own proposal."""

    name = "importance"
    libraries = ("scipy.optimize", "scipy.sparse.linalg", "arviz_stats.base")

    self_normalised: bool = True  # if not, divide by the count of draws and not by their weight

    def declines(self, problem: ContinuousProblem) -> str | None:
        if not self.self_normalised and not problem.model.is_normalised:
            return "needs a normalised density unless it is self_normalised"
        return super().declines(problem)

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        proposal, operations = self.proposal_for(problem.model, budget, LaneNoise(seed))
        run = ImportanceRun(problem, budget, proposal, operations)
        run.is_self_normalised = self.self_normalised
        if self.proposal in ("auto", "student") and self.scale >= 1 and not self.degrees_of_freedom:
            run.tail = WeightTail(MAX_STUDENT_K)
        return run


class ImportanceRun(IndependentRun):
    advice = "Try a wider proposal (proposal=student, scale=1.5), or metropolis-hastings."

    def __init__(
        self, problem: ContinuousProblem, budget: Budget, proposal: Proposal, operations: float
    ) -> None:
        super().__init__(problem, budget, self._weighted_draws, operations)
        self.advice = advice_on(problem.model, self.advice)
        self._proposal, self.tail = proposal, WeightTail()

    def _weighted_draws(self, count: int) -> tuple[Floats, Floats]:
        points, log_weights = self._proposal.draw(count)
        self.tail.add(log_weights)
        return self.problem.model.constrain(points), log_weights

    def doubts(self) -> tuple[Doubt, ...]:
        return self.tail.doubts(self.weights, self.advice)

    def estimate(self) -> Estimate:
        return replace(super().estimate(), details={"pareto_k": self.tail.pareto_k(self.samples)})
