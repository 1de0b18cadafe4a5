"""The search for an elimination order whose tables are small.

Greedy passes (min-fill, weighted min-fill, and sweeps that find a grid's true width) give a start,
and annealing improves it. Effort is counted in operations, so the result never rests on the clock.
"""

from collections.abc import Iterator
from math import exp, inf, log
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.estimate import Floats, Integers
from harness.kernels.elimination.elimination_tree import EliminationTree, anneal_tree, grow_tree
from harness.kernels.elimination.min_fill import CUT, OUT_OF_ROOM, eliminate_greedily
from harness.kernels.elimination.neighbours import Neighbours, neighbours_of, sweep
from harness.problems.discrete.factors import Factors, owners_of

LOG_HOPELESS = 44 * log(2)
PROBE_VARIABLES = 4000
OPERATIONS_PER_GREEDY_STEP = 6
OPERATIONS_PER_ANNEALING_STEP = 3
CACHED_VARIABLES = 20_000  # on larger graphs, a greedy step waits for memory
OPERATIONS_PER_CALL = 2e4
ANNEALING_HEATS = (0.2, 1.0)  # each round starts from one in this range
TURN_BIAS = 1e6  # more than any fill, so that a greedy pass follows the turns that it is given
SPARE_WIDTH = 8  # how much wider than its start an order may get while it is annealed


class Order(NamedTuple):
    """A table is over the variable that is eliminated and the neighbours that it has by then."""

    variables: Integers  # (V,) the first to be eliminated comes first
    log_sizes: Floats  # (V,) ln of the entries of each step's table; infinite once given up
    log_largest: float
    log_total: float
    operations: float = 0.0  # what the search cost

    def tree(self, neighbours: Neighbours, spare_width: int = 0) -> EliminationTree:
        room = int(self.log_largest / log(2)) + 1 + spare_width
        return grow_tree(*neighbours, self.variables, room)


def find_order(
    graph: Factors,
    effort: float,
    seed: SeedSequence,
    *,
    effort_per_entry: float = inf,
    log_cap: float = LOG_HOPELESS,
    first_pass: Order | None = None,
) -> Order:
    """Return the order of least total size found in about `effort` operations, or in one pass.

    The search also ends once it has spent `effort_per_entry` for each entry of the best order's
    tables. If every order needs a table above the cap, the result is a breadth-first sweep, which
    still suits mini-buckets, with infinite sizes. A `first_pass`, found with no effort under the
    same cap, is not made again.
    """
    if graph.variable_count == 0:
        return _measured(np.empty(0, np.int64), np.empty(0))
    search = _Search(neighbours_of(graph), graph.cardinality, log_cap)
    if first_pass and first_pass.log_total < inf:
        search.best, search.spent = first_pass, first_pass.operations
    if search.best or not (search.has_dense_core() or search.has_hopeless_part()):
        search.run(effort, effort_per_entry, seed)
    if search.best is None:
        variables, _ = sweep(search.neighbours, np.arange(graph.variable_count))
        return Order(variables, np.full(len(variables), inf), inf, inf, search.spent)
    return search.best._replace(operations=search.spent)


def narrow_order(
    neighbours: Neighbours,
    cardinality: Integers,
    log_cap: float,
    cut_cost: Floats,
    seed: SeedSequence,
    effort: float = 0.0,
) -> Order:
    """Order as many variables as can be eliminated under the cap once the rest are held fixed.

    The order lists the kept variables only, and its sizes are upper bounds. With effort to spare,
    restarts lower the sum over the others of their cost, which is positive, times ln of states.
    """
    if len(cardinality) == 0:
        return _measured(np.empty(0, np.int64), np.empty(0))
    search, rng = _Search(neighbours, cardinality, log_cap), np.random.default_rng(seed)
    ones = jitter = np.ones(len(cardinality))
    prices, least = cut_cost * np.log(cardinality), inf
    while least == inf or (least > 0 and search.spent < effort):
        # The slack lets in a table of exactly the cap, whatever the rounding of its logs.
        variables, log_sizes = search.greedy_pass(ones, ones, jitter, cut_cost, log_cap + 1e-9)
        is_kept = log_sizes != CUT
        if (price := prices[variables[~is_kept]].sum()) < least:
            least, best = price, _measured(variables[is_kept], log_sizes[is_kept])
        jitter = 1 + rng.random() * rng.random(len(ones)) / 2
    return best._replace(operations=search.spent)


def given_order(graph: Factors, variables: Integers) -> Order:
    """Measure an order that the caller knows to be good. Its sizes are infinite if it is not."""
    search, ones = _Search(neighbours_of(graph), graph.cardinality, inf), np.ones(len(variables))
    turns = TURN_BIAS * np.argsort(variables).astype(np.float64)
    found, log_sizes = search.greedy_pass(ones, turns, ones, np.empty(0), LOG_HOPELESS)
    if len(found) < len(variables):
        return Order(variables, np.full(len(variables), inf), inf, inf)
    return _measured(found, log_sizes)._replace(operations=search.spent)


def _measured(variables: Integers, log_sizes: Floats) -> Order:
    largest = float(log_sizes.max(initial=0.0))
    return Order(variables, log_sizes, largest, log(np.exp(log_sizes).sum() or 1.0))


class _Search:
    def __init__(self, neighbours: Neighbours, cardinality: Integers, log_cap: float) -> None:
        self.neighbours, self._log_cap = neighbours, log_cap
        self._cardinality, self._states = cardinality, cardinality.astype(np.float64)
        self._log_states, self._ones = np.log(self._states), np.ones(len(cardinality))
        self._room = 1 << (len(neighbours.variable) + 16).bit_length()
        self._slowness = min(1 + len(cardinality) / CACHED_VARIABLES, 3.5)
        self.best: Order | None = None
        self.spent = 0.0

    def has_dense_core(self) -> bool:
        """Tell whether some variables each have too many neighbours among themselves for the cap.

        Whichever of them goes first needs a table over those. A greedy pass would take cubic time
        to find that out.
        """
        neighbours, log_states = self.neighbours, self._log_states
        while True:
            here, there = owners_of(neighbours.first), log_states[neighbours.variable]
            log_sizes = log_states + np.bincount(here, there, len(log_states))
            is_wide = log_sizes > self._log_cap + 1e-9
            if is_wide.all() or not is_wide.any():
                return bool(is_wide.any())
            neighbours, log_states = neighbours.among(np.flatnonzero(is_wide)), log_states[is_wide]

    def has_hopeless_part(self) -> bool:
        """Try a small part of a large graph first: the whole is at least as wide."""
        count = len(self._states)
        if count < 4 * PROBE_VARIABLES:
            return False
        kept = np.sort(sweep(self.neighbours, np.arange(count))[0][:PROBE_VARIABLES])
        part = _Search(self.neighbours.among(kept), self._cardinality[kept], self._log_cap)
        part.run(0.0, 0.0, SeedSequence(0))
        self.spent += part.spent
        return part.best is None

    def run(self, effort: float, effort_per_entry: float, seed: SeedSequence) -> None:
        def left() -> float:
            work = exp(self.best.log_total) if self.best else inf
            return min(effort, effort_per_entry * work) - self.spent

        heuristics = self._heuristics(seed)
        first = next(heuristics)
        if self.best is None:
            self._eliminate(*first)
        one_pass = self.spent
        for tried in range(3):
            # A sweep can succeed where min-fill gave up, so a small graph gets one in any case.
            is_owed = not (self.best or tried) and len(self._states) <= PROBE_VARIABLES
            if left() < one_pass and not is_owed:
                return
            self._eliminate(*next(heuristics))
        rng, length = np.random.default_rng(seed), 4 * one_pass
        while self.best and left() > one_pass:
            restarts_end = self.spent + min(length, left()) / 4
            while self.spent + one_pass < restarts_end:
                self._eliminate(*next(heuristics))
            self._anneal(self.best, length if left() > 2 * length else left(), rng)
            length *= 1.5

    def _heuristics(self, seed: SeedSequence) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield the weights, biases and jitters of ever more greedy passes."""
        ones, count = self._ones, len(self._ones)
        yield self._states, ones, ones
        yield ones, self._sweep_bias(np.arange(count)), ones
        rng = np.random.default_rng(seed)
        while True:
            for weight in (ones, self._states, ones):
                yield weight, ones, 1 + rng.random() * rng.random(count)
            yield ones, self._sweep_bias(rng.permutation(count)), ones

    def _sweep_bias(self, roots: Integers) -> Floats:
        """Put the distance from one side of the graph before the fill."""
        return 1e4 * sweep(self.neighbours, roots)[1].astype(np.float64)

    def _eliminate(self, weight: Floats, bias: Floats, jitter: Floats) -> None:
        log_cap = min(self._log_cap, self.best.log_total) if self.best else self._log_cap
        variables, log_sizes = self.greedy_pass(weight, bias, jitter, np.empty(0), log_cap)
        if len(variables) == len(weight):
            self._offer(variables, log_sizes)

    def greedy_pass(
        self, weight: Floats, bias: Floats, jitter: Floats, cut_cost: Floats, log_cap: float
    ) -> tuple[Integers, Floats]:
        """Return the variables that were ordered before the cap stopped it, and their sizes."""
        variables, log_sizes = np.empty(len(weight), np.int64), np.empty(len(weight))
        while True:
            done, steps = eliminate_greedily(
                *self.neighbours, self._log_states, weight, bias, jitter, cut_cost, log_cap,
                self._room, variables, log_sizes,
            )  # fmt: skip
            self.spent += OPERATIONS_PER_GREEDY_STEP * self._slowness * steps + OPERATIONS_PER_CALL
            if done != OUT_OF_ROOM:
                return variables[:done], log_sizes[:done]
            self._room *= 4

    def _anneal(self, start: Order, operations: float, rng: Generator) -> None:
        variables, log_sizes = start.variables.copy(), start.log_sizes.copy()
        anneal_tree(
            start.tree(self.neighbours, SPARE_WIDTH),
            *self.neighbours,
            self._states,
            variables,
            log_sizes,
            operations / OPERATIONS_PER_ANNEALING_STEP,
            rng.uniform(*ANNEALING_HEATS),
            int(rng.integers(2**62)),
        )
        self.spent += operations
        self._offer(variables, log_sizes)

    def _offer(self, variables: Integers, log_sizes: Floats) -> None:
        order = _measured(variables, log_sizes)
        if order.log_largest <= self._log_cap and (
            self.best is None or order.log_total < self.best.log_total
        ):
            self.best = order
