"""Users' functions and programs on marginal MAP and on lists, scored and verified."""

import sys
from collections import Counter
from functools import partial
from math import log

import pytest
from pytest import approx

import harness
from harness.errors import Declined, HarnessError
from harness.methods.users.command import Command
from harness.problems.load import load_problem
from tests.methods.users.solvers import WET, joint, solver
from tests.support import answer

RAINY, DRY = 0.0891, 0.189  # each with the evidence


def ranked(model, evidence, variables, top, combine=lambda a, b: a + b):
    totals = Counter()
    for row, weight in zip(*joint(model, evidence), strict=True):
        key = tuple(row[name] for name in variables)
        totals[key] = combine(totals[key], weight)
    best = [key for key, total in totals.most_common(top) if total > 0]
    return [{"map": dict(zip(variables, key, strict=True)), "map_log_value": 0} for key in best]


@harness.declare(task="marginal-map", guarantee="exact")
def summing(model, evidence, samples, rng, variables, top):
    return {"explanations": ranked(model, evidence, variables, top)}


@harness.declare(task="marginal-map", guarantee="exact")
def maximising(model, evidence, samples, rng, variables):
    return ranked(model, evidence, variables, 1, max)[0]


@harness.declare(task="marginal-map", guarantee="exact")
def skipping(model, evidence, samples, rng, variables, top):
    first, *others = ranked(model, evidence, variables, top + 1)
    return {"explanations": [first, *others[1:]]}


def ask(method, **more):
    question = {"evidence": WET, "task": "marginal-map", "variables": ["Rain"], "samples": 10}
    return harness.query("sprinkler", method=method, **question, **more)


def test_claimed_values_are_replaced_by_sums():
    assert ask(summing, top=3).explanations == [
        {"map": {"Rain": "false"}, "map_log_value": approx(log(DRY))},
        {"map": {"Rain": "true"}, "map_log_value": approx(log(RAINY))},
    ]


def test_a_whole_assignment_counts_for_its_asked_part_and_cannot_stand_for_a_list():
    declared = harness.declare(task="marginal-map")(partial(solver))
    assert ask(declared).map_log_value == approx(log(DRY))
    with pytest.raises(HarnessError, match="gives one explanation"):
        ask(declared, top=2)


def test_the_second_opinion_sees_a_missing_explanation():
    found = ask(skipping, top=2)
    assert (found.reliable, found.checked_by) == (False, "exact")
    assert "more explanations" in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("method", "fault"), [(summing, ""), (maximising, "should be"), (skipping, "'s log value")]
)
def test_verify_tells_a_right_solver_from_wrong_ones(method, fault):
    result = harness.verify(method)
    assert result.passed == (not fault)
    assert fault in str(result)


def test_a_program_is_asked_for_the_query_variables_by_mmap():
    script = "import sys; n, v = open(sys.argv[1]).read().split(); print(sys.argv[2], n, v, 0)"
    problem = load_problem("sprinkler", evidence=WET, task="marginal-map", variables=["Rain"])
    found = answer(
        Command(run=[sys.executable, "-c", script, "{query}", "{task}"]), problem, seconds=9
    )
    state = problem.model.states[problem.wanted[0]][0]
    assert found.map_log_value == approx(log(RAINY if state == "true" else DRY))
    with pytest.raises(Declined, match="does not seem to do MMAP"):
        answer(Command(run=[sys.executable, "-c", "pass"]), problem, seconds=9)
