"""Weighted mini-bucket elimination (Liu and Ihler), with moment matching.

A bucket whose table would be too large is split. Each part sums the variable out under a power,
and the powers' weights add up to one, so by Hölder's inequality the result bounds ln Z from above.
Weights that add up to nearly nothing take a maximum in place of a sum, which bounds marginal MAP.
"""

from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.numerics.elementary import lane_exp, lane_log
from harness.kernels.sampling.lane_tables import add_mapped, fill_map, scope_of, softmax, table_of
from harness.kernels.sampling.lanes import Words
from harness.problems.discrete.factors import Factors, owners_of, starts_by, starts_of

MIN_LOG_BELIEF = -600.0  # beliefs only steer the matching, but must not turn into false zeros


class Partition(NamedTuple):
    """M mini-buckets, in the order of elimination. A scope starts with the variable that goes."""

    first_part: Integers  # (V + 1,) each bucket's mini-buckets
    width: Integers  # (M,)
    scope: Integers  # (M, room)
    sizes: Floats  # (M,)
    target: Integers  # (F + M,) the mini-bucket that each factor, then each message, enters, or -1

    @property
    def is_split(self) -> bool:
        return len(self.width) >= len(self.first_part)

    @property
    def is_member(self) -> Flags:
        return np.arange(self.scope.shape[1]) < self.width[:, None]

    def blank_tables(self, cardinality: Integers) -> Factors:
        return _blank(cardinality, self.scope, self.is_member)

    def blank_messages(self, cardinality: Integers) -> Factors:
        return _blank(cardinality, self.scope[:, 1:], self.is_member[:, 1:])


class MiniBuckets(NamedTuple):
    first_part: Integers
    tables: Factors  # after a forward pass: each part's conditional, to the power of its weight
    inputs: Factors  # the graph's factors, and then each part's message
    first_input: Integers  # (M + 1,) into input
    input: Integers
    beliefs: Floats  # in logs, laid out like the inputs' tables: on each message's scope
    shifts: Factors  # on the variables that all parts of a bucket share; they sum to zero there
    power: Floats  # (M,) one over each part's weight


def partition(graph: Factors, order: Integers, max_entries: int) -> Partition:
    """No factor of the graph may be larger than `max_entries`, and no variable has one state."""
    rank = np.argsort(order)
    room = max(int(max_entries).bit_length(), 1)
    first_part, width, scope, sizes, target = _partition(graph, order, rank, max_entries, room)
    count = first_part[-1]
    return Partition(
        first_part,
        width[:count],
        scope[:count],
        sizes[:count],
        target[: graph.factor_count + count],
    )


@kernel
def _partition(
    graph: Factors, order: Integers, rank: Integers, most: float, room: int
) -> tuple[Integers, Integers, Integers, Floats, Integers]:
    factors, max_parts = len(graph.first_arc) - 1, len(graph.scope) + len(order)
    first_part, width = np.zeros(len(order) + 1, np.int64), np.zeros(max_parts, np.int64)
    scope, sizes = np.zeros((max_parts, room), np.int64), np.zeros(max_parts)
    target, before = (
        np.zeros(factors + max_parts, np.int64),
        np.zeros(factors + max_parts, np.int64),
    )
    last = np.zeros(len(order), np.int64)  # a bucket's inputs are a linked list, counted from 1
    for factor in range(factors):
        bucket = len(order)
        for member in scope_of(graph, factor):
            bucket = min(bucket, rank[member])
        before[factor], last[bucket] = last[bucket], factor + 1
    for bucket in range(len(order)):
        first = end = first_part[bucket]
        # The widest inputs go first, each to the part that it enlarges least.
        for arity in range(room, 0, -1):
            link = last[bucket]
            while link:
                item, link = link - 1, before[link - 1]
                members = (
                    scope_of(graph, item)
                    if item < factors
                    else scope[item - factors, 1 : width[item - factors]]
                )
                if len(members) != arity:
                    continue
                best, best_growth = end, np.inf
                for part in range(max(first, end - 64), end):
                    growth = 1.0
                    for member in members:
                        if not _holds(scope[part, : width[part]], member):
                            growth *= graph.cardinality[member]
                    if growth * sizes[part] <= most and growth < best_growth:
                        best, best_growth = part, growth
                if best == end:
                    sizes[end], end = 1.0, end + 1
                target[item] = best
                for member in members:
                    if not _holds(scope[best, : width[best]], member):
                        place = width[best]
                        while place > 0 and rank[scope[best, place - 1]] > rank[member]:
                            scope[best, place], place = scope[best, place - 1], place - 1
                        scope[best, place], width[best] = member, width[best] + 1
                        sizes[best] *= graph.cardinality[member]
        if end == first:
            scope[end, 0], width[end] = order[bucket], 1
            sizes[end], end = graph.cardinality[order[bucket]], end + 1
        first_part[bucket + 1] = end
        for part in range(first, end):
            target[factors + part] = -1
            if width[part] > 1:
                later = rank[scope[part, 1]]
                before[factors + part], last[later] = last[later], factors + part + 1
    return first_part, width, scope, sizes, target


@kernel(_nrt=False)
def _holds(scope: Integers, variable: int) -> bool:
    found = False
    for member in scope:
        found |= member == variable
    return found


def tighten(
    graph: Factors, parts: Partition, passes: int, weights: Floats | float = 1.0
) -> tuple[Factors, float]:
    """Return the parts' tables and the bound on ln Z, whose sum is the graph in logs.

    `weights` (V,) are what each bucket's parts share out.
    """
    cardinality, count = graph.cardinality, len(parts.width)
    tables, is_member = parts.blank_tables(cardinality), parts.is_member
    inputs = graph.joined(parts.blank_messages(cardinality))

    # A variable is shared when it is in as many of a bucket's parts as there are.
    bucket, siblings = owners_of(parts.first_part), np.diff(parts.first_part)
    keys = (bucket[:, None] * len(cardinality) + parts.scope)[is_member]
    _, places, holders = np.unique(keys, return_inverse=True, return_counts=True)
    is_shared = np.zeros_like(is_member)
    is_shared[is_member] = holders[places] == np.repeat(siblings[bucket], parts.width)
    shifts = _blank(cardinality, parts.scope, is_shared & (siblings[bucket] > 1)[:, None])

    entered = np.flatnonzero(parts.target >= 0)
    buckets = MiniBuckets(
        parts.first_part,
        tables,
        inputs,
        starts_by(parts.target[entered], count),
        entered[np.argsort(parts.target[entered], kind="stable")],
        np.zeros(len(inputs.log_table)),
        shifts,
        (siblings / weights)[bucket],
    )
    largest = int(parts.sizes.max(initial=1))
    scratch, places = np.empty((2, largest)), np.empty(largest, np.uint32)
    marginals = np.empty(len(shifts.log_table))
    for done in range(passes if parts.is_split else 1):
        if done:
            _backward(buckets, scratch, places)
        _forward(buckets, marginals, scratch, places)
    roots = graph.factor_count + np.flatnonzero(parts.width == 1)
    return tables, float(inputs.log_table[inputs.first_entry[roots]].sum())


def _blank(cardinality: Integers, scope: Integers, is_member: Flags) -> Factors:
    sizes = np.where(is_member, cardinality[scope], 1).prod(axis=1)
    first_arc = starts_of(is_member.sum(axis=1))
    return Factors(
        cardinality, first_arc, scope[is_member], starts_of(sizes), np.zeros(sizes.sum())
    )


@kernel(_nrt=False)
def _belief(table: Floats, power: float, log_factors: Floats, belief: Floats) -> None:
    """Write the table to that power, times a factor on its message's scope, largest entry one."""
    top, width = -np.inf, len(log_factors)
    for first in range(0, len(table), width):
        row, out = table[first:], belief[first:]
        for i in range(width):
            out[i] = row[i] * power + log_factors[i]
    for i in range(len(table)):
        top = max(top, belief[i])
    for i in range(len(table)):
        shifted = belief[i] - top
        floored = shifted if shifted > MIN_LOG_BELIEF else MIN_LOG_BELIEF
        belief[i] = lane_exp(floored) if belief[i] > -np.inf else 0.0


@kernel(_nrt=False)
def _log_marginal(belief: Floats, places: Words, marginal: Floats) -> None:
    total = 0.0
    for i in range(len(marginal)):
        marginal[i] = 0.0
    for i in range(len(places)):
        marginal[places[i]] += belief[i]
        total += belief[i]
    for i in range(len(marginal)):
        marginal[i] = lane_log(marginal[i] / total)


@kernel(_nrt=False)
def _match(
    buckets: MiniBuckets, first: int, end: int, marginals: Floats, scratch: Floats, places: Words
) -> None:
    """Shift mass between a bucket's parts, so that they agree on the variables that they share."""
    tables, shifts, inputs = buckets.tables, buckets.shifts, buckets.inputs
    factors, power = len(inputs.first_arc) - len(tables.first_arc), buckets.power[first]
    size = len(table_of(shifts, first))
    for part in range(first, end):
        message, outside = table_of(inputs, factors + part), scratch[1]
        believed = buckets.beliefs[inputs.first_entry[factors + part] :]
        for i in range(len(message)):
            outside[i] = believed[i] - message[i] * power if message[i] > -np.inf else -np.inf
        _belief(table_of(tables, part), power, outside[: len(message)], scratch[0])
        count = fill_map(scope_of(tables, part), scope_of(shifts, part), tables.cardinality, places)
        start = shifts.first_entry[part]
        _log_marginal(scratch[0], places[:count], marginals[start : start + size])
    mean, change = scratch[0], scratch[1]
    for i in range(size):
        mean[i] = 0.0
        for part in range(first, end):
            mean[i] += marginals[shifts.first_entry[part] + i] / (end - first)
    for part in range(first, end):
        shift, marginal = table_of(shifts, part), marginals[shifts.first_entry[part] :]
        for i in range(size):
            change[i] = (mean[i] - marginal[i]) / power if mean[i] > -np.inf else -np.inf
            shift[i] += change[i]
        fill_map(scope_of(tables, part), scope_of(shifts, part), tables.cardinality, places)
        add_mapped(table_of(tables, part), change, places)


@kernel(_nrt=False)
def _forward(buckets: MiniBuckets, marginals: Floats, scratch: Floats, places: Words) -> None:
    tables, inputs, cardinality = buckets.tables, buckets.inputs, buckets.tables.cardinality
    factors = len(inputs.first_arc) - len(tables.first_arc)
    for bucket in range(len(buckets.first_part) - 1):
        first, end = buckets.first_part[bucket], buckets.first_part[bucket + 1]
        for part in range(first, end):
            table, scope, shifts = table_of(tables, part), scope_of(tables, part), buckets.shifts
            fill_map(scope, scope_of(shifts, part), cardinality, places)
            shift = table_of(shifts, part)
            for i in range(len(table)):
                table[i] = shift[places[i]]
            for item in buckets.input[buckets.first_input[part] : buckets.first_input[part + 1]]:
                fill_map(scope, scope_of(inputs, item), cardinality, places)
                add_mapped(table, table_of(inputs, item), places)
        if end - first > 1:
            _match(buckets, first, end, marginals, scratch, places)
        for part in range(first, end):
            table, message = table_of(tables, part), table_of(inputs, factors + part)
            powered, power = scratch[0], buckets.power[part]
            for i in range(len(table)):
                powered[i] = table[i] * power
            softmax(powered, len(table) // len(message), message, scratch[1])
            for i in range(len(message)):
                message[i] /= power
            for start in range(0, len(table), len(message)):
                row = table[start:]
                for i in range(len(message)):
                    row[i] = row[i] - message[i] if message[i] > -np.inf else -np.inf


@kernel(_nrt=False)
def _backward(buckets: MiniBuckets, scratch: Floats, places: Words) -> None:
    tables, inputs, beliefs = buckets.tables, buckets.inputs, buckets.beliefs
    factors = len(inputs.first_arc) - len(tables.first_arc)
    for bucket in range(len(buckets.first_part) - 2, -1, -1):
        first, end = buckets.first_part[bucket], buckets.first_part[bucket + 1]
        for part in range(first, end):
            own = beliefs[
                inputs.first_entry[factors + part] : inputs.first_entry[factors + part + 1]
            ]
            _belief(table_of(tables, part), buckets.power[part], own, scratch[0])
            for item in buckets.input[buckets.first_input[part] : buckets.first_input[part + 1]]:
                if item >= factors:
                    scope = scope_of(tables, part)
                    count = fill_map(scope, scope_of(inputs, item), tables.cardinality, places)
                    marginal = beliefs[inputs.first_entry[item] : inputs.first_entry[item + 1]]
                    _log_marginal(scratch[0], places[:count], marginal)
