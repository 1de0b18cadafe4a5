from itertools import combinations
from math import inf, log, prod

import numpy as np
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_allclose, assert_array_equal

from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import find_order, narrow_order
from tests.graphs import grid, random_tables


def tangle(seed, size=60):
    rng = np.random.default_rng(seed)
    scopes = [rng.choice(size, rng.integers(1, 4), replace=False) for _ in range(size)]
    return random_tables(rng.integers(1, 5, size), scopes).graph


def cubic_scopes(size):
    ring = np.column_stack((np.arange(size), np.roll(np.arange(size), 1)))
    return [*ring, *np.random.default_rng(0).permutation(size).reshape(-1, 2)]


def table_sizes(graph, variables):
    """Eliminate by the book, with sets. Variables that are not listed are held fixed."""
    counted = {v for v in variables if graph.cardinality[v] > 1}
    scopes = [set(graph.scope_of(factor)) & counted for factor in range(graph.factor_count)]
    sizes = []
    for variable in variables:
        joined = {variable}.union(*(scope for scope in scopes if variable in scope))
        scopes = [scope for scope in scopes if variable not in scope] + [joined - {variable}]
        sizes.append(prod(graph.cardinality[list(joined)]))
    return np.array(sizes)


@pytest.mark.parametrize("effort", [0, 2e6])
@pytest.mark.parametrize("seed", range(5))
def test_an_order_states_its_true_table_sizes(seed, effort):
    graph = tangle(seed)
    order = find_order(graph, effort, SeedSequence(seed))
    sizes = table_sizes(graph, order.variables)
    assert sorted(order.variables) == list(range(graph.variable_count))
    assert_allclose(np.exp(order.log_sizes), sizes)
    assert_allclose(np.exp([order.log_largest, order.log_total]), [sizes.max(), sizes.sum()])


def test_effort_shrinks_the_tables_repeatably_and_is_kept_to():
    graph = random_tables([2] * 200, cubic_scopes(200)).graph
    quick, slow, again = (find_order(graph, effort, SeedSequence(1)) for effort in (0, 2e7, 2e7))
    assert slow.log_total < quick.log_total - log(1.5)
    assert slow.operations < 2.2e7
    assert_array_equal(slow.variables, again.variables)


def test_a_grid_gets_its_true_width():
    assert find_order(grid(24, 24).graph, 1e7, SeedSequence(0)).log_largest <= 25.01 * log(2)


def test_a_hopeless_graph_is_given_up_after_a_look_at_part_of_it():
    order = find_order(grid(150, 150).graph, 1e10, SeedSequence(0))
    assert order.log_largest == inf
    assert order.operations < 1e8
    assert len(set(order.variables)) == 150**2


def test_a_hub_costs_no_more_than_its_edges():
    star = random_tables([2] * 20_001, [(0, leaf) for leaf in range(1, 20_001)]).graph
    order = find_order(star, 0, SeedSequence(0))
    assert order.log_largest == pytest.approx(log(4))
    assert order.operations < 1000 * 20_000


@pytest.mark.parametrize("cap", [4, 16, 256])
def test_a_narrow_order_fits_its_cap_and_keeps_most_variables(cap):
    graph = tangle(cap, size=100)
    arguments = neighbours_of(graph), graph.cardinality, log(cap), np.ones(100), SeedSequence(0)
    order = narrow_order(*arguments, effort=1e6)
    assert table_sizes(graph, order.variables).max() <= cap
    assert len(set(order.variables)) > 50


def test_a_dense_core_is_given_up_with_no_greedy_pass_but_a_clique_that_fits_is_ordered():
    def with_tails(size):
        tails = [(hub, size + hub) for hub in range(size)]
        return random_tables([2] * 2 * size, [*combinations(range(size), 2), *tails]).graph

    wide, fitting = (
        find_order(with_tails(size), 1e9, SeedSequence(0), log_cap=log(2**10) + 1e-12)
        for size in (11, 10)
    )
    assert (wide.log_largest, wide.operations) == (inf, 0)
    assert fitting.log_largest == pytest.approx(log(2**10))
