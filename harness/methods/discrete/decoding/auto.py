"""The best assignment that the budget can find, with the best bound: each decoder in its turn.

They share one incumbent, and a proof ends the run. The junction tree gives one where it fits, dual
decomposition where the relaxation is tight, and the integer program on some small models. What is
left of the budget goes to raising the value. Where some variables are summed, or several
explanations are asked for, the junction tree is followed by the search in `marginal_search`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf

from numpy.random import SeedSequence

from harness.estimate import Estimate
from harness.kernels.compiler import untimed
from harness.kernels.search.constraints import has_zeros
from harness.methods.discrete.decoding.decoder import Decoder
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent, Settled
from harness.methods.discrete.exact import Exact
from harness.problems.discrete.explanations import is_plain_map
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import sweep_operations
from harness.running.method import Guarantee, Method, Run, Trait
from harness.running.portfolio import MIN_SHARE, PILOT_SHARE, Candidate, Portfolio

PROOF_SHARE = 0.4  # for a try at a proof that may come to nothing: the search keeps about half
EXACT_SHARE = 0.5  # the junction tree can prove slower than planned, and then leaves nothing
PROPAGATIONS = 300  # iterations of max-product: undamped at first, and then damped


class AutoDecoding(Method[DiscreteProblem]):
    """Exact where a proof fits the budget; else the best of several searches, and a bound."""

    name = "auto"
    guarantee = Guarantee.CONSISTENT
    tasks = ("map", "marginal-map")
    traits = (Trait.BOUNDS, Trait.EXPLANATIONS)
    default_seconds = Exact.default_seconds
    delegates = True

    max_table: Count | None = None  # caps the junction trees, of the whole model and of its blocks

    def includes(self, other: type[Method]) -> bool:
        return self.max_table is None or other is not Exact

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        if not is_plain_map(problem):
            candidates = _explainers(problem, self.max_table)
            return _Explaining(problem, budget, seed, candidates, sweep_operations(problem.graph))
        best = Incumbent(problem, seed)
        if best.is_proven:
            return Settled(best, budget)
        return SharedIncumbent(best, budget, seed, _candidates(best, budget, self.max_table))


def _explainers(problem: DiscreteProblem, max_table: int | None) -> Iterator[Candidate]:
    yield Candidate(Exact(max_table=max_table), EXACT_SHARE)
    with untimed():
        from harness.methods.discrete.decoding.joint_ranking import JointRanking
        from harness.methods.discrete.decoding.marginal_search import MarginalSearch
    # Where no exact sum fits, an estimate of the joint is a better guide than a cutset's maximum.
    ranking = JointRanking(max_table=max_table)
    search = MarginalSearch(max_table=max_table, cutset=bool(ranking.declines(problem)))
    yield from (Candidate(search, has_pilot=False), Candidate(ranking, has_pilot=False))


class _Explaining(Portfolio):
    _latest: Run | None = None

    def begin(self, method: Method, budget: Budget, seed: SeedSequence) -> Run:
        self._latest = super().begin(method, budget, seed)
        return self._latest

    def levels(self) -> Mapping[str, float]:
        return self._latest.levels() if self._latest else {}


def _candidates(best: Incumbent, budget: Budget, max_table: int | None) -> Iterator[Candidate]:
    yield Candidate(Exact(max_table=max_table), MIN_SHARE)
    with untimed():  # imported late, as most queries are exact and never need them
        from harness.methods.discrete.decoding.integer_program import IntegerProgram
        from harness.methods.discrete.decoding.iterated_modes import IteratedModes
        from harness.methods.discrete.decoding.neighbourhood_search import NeighbourhoodSearch
        from harness.methods.discrete.decoding.node_splitting import UNTIL_STALLED, NodeSplitting
        from harness.methods.discrete.variational.belief_propagation import BeliefPropagation

    yield Candidate(IteratedModes(), MIN_SHARE)
    yield Candidate(UNTIL_STALLED, 1.0)
    if budget.seconds:  # under a budget of samples, it has had all its time
        yield Candidate(Exact(max_table=max_table), EXACT_SHARE)
    if has_zeros(best.graph):
        # Among hard constraints, as in a code, max-product can succeed where the dual stalls.
        share = MIN_SHARE if best.value > -inf else PROOF_SHARE
        yield Candidate(BeliefPropagation(max_iterations=PROPAGATIONS), share)
    yield Candidate(NodeSplitting(max_table=max_table), PROOF_SHARE)
    yield Candidate(NeighbourhoodSearch(max_table=max_table), PILOT_SHARE)  # a start for the next
    yield Candidate(IntegerProgram(), PROOF_SHARE)
    yield Candidate(NeighbourhoodSearch(max_table=max_table))


class SharedIncumbent(Portfolio):
    """Decoders improve the one incumbent. Any other method's answer is offered to it."""

    def __init__(
        self, best: Incumbent, budget: Budget, seed: SeedSequence, candidates: Iterator[Candidate]
    ) -> None:
        super().__init__(best.problem, budget, seed, candidates, sweep_operations(best.graph))
        self._whole, self._finder = Settled(best, budget), Exact.name
        self._best, self._credited = best, best.value

    def begin(self, method: Method, budget: Budget, seed: SeedSequence) -> Run:
        if isinstance(method, Decoder):
            return method.improve(self._best, budget)
        return super().begin(method, budget, seed)

    def end(self, method: Method, run: Run) -> Estimate:
        best = self._best
        if isinstance(run, DecodingRun):
            run.conclude()
        elif (found := run.estimate()).assignment is not None:
            best.adopt(found.assignment)
            if found.exact:
                best.tighten(best.value)
        if best.value > self._credited or best.is_proven:
            self._finder, self._credited = method.name, best.value
        return best.estimate()

    def levels(self) -> Mapping[str, float]:
        return self._best.levels()

    def estimate(self) -> Estimate:
        self.wind_up()
        best = self._best
        if best.value > best.polished and not best.is_proven:
            best.polish(best.states)  # the budget may have ended in the middle of a climb
        return replace(self._whole.estimate(), answered_by=self._finder)
