"""What every decoder keeps: the best assignment so far, and the best proven bound."""

from collections.abc import Mapping
from functools import cached_property
from math import inf

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Estimate, Integers
from harness.kernels.local_moves import Uses, chosen_entries, climb, uses_of
from harness.kernels.search import find_states
from harness.kernels.simplify import simplify
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.method import Run

ROUNDING, RELATIVE_ROUNDING = 5e-10, 5e-14  # a gap within these is closed
MOST_POLISHING_SWEEPS = 1000
REPAIR_OPERATIONS, REPAIR_OPERATIONS_PER_ENTRY = 1e6, 200


class Incumbent:
    """States, values and bounds are those of `graph`: the problem's, less what zeros rule out."""

    def __init__(self, problem: DiscreteProblem, seed: SeedSequence) -> None:
        self.problem, self.simplified = problem, simplify(problem)
        self.graph, self.rng = self.simplified.graph, np.random.default_rng(seed)
        self.states = np.zeros(self.graph.variable_count, np.int64)
        self.value, self.bound = (-inf, inf) if self.graph.factor_count else (0.0, 0.0)

    @cached_property
    def uses(self) -> Uses:
        return uses_of(self.graph)

    @property
    def is_proven(self) -> bool:
        gap = self.bound - self.value
        return gap < inf and gap <= ROUNDING + RELATIVE_ROUNDING * abs(self.value)

    def new_seed(self) -> SeedSequence:
        return SeedSequence(int(self.rng.integers(2**63)))

    def offer(self, states: Integers) -> float:
        """Keep a copy of the assignment if it is the best so far. Return its value."""
        value = float(self.graph.log_table[chosen_entries(self.graph, states)].sum())
        if value > self.value:
            self.value, self.states = value, states.copy()
        return value

    def tighten(self, bound: float) -> None:
        self.bound = min(self.bound, bound)

    def polish(self, states: Integers) -> Integers:
        """Offer and return a local optimum near these states, which zeros may forbid."""
        states = self.repaired(states)
        climb(self.graph, self.uses, states, MOST_POLISHING_SWEEPS)
        self.offer(states)
        return states

    def repaired(self, states: Integers) -> Integers:
        """Offer and return an assignment of positive probability that keeps many of these states.

        Once some assignment is known, a search that proves hard gives that one instead.
        """
        if self.offer(states) > -inf:
            return states.copy()
        view, seed = self.simplified, self.new_seed()
        tastes = self.rng.random(len(view.settled))
        tastes[view.first_state[:-1] + view.assignments(states)] += 1
        if self.value == -inf:
            found = find_states(self.problem, 1, seed, tastes=tastes)[0]
        else:
            effort = REPAIR_OPERATIONS + REPAIR_OPERATIONS_PER_ENTRY * len(self.graph.log_table)
            try:
                found = find_states(self.problem, 1, seed, effort, tastes=tastes)[0]
            except NoAnswer:
                return self.states.copy()
        kept = np.searchsorted(view.quantities, (view.first_state[:-1] + found)[view.variables])
        self.offer(states := kept - self.uses.first_state[:-1])
        return states

    def levels(self) -> Mapping[str, float]:
        constant = self.simplified.log_constant
        return {"value": self.value + constant, "bound": max(self.bound, self.value) + constant}

    def estimate(self) -> Estimate:
        if self.value == -inf:
            raise NoAnswer(
                "No assignment of positive probability was found in the budget. That does not "
                "prove the evidence impossible. Try a larger budget, or `auto`."
            )
        assignment = self.simplified.assignments(self.states)
        value = self.problem.log_value(assignment)
        gap = 0.0 if self.is_proven else self.bound - self.value
        how_far = f"may be up to {gap:.6g} higher" if gap < inf else "may be higher"
        note = f"This assignment is not proven optimal: the best log value {how_far}."
        return Estimate(
            assignment=assignment,
            map_log_value=value,
            lower_bound=value,
            upper_bound=value + gap if gap < inf else None,
            exact=self.is_proven,
            notes=() if self.is_proven else (note,),
            details={"gap": gap} if gap < inf else {},
        )


class DecodingRun(Run):
    """Improves an incumbent, which it may share with other runs."""

    def __init__(self, best: Incumbent, budget: Budget) -> None:
        self.best, self.budget = best, budget

    def conclude(self) -> None:
        """Stop any work under way, and offer what it has found."""

    def levels(self) -> Mapping[str, float]:
        return self.best.levels()

    def estimate(self) -> Estimate:
        self.conclude()
        return self.best.estimate()


class Settled(DecodingRun):
    """The run for a problem that the evidence and the zeros leave nothing to search in."""

    def advance(self, spent: float) -> None:
        self.finished = True
