"""Compressed elimination, against enumeration and the junction tree."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.kernels.numerics.interpolation import interpolate
from harness.methods.discrete.compressed.layout import find_layouts
from harness.problems.load import load_problem
from harness.running.costs import OPERATIONS_PER_SECOND
from tests.graphs import factor_tree, grid, odd_ring, problem_of, random_tables
from tests.methods.discrete.samplers import assert_within_errors, exact, method
from tests.support import answer, brute_force, public_data, small_problems


def compressed(problem, **options):
    return answer(method("compressed-elimination", **options), problem, samples=1)


def lattice(rows, columns, couplings, *, states=2, field=1.0, wrapped=False):
    """A Potts model with uniform couplings and fields, numbered at random."""
    rng = np.random.default_rng(1)
    cell = rng.permutation(rows * columns).reshape(rows, columns)
    end = None if wrapped else -1
    across = zip(cell[:, :end].flat, np.roll(cell, -1, 1)[:, :end].flat, strict=True)
    down = zip(cell[:end].flat, np.roll(cell, -1, 0)[:end].flat, strict=True)
    edges = [*across, *down]
    tables = [rng.uniform(*couplings) * (2 * np.eye(states) - 1) for _ in edges]
    tables += list(rng.uniform(-field, field, (cell.size, states)))
    return problem_of([states] * cell.size, edges + [(v,) for v in range(cell.size)], tables)


@given(small_problems())
def test_it_matches_enumeration_on_small_models_of_any_shape(problem):
    marginals, log_evidence = brute_force(problem)
    found = compressed(problem)
    assert found.reliable
    assert_allclose(found.values, marginals, atol=1e-8)
    assert found.log_evidence == pytest.approx(log_evidence, abs=1e-8)


@pytest.mark.parametrize(
    "problem",
    [
        lattice(14, 14, (-2, 2)),
        lattice(14, 14, (-15, 15)),
        lattice(14, 14, (0, 4), field=0.1),
        lattice(9, 11, (-15, 15), states=3),
        lattice(8, 8, (-10, 10), wrapped=True),
        factor_tree(0, size=40),
    ],
    ids=["glass", "strong", "two-modes", "three-states", "torus", "triples"],
)
def test_it_is_right_within_its_errors_with_small_tables(problem):
    truth, found = exact(problem), compressed(problem, max_table=4096)
    assert found.reliable
    assert found.details["largest_table"] <= 4096
    assert_within_errors(found, truth.values, 3, largest_error=1e-3)
    assert abs(found.log_evidence - truth.log_evidence) < 3 * found.log_evidence_standard_error


def test_passes_that_agree_because_both_lost_a_mode_are_not_reliable():
    problem = lattice(5, 5, (10, 15), states=4, field=0.01)
    found = compressed(problem, rank=2)
    assert np.abs(found.values - exact(problem).values).max() > 0.1
    assert found.has_doubt(Code.NOT_CONVERGED)


def test_on_a_dense_graph_it_has_doubts_and_a_cost_that_keeps_auto_away():
    problem = random_tables([2] * 16, list(combinations(range(16), 2)), spread=0.5)
    assert compressed(problem, rank=8).has_doubt(Code.NOT_CONVERGED)
    dense = random_tables([2] * 50, list(combinations(range(50), 2)))
    assert method("compressed-elimination").cost(dense).operations > 1e4 * OPERATIONS_PER_SECOND


def test_a_state_that_underflows_from_both_ends_is_not_quietly_lost():
    """Along a chain of copies, the ends oppose by e⁸⁰⁰ each a state that the middle insists on."""
    pushes = [-100.0] * 8 + [100.0] * 17 + [-100.0] * 8
    scopes = [(v,) for v in range(33)] + [(v, v + 1) for v in range(32)]
    tables = [[0, push] for push in pushes] + [[[0, -np.inf], [-np.inf, 0]]] * 32
    found = compressed(problem_of([2] * 33, scopes, tables))
    assert not found.reliable or found.values[1] == pytest.approx(1)


def test_it_finds_the_rows_of_a_shuffled_grid():
    assert find_layouts(grid(12, 30).graph)[0].spans.mean() < 2.05


def test_its_decomposition_keeps_the_digits_of_tiny_entries():
    rng = np.random.default_rng(0)
    matrix = np.kron(np.diag([1, 1e-40, 1e-80]), np.outer(rng.random(4), rng.random(5)))
    basis, rows, is_exact = interpolate(matrix, np.ones(12), np.ones(15), 3)
    assert is_exact
    assert_allclose(basis @ matrix[rows], matrix, rtol=1e-12)


def test_under_samples_it_ignores_the_clock(clock):
    problem = lattice(7, 7, (-1, 1), wrapped=True)
    quick = compressed(problem, rank=8)
    clock.step = 10.0
    assert compressed(problem, rank=8).values.tolist() == quick.values.tolist()


def test_it_refuses_what_it_cannot_do():
    with pytest.raises(NoAnswer, match="positive probability"):
        compressed(odd_ring())
    with pytest.raises(Declined, match="max_table is 2"):
        compressed(grid(3, 3), max_table=2)
    with pytest.raises(Declined, match="entries differ"):
        compressed(grid(3, 3, spread=1000))
    with pytest.raises(Declined, match="first passes"):
        answer(method("compressed-elimination"), grid(100, 100), seconds=1)


def test_auto_answers_a_wide_grid_by_it_and_finishes_early():
    problem = lattice(14, 14, (-5, 5))
    found = answer(method("auto", max_table=1024), problem, samples=10**7)
    assert (found.answered_by, found.reliable) == ("compressed-elimination", True)
    assert found.samples < 10**6
    assert_allclose(found.values, exact(problem).values, atol=1e-5)


def test_it_matches_the_kac_ward_determinant_on_a_wide_glass():
    path = public_data("uai-hard") / "mar" / "glass_40x40_f2.uai"
    found = compressed(load_problem(str(path)))
    assert found.log_evidence == pytest.approx(2626.91240031, abs=1e-5)
