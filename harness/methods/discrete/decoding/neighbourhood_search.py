"""Large neighbourhood search: many short coolings, crossed in a tournament by exact elimination.

A short cooling is right in most places, and each is wrong in other ones. Crossing a few keeps the
best of every piece, and their offspring are crossed in turn. Between crossings, narrow blocks of
the best assignment are solved exactly. On a graph with no small pieces one long cooling does
better, so that gets a trial too, and most of the budget if it wins.
"""

from itertools import count
from math import ceil, inf

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Floats, Integers
from harness.kernels.compiler import untimed
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.search.local_moves import value_of
from harness.methods.discrete.decoding.blocks import BlockSearch
from harness.methods.discrete.decoding.decoder import Decoder, SteppedRun
from harness.methods.discrete.decoding.incumbent import ROUNDING, DecodingRun, Incumbent
from harness.methods.discrete.decoding.simulated_annealing import SimulatedAnnealing
from harness.methods.discrete.exact.planning import TABLE_SHARE
from harness.problems.discrete.explanations import is_plain_map
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import Cost, sweep_operations
from harness.running.method import Run, Trait

PARENTS = 5  # of a crossing: with more, the clusters of a large grid are too wide to solve whole
FIRST_SWEEPS = 60  # of a cooling, which then costs about as much as crossing its result
COOLING_GROWTH = 1.002  # from one to the next, as a long search gains from better entrants
# Shares of what is left: to try each approach, and for a last cooling, which is then crossed.
TRIAL_SHARE, LONGEST_COOLING = 0.12, 0.85
MIN_STRETCHES = 30  # of a long cooling, each at one temperature
REFINING_SHARE = 0.15  # of the work, while blocks still pay
BLOCK_SHARE = 0.015  # of the budget: the most for one block, so that dozens fit


class NeighbourhoodSearch(Decoder[DecodingRun]):
    """Annealing whose results are crossed and refined by solving narrow graphs exactly."""

    name = "neighbourhood-search"
    traits = (Trait.EXPLANATIONS,)

    max_table: Count | None = None

    def cost(self, problem: DiscreteProblem) -> Cost:
        return Cost(PARENTS * FIRST_SWEEPS * sweep_operations(problem.graph))

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        if is_plain_map(problem):
            return super().start(problem, budget, seed)
        with untimed():  # imported late, as it builds on this method
            from harness.methods.discrete.decoding.marginal_search import MarginalSearch
        return MarginalSearch(max_table=self.max_table).start(problem, budget, seed)

    def improve(self, best: Incumbent, budget: Budget) -> DecodingRun:
        return _Search(best, budget, self.max_table or inf)


class _Search(SteppedRun):
    def steps(self) -> Work[None]:
        best, memory = self.best, TABLE_SHARE * self.budget.memory
        self._blocks = BlockSearch(best, BLOCK_SHARE * self.operations, memory, self.max_table)
        self._annealer, self._hot, self._cold = SimulatedAnnealing().set_up(best, self.budget)
        self._stretch = self.budget.samples_per_stretch(self._annealer.operations)
        self._sweeps = min(FIRST_SWEEPS, TRIAL_SHARE * self.operations / self._annealer.operations)
        self._rounds: list[list[Integers]] = []  # those who wait in each round of the tournament
        self._refining = 0.0
        yield 0.0
        yield from self._tournament(TRIAL_SHARE)
        if (yield from self._long_cooling(TRIAL_SHARE)):
            yield from self._long_cooling(LONGEST_COOLING)
        yield from self._tournament(inf)

    def _sweep_at(self, progress: Floats) -> Work[None]:
        self._annealer.sweep(self._hot * (self._cold / self._hot) ** progress)
        yield len(progress) * self._annealer.operations

    def _tournament(self, share: float) -> Work[None]:
        """Enter short coolings for that share of what is left, or until the run is stopped."""
        end = self.spent + share * (1 - self.spent) if share < inf else inf
        while self.spent <= end:
            progress = np.linspace(0, 1, ceil(self._sweeps) + 1)[1:]
            for part in np.array_split(progress, ceil(len(progress) / self._stretch)):
                yield from self._sweep_at(part)
            for states in self._annealer.states():
                yield from self._enter(states)
            self._sweeps *= COOLING_GROWTH**self._annealer.lanes

    def _long_cooling(self, share: float) -> Work[bool]:
        """Cool once, for that share of what is left. Say whether that alone beat the incumbent."""
        best, begun, span = self.best, self.spent, share * (1 - self.spent)
        sweeps = span * self.operations / self._annealer.operations / MIN_STRETCHES
        while self.spent < begun + span:
            progress = (self.spent - begun) / span
            yield from self._sweep_at(np.full(ceil(min(sweeps, self._stretch)), progress))
        ranked = sorted(self._annealer.states(), key=lambda one: -value_of(best.penalised, one))
        holder, record = best.states, best.value
        best.polish(ranked[0])
        has_won = best.value > record + ROUNDING
        yield 0.0
        best.polish((yield from self._blocks.cross([holder, *ranked[: PARENTS - 1]])))
        yield 0.0
        return has_won

    def _enter(self, states: Integers) -> Work[None]:
        """Put an assignment into the first round, and play every round that is then full."""
        best, rounds = self.best, self._rounds
        for played in count():
            if played == len(rounds):
                rounds.append([])
            rounds[played].append(states)
            if len(rounds[played]) < PARENTS:
                break
            states, rounds[played] = (yield from self._blocks.cross(rounds[played])), []
        # The incumbent meets only seasoned rivals, and joins no round: all would soon be like it.
        if played >= min(2, len(rounds) - 1):
            if played and best.value > -inf:
                states = yield from self._blocks.cross([best.states, *rounds[played]])
            best.polish(states, 0.0 if best.value > -inf else BLOCK_SHARE * self.operations)
            yield 0.0
        while played and self._refining < REFINING_SHARE * self.done:
            before = self.done
            if not (yield from self._blocks.refine()):
                break
            self._refining += self.done - before
