"""`auto`: the exact answer where it fits, and else the sampler that does best in short pilots."""

from collections.abc import Iterator
from math import inf

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Estimate
from harness.kernels.compiler import untimed
from harness.kernels.search.constraints import has_zeros
from harness.methods.discrete.exact import Exact
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import sweep_operations
from harness.running.method import Guarantee, Method, Run, Steps
from harness.running.phases import SET_UP_SHARE
from harness.running.pilots import evidence_error
from harness.running.portfolio import MIN_SHARE, PILOT_SHARE, Candidate, Portfolio

# Ganak has nothing to show until it ends. So it gets all that the marginals can spare, unless a
# pilot has ln Z already, to an error that the rest of the budget will bring under 0.05.
COUNTING_SHARE, BRIEF_SHARE, GOOD_EVIDENCE_ERROR = 0.8, 0.15, 0.12
WANTED_EVIDENCE_ERROR = 0.02  # Z to a few percent is worth half of a chain's time
MAX_SOFT_SHARE = 0.2  # of the tables that join variables: Ganak needs a Boolean for each weight


class Auto(Method[DiscreteProblem]):
    """Exact when that fits the budget, and otherwise the best sampler for this model."""

    name = "auto"
    guarantee = Guarantee.CONSISTENT
    default_seconds = Exact.default_seconds
    delegates = True

    max_table: Count | None = None

    def includes(self, other: type[Method]) -> bool:
        return other.name in (Exact.name, "model-counting") and self.max_table is None

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _AutoRun(problem, budget, seed, self.max_table)


class _AutoRun(Portfolio):
    _problem: DiscreteProblem
    good_pilot_error = 2e-3  # with up to eight rivals, their pilots would cost more than they gain

    def __init__(
        self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence, max_table: int | None
    ) -> None:
        candidates = self._candidates(problem, budget, max_table)
        super().__init__(problem, budget, seed, candidates, sweep_operations(problem.graph))

    def _candidates(
        self, problem: DiscreteProblem, budget: Budget, max_table: int | None
    ) -> Iterator[Candidate]:
        yield Candidate(Exact(max_table=max_table), share=1.0)  # it declines what will not fit
        with untimed():  # imported late, as most queries are exact and never need them
            from harness.methods.discrete.bounds import crude_bounds
            from harness.methods.discrete.compressed.elimination import CompressedElimination
            from harness.methods.discrete.counting.backbone import with_backbone
            from harness.methods.discrete.counting.model_counting import (
                ModelCounting,
                is_mostly_constraints,
            )
            from harness.methods.discrete.importance.annealed import AnnealedImportance
            from harness.methods.discrete.importance.enumeration import StochasticEnumeration
            from harness.methods.discrete.importance.guided import (
                GuidedImportance,
                SummedImportance,
            )
            from harness.methods.discrete.importance.mini_bucket import MiniBucketImportance
            from harness.methods.discrete.mcmc.block_gibbs import BlockGibbs
            from harness.methods.discrete.mcmc.gibbs import Gibbs
            from harness.methods.discrete.mcmc.parallel_tempering import ParallelTempering
            from harness.methods.discrete.noisy.annealing import NoisyOrAnnealing

        # OR gates hold zeros too, but have a method of their own.
        noisy, enumeration = NoisyOrAnnealing(), StochasticEnumeration(max_table=max_table)
        if is_constrained := is_mostly_constraints(problem.graph) and noisy.declines(problem):
            self._problem = with_backbone(problem, PILOT_SHARE * self._operations)
            if self._problem is not problem:
                yield Candidate(Exact(max_table=max_table), share=0.5)
        lower, upper = crude_bounds(problem, SET_UP_SHARE * self._operations)
        self.findings.append(Estimate(lower_bound=lower, upper_bound=upper))
        is_hard = False
        if is_constrained:
            is_soft = problem.graph.is_soft()[np.diff(problem.graph.first_arc) > 1]
            yield Candidate(enumeration, share=PILOT_SHARE)
            pilot = self.findings[-1]
            has_failed = self.had_no_answer(enumeration) or not pilot.reliable
            is_hard = has_failed and not is_soft.any() and not problem.is_directed
            # Ganak's work can be neither counted nor held to a size of table.
            if budget.seconds and not max_table:
                is_needed = (pilot.log_evidence_standard_error or inf) > GOOD_EVIDENCE_ERROR
                share = COUNTING_SHARE if is_needed else 2 * BRIEF_SHARE
                is_apt = is_soft.mean() <= MAX_SOFT_SHARE
                yield Candidate(ModelCounting(), share=share if is_apt else BRIEF_SHARE)
        compressed = CompressedElimination(max_table=max_table)  # it declines long spans
        yield Candidate(compressed, share=BRIEF_SHARE if is_constrained else 0.5)
        if is_hard:
            # Such constraints trap chains and void plain draws, but yield to wider passes.
            if pilot.values is None:  # a chain, from the SAT solver's starts, is sure to answer
                yield Candidate(BlockGibbs(max_table=max_table), share=PILOT_SHARE)
            yield Candidate(enumeration, share=1.0)
            if any(each.values is not None for each in self.findings):
                return
        yield Candidate(noisy)
        yield Candidate(MiniBucketImportance(max_table=max_table))
        yield Candidate(SummedImportance(max_table=max_table) if max_table else GuidedImportance())
        yield Candidate(enumeration)
        # Among many constraints, few cooled chains miss every zero.
        is_temperable = not is_mostly_constraints(problem.graph)
        if not problem.is_directed:
            yield Candidate(AnnealedImportance(), has_pilot=is_temperable)
        yield Candidate(ParallelTempering(), has_pilot=is_temperable)
        yield Candidate(BlockGibbs(max_table=max_table))
        # Zeros trap single changes, and many trapped chains can look better than a few free ones.
        yield Candidate(Gibbs(max_table=max_table), has_pilot=not has_zeros(problem.graph))

    def after_pilots(self) -> Steps[None]:
        """Look after ln Z: improve it if a chain is to get the rest, or else its lower bound."""
        with untimed():
            from harness.methods.discrete.counting.model_counting import is_mostly_constraints
            from harness.methods.discrete.mcmc.parallel_tempering import ParallelTempering
            from harness.methods.discrete.variational.mean_field import MeanField

        if not self._pilots or self._spent > 1 - BRIEF_SHARE:
            return
        error = min(map(evidence_error, self.findings))
        best = min(self._pilots, key=lambda pilot: pilot.rank)
        source = min(self._pilots, key=lambda pilot: evidence_error(pilot.estimate))
        if error == inf:
            if best.estimate.reliable and not is_mostly_constraints(self._problem.graph):
                # A chain mixes here, so tempering's pilot may only have been too short.
                yield from self.attempt(ParallelTempering(), (1 - self._spent) / 2)
            yield from self.attempt(MeanField(), MIN_SHARE)
        elif best.estimate.log_evidence is None and error > WANTED_EVIDENCE_ERROR:
            yield from self.attempt(source.method, (1 - self._spent) / 2)
