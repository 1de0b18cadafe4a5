"""Exact draws where a model allows them, else quadrature, else a sampler that suits its modes."""

from numpy.random import SeedSequence

from harness.methods.continuous.base import ContinuousMethod
from harness.methods.continuous.direct.ancestral import GaussianAncestral
from harness.methods.continuous.direct.cholesky import Cholesky
from harness.methods.continuous.direct.inverse_cdf import InverseCdf
from harness.methods.continuous.mcmc.hamiltonian import Hamiltonian
from harness.methods.continuous.mcmc.starts import MAX_JUMPED_DIMENSION, StartedChains, is_searched
from harness.methods.continuous.mcmc.within_gibbs import MetropolisWithinGibbs
from harness.methods.continuous.quadrature.method import Quadrature
from harness.methods.continuous.tempered_start import TemperedStart
from harness.problems.continuous.latents.joint import JointModel
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Run
from harness.running.portfolio import Candidate, Portfolio


class AutoContinuous(ContinuousMethod):
    """Exact draws or quadrature where they apply; else chains, or SMC if there are modes."""

    name = "auto"
    default_seconds = 3.0

    def declines(self, problem: ContinuousProblem) -> str | None:
        reasons = [each.method.declines(problem) for each in _candidates(problem)]
        return reasons[0] if all(reasons) else None

    def default_budgets(self, problem: ContinuousProblem) -> tuple[float, ...]:
        is_direct = not isinstance(_candidates(problem)[-1].method, StartedChains)
        if is_direct or problem.model.dimension <= MAX_JUMPED_DIMENSION:
            return super().default_budgets(problem)
        return Hamiltonian().default_budgets(problem)

    def prepare(self, problem: ContinuousProblem) -> None:
        """The portfolio prepares each candidate when its turn comes."""

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        return Portfolio(problem, budget, seed, _candidates(problem), problem.model.operations)


def _candidates(problem: ContinuousProblem) -> list[Candidate]:
    # No pilot can beat independent draws from the law itself.
    for direct in (InverseCdf(), GaussianAncestral(), Cholesky()):
        if not direct.declines(problem):
            return [Candidate(direct)]
    if isinstance(problem.model, JointModel):
        return [Candidate(MetropolisWithinGibbs())]
    if not is_searched(problem.model):
        return [Candidate(Hamiltonian(), has_pilot=False)]
    return [Candidate(Quadrature()), Candidate(TemperedStart(), has_pilot=False)]
