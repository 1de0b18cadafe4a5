from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from harness.errors import Declined, ImpossibleEvidence
from harness.problems.discrete.problem import pose
from harness.problems.load import load_problem
from harness.problems.tasks import JOINT, MAP
from harness.running.workers import LimitExceeded
from harness.truth.discrete import solve
from harness.truth.finder import find_truth
from harness.truth.finding import TruthsDisagree
from harness.truth.pgmpy_route import pgmpy_answer
from tests.constraints import posed
from tests.graphs import grid, odd_ring, problem_of, random_tables
from tests.support import brute_force, enumerate_model, random_problem, small_problems

CASES = Path(__file__).parents[1] / "cases"


def call_here(function, *arguments, seconds, memory):
    return function(*arguments)


def call_in_vain(function, *arguments, seconds, memory):
    raise LimitExceeded("went past the time limit")


def truth_of(problem, call=call_here):
    return solve(problem, seconds=600, memory=2**30, call=call).truth


@pytest.fixture
def solved_model(tmp_path):
    (tmp_path / "coin.uai").write_text("MARKOV 1 2 1 1 0 2 25 75")
    (tmp_path / "coin.uai.MAR").write_text("MAR 1 2 0.25 0.75")
    (tmp_path / "coin.uai.PR").write_text("PR 2")
    return tmp_path / "coin.uai"


@given(small_problems())
def test_pgmpy_exact_and_brute_force_agree(problem):
    truth, (marginals, log_evidence) = truth_of(problem), brute_force(problem)
    assert truth.origin == "pgmpy, confirmed by exact"
    assert_allclose([*truth.values, truth.log_evidence], [*marginals, log_evidence], atol=1e-12)


@given(small_problems(task=MAP))
def test_they_agree_on_the_best_assignment(problem):
    truth = truth_of(problem)
    assert truth.origin.startswith("pgmpy, confirmed by exact")
    values = truth.map_log_value, problem.log_value(truth.assignment)
    assert_allclose(values, enumerate_model(problem)[1].max(), atol=1e-12)


def test_the_integer_program_confirms_a_larger_assignment_and_stands_in_on_a_wide_model():
    assert truth_of(grid(6, 6, task=MAP)).origin == "exact, confirmed by integer-program"
    pairs = list(combinations(range(50), 2))
    attractive = problem_of([2] * 50, pairs, [[[1, 0], [0, 2]]] * len(pairs), task=MAP)
    truth = truth_of(attractive)
    assert truth.origin.startswith("integer-program (exact: ")
    assert truth.map_log_value == 2 * len(pairs)


@pytest.mark.parametrize("name", ["repeated_factor", "small_potentials", "islands"])
def test_the_guards_keep_pgmpy_right_where_it_would_merge_factors_or_lose_pieces(name):
    problem = load_problem(CASES / name / "model.uai")
    assert_allclose(pgmpy_answer(problem, 600, 2**30).values, brute_force(problem)[0], atol=1e-12)


def test_exact_stands_in_when_pgmpy_underflows():
    truth = truth_of(problem_of([2], [(0,)] * 4, [[0, -400], [-400, 0]] * 2))
    assert truth.origin == "exact (pgmpy: its sums underflow)"
    assert_allclose([*truth.values, truth.log_evidence], [0.5, 0.5, np.log(2) - 800])


def test_pgmpy_declines_from_its_plan():
    clique = random_tables([2] * 30, list(combinations(range(30), 2)))
    with pytest.raises(Declined, match="plans a table"):
        pgmpy_answer(clique, 600, 2**20)


def test_impossible_evidence_is_refused():
    with pytest.raises(ImpossibleEvidence):
        truth_of(odd_ring())


@pytest.mark.parametrize("field", ["values", "log_evidence"])
@pytest.mark.parametrize("fault", [1e-8, np.nan])
def test_routes_that_disagree_stop_the_run(field, fault):
    def call_with_fault(function, *arguments, **limits):
        found = function(*arguments)
        planted = {field: getattr(found, field) + fault} if function is pgmpy_answer else {}
        return replace(found, **planted)

    with pytest.raises(TruthsDisagree, match="pgmpy and exact disagree"):
        truth_of(random_problem(0, directed=True), call_with_fault)


def test_a_model_too_wide_for_every_route_has_no_truth_and_says_why():
    finding = solve(grid(60, 60), seconds=1, memory=2**30, call=call_here)
    assert finding.truth is None
    assert "pgmpy: " in finding.reason and "exact: " in finding.reason


def test_a_published_solution_stands_in_with_its_precision(solved_model):
    truth = truth_of(load_problem(solved_model), call_in_vain)
    assert truth.origin.startswith("published solution coin.uai.MAR") and truth.precision == 1e-6
    assert_allclose([*truth.values, truth.log_evidence], [0.25, 0.75, np.log(100)])


def test_a_published_solution_is_checked_again_when_it_changes(solved_model):
    assert "agrees" in find_truth(load_problem(solved_model), call=call_here).truth.origin
    solved_model.with_name("coin.uai.MAR").write_text("MAR 1 2 0.3 0.7")
    truth = find_truth(load_problem(solved_model), call=call_here).truth
    assert "off by up to 0.05" in truth.origin
    assert_allclose(truth.values, [0.25, 0.75])


def test_ganak_is_the_truth_where_constraints_make_the_tables_too_wide():
    """At most one of 50 variables is true, by a table on each pair."""
    pytest.importorskip("pyganak")
    pairs = list(combinations(range(50), 2))
    truth = truth_of(posed([2] * 50, pairs, [[[1, 1], [1, 0]]] * len(pairs), variables=["x0"]))
    assert truth.origin.startswith("model-counting (")
    assert [truth.log_evidence, truth.values[1]] == pytest.approx([np.log(51), 1 / 51])


@pytest.mark.parametrize("directed", [False, True])
def test_they_agree_on_a_joint_law(directed):
    model = random_problem(3, directed=directed, min_states=2, max_states=4).model
    problem = pose(model, {"x2": "s0"}, task=JOINT, variables=["x5", "x0", "x3"])
    assert truth_of(problem).origin == "pgmpy, confirmed by exact"
