"""What every discrete chain shares: its options, and the way from a transition to a run."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.random import SeedSequence
from pydantic import BeforeValidator, Field, model_validator

from harness.estimate import Integers
from harness.kernels.sampling.lanes import substream
from harness.kernels.sampling.single_site import CONDITIONALS, COUNTS, NOTHING
from harness.kernels.sampling.step_plan import Steps, blanket_steps
from harness.kernels.search.constraints import find_states
from harness.kernels.search.simplify import Simplified, simplify
from harness.methods.discrete.mcmc.lanes import LaneRun, Transition, chains_for, lanes_at
from harness.methods.discrete.mcmc.starts import given_start, importance_starts
from harness.methods.discrete.mcmc.tally import BYTES_PER_CELL
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS, ChainOptions, require_chains
from harness.running.costs import UNNOTICED_OPERATIONS, Cost, sweep_operations
from harness.running.method import ChainMethod, Run
from harness.running.phases import PILOT_SHARE

TALLIES = {"rao-blackwell": CONDITIONALS, "count": COUNTS}
MAX_BLANKET_ENTRIES, MAX_ENTRIES_IN_ALL = 2**14, 2**24  # to stay in the cache, and in memory
SWEEPS_PER_ENTRY = 40  # that repay the working out of a blanket's table
# An exact tally needs one sweep. More only lengthen the trace, for whoever wants draws.
EXACT_SWEEPS, MIN_EXACT_SWEEPS = 6000, 12
STEP_BUDGET = Budget(samples=100_000)  # sizes the transition that `step` uses
LANES, STARTS = range(2)  # streams


def _as_mapping(typed: Any) -> Any:
    """Accept VAR=STATE,VAR=STATE, as a command line gives it."""
    if not isinstance(typed, str):
        return typed
    pairs = [pair.partition("=") for pair in typed.split(",")]
    if not all(separator for _, separator, _ in pairs):
        raise ValueError("expected VAR=STATE,VAR=STATE,...")
    return {variable.strip(): state.strip() for variable, _, state in pairs}


class DiscreteChain(ChainOptions, ChainMethod[DiscreteProblem], ABC):
    """A chain whose sweep is a compiled kernel. A subclass brings only its `transition`."""

    start_from: Literal["importance", "random", "given"] = Field(
        default="importance", alias="start"
    )
    initial: Annotated[dict[str, str], BeforeValidator(_as_mapping)] | None = None
    max_table: Count | None = None

    def cost(self, problem: DiscreteProblem) -> Cost:
        """In sweeps: enough for a few chains to show whether they mix."""
        return Cost(2000 * sweep_operations(problem.graph))

    @property
    def max_entries(self) -> float:
        return self.max_table or np.inf

    @model_validator(mode="before")
    @classmethod
    def _start_may_be_the_states(cls, options: dict[str, Any]) -> dict[str, Any]:
        start = options.get("start", "given" if options.get("initial") else None)
        if isinstance(start, dict) or "=" in str(start):
            return options | {"start": "given", "initial": start}
        return options | {"start": start} if start else options

    @model_validator(mode="after")
    def _given_needs_states(self) -> Self:
        if (self.start_from == "given") != (self.initial is not None):
            raise ValueError("start=given goes with `initial`, a state for each free variable")
        return self

    @abstractmethod
    def transition(
        self, problem: DiscreteProblem, view: Simplified, budget: Budget
    ) -> Transition: ...

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        view = simplify(problem)
        start = self.start_from if self.initial is None else given_start(problem, self.initial)
        transition = self.transition(problem, view, budget)
        count, burn_in = self.chains, self.burn_in
        if transition.is_exact and not problem.streamed:
            sweeps = np.clip(
                budget.expected_samples(transition.operations), MIN_EXACT_SWEEPS, EXACT_SWEEPS
            )
            budget = replace(budget, seconds=None, samples=int(sweeps))
            count, burn_in, start = MIN_CHAINS, 0, "random"
        count = count or chains_for(view, transition, budget, burn_in)
        require_chains(budget, count, transition.workspace + BYTES_PER_CELL * len(view.settled))
        operations = PILOT_SHARE * budget.operations(transition.operations)
        starts = self._starts(problem, start, count, operations, substream(seed, STARTS))
        return LaneRun(problem, budget, burn_in, view, transition, starts, substream(seed, LANES))

    def _starts(
        self,
        problem: DiscreteProblem,
        start: str | Integers,
        count: int,
        operations: float,
        seed: SeedSequence,
    ) -> Integers:
        if not isinstance(start, str):
            return np.tile(start, (count, 1))
        if start == "random":  # without these there is no answer, so the search gets longer
            return find_states(problem, count, seed, max(operations, 100 * UNNOTICED_OPERATIONS))
        operations = max(operations, UNNOTICED_OPERATIONS)
        return importance_starts(problem, count, seed, operations, self.max_entries)

    def step(self, problem: DiscreteProblem, states: Integers, seed: SeedSequence) -> Integers:
        view = simplify(problem)
        lanes = lanes_at(view, states, substream(seed, LANES))
        unkept = np.empty((0, 0)), np.empty(0, np.int64), np.empty((0, 0, 0), lanes.states.dtype)
        self.transition(problem, view, STEP_BUDGET).sweeper(lanes)(len(states), 1, NOTHING, *unkept)
        return view.assignments(lanes.states.T.astype(np.int64))


def conditional_steps(graph: Factors, budget: Budget, max_entries: float) -> Steps:
    """Plan each variable's draw given its blanket, tabulated where the run is long enough."""
    sweeps = budget.expected_samples(len(graph.scope))
    share = MAX_ENTRIES_IN_ALL / max(graph.variable_count, 1)
    return blanket_steps(
        graph, min(sweeps / SWEEPS_PER_ENTRY, MAX_BLANKET_ENTRIES, share, max_entries)
    )
