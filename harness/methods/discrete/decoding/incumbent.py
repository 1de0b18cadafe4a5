"""What every decoder keeps: the best assignment so far, and the best proven bound."""

from collections.abc import Mapping
from functools import cached_property
from math import inf

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Estimate, Integers
from harness.kernels.elimination.neighbours import Neighbours, neighbours_of
from harness.kernels.messages.dual_ascent import Dual
from harness.kernels.search.constraints import SEARCH_OPERATIONS, find_states
from harness.kernels.search.local_moves import Uses, climb, softened, uses_of, value_of
from harness.kernels.search.simplify import simplify
from harness.methods.discrete.kept import states_in
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, UNNOTICED_OPERATIONS
from harness.running.method import Run

ROUNDING, RELATIVE_ROUNDING = 5e-10, 5e-14  # a gap within these is closed
MAX_POLISHING_SWEEPS = 1000  # a backstop: a climb settles in a few
REPAIR_OPERATIONS_PER_ENTRY = 50  # a brief repair: a few rounds of arc consistency
BROKEN_ZERO = 1e4  # nats: more than any likely gain, yet its rounding stays under 1e-9
LAST_SEARCH_SHARE = 0.05  # beyond the budget, when there would otherwise be no answer


def is_closed(value: float, bound: float) -> bool:
    gap = bound - value
    return gap < inf and gap <= ROUNDING + RELATIVE_ROUNDING * abs(value)


def unproven_note(gap: float) -> str:
    how_far = f"may be up to {gap:.6g} higher" if gap < inf else "may be higher"
    return f"This assignment is not proven optimal: the best log value {how_far}."


class Incumbent:
    """States, values and bounds are those of `graph`: the problem's, less what zeros rule out."""

    def __init__(self, problem: DiscreteProblem, seed: SeedSequence) -> None:
        self.problem, self.simplified = problem, simplify(problem)
        self.graph, self.rng = self.simplified.graph, np.random.default_rng(seed)
        self.states = np.zeros(self.graph.variable_count, np.int64)
        self.value, self.bound = (-inf, inf) if self.graph.factor_count else (0.0, 0.0)
        self.last_forbidden, self._broken, self._failures = self.states, 0, 0
        self.polished = -inf  # the best value that a climb has ended at
        self.dual: Dual | None = None  # the last that dual decomposition reached

    @cached_property
    def uses(self) -> Uses:
        return uses_of(self.graph)

    @cached_property
    def neighbours(self) -> Neighbours:
        return neighbours_of(self.graph)

    @cached_property
    def penalised(self) -> Factors:
        """The graph with no zeros, in which assignments that break some can be compared."""
        return softened(self.graph, BROKEN_ZERO)

    @property
    def is_proven(self) -> bool:
        return is_closed(self.value, self.bound)

    def new_seed(self) -> SeedSequence:
        return SeedSequence(int(self.rng.integers(2**63)))

    def offer(self, states: Integers) -> float:
        """Keep a copy of the assignment if it is the best so far. Return its value."""
        value = value_of(self.graph, states)
        if value > self.value:
            self.value, self.states = value, states.copy()
        return value

    def tighten(self, bound: float) -> None:
        self.bound = min(self.bound, bound)

    def polish(self, states: Integers, effort: float = 0.0) -> Integers | None:
        """Offer and return a local optimum near these states, unless their repair fails."""
        if (found := self.repaired(states, effort)) is not None:
            climb(self.graph, self.uses, found, MAX_POLISHING_SWEEPS)
            self.polished = max(self.polished, self.offer(found))
        return found

    def repaired(self, states: Integers, effort: float = 0.0) -> Integers | None:
        """Offer and return an assignment of positive probability that keeps many of these states.

        The search is brief unless it is given more operations, and may give up.
        """
        if self.offer(states) > -inf:
            return states.copy()
        self.last_forbidden, self._broken = states.copy(), self._broken + 1
        # Where brief searches keep failing, they are made ever more seldom.
        if not effort and self._broken <= self._failures**2:
            return None
        view, preferences = self.simplified, self.rng.random(len(self.simplified.settled))
        preferences[view.first_state[:-1] + view.assignments(states)] += 1
        brief = 2 * UNNOTICED_OPERATIONS + REPAIR_OPERATIONS_PER_ENTRY * len(self.graph.log_table)
        try:
            (found,) = find_states(
                self.problem, 1, self.new_seed(), max(effort, brief), preferences
            )
        except NoAnswer:
            self._failures += 1
            return None
        return self.adopt(found)

    def adopt(self, assignment: Integers) -> Integers:
        """Offer an assignment of the problem, of positive probability. Return it as the graph's."""
        (states,) = states_in(self.simplified, assignment[None])
        self.offer(states)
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
        return Estimate(
            assignment=assignment,
            map_log_value=value,
            lower_bound=value,
            upper_bound=value + gap if gap < inf else None,
            exact=self.is_proven,
            notes=() if self.is_proven else (unproven_note(gap),),
            details={"gap": gap} if gap < inf else {},
        )


class DecodingRun(Run):
    """Improves an incumbent, which it may share with other runs."""

    def __init__(self, best: Incumbent, budget: Budget) -> None:
        self.best, self.budget = best, budget

    def conclude(self) -> None:
        """Stop any work under way, and offer what it has found."""

    def search_operations(self, share: float) -> float:
        """Return what a search for a first assignment may spend. It counts as no sample."""
        seconds = self.budget.seconds
        return share * seconds * OPERATIONS_PER_SECOND if seconds else SEARCH_OPERATIONS

    def levels(self) -> Mapping[str, float]:
        return self.best.levels()

    def estimate(self) -> Estimate:
        self.conclude()
        if self.best.value == -inf:
            self.best.polish(self.best.last_forbidden, self.search_operations(LAST_SEARCH_SHARE))
        return self.best.estimate()


class Settled(DecodingRun):
    """The run for a problem that the evidence and the zeros leave nothing to search in."""

    def advance(self, spent: float) -> None:
        self.finished = True
