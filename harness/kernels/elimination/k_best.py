"""The K best assignments, from one max-product pass and Lawler's partition of the rest (Nilsson).

After the pass up, a bucket's inputs tell what each of its states loses beside the best one. Every
assignment but the first is an earlier one, changed at one bucket and completed greedily below it.
"""

from collections.abc import Iterator
from heapq import heappop, heappush, nlargest
from itertools import islice
from math import inf

import numpy as np

from harness.estimate import Explanation, Flags, Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.bucket_blocks import TABLE, Buckets, Walk, arrange
from harness.kernels.elimination.bucket_passes import Tables
from harness.kernels.elimination.bucket_plan import Plan
from harness.kernels.elimination.junction_tree import Tree, Work, best_assignment
from harness.kernels.search.local_moves import value_of
from harness.problems.discrete.factors import Factors, owners_of, starts_of

OPERATIONS_PER_ASSIGNMENT, OPERATIONS_PER_VARIABLE = 2e4, 100
MIN_GAIN = 1e-10  # or one that is offered again and again would climb by its rounding


def listing_operations(graph: Factors, count: int) -> float:
    return count * (OPERATIONS_PER_ASSIGNMENT + OPERATIONS_PER_VARIABLE * graph.variable_count)


class Shortlist:
    """The best assignments that differ on the ranked variables, each with its best value."""

    def __init__(self, count: int, is_ranked: Flags) -> None:
        self.count, self.is_ranked = count, is_ranked
        self._kept: dict[bytes, Explanation] = {}
        self.highest = -inf

    @property
    def is_full(self) -> bool:
        return len(self._kept) >= self.count

    def offer(self, states: Integers, log_value: float) -> None:
        key = states[self.is_ranked].tobytes()
        if log_value > (self._kept[key].log_value + MIN_GAIN if key in self._kept else -inf):
            self._kept[key] = Explanation(states, log_value)
            self.highest = max(self.highest, log_value)

    def best(self) -> list[Explanation]:
        """Return them best first, and forget the others."""
        kept = nlargest(self.count, self._kept.items(), key=lambda item: item[1].log_value)
        self._kept = dict(kept)
        return list(self._kept.values())


def k_best(
    graph: Factors, plan: Plan | None, count: int, is_ranked: Flags
) -> Work[list[Explanation]]:
    """Return the best that differ on the ranked variables, or as many as are possible.

    For more than one, the plan must keep all its messages, and eliminate those variables last.
    """
    if not plan:
        return [Explanation(np.empty(0, np.int64), 0.0)]
    found = Shortlist(count, is_ranked)
    if count == 1:
        _, (states,) = yield from best_assignment(graph, plan)
        found.offer(states, value_of(graph, states))
        return found.best()
    tree, bucket_of = Tree(graph, plan, maximise=True), np.argsort(plan.variable)
    for held in tree.cases():
        if (yield from tree.upward()) > -inf:
            for assigned in islice(_best_first(tree, is_ranked[plan.variable], count), count):
                states = (assigned + held)[bucket_of]
                found.offer(states, value_of(graph, states))
                yield listing_operations(graph, 1)
            found.best()
    return found.best()


def _best_first(tree: Tree, is_ranked: Flags, count: int) -> Iterator[Integers]:
    """Yield assignments by bucket. Of each one's changes, only the least costly is in the heap."""
    first_state = starts_of(tree.plan.buckets.states)
    bucket_of, scratch = owners_of(first_state), np.empty(first_state[-1])
    listed: list[tuple[Integers, Integers, Floats]] = []  # each with its changes, and their losses
    heap: list[tuple[float, int, int]] = []
    assigned, bucket, loss = np.zeros(len(is_ranked), np.int64), len(is_ranked), 0.0
    while True:
        _complete(*tree.parts, bucket, assigned, first_state, scratch)
        yield assigned
        losses = scratch[: first_state[bucket]]
        changes = np.flatnonzero((losses < inf) & is_ranked[bucket_of[: len(losses)]])
        changes = changes[np.argsort(losses[changes], kind="stable")[: count - len(listed)]]
        if len(changes):
            heappush(heap, (loss + losses[changes[0]], len(listed), 0))
        listed.append((assigned, changes, loss + losses[changes]))
        if not heap:
            return
        loss, origin, place = heappop(heap)
        assigned, changes, totals = listed[origin]
        if place + 1 < len(changes):
            heappush(heap, (totals[place + 1], origin, place + 1))
        assigned, bucket = assigned.copy(), int(bucket_of[changes[place]])
        assigned[bucket] = changes[place] - first_state[bucket]


@kernel(_nrt=False)
def _complete(
    buckets: Buckets,
    tables: Tables,
    walk: Walk,
    end: int,
    assigned: Integers,
    first_state: Integers,
    losses: Floats,
) -> None:
    """Give each bucket before `end` its best state, and write what its other states would lose."""
    for bucket in range(end - 1, -1, -1):
        slots, _, _ = arrange(buckets, walk, bucket)
        own, states, best = losses[first_state[bucket] :], buckets.states[bucket], 0
        for state in range(states):
            own[state] = 0.0
        for slot in range(slots - 1):
            base = tables.address[walk.slots[slot, TABLE]]
            for place in range(buckets.width[bucket]):
                base += assigned[buckets.separator[bucket, place]] * walk.stride[slot, place + 1]
            for state in range(states):
                own[state] -= tables.cells[base + state * walk.stride[slot, 0]]
        for state in range(states):
            best = state if own[state] < own[best] else best
        least, own[best], assigned[bucket] = own[best], np.inf, best
        for state in range(states):
            own[state] -= least
