import json
import signal
import time

import numpy as np
import pandas as pd
import pytest

import harness
from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.methods.users.calls import UserFault
from harness.methods.users.function import user_method
from harness.problems.load import load_problem
from harness.truth.finder import find_truth
from tests.methods.users.solvers import EVIDENCE, RAIN, WET, anytime, counter, solver
from tests.support import answer, brute_force, enumerate_model, random_problem
from tests.verification.samplers import weighting

HALF = {"true": 0.5, "false": 0.5}


def sprinkler(task="marginals"):
    return load_problem("sprinkler", evidence=WET, task=task)


def rain(estimate):
    problem = sprinkler()
    return estimate.values[problem.first_state[problem.quantities.variables.index("Rain")]]


def returning(given, task="marginals"):
    return answer(user_method(lambda m, e, n, rng: given), sprinkler(task), samples=10)


@pytest.mark.parametrize("directed", [True, False])
def test_an_answer_arrives_in_the_order_of_the_quantities(directed):
    problem = random_problem(3, directed=directed, min_states=2)
    found, (marginals, log_evidence) = (
        answer(user_method(solver), problem, samples=1),
        brute_force(problem),
    )
    assert found.values == pytest.approx(marginals, abs=1e-12)
    assert found.log_evidence == pytest.approx(log_evidence)
    assert (found.samples, found.assignment, found.reliable) == (0, None, True)


def test_a_study_scores_solvers_error_bars_and_gaps(tmp_path):
    def partial(model, evidence, samples, rng):
        return {"marginals": {"Rain": [RAIN, 1 - RAIN]}}

    @harness.declare(guarantee="exact", task="marginals")
    def claims(model, evidence, samples, rng, *, power=1.0):
        return solver(model, evidence, samples, rng, power=power)

    config = {
        "replicates": 40,
        "budget": {"samples": 500},
        "problems": [{"model": "sprinkler", "evidence": WET}],
        "methods": [
            {"method": solver, "power": {"grid": [1, 2]}, "replicates": 2},
            {"method": claims, "power": {"grid": [1, 2]}, "replicates": 2},
            {"method": counter, "shrink": {"grid": [1, 0.2]}},
            {"method": partial, "replicates": 2},
        ],
    }
    rows = harness.run(config, out=tmp_path, jobs=1).summary.set_index("method")
    assert list(rows.verdict[:4]) == ["agrees", "disagrees", "exact", "disagrees"]
    assert rows.rmse["solver(power=1.0)"] < 1e-12 > rows.log_evidence_error["solver(power=1.0)"]
    assert rows.coverage["counter(shrink=1.0)"] > 0.85
    assert rows.coverage["counter(shrink=0.2)"] < 0.5  # 0.3 in theory
    assert "leaves out 2 of the 4 quantities" in rows.warning["partial"]
    assert rows.verdict["partial"] == "inconclusive"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"marginal": {}}, "no field 'marginal'. Did you mean 'marginals'"),
        ({"marginals": {"Rian": HALF}}, "no variable 'Rian'. Did you mean 'Rain'"),
        ({"marginals": {"Rain": {"ture": 1}}}, "no state 'ture'"),
        ({"marginals": {"Rain": {"true": 0.5, "false": 0.6}}}, "'Rain' sum to 1.1, not 1"),
        ({"marginals": {"Rain": {"true": 0.5}}}, "'Rain' sum to 0.5, not 1"),
        ({"marginals": {"Rain": [1.5, -0.5]}}, r"P\(Rain = true\) cannot be 1.5"),
        ({"marginals": {"Rain": [np.nan, 1]}}, r"\['Rain'\]\['true'\] is NaN"),
        ({"marginals": {"Rain": [0.2, 0.3, 0.5]}}, "or list 2 numbers"),
        ({"marginals": {"Rain": 0.3}}, "must map each state"),
        ({"marginals": [HALF]}, "must be a mapping"),
        ({"marginals": {"Rain": HALF, "WetGrass": HALF}}, "contradicts the evidence WetGrass=true"),
        ({"marginals": {"Rain": HALF}, "standard_errors": {"Rain": [-1, 1]}}, "is negative"),
        ({"means": {"Rain": 0.3}}, "has no `means`"),
        ({"log_evidence": np.nan}, "is NaN"),
        ({"log_evidence": "low"}, "must be a number"),
        ({"log_evidence": -1, "exact": "yes"}, "True or False"),
        ({"log_evidence": -1, "details": {"a": object()}}, "`details` must map"),
    ],
)
def test_a_faulty_answer_is_reported_as_the_users(given, words):
    with pytest.raises(UserFault, match=f"<lambda> returned a faulty answer: .*{words}"):
        returning(given)


@pytest.mark.parametrize(
    ("model", "evidence", "task"),
    [
        ("sprinkler", WET, "marginals"),
        ("sprinkler", WET, "map"),
        ("beta-bernoulli", None, "marginals"),
    ],
)
def test_all_that_query_prints_can_be_returned(model, evidence, task):
    printed = harness.query(model, evidence, task=task, samples=2000).to_dict()
    function = (lambda m, e, n, rng: printed) if evidence else (lambda logp, x, n, rng: printed)
    problem = load_problem(model, evidence=evidence, task=task)
    found = harness.Answer("mine", problem, answer(user_method(function), problem, samples=2000))
    ours = {"method": "", "seconds": 0, "warnings": [], "checked_by": "", "checked_error": 0}
    assert found.to_dict() | ours == printed | ours


def test_a_methods_own_warnings_are_doubts_unless_it_says_that_it_is_reliable():
    warned = {"log_evidence": -1.0, "warnings": ["Slow."]}
    assert returning(warned).has_doubt(Code.OWN)
    assert returning(warned | {"reliable": True}).notes == ("Slow.",)
    assert not returning({"log_evidence": -1.0, "reliable": False}).reliable


def test_the_value_of_a_map_is_computed_and_not_believed():
    found = returning({"map": {"Cloudy": "true", "Rain": "true"}, "map_log_value": 0.0}, "map")
    assert found.map_log_value == pytest.approx(np.log(0.5 * 0.1 * 0.8 * 0.99))
    best = answer(user_method(solver), sprinkler("map"), samples=1)
    assert best.map_log_value == pytest.approx(enumerate_model(sprinkler())[1].max())
    with pytest.raises(UserFault, match="no state for 'Cloudy'"):
        returning({"map": {"Rain": "true"}}, "map")
    with pytest.raises(UserFault, match="contradicts the evidence"):
        returning({"map": {"Cloudy": "true", "Rain": "true", "WetGrass": "false"}}, "map")


def test_a_bound_on_one_task_is_not_taken_for_the_others():
    decoded = {"map": {"Cloudy": "true", "Rain": "true"}, "upper_bound": -2.0}
    assert returning(decoded, "map").upper_bound == -2.0
    assert returning(decoded | {"log_evidence": -1.0}).upper_bound is None
    assert returning({"lower_bound": -2.0}).lower_bound == -2.0
    with pytest.raises(Declined):
        returning(decoded)


def test_details_become_json():
    details = {"steps": np.int64(3), "gaps": np.array([np.nan, 0.5])}
    found = returning({"log_evidence": -1.0, "details": details})
    assert json.dumps(found.details) == '{"steps": 3, "gaps": [null, 0.5]}'


def test_a_function_is_skipped_on_a_task_that_it_does_not_answer():
    for given, task in [
        (pd.DataFrame(), "map"),
        ({"log_evidence": 0}, "map"),
        ({"map": {}}, "marginals"),
    ]:
        with pytest.raises(Declined):
            returning(given, task)


@pytest.mark.parametrize(("function", "calls"), [(solver, 1), (counter, 3)])
def test_under_seconds_a_solver_is_called_once_and_a_sampler_fills_its_time(function, calls, clock):
    sizes, clock.step = [], 0.0

    def timed(model, evidence, samples, rng):
        sizes.append(samples)
        clock.now += 1e-3 + 1e-5 * samples
        return function(model, evidence, samples, rng)

    found = answer(user_method(timed), sprinkler(), seconds=1)
    assert len(sizes) == calls
    assert calls == 1 or (0.8 < found.seconds <= 1 and found.samples == sizes[-1])
    assert abs(rain(found) - RAIN) < 0.01


def test_the_last_answer_within_the_time_counts_and_the_generator_is_closed(clock):
    events, clock.step = [], 0.0

    def improving(model, evidence, samples, rng):
        kept = {}  # the same object each time
        try:
            for seconds, log_evidence in [(0.1, -3.0), (0.1, -2.0), (5.0, -1.0), (0.1, 0.0)]:
                clock.now += seconds
                kept["log_evidence"] = log_evidence
                yield kept
        finally:
            events.append("closed")

    assert answer(user_method(improving), sprinkler(), seconds=1).log_evidence == -2.0
    assert answer(user_method(improving), sprinkler(), seconds=0.11).log_evidence == -3.0
    assert answer(user_method(improving), sprinkler(), seconds=60).log_evidence == 0.0
    assert answer(user_method(improving), sprinkler(), samples=3).log_evidence == -1.0
    assert events == ["closed"] * 4


@pytest.mark.parametrize("wait", [lambda: time.sleep(20), lambda: sum(1 for _ in range(10**9))])
def test_a_generator_that_blocks_is_interrupted_and_its_answer_counts(clock, wait):
    events, clock.step, handler = [], 0.0, signal.getsignal(signal.SIGURG)

    def blocking(model, evidence, samples, rng):
        yield {"log_evidence": -2.0}
        try:
            clock.now += 1
            wait()
            events.append("waited")
        except Exception:
            events.append("caught")
        finally:
            events.append("cleaned up")
        yield {"log_evidence": -1.0}

    assert answer(user_method(blocking), sprinkler(), seconds=0.05).log_evidence == -2.0
    assert events == ["cleaned up"]
    assert signal.getsignal(signal.SIGURG) == handler


@pytest.mark.parametrize("budget", [{"samples": 1000}, {"seconds": 1}])
def test_a_generator_of_separate_batches_is_not_scored_on_its_last(budget):
    def batches(model, evidence, samples, rng):
        for _ in range(20):
            yield weighting()(model, evidence, 50, rng)

    with pytest.raises(UserFault, match="yield all the draws so far"):
        answer(user_method(batches), sprinkler(), **budget)


def test_a_generator_may_drop_a_growing_burn_in():
    def chain(model, evidence, samples, rng):
        table = weighting()(model, evidence, samples, rng)
        for done in range(1, samples + 1):
            yield table[done // 2 : done]

    assert answer(user_method(chain), sprinkler(), samples=60).samples == 60


def test_an_endless_generator_is_stopped_by_the_samples_that_it_counts():
    def draws(model, evidence, samples, rng):
        tables = []
        while True:
            tables.append(weighting()(model, evidence, 900, rng))
            yield pd.concat(tables)

    for function, samples in [(anytime, 4000), (draws, 3600)]:
        found = answer(user_method(function), sprinkler(), samples=4000)
        assert found.samples == samples
        assert abs(rain(found) - RAIN) < 4 * found.standard_errors.max() < 0.06


def test_a_generator_that_ends_with_its_samples_is_given_enough_for_the_time(clock):
    clock.step = 0.0

    def iterating(model, evidence, samples, rng):
        for done in range(1, samples + 1):
            clock.now += 1e-3
            yield {"log_evidence": np.log(EVIDENCE), "details": {"done": done}}

    assert answer(user_method(iterating), sprinkler(), seconds=1).details["done"] > 800


def test_a_generator_that_fails_or_yields_nothing_says_so():
    def failing(model, evidence, samples, rng):
        yield {"log_evidence": -1.0}
        raise KeyError("late")

    with pytest.raises(UserFault, match="failing raised KeyError: 'late'"):
        answer(user_method(failing), sprinkler(), samples=10)
    with pytest.raises(NoAnswer, match="yielded nothing"):
        returning(iter(()))


def test_a_declared_filter_matches_the_forward_algorithm():
    @harness.declare(kind="time-series")
    def bootstrap(model, observations, samples, rng):
        states, means, log_evidence = model.first_state(rng, samples), [], 0.0
        for step in range(len(observations)):
            states = model.transition(rng, states, step) if step else states
            weights = np.exp(model.log_likelihood(states, step))
            log_evidence += np.log(weights.mean())
            means.append(weights @ states / weights.sum())
            states = states[rng.choice(samples, samples, p=weights / weights.sum())]
        return {"means": means, "log_evidence": log_evidence}

    problem = load_problem("hidden-markov", parameters={"steps": 8})
    found = answer(user_method(bootstrap), problem, samples=20_000)
    truth = find_truth(problem).truth
    is_mean = np.array(problem.quantities.state) == "mean"
    assert found.log_evidence == pytest.approx(truth.log_evidence, abs=0.1)
    exact = truth.values.reshape(8, -1)[:, 0]
    assert found.values[is_mean] == pytest.approx(exact, abs=0.1 * truth.scales.max())


def test_verify_takes_solvers_and_generators_on_the_tasks_that_they_answer():
    def faulty_map(model, evidence, samples, rng):
        return solver(model, evidence, samples, rng) | {"map": {}}

    def outcomes(function, **options):
        found = harness.verify(function, samples=200, **options).to_json()
        return [outcome["passed"] for outcome in found]

    assert outcomes(solver) == [True, True]
    assert outcomes(solver, power=1.5) == [False, True]
    assert outcomes(faulty_map) == [True, False]
    assert outcomes(anytime) == [True]
    assert outcomes(anytime, power="1.5") == [False]
