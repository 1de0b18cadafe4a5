"""Exact draws where a model allows them, else quadrature, else a sampler that suits its modes."""

from functools import partial

from numpy.random import SeedSequence, default_rng

from harness.methods.continuous.base import ContinuousMethod, budgets_for, quietly
from harness.methods.continuous.direct.ancestral import GaussianAncestral
from harness.methods.continuous.direct.cholesky import Cholesky
from harness.methods.continuous.direct.inverse_cdf import InverseCdf
from harness.methods.continuous.mcmc.hamiltonian import Hamiltonian
from harness.methods.continuous.mcmc.starts import MAX_JUMPED_DIMENSION, StartedChains, is_searched
from harness.methods.continuous.mcmc.within_gibbs import MetropolisWithinGibbs
from harness.methods.continuous.quadrature.method import Quadrature
from harness.methods.continuous.tempered_start import TemperedStart
from harness.problems.continuous.latents.joint import JointModel
from harness.problems.continuous.native import LANES
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.costs import timed_operations
from harness.running.method import Run
from harness.running.portfolio import Candidate, Portfolio

DEFAULT_EVALUATIONS = 8000  # the search for modes, and then 8 chains of some hundreds of draws


class AutoContinuous(ContinuousMethod):
    """Exact draws or quadrature where they apply; else chains, or SMC if there are modes."""

    name = "auto"
    default_seconds = 3.0

    def declines(self, problem: ContinuousProblem) -> str | None:
        reasons = [each.method.declines(problem) for each in _candidates(problem)]
        return reasons[0] if all(reasons) else None

    def default_budgets(self, problem: ContinuousProblem) -> tuple[float, ...]:
        if not isinstance(_candidates(problem)[-1].method, StartedChains):
            return super().default_budgets(problem)
        if problem.model.dimension > MAX_JUMPED_DIMENSION:
            return Hamiltonian().default_budgets(problem)
        if not problem.model.has_natural_scale:
            return super().default_budgets(problem)
        # In few dimensions, chains that have had their evaluations and not mixed are trapped.
        return budgets_for(DEFAULT_EVALUATIONS * _timed_density(problem))[:1]

    def prepare(self, problem: ContinuousProblem) -> None:
        """The portfolio prepares each candidate when its turn comes."""

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        return Portfolio(problem, budget, seed, _candidates(problem), problem.model.operations)


@quietly
def _timed_density(problem: ContinuousProblem) -> float:
    """Return the operations at a point, which a posterior with many data makes large."""
    model = problem.model
    with problem.scope:
        model.prepare("log_density", "scatter")
        work = partial(model.log_density, model.scatter(default_rng(0), LANES))
        return min(timed_operations(work, LANES) for _ in range(2))  # the first may allocate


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
