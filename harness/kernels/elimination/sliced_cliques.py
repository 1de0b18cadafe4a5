"""Exact elimination of a block, one case at a time, over only the entries that agree with the case.

The lanes visit every entry of every table. Where the tables are large and much is observed, few
entries agree with a case, and it is quicker to list those.
"""

from math import exp, log

import numpy as np

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.clique_plan import Cliques


@kernel(_nrt=False)
def _list_rows(cliques: Cliques, clique: int, states: Integers, rows: Integers) -> int:
    """Write the entries of the separator that agree with the states, and return their number."""
    separators, rows[0], count = cliques.separators, 0, 1
    for place in range(separators.first_given[clique], separators.first_given[clique + 1]):
        state, stride = states[separators.given[place]], separators.stride[place]
        if state >= 0:
            for row in range(count):
                rows[row] += state * stride
            continue
        # Strides fall, so each is the one before it divided by this variable's states.
        is_first = place == separators.first_given[clique]
        span = _message_size(cliques, clique) if is_first else separators.stride[place - 1]
        for row in range(count * (span // stride - 1)):
            rows[count + row] = rows[row] + stride
        count *= span // stride
    return count


@kernel(inline="always")
def _message_size(cliques: Cliques, clique: int) -> int:
    return (cliques.first_entry[clique + 1] - cliques.first_entry[clique]) // cliques.states[clique]


@kernel(inline="always")
def _message_start(cliques: Cliques, clique: int) -> int:
    return cliques.table[clique] + cliques.first_entry[clique + 1] - cliques.first_entry[clique]


@kernel(_nrt=False)
def _list_entries(
    cliques: Cliques, clique: int, states: Integers, entries: Integers
) -> tuple[int, int]:
    """List those that agree, state after state. Return the counts of rows, and of all."""
    rows, size = _list_rows(cliques, clique, states, entries), _message_size(cliques, clique)
    state = states[cliques.variable[clique]]
    count = rows * (1 if state >= 0 else cliques.states[clique])
    for place in range(rows):
        entries[place] += max(state, 0) * size
    for place in range(rows, count):
        entries[place] = entries[place - rows] + size
    return rows, count


@kernel(_nrt=False)
def _pass_up(
    cliques: Cliques, clique: int, states: Integers, work: Floats, entries: Integers
) -> None:
    """As `eliminate` does: leave conditionals in the table, and ln of their sums in the message."""
    rows, count = _list_entries(cliques, clique, states, entries)
    terms, logs = cliques.terms, work[cliques.scratch :]
    for place in range(count):
        logs[place] = cliques.log_fixed[cliques.first_entry[clique] + entries[place]]
    for index in range(cliques.first_input[clique], cliques.first_input[clique + 1]):
        item, places = cliques.input[index], cliques.places[cliques.first_place[index] :]
        if item >= len(terms.first_entry):
            message = work[_message_start(cliques, item - len(terms.first_entry)) :]
            for place in range(count):
                logs[place] += message[places[entries[place]]]
            continue
        first, offsets = terms.first_entry[item], cliques.offsets[cliques.first_offset[item] :]
        for arc in range(terms.first_given[item], terms.first_given[item + 1]):
            first += states[terms.given[arc]] * terms.stride[arc]
        for place in range(count):
            logs[place] += cliques.log_table[first + offsets[places[entries[place]]]]
    table, message = work[cliques.table[clique] :], work[_message_start(cliques, clique) :]
    shift = max(states[cliques.variable[clique]], 0) * _message_size(cliques, clique)
    for row in range(rows):
        most, total = -np.inf, 0.0
        for place in range(row, count, rows):
            most = max(most, logs[place])
        for place in range(row, count, rows):
            logs[place] = exp(logs[place] - most) if logs[place] < most else 1.0
            total += logs[place]
        # An impossible row is left uniform, and the pass down gives it no weight.
        for place in range(row, count, rows):
            table[entries[place]] = logs[place] / total
        message[entries[row] - shift] = most + log(total)


@kernel(_nrt=False)
def _pass_down(
    cliques: Cliques, clique: int, states: Integers, work: Floats, entries: Integers, found: Floats
) -> None:
    """Add up the variable's marginal, and give each child its separator's marginal."""
    rows, count = _list_entries(cliques, clique, states, entries)
    table, above = work[cliques.table[clique] :], work[_message_start(cliques, clique) :]
    joint, seen = work[cliques.scratch :], max(states[cliques.variable[clique]], 0)
    shift = seen * _message_size(cliques, clique)
    if cliques.parent[clique] < 0:
        above[0] = 1.0
    for turn in range(count // rows):
        total = 0.0
        for row in range(rows):
            place = turn * rows + row
            joint[place] = table[entries[place]] * above[entries[row] - shift]
            total += joint[place]
        found[cliques.first_state[clique] + seen + turn] = total
    for index in range(cliques.first_input[clique], cliques.first_input[clique + 1]):
        child = cliques.input[index] - len(cliques.terms.first_entry)
        if child >= 0:
            below = work[_message_start(cliques, child) :]
            places = cliques.places[cliques.first_place[index] :]
            for place in range(count):
                below[places[entries[place]]] = 0.0
            for place in range(count):
                below[places[entries[place]]] += joint[place]


@kernel(_nrt=False)
def sum_out_sliced(
    cliques: Cliques,
    states: Integers,
    work: Floats,
    entries: Integers,
    log_weights: Floats,
    marginals: Floats,
) -> None:
    """Add ln of the one block's sum to the log weights, and write its marginals to (cases, Q).

    `states` (cases, V) has -1 where a variable of the block is unobserved. `work` is for one lane,
    and `entries` is scratch as long as the largest table.
    """
    for case in range(len(states)):
        for clique in range(len(cliques.variable)):
            _pass_up(cliques, clique, states[case], work, entries)
            if cliques.parent[clique] < 0:
                log_weights[case] += work[_message_start(cliques, clique)]
        for clique in range(len(cliques.variable) - 1, -1, -1):
            _pass_down(cliques, clique, states[case], work, entries, marginals[case])
