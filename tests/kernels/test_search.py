import numpy as np
import pytest
from hypothesis import given
from numpy.random import SeedSequence

from harness.errors import ImpossibleEvidence, NoAnswer
from harness.kernels.search import constraints as search
from harness.kernels.search import sat
from harness.kernels.search.clauses import formula_of
from harness.kernels.search.constraints import find_states, possible_states
from harness.problems.discrete.model import markov_network
from tests.constraints import pigeons, planted_colouring, planted_formula
from tests.support import brute_force, enumerate_model, small_problems


@given(small_problems(zeros=0.5))
def test_only_impossible_states_are_ruled_out(problem):
    marginals, _ = brute_force(problem)
    assert not marginals[~possible_states(problem.graph)].any()


def test_a_zero_rules_out_states_along_a_chain():
    tables = [[0, 1], np.eye(2), np.eye(2)]
    model = markov_network("copies", "abc", ["01"] * 3, [[0], [0, 1], [1, 2]], tables)
    assert possible_states(model.factors).tolist() == [False, True] * 3


@given(small_problems(zeros=0.5))
def test_found_states_have_positive_probability(problem):
    for states in find_states(problem, 5, SeedSequence(0)):
        assert problem.log_value(states) > -np.inf


def test_found_states_are_spread():
    assert len(np.unique(find_states(pigeons(4, 4), 400, SeedSequence(0)), axis=0)) == 24


def test_proven_impossible_is_told_from_not_found(monkeypatch):
    with pytest.raises(ImpossibleEvidence):
        find_states(pigeons(6, 5), 1, SeedSequence(0))
    monkeypatch.setattr(search, "SEARCH_OPERATIONS", 10**6)
    with pytest.raises(NoAnswer, match="does not prove"):
        find_states(pigeons(14, 13), 1, SeedSequence(0), operations=0)


@given(small_problems(zeros=0.5))
def test_the_formula_allows_just_the_assignments_of_positive_probability(problem):
    formula = formula_of(problem.graph)
    for states, log_value in zip(*enumerate_model(problem), strict=True):
        held = set(formula.of_state[problem.first_state[:-1] + states].tolist())
        true = held | {-literal for literal in formula.of_state.tolist() if literal not in held}
        assert all(true & set(clause) for clause in formula.clauses()) == (log_value > -np.inf)


@pytest.mark.parametrize("problem", [planted_formula(150, 620), planted_colouring(60, 4, 250)])
def test_where_propagation_fails_the_solver_gives_varied_starts_that_repeat_under_a_seed(problem):
    found = find_states(problem, 8, SeedSequence(0))
    assert all(problem.log_value(states) > -np.inf for states in found)
    assert len(np.unique(found, axis=0)) == 8
    assert np.array_equal(found, find_states(problem, 8, SeedSequence(0)))


def test_with_no_solver_only_a_search_that_needs_one_fails(monkeypatch):
    monkeypatch.setattr(sat, "find_spec", lambda _: None)
    assert sorted(find_states(pigeons(4, 4), 1, SeedSequence(0))[0]) == [0, 1, 2, 3]
    with pytest.raises(NoAnswer, match="pip install python-sat"):
        find_states(pigeons(6, 5), 1, SeedSequence(0))


def test_a_model_that_is_shuffled_in_runs_still_gets_a_state_for_every_variable(monkeypatch):
    monkeypatch.setattr(search, "CACHED_VARIABLES", 0)
    monkeypatch.setattr(search, "SHUFFLED_RUN", 3)
    found = find_states(pigeons(4, 4), 400, SeedSequence(0))
    assert (np.sort(found) == np.arange(4)).all()
    assert len(np.unique(found, axis=0)) == 24
