from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from harness.errors import Declined, NoAnswer
from harness.estimate import Doubt, Estimate
from harness.methods.discrete.exact import Exact
from harness.problems.discrete.model import bayesian_network
from harness.problems.discrete.problem import pose
from harness.problems.load import load_problem
from harness.truth.finder import find_truth
from harness.truth.wide import reference
from harness.truth.wide.reference import CHAIN, Witness, agreed_truth, named_method, seek_reference
from harness.truth.wide.structure import by_structure
from tests.graphs import problem_of, random_tables
from tests.support import answer

COIN = problem_of([2], [(0,)], [[0, 0]])
UNBOUNDED = -np.inf, np.inf


def call_here(function, *arguments, seconds, memory):
    return function(*arguments)


def witness(name, chance, error=1e-3, log_evidence=0.0, **more):
    estimate = Estimate(
        values=np.array([chance, 1 - chance]),
        standard_errors=np.full(2, error),
        log_evidence=log_evidence,
        log_evidence_standard_error=0.01,
        **more,
    )
    return Witness.of(named_method(name), estimate, COIN)


def pair(first=0.5, second=0.502, **more):
    return [
        witness("compressed-elimination", first, 1e-6),
        witness("parallel-tempering", second, **more),
    ]


def test_the_precision_holds_if_either_run_is_right():
    truth = agreed_truth(COIN, pair(), pair(), UNBOUNDED)
    assert truth.values == pytest.approx([0.5, 0.5], abs=1e-6)
    assert truth.precision == pytest.approx(0.002 + 3 * 0.001, abs=1e-6)
    assert truth.origin.startswith("reference: ")
    assert truth.route == "compressed-elimination, parallel-tempering"


@pytest.mark.parametrize(
    ("runs", "others", "bounds", "reason"),
    [
        ({"second": 0.51}, [], UNBOUNDED, "disagree on P"),
        ({"log_evidence": 0.2}, [], UNBOUNDED, "disagree on the log evidence"),
        ({"log_evidence": None}, [], UNBOUNDED, "failed its own checks"),
        ({"doubts": (Doubt("not-mixed", ""),)}, [], UNBOUNDED, "failed its own checks"),
        ({"error": 0.02}, [], UNBOUNDED, "only to 0.06"),
        ({}, [], (1.0, 2.0), "other runs show"),
        ({}, [{"chance": 0.4}], UNBOUNDED, "disagree on P"),
        (
            {},
            [{"chance": 0.5, "log_evidence": 9.0, "doubts": (Doubt("low-ess", ""),)}],
            UNBOUNDED,
            "other runs show",
        ),
    ],
)
def test_any_objection_denies_a_reference(runs, others, bounds, reason):
    third = [witness("mini-bucket-importance", **each) for each in others]
    with pytest.raises(NoAnswer, match=reason):
        agreed_truth(COIN, pair(**runs), pair(**runs) + third, bounds)


def test_a_wide_model_of_no_known_structure_earns_a_reference(clock):
    clock.step = 0.005
    solvable = load_problem("dense-spins", parameters={"size": 40, "coupling": 0.5})
    true = by_structure(solvable, 60, 2**30).truth
    solvable.graph.log_table[-1] += 1e-7  # which hides the structure and moves nothing
    assert not find_truth(solvable, seconds=1, call=call_here, reference=False).truth
    truth = find_truth(solvable, seconds=1, call=call_here).truth
    assert truth.origin.startswith("reference: ")
    assert np.abs(truth.values - true.values).max() <= truth.precision < 0.01
    assert abs(truth.log_evidence - true.log_evidence) <= truth.log_evidence_precision


def test_a_joint_earns_a_reference_and_an_expectation_does_not_forfeit_it(clock):
    def as_if_wide(function, *arguments, seconds, memory):
        if function is not seek_reference:
            raise Declined("the model is too wide")
        return function(*arguments)

    clock.step = 0.01
    functions = {"wet": lambda x: x["WetGrass"] == "true"}
    question = {"task": "joint", "variables": ["Cloudy", "Rain"]}
    true = answer(Exact(), load_problem("sprinkler", **question), seconds=60).values
    problem = load_problem("sprinkler", **question, expectations=functions)
    truth = find_truth(problem, seconds=2, call=as_if_wide).truth
    assert truth.origin.startswith("reference: ")
    assert np.abs(truth.values[:-1] - true).max() <= truth.precision
    assert np.isnan(truth.values[-1])


def test_a_hopeless_model_is_given_up_early_with_its_bounds(clock):
    glass = random_tables([2] * 20, list(combinations(range(20), 2)), spread=30)
    clock.step = 0.02
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reference, "named_method", narrow_method)
        truth, reason, (lower, upper) = seek_reference(glass, 4, 2**30)
    assert truth is None and "too few" in reason and clock.now < 0.3 * 4
    assert -np.inf < lower <= answer(Exact(), glass, seconds=60).log_evidence <= upper < np.inf


def narrow_method(name):
    method = named_method(name)
    return method.model_copy(
        update={"max_table": 8} if "max_table" in method.option_names() else {}
    )


@pytest.mark.parametrize("has_guard", [True, False])
def test_a_needle_that_prior_draws_and_chains_both_miss_is_not_overlooked(
    has_guard, clock, monkeypatch
):
    """Half of the posterior lies on the one assignment in which 14 coins all show heads."""
    coins, heads = 14, 0.1
    finding = np.tile([1 - heads**coins, heads**coins], (2**coins, 1))
    finding[-1] = 0, 1
    names = [f"x{n}" for n in range(coins + 1)]
    parents, tables = [*[[]] * coins, range(coins)], [*[[1 - heads, heads]] * coins, finding]
    model = bayesian_network("needle", names, [("no", "yes")] * len(names), parents, tables)

    def single_changes(name):
        return named_method(name).model_copy(update={"max_block": 1} if name == CHAIN else {})

    clock.step = 0.02
    monkeypatch.setattr(reference, "named_method", single_changes)
    if not has_guard:
        monkeypatch.setattr(Witness, "has_no_blind_spot", lambda *_: True)
    truth = seek_reference(pose(model, {names[-1]: "yes"}), 4, 2**30).truth
    is_wrong = truth is not None and abs(truth.values[1] - (1 + heads) / 2) > truth.precision
    assert is_wrong != has_guard


def test_weights_prove_that_nothing_is_missed_only_near_their_bound():
    run = witness("likelihood-weighting", 0.5)
    run = run._replace(estimate=replace(run.estimate, ess=1e5))
    assert run.has_no_blind_spot(1.0) and not run.has_no_blind_spot(10.0)
