from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import entr

from harness.errors import Declined, ImpossibleEvidence
from harness.methods.discrete.variational.belief_propagation import BeliefPropagation
from harness.methods.discrete.variational.mean_field import MeanField
from harness.methods.discrete.variational.tree_reweighted import TreeReweighted
from tests.graphs import factor_tree, grid, odd_ring, problem_of, random_tables
from tests.support import answer, brute_force, small_problems


@given(small_problems(), st.sampled_from([1, 3, 1000]))
def test_the_bounds_hold_after_any_number_of_iterations(problem, iterations):
    _, log_evidence = brute_force(problem)
    assert answer(MeanField(), problem, samples=iterations).lower_bound <= log_evidence + 1e-10
    assert answer(TreeReweighted(), problem, samples=iterations).upper_bound >= log_evidence - 1e-10


@pytest.mark.parametrize(("method", "sign"), [(MeanField(), 1), (TreeReweighted(), -1)])
def test_the_bounds_only_tighten_and_converge_under_strong_frustration(method, sign):
    problem = grid(5, 5, spread=5)
    runs = [answer(method, problem, samples=count) for count in (1, 2, 3, 5, 8, 13, 10_000)]
    assert all(sign * (b.log_evidence - a.log_evidence) > -1e-10 for a, b in pairwise(runs))
    assert not runs[0].reliable and runs[-1].reliable and not runs[-1].exact


@given(st.integers(0, 2**32))
def test_tree_reweighting_is_exact_on_trees(seed):
    problem = factor_tree(seed)
    found, (marginals, log_evidence) = (
        answer(TreeReweighted(), problem, samples=9),
        brute_force(problem),
    )
    assert found.exact
    assert_allclose([*found.values, found.upper_bound], [*marginals, log_evidence], atol=1e-11)


def test_tree_reweighting_maximises_its_free_energy_on_a_ring():
    """Four forests hold each edge three times, and by symmetry all edges share one belief."""
    table = np.array([[1.1, 0.0], [0.0, 0.8]])
    ring = problem_of([2] * 4, [(0, 1), (1, 2), (2, 3), (3, 0)], [table] * 4)

    def least_energy(p):
        def energy(differ):
            edge = np.array([[p - differ, differ], [differ, 1 - p - differ]])
            entropy = 0.75 * entr(edge).sum() - 0.5 * (entr(p) + entr(1 - p))
            return -4 * ((edge * table).sum() + entropy)

        return minimize_scalar(energy, bounds=(0, min(p, 1 - p)), options={"xatol": 1e-9}).fun

    best = minimize_scalar(least_energy, bounds=(0.01, 0.99))
    found = answer(TreeReweighted(tolerance=1e-8), ring, samples=1000)
    assert found.upper_bound == pytest.approx(-best.fun, abs=1e-7)
    assert_allclose(found.values[::2], best.x, atol=1e-4)
    assert abs(found.values[0] - answer(BeliefPropagation(), ring, samples=99).values[0]) > 0.01


def test_forests_that_cannot_fit_are_declined():
    with pytest.raises(Declined, match="forests"):
        answer(TreeReweighted(), grid(5, 5), samples=1, memory=10_000)


def test_mean_field_is_exact_for_independent_variables():
    problem = random_tables([2, 3, 4, 2], [(0,), (1,), (2,), (2,)])
    found, (marginals, log_evidence) = answer(MeanField(), problem, samples=9), brute_force(problem)
    assert_allclose([*found.values, found.lower_bound], [*marginals, log_evidence], atol=1e-12)


def test_mean_field_leaves_a_symmetric_saddle_for_the_magnetisation():
    coupling = np.array([[2.0, -2.0], [-2.0, 2.0]])
    found = answer(MeanField(), problem_of([2, 2], [(0, 1)], [coupling]), samples=1000)
    magnetisation = abs(found.values[0] - found.values[1])
    assert 0.9 < magnetisation == pytest.approx(np.tanh(2 * magnetisation))


def test_mean_field_has_a_finite_bound_under_zeros():
    same = [[0, -np.inf], [-np.inf, 0]]
    copies = problem_of([2] * 3, [(0, 1), (1, 2)], [same] * 2)
    assert answer(MeanField(), copies, samples=9).lower_bound == 0


@pytest.mark.parametrize("method", [MeanField(), TreeReweighted(), BeliefPropagation()])
def test_evidence_that_only_a_loop_makes_impossible_is_refused(method):
    with pytest.raises(ImpossibleEvidence):
        answer(method, odd_ring(), samples=9)
