"""One pass of stochastic enumeration: a bounded set of partial assignments, grown side by side.

A partial assignment is a row of bits: one for each literal that is true, and one for each long
clause that is satisfied. Two rows that agree on the bits that still matter have the same future,
and are merged. Literals are coded from zero, and a literal's negation is its code ^ 1.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.random import Generator
from numpy.typing import NDArray

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.search.clauses import formula_of
from harness.problems.discrete.factors import Factors, owners_of, starts_by, starts_of

type Bits = NDArray[np.uint64]
type Runs = tuple[Integers, Integers]  # where each key's items start, and the items

OPERATIONS_PER_ROW, OPERATIONS_PER_VISIT = 50, 2  # a look-up and its logs; a clause or an arc
MIN_LOG_PRIORITY = -600.0  # so that every row has some chance to be kept


class Plan(NamedTuple):
    order: Integers
    first_state: Integers
    of_state: Integers  # (Q,) literals
    implied: Runs  # by each literal, through the clauses of two
    uses: Runs  # the longer clauses that hold each literal
    clauses: Runs
    tables: Factors  # the graph's, and then the guide's
    tables_at: Runs  # at 2 * step the graph's that it completes, and next the guide's
    forgotten: Runs  # the variables that no longer matter after each step

    @property
    def words(self) -> int:
        return (len(self.uses[0]) + len(self.clauses[0])) // 64 + 1


def _grouped(keys: Integers, items: Integers, count: int) -> Runs:
    return starts_by(keys, count), items[np.argsort(keys, kind="stable")]


def plan_enumeration(
    graph: Factors, guide: Factors, order: Integers, forbidden: Integers
) -> tuple[Plan, float]:
    """Take states (pairs, 2) that the graph is known to forbid, which only help propagation.

    Also return ln of the factors that are constant wherever they are not zero.
    """
    formula, rank = formula_of(graph), np.argsort(order)
    of_state, literals = (2 * np.abs(each) - 2 + (each < 0) for each in formula[::2])
    sizes, codes = np.diff(formula.first_literal), 2 * formula.boolean_count
    starts, ends = formula.first_literal[:-1][sizes <= 2], formula.first_literal[1:][sizes <= 2]
    pairs = np.hstack(([literals[starts], literals[ends - 1]], of_state[forbidden.T] ^ 1))
    clauses = starts_of(sizes[sizes > 2]), literals[np.repeat(sizes > 2, sizes)]
    is_soft = graph.is_soft()
    soft = graph.subset(is_soft)
    tables = soft.joined(guide)
    steps = np.maximum.reduceat(rank[tables.scope], tables.first_arc[:-1])
    last_use, each = rank.copy(), np.arange(tables.factor_count)
    np.maximum.at(last_use, soft.scope, steps[owners_of(soft.first_arc)])
    plan = Plan(
        order,
        starts_of(graph.cardinality),
        of_state,
        _grouped(pairs.ravel() ^ 1, pairs[::-1].ravel(), codes),
        _grouped(clauses[1], owners_of(clauses[0]), codes),
        clauses,
        tables,
        _grouped(2 * steps + (each >= soft.factor_count), each, 2 * len(order)),
        _grouped(last_use, np.arange(len(order)), len(order)),
    )
    return plan, float(graph.log_maxima()[~is_soft].sum())


@kernel(inline="always")
def _bit(row: Bits, place: int) -> int:
    return int64(row[uint64(place) >> uint64(6)] >> (uint64(place) & uint64(63)) & uint64(1))


@kernel(inline="always")
def _set(row: Bits, place: int) -> None:
    row[uint64(place) >> uint64(6)] |= uint64(1) << (uint64(place) & uint64(63))


@kernel(_nrt=False)
def _assign(plan: Plan, row: Bits, variable: int, state: int, queue: Integers) -> tuple[bool, int]:
    """Unit propagation. Return whether it met no conflict, and the clauses that it visited."""
    (first_implied, implied), (first_use, uses) = plan.implied, plan.uses
    (first_literal, literals), codes = plan.clauses, len(first_use) - 1
    head, tail, visits = 0, 0, 0
    for other in range(plan.first_state[variable], plan.first_state[variable + 1]):
        literal = plan.of_state[other] ^ (other != state)
        if _bit(row, literal ^ 1):
            return False, visits
        if not _bit(row, literal):
            _set(row, literal)
            queue[tail], tail = literal, tail + 1
    while head < tail:
        true, head = queue[head], head + 1
        visits += 4 + first_implied[true + 1] - first_implied[true]
        for literal in implied[first_implied[true] : first_implied[true + 1]]:
            if not _bit(row, literal):
                if _bit(row, literal ^ 1):
                    return False, visits
                _set(row, literal)
                queue[tail], tail = literal, tail + 1
        for clause in uses[first_use[true] : first_use[true + 1]]:
            _set(row, codes + clause)
        for clause in uses[first_use[true ^ 1] : first_use[(true ^ 1) + 1]]:
            visits += 2
            if _bit(row, codes + clause):
                continue
            left, last = 0, 0
            for literal in literals[first_literal[clause] : first_literal[clause + 1]]:
                is_open = 1 - _bit(row, literal ^ 1)
                left, last, visits = left + is_open, last + is_open * literal, visits + 1
            if left == 0:
                return False, visits
            if left == 1 and not _bit(row, last):
                _set(row, last)
                queue[tail], tail = last, tail + 1
    return True, visits


@kernel(_nrt=False)
def _log_product(plan: Plan, row: Bits, key: int) -> tuple[float, int]:
    tables, (starts, members), total, visits = plan.tables, plan.tables_at, 0.0, 0
    for table in members[starts[key] : starts[key + 1]]:
        entry = 0
        for variable in tables.scope[tables.first_arc[table] : tables.first_arc[table + 1]]:
            entry *= tables.cardinality[variable]
            for state in range(1, tables.cardinality[variable]):
                entry += state * _bit(row, plan.of_state[plan.first_state[variable] + state])
                visits += 1
        total += tables.log_table[tables.first_entry[table] + entry]
    return total, visits


@kernel(_nrt=False)
def _twin(rows: Bits, new: int, mask: Bits, multipliers: Bits, slots: NDArray[np.int32]) -> int:
    """Return the earlier row that agrees with this one under the mask, or list and return this."""
    key, last_slot = uint64(0), uint64(len(slots) - 1)
    for word in range(len(mask)):
        bits = rows[new, word] & mask[word]
        key += (bits ^ (bits >> uint64(32))) * multipliers[word]
    slot = key >> uint64(32) & last_slot
    while slots[slot] >= 0:
        word = 0
        while word < len(mask) and not (rows[new, word] ^ rows[slots[slot], word]) & mask[word]:
            word += 1
        if word == len(mask):
            return slots[slot]
        slot = slot + uint64(1) & last_slot
    slots[slot] = new
    return new


@kernel
def _thin(log_weights: Floats, chances: Floats, width: int, rng: Generator, kept: Integers) -> int:
    """Keep `width` rows (Fearnhead and Clifford), each with its weight divided by its chance.

    The chances enter as log priorities. Rows above a threshold are sure, so none is repeated.
    """
    top, sure, threshold = -np.inf, -1, np.inf
    for chance in chances:
        top = max(top, chance)
    for row in range(len(chances)):
        chances[row] = np.exp(max(chances[row] - top, MIN_LOG_PRIORITY))
    while True:
        count, rest = 0, 0.0
        for chance in chances:
            count, rest = count + (chance >= threshold), rest + chance * (chance < threshold)
        if count <= sure or count >= width:
            break
        sure, threshold = count, rest / (width - count)
    # Pivotal sampling. Systematic sampling would give every parent the same child.
    count, holder, held = 0, 0, 0.0
    for row in range(len(chances)):
        chance, chosen = min(chances[row] / threshold, 1.0), row
        if chance < 1:
            log_weights[row] -= np.log(chance)
            held += chance
            if held < 1:
                holder = row if rng.random() * held < chance else holder
                continue
            if rng.random() * (2 - held) < 1 - chance:
                chosen, holder = holder, row
            held -= 1
        kept[count], count = chosen, count + 1
    kept[count] = holder
    return count + (rng.random() < held)


@kernel
def enumerate_once(
    plan: Plan, words: int, width: int, trust: float, rng: Generator, marginals: Floats
) -> tuple[float, bool, float]:
    """Return an unbiased estimate of Z, in logs, whether it dropped no row, and its operations.

    `trust` is the power on the guide. Adds the marginals (Q,) of the assignments that it reached.
    If all rows die, the operations are scaled up to a whole pass.
    """
    room = (width + 1) * plan.tables.cardinality.max() + 1
    old, new = np.zeros((room, words), np.uint64), np.zeros((room, words), np.uint64)
    # A row's guess is the guide's value for its future.
    old_weights, weights = np.zeros(room), np.zeros(room)
    old_guesses, guesses = np.zeros(room), np.zeros(room)
    mask, multipliers = ~np.zeros(words, np.uint64), np.empty(words, np.uint64)
    for word in range(words):
        multipliers[word] = 4 * uint64(rng.random() * 2**62) + 2 * uint64(rng.random() * 2**20) + 1
    kept, queue = np.zeros(room, np.int64), np.empty(len(plan.uses[0]), np.int64)
    slots = np.empty(8 * room, np.int32)
    arcs, shares = np.empty((room, 3), np.int32), np.empty(room)  # from, to and state
    history = [(arcs[:0].copy(), shares[:0].copy())]
    alive, is_whole, operations = 1, True, 0.0
    for step, variable in enumerate(plan.order):
        for gone in plan.forgotten[1][plan.forgotten[0][step] : plan.forgotten[0][step + 1]]:
            for literal in plan.of_state[plan.first_state[gone] : plan.first_state[gone + 1]]:
                mask[literal >> 6] &= ~(uint64(3) << uint64(literal & 62))
        size, count, arc_count, visits = 4, 0, 0, 0
        while size < 2 * alive * plan.tables.cardinality[variable]:
            size *= 2
        table = slots[:size]
        table[:] = -1
        for parent in kept[:alive]:
            for state in range(plan.first_state[variable], plan.first_state[variable + 1]):
                if _bit(old[parent], plan.of_state[state] ^ 1):
                    continue
                row = new[count]
                for word in range(words):
                    row[word] = old[parent, word]
                is_possible, clauses = _assign(plan, row, variable, state, queue)
                visits += clauses
                operations += OPERATIONS_PER_ROW + words
                if not is_possible:
                    continue
                log_factor, own = _log_product(plan, row, 2 * step)
                log_guide, guiding = _log_product(plan, row, 2 * step + 1)
                visits += own + guiding
                if min(log_factor, log_guide) == -np.inf:
                    continue
                weight = old_weights[parent] + log_factor
                guess = old_guesses[parent] + log_guide - log_factor
                child = _twin(new, count, mask, multipliers, table)
                if child == count:
                    weights[child], guesses[child], count = weight, guess, count + 1
                else:
                    weights[child] = np.logaddexp(weights[child], weight)
                    if guess < guesses[child]:  # both are upper bounds on the same future
                        guesses[child] = guess
                        for word in range(words):
                            new[child, word] = row[word]
                arcs[arc_count, 0], arcs[arc_count, 1], arcs[arc_count, 2] = parent, child, state
                shares[arc_count], arc_count = weight, arc_count + 1
        operations += OPERATIONS_PER_VISIT * visits
        if count == 0:
            return -np.inf, is_whole, operations * len(plan.order) / (step + 1)
        for arc in range(arc_count):
            shares[arc] = np.exp(shares[arc] - weights[arcs[arc, 1]])
        history.append((arcs[:arc_count].copy(), shares[:arc_count].copy()))
        alive, priorities = count, old_weights[:count]
        for child in range(count):
            kept[child], priorities[child] = child, weights[child] + trust * guesses[child]
        if count > width:
            alive, is_whole = _thin(weights, priorities, width, rng, kept), False
        old, new, old_weights, weights = new, old, weights, old_weights
        old_guesses, guesses = guesses, old_guesses
    # All rows have merged into one, whose mass now flows back along the arcs.
    later, earlier = np.zeros(room), np.zeros(room)
    later[0] = 1.0
    for step in range(len(history) - 1, 0, -1):
        arcs, shares = history[step]
        for arc in range(len(shares)):
            flow = later[arcs[arc, 1]] * shares[arc]
            earlier[arcs[arc, 0]] += flow
            marginals[arcs[arc, 2]] += flow
        later[: len(shares)] = 0.0
        later, earlier = earlier, later
    return old_weights[0], is_whole, operations
