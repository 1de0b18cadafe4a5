"""A graph's zeros as a formula in conjunctive normal form, with literals numbered as in DIMACS.

A variable of two states is one Boolean. Any other has a Boolean for each state, and a clause that
one of them is true. None says that only one is: a solver may pick any, and a counter adds those.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Integers
from harness.kernels.compiler import kernel
from harness.problems.discrete.factors import Factors, owners_of, starts_of


class Formula(NamedTuple):
    of_state: Integers  # (Q,) the literal that is true in each state
    first_literal: Integers  # (C + 1,) into literals
    literals: Integers

    @property
    def boolean_count(self) -> int:
        return int(self.of_state.max(initial=0))

    def clauses(self) -> list[list[int]]:
        literals = self.literals.tolist()
        return [literals[start:end] for start, end in pairwise(self.first_literal.tolist())]


def formula_of(graph: Factors) -> Formula:
    first_state, is_binary = starts_of(graph.cardinality), graph.cardinality == 2
    is_negative = np.zeros(first_state[-1], bool)
    is_negative[first_state[:-1][is_binary]] = True
    of_state = np.where(is_negative, -1, 1) * (np.cumsum(~is_negative) + is_negative)
    is_zero = graph.log_table == -np.inf
    factors = owners_of(graph.first_entry)[is_zero]
    sizes = np.empty(len(factors), np.int64)
    states = np.empty(np.diff(graph.first_arc)[factors].sum(), np.int64)
    count = _cover_zeros(graph, first_state, graph.strides(), is_zero, sizes, states)
    return Formula(
        of_state,
        starts_of(np.concatenate((sizes[:count], graph.cardinality[~is_binary]))),
        np.concatenate(
            (
                -of_state[states[: sizes[:count].sum()]],
                of_state[np.repeat(~is_binary, graph.cardinality)],
            )
        ),
    )


@kernel
def _cover_zeros(
    graph: Factors,
    first_state: Integers,
    strides: Integers,
    is_uncovered: Flags,
    sizes: Integers,
    states: Integers,
) -> int:
    """List sets of states that may not hold together, and return how many.

    Each starts as one zero, and drops every variable on which that zero does not depend, since a
    shorter clause propagates sooner.
    """
    count, end = 0, 0
    for factor in range(len(graph.first_arc) - 1):
        first, last = graph.first_entry[factor], graph.first_entry[factor + 1]
        cube = np.empty(last - first, np.int64)
        for zero in range(first, last):
            if not is_uncovered[zero]:
                continue
            cube[0], size, start = zero, 1, end
            for arc in range(graph.first_arc[factor], graph.first_arc[factor + 1]):
                variable = graph.scope[arc]
                options = graph.cardinality[variable]
                state, grown = (zero - first) // strides[arc] % options, size
                while grown < size * options:
                    other = (state + grown // size) % options
                    cube[grown] = cube[grown % size] + (other - state) * strides[arc]
                    if graph.log_table[cube[grown]] > -np.inf:
                        break
                    grown += 1
                if grown == size * options:
                    size = grown
                else:
                    states[end], end = first_state[variable] + state, end + 1
            for place in range(size):
                is_uncovered[cube[place]] = False
            sizes[count], count = end - start, count + 1
    return count
