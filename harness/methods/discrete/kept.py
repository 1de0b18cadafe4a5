"""Which draws a discrete sampler keeps for its trace, and how they map to the problem's states."""

import numpy as np

from harness.estimate import Flags, Floats, Integers, Trace
from harness.kernels.sampling.lane_tables import States
from harness.kernels.search.simplify import Simplified
from harness.problems.discrete.factors import starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.method import NewDraws

MAX_COLUMNS, MAX_CELLS = 1000, 1_000_000  # a stored trial stays near a megabyte


class KeptDraws:
    """All the problem's variables or, of very many, some that were asked for."""

    def __init__(self, problem: DiscreteProblem, view: Simplified) -> None:
        self._view = view
        self._columns = np.flatnonzero(problem.is_own)
        self.streams, self._new = bool(problem.streamed), list[NewDraws]()
        if self.streams:
            self._columns = np.array(problem.streamed)
        elif len(self._columns) > MAX_COLUMNS:
            asked = np.flatnonzero(problem.quantities.asked[problem.first_state[:-1]])
            self._columns = asked[:: -(-len(asked) // MAX_COLUMNS)]
        self._is_sampled = np.isin(self._columns, view.variables)
        self.variables = np.searchsorted(view.variables, self._columns[self._is_sampled])
        self.max_draws = MAX_CELLS // max(len(self._columns), 1)

    def stream(
        self, draws: States | Integers, groups: Integers, log_weights: Floats | None = None
    ) -> None:
        """If the problem wants every draw, take some (chains, draws, self.variables), in groups."""
        if self.streams and (count := draws.shape[0] * draws.shape[1]):
            states = self.trace(draws).draws.reshape(count, -1)
            groups = np.broadcast_to(groups, draws.shape[:2]).ravel()
            self._new.append(NewDraws(states, groups, log_weights))

    def space(self, room: States, chains: int, steps: int) -> States:
        """Return an array for chains' next draws: all, or as many as a trace has `room` for."""
        return np.empty((chains, steps, room.shape[2]) if self.streams else room.shape, room.dtype)

    def keep(self, draws: States, room: States, groups: Integers) -> None:
        """Take that array once it is filled, and a group for each of its chains."""
        if room.size:
            room[:] = draws[: room.shape[0], : room.shape[1]]
        self.stream(draws, groups[:, None])

    def new_draws(self) -> list[NewDraws]:
        """Threads may have brought them in any order, and sums over them must repeat."""
        taken, self._new = self._new, []
        return sorted(taken, key=lambda draws: draws.groups[0])

    def trace(self, draws: States | Integers, log_weights: Floats | None = None) -> Trace:
        """Take draws (chains, draws, self.variables) of the view's graph."""
        view = self._view
        if len(view.quantities) == len(view.settled) and self._is_sampled.all():
            return Trace(draws, self._columns, log_weights)
        forced = view.assignments(np.zeros(len(view.variables), np.int64))[self._columns]
        first = starts_of(view.graph.cardinality)[self.variables]
        states = np.arange(len(view.settled)) - np.repeat(
            view.first_state[:-1], np.diff(view.first_state)
        )
        renamed = states[view.quantities].astype(np.min_scalar_type(states.max(initial=0)))
        full = np.tile(forced.astype(renamed.dtype), (*draws.shape[:2], 1))
        full[..., self._is_sampled] = renamed[first + draws]
        return Trace(full, self._columns, log_weights)


def unsimplified(problem: DiscreteProblem) -> Simplified:
    """Return the problem's own graph as a view, for the methods that follow the textbook."""
    graph, first_state = problem.graph, problem.first_state
    variables, factors = np.arange(graph.variable_count), np.arange(graph.factor_count)
    quantities, settled = np.arange(first_state[-1]), np.zeros(first_state[-1])
    return Simplified(
        graph, problem.log_constant, variables, factors, quantities, settled, first_state
    )


def states_in(view: Simplified, assignments: Integers) -> Integers:
    """Undo `view.assignments`, for assignments (rows, variables) of positive probability."""
    quantities = view.first_state[view.variables] + assignments[:, view.variables]
    return np.searchsorted(view.quantities, quantities) - starts_of(view.graph.cardinality)[:-1]


def possible_in(view: Simplified) -> Flags:
    """Flag the problem's states that the view has not ruled out."""
    return view.marginals(np.ones(len(view.quantities))) > 0
