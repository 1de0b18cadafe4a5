"""`auto`: the exact answer where it fits, and else the sampler that does best in short pilots."""

from collections.abc import Iterator

from numpy.random import SeedSequence

from harness.kernels.compiler import untimed
from harness.kernels.search.constraints import has_zeros
from harness.methods.discrete.exact import Exact
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import sweep_operations
from harness.running.method import Guarantee, Method, Run
from harness.running.portfolio import Candidate, Portfolio


class Auto(Method[DiscreteProblem]):
    """Exact when that fits the budget, and otherwise the best sampler for this model."""

    name = "auto"
    guarantee = Guarantee.CONSISTENT
    default_seconds = Exact.default_seconds

    max_table: Count | None = None

    def includes(self, other: type[Method]) -> bool:
        return other is Exact and self.max_table is None

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        candidates = _candidates(problem, self.max_table)
        return Portfolio(problem, budget, seed, candidates, sweep_operations(problem.graph))


def _candidates(problem: DiscreteProblem, max_table: int | None) -> Iterator[Candidate]:
    yield Candidate(Exact(max_table=max_table), share=1.0)  # it declines early what will not fit
    with untimed():  # imported late, as most queries are exact and never need them
        from harness.methods.discrete.compressed.elimination import CompressedElimination
        from harness.methods.discrete.importance.annealed import AnnealedImportance
        from harness.methods.discrete.importance.guided import GuidedImportance, SummedImportance
        from harness.methods.discrete.importance.mini_bucket import MiniBucketImportance
        from harness.methods.discrete.mcmc.block_gibbs import BlockGibbs
        from harness.methods.discrete.mcmc.gibbs import Gibbs
        from harness.methods.discrete.mcmc.parallel_tempering import ParallelTempering

    yield Candidate(CompressedElimination(max_table=max_table), share=0.5)  # if its spans are short
    yield Candidate(MiniBucketImportance(max_table=max_table))
    yield Candidate(SummedImportance(max_table=max_table) if max_table else GuidedImportance())
    if not problem.is_directed:
        yield Candidate(AnnealedImportance())
    yield Candidate(ParallelTempering())
    yield Candidate(BlockGibbs(max_table=max_table))
    # Zeros trap single changes, and many trapped chains can look better than a few free ones.
    yield Candidate(Gibbs(max_table=max_table), has_pilot=not has_zeros(problem.graph))
