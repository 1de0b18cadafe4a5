"""The best assignment that the budget can find, with the best bound: each decoder in its turn.

It stops at a proof. The junction tree gives one where it fits, and dual decomposition where the
relaxation is tight. Else annealing and exact search in narrow blocks raise the value, and the
integer program tries to close the gap.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from math import ceil, inf

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate
from harness.kernels import junction_tree
from harness.methods.discrete.decoding.blocks import BlockSearch, bound_by_splitting
from harness.methods.discrete.decoding.decoder import Decoder
from harness.methods.discrete.decoding.dual_decomposition import DualDecomposition
from harness.methods.discrete.decoding.incumbent import ROUNDING, DecodingRun, Incumbent
from harness.methods.discrete.decoding.integer_program import IntegerProgram
from harness.methods.discrete.decoding.iterated_modes import IteratedModes, favourite_states
from harness.methods.discrete.decoding.program import count_nonzeros
from harness.methods.discrete.decoding.simulated_annealing import SimulatedAnnealing
from harness.methods.discrete.exact import Exact
from harness.methods.discrete.exact_planning import DEFAULT_SECONDS, TABLE_SHARE, Planner
from harness.running.budget import Budget
from harness.running.method import Guarantee

# Shares of the budget. Whatever ends sooner leaves the rest to the search at the end.
QUICK_EXACT, EXACT, SPLIT, PROGRAM = 0.02, 0.5, 0.05, 0.35
DUAL, LONG_DUAL = 0.2, 0.8  # while the gap keeps closing
FIRST_COOLING, COOLING_GROWTH = 0.005, 1.5
FIRST_SEARCH, BLOCK = 0.15, 0.01
LONGEST_COOLING = 0.75  # of what is left
QUICK_VARIABLES = 5000  # beyond this, even planning is not quick
DUAL_TOLERANCE = 0.1
LEAST_SWEEPS = 15_000  # of a cooling, which then costs about as much as refining its result
PLANNING_OPERATIONS_PER_ARC, LEAST_PLANNING = 600, 1e6  # to find an order; what is always spared
OPERATIONS_PER_ARC = 2  # in a sweep, which is what a sample stands for
OPERATIONS_PER_NONZERO = 3e4  # that HiGHS needs to get anywhere

type Steps[R] = Generator[None, None, R]


class AutoDecoding(Decoder):
    """Exact where a proof fits the budget; else the best of several searches, and a bound."""

    name = "auto"
    guarantee = Guarantee.CONSISTENT
    default_seconds = DEFAULT_SECONDS

    def improve(self, best: Incumbent, budget: Budget) -> DecodingRun:
        return _Portfolio(best, budget)


class _Portfolio(DecodingRun):
    def __init__(self, best: Incumbent, budget: Budget) -> None:
        super().__init__(best, budget)
        self._sweep = OPERATIONS_PER_ARC * len(best.graph.scope)
        self._operations = budget.expected_samples(self._sweep) * self._sweep
        self._memory = TABLE_SHARE * budget.memory
        self._spent, self._steps = 0.0, self._all_steps()
        self._working = self._finder = Exact.name
        self._is_cooling = False

    def advance(self, spent: float) -> None:
        self._spent, value = spent, self.best.value
        next(self._steps)
        if self.best.value > value or self.best.is_proven:
            self._finder = self._working
        self.finished = self.best.is_proven or self.samples >= (self.budget.samples or inf)

    def conclude(self) -> None:
        self._steps.close()
        if self.best.value == -inf:
            self._finder = IteratedModes.name
            self.best.polish(favourite_states(self.best))

    def estimate(self) -> Estimate:
        return replace(super().estimate(), answered_by=self._finder)

    def _all_steps(self) -> Steps[None]:
        best = self.best
        is_small, dual = best.graph.variable_count <= QUICK_VARIABLES, None
        yield from self._exact(QUICK_EXACT if is_small else EXACT)
        with suppress(NoAnswer):
            method = DualDecomposition(tolerance=DUAL_TOLERANCE)
            share = DUAL if is_small else LONG_DUAL
            dual = (yield from self._run(method.name, partial(method.improve, best), share)).dual
        if is_small and self.budget.seconds:
            yield from self._exact(EXACT)
        if dual:
            self._working, operations = DualDecomposition.name, SPLIT * self._operations
            yield from self._count(bound_by_splitting(best, dual, operations, self._memory))
        search = self._search()
        with closing(search):
            until = self._spent + FIRST_SEARCH
            while self._spent < until or self._is_cooling:
                yield next(search)
            yield from self._program()
            yield from search

    def _exact(self, share: float) -> Steps[None]:
        best, self._working = self.best, Exact.name
        planning = PLANNING_OPERATIONS_PER_ARC * len(best.graph.scope)
        if self.budget.seconds and planning > max(share * self._operations, LEAST_PLANNING):
            return
        with suppress(Declined):
            planner = Planner(self._part(share), best.new_seed())
            plan = planner.plan(best.graph, downward_cost=0.0)
            work, until = junction_tree.best_assignment(best.graph, plan), self._spent + 1.5 * share
            try:
                while self._spent < until:
                    next(work)
                    yield
            except StopIteration as stop:
                if best.offer(stop.value.states[0]) == -inf:
                    raise best.problem.impossible() from None
                best.tighten(best.value)
        yield

    def _program(self) -> Steps[None]:
        share, method = min(PROGRAM, 1 - self._spent), IntegerProgram()
        if OPERATIONS_PER_NONZERO * count_nonzeros(self.best.graph) < share * self._operations:
            with suppress(Declined, NoAnswer):
                yield from self._run(method.name, partial(method.improve, self.best), share)

    def _search(self) -> Steps[None]:
        """Anneal for ever longer. Refine each result, and cross it with the best so far."""
        best, method = self.best, SimulatedAnnealing()
        blocks = BlockSearch(best, BLOCK * self._operations, self._memory)
        share, refined = max(FIRST_COOLING, LEAST_SWEEPS * self._sweep / self._operations), -inf
        while True:
            share, self._is_cooling = min(share, LONGEST_COOLING * (1 - self._spent)), True
            cooling = yield from self._run(method.name, partial(method.improve, best), share)
            self._is_cooling, self._working = False, AutoDecoding.name
            yield from self._count(blocks.descend(cooling.states, is_thorough=False))
            states = best.states.copy()
            yield from self._count(blocks.fuse(states, cooling.states))
            if best.value > refined + ROUNDING:
                yield from self._count(blocks.descend(states, is_thorough=True))
            share, refined = share * COOLING_GROWTH, best.value

    def _part(self, share: float) -> Budget:
        budget, share = self.budget, max(min(share, 1 - self._spent), 1e-6)
        if budget.samples:
            return replace(budget, samples=max(1, int(share * budget.samples)))
        return replace(budget, seconds=share * (budget.seconds or 0))

    def _run[R: DecodingRun](
        self, name: str, start: Callable[[Budget], R], share: float
    ) -> Steps[R]:
        """Drive another decoder through a share of the budget."""
        begun, before, budget = self._spent, self.samples, self._part(share)
        self._working, run = name, start(budget)
        try:
            yield
            while not run.finished:
                if budget.seconds and self.budget.seconds:
                    spent = (self._spent - begun) * self.budget.seconds / budget.seconds
                else:
                    spent = run.samples / (budget.samples or 1)
                if spent >= 1:
                    break
                run.advance(spent)
                self.samples = before + run.samples
                yield
        finally:
            run.conclude()
        yield
        return run

    def _count(self, work: Iterable[float]) -> Steps[None]:
        for operations in work:
            self.samples += ceil(operations / self._sweep)
            self.samples = min(self.samples, self.budget.samples or self.samples)
            yield
        yield  # so that the work's last result is put down to it
