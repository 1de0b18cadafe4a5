from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from harness.kernels.search.constraints import possible_states
from harness.methods.discrete.counting.backbone import forbidden_pairs, with_backbone
from tests.constraints import planted_colouring, planted_formula, posed
from tests.methods.discrete.samplers import exact, method
from tests.support import answer, brute_force, enumerate_model, small_problems


@given(small_problems(zeros=0.5))
def test_just_the_impossible_states_go_and_the_answers_stay(problem):
    (marginals, log_evidence), pruned = brute_force(problem), with_backbone(problem, 1e9)
    assert possible_states(pruned.graph).tolist() == (marginals > 0).tolist()
    found = exact(pruned)
    assert_allclose([*found.values, found.log_evidence], [*marginals, log_evidence], atol=1e-10)


def test_auto_is_exact_on_a_model_that_only_its_backbone_makes_narrow():
    """Each of 50 variables is false, as it implies both states of a partner."""
    never_both, pairs = np.array([[1, 1], [1, 0]]), list(combinations(range(50), 2))
    partners = [(each, 50 + each) for each in range(50)]
    tables = [never_both] * (len(pairs) + 50) + [never_both[:, ::-1]] * 50
    problem = posed([2] * 100, pairs + partners * 2, tables)
    estimate = answer(method("auto"), problem, samples=100_000)
    assert (estimate.exact, estimate.answered_by, estimate.notes) == (True, "exact", ())
    assert_allclose(estimate.log_evidence, 50 * np.log(2))


@pytest.mark.parametrize("problem", [planted_formula(12, 40), planted_colouring(8, 3, 13)])
def test_the_forbidden_pairs_are_in_no_possible_assignment(problem):
    problem = with_backbone(problem, 1e9)
    assignments, log_values = enumerate_model(problem)
    held = problem.first_state[:-1] + assignments[log_values > -np.inf]
    pairs = forbidden_pairs(problem.graph, np.arange(len(problem.free)), 1e9)
    assert len(pairs) > 0
    assert not any((np.isin(held, pair).sum(axis=1) == 2).any() for pair in pairs)
