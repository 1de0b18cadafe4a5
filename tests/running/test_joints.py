from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import harness
from harness.errors import Declined, InputError
from harness.methods.registry import make_method, method_classes
from harness.problems.discrete.expectations import StateFunctions
from harness.problems.load import load_problem
from harness.problems.tasks import JOINT, MARGINALS, Kind
from harness.running.method import Guarantee
from harness.truth.finder import find_truth
from tests.support import answer, enumerate_model, random_problem, small_problems

SAMPLERS = [
    each
    for each in method_classes(Kind.NETWORK, JOINT)
    if each.guarantee is Guarantee.CONSISTENT and not each.is_foreign
]
XRAY = {"xray": "yes"}


def named(name, task=JOINT, **options):
    return make_method(name, Kind.NETWORK, task, options)


def joint_of(problem, count):
    return problem.asking(JOINT, sorted(problem.free[::-1][::2][:count].tolist()))


def true_joint(problem):
    assignments, log_values = enumerate_model(problem)
    columns = np.searchsorted(problem.free, problem.wanted)
    table = np.zeros(problem.graph.cardinality[columns])
    np.add.at(table, tuple(assignments[:, columns].T), softmax(log_values))
    return table.ravel()


@given(small_problems(), st.integers(1, 3))
def test_the_exact_joint_matches_brute_force(problem, count):
    problem = joint_of(problem, count)
    found = answer(named("exact"), problem, seconds=10)
    assert found.exact
    assert_allclose(found.values, true_joint(problem), atol=1e-12)


@given(small_problems(), st.integers(1, 3))
def test_the_chain_rule_matches_brute_force(problem, count):
    class OnlyMarginals(type(named("exact"))):
        tasks = ("marginals",)

    problem = joint_of(problem, count)
    found = answer(OnlyMarginals(), problem, seconds=100)
    assert found.exact
    assert_allclose(found.values, true_joint(problem), atol=1e-12)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: sampler.name)
def test_every_sampler_gives_the_joint_within_its_errors(sampler):
    posed = [
        random_problem(3, directed=True, size=8, min_states=2, soft=1, zeros=0.1),
        random_problem(4, directed=True, size=7, min_states=2, observed=0),
        load_problem("diagnosis", parameters={"causes": 7, "findings": 5, "parents": 3}),
    ]
    problem = joint_of(next(each for each in posed if not sampler().declines(each)), 3)
    found = answer(sampler(), problem, samples=300_000)
    true = find_truth(problem).truth.values if len(problem.free) > 9 else true_joint(problem)
    errors = np.zeros(len(true)) if found.exact else found.standard_errors
    assert (np.abs(found.values - true) <= 4.5 * errors + 1e-9).all()
    assert errors.max() < 0.02


@pytest.mark.parametrize("name", ["likelihood-weighting", "gibbs", "annealed-importance"])
def test_intervals_of_cells_and_expectations_hold_the_truth(name):
    problem = joint_of(random_problem(5, directed=True, size=8, min_states=2), 2)
    first, second = (problem.model.variables[v] for v in problem.wanted)
    functions = {"h": lambda x: 3.0 * (x[first] == "s0") - (x[second] == "s1")}
    problem = replace(problem, expectations=StateFunctions.of(functions, problem.model))
    table = true_joint(problem).reshape(problem.model.factors.cardinality[list(problem.wanted)])
    true = np.append(table, 3 * table[0].sum() - table[:, 1].sum())
    ends = [answer(named(name), problem, seed, samples=20_000).intervals for seed in range(100)]
    held = np.array([(low <= true) & (true <= high) for low, high in ends])
    assert 0.91 <= held[:, :-1].mean() <= 0.995
    assert held[:, -1].mean() >= 0.89


@pytest.mark.parametrize("name", ["likelihood-weighting", "gibbs", "parallel-tempering"])
def test_a_joint_rests_on_all_the_draws_and_ignores_the_threads(name):
    problem = joint_of(random_problem(5, directed=True, size=8, min_states=2), 2)
    one, two = (answer(named(name), problem, samples=2_000_000, threads=n) for n in (1, 2))
    assert_array_equal(one.values, two.values)
    assert one.standard_errors.max() < 0.003  # a trace of 8,000 draws would give 0.005


def test_the_chain_rule_declines_when_its_runs_cannot_keep_the_time(clock):
    class SlowToStart(type(named("mean-field"))):
        def start(self, problem, budget, seed):
            clock.now += 0.1
            return super().start(problem, budget, seed)

    problem = joint_of(load_problem("ising", parameters={"size": 4}), 6)
    with pytest.raises(Declined, match="many runs"):
        answer(SlowToStart(), problem, seconds=1)
    assert clock.now < 1
    assert answer(SlowToStart(), problem, seconds=10).values.sum() == pytest.approx(1)


def test_query_names_each_cell_and_agrees_with_pgmpy():
    question = {"task": "joint", "variables": ["lung", "tub"]}
    found = harness.query("asia", XRAY, **question)
    truth = find_truth(load_problem("asia", evidence=XRAY, **question)).truth
    assert truth.origin.startswith("pgmpy")
    cells = found.to_dict()["joint"]
    assert cells[1]["states"] == {"tub": "yes", "lung": "no"}
    assert_allclose([cell["probability"] for cell in cells], truth.values)
    lung = harness.query("asia", XRAY).marginals.loc["lung", "probability"]
    assert_allclose(found.joint["probability"].groupby("lung", sort=False).sum(), lung)


def test_a_users_sampler_gives_a_joint_from_its_draws():
    def shuffled(model, evidence, samples, rng):
        """Right in each marginal, and wrong in the joint."""
        true = harness.query("sprinkler").marginals["probability"]
        return pd.DataFrame({v: rng.choice(true[v].index, samples, p=true[v]) for v in model.nodes})

    question = {"task": "joint", "variables": ["Cloudy", "Rain"], "samples": 20_000}
    found = harness.query("sprinkler", method=shuffled, **question)
    assert_allclose(found.joint["probability"], 0.25, atol=0.015)
    assert (found.checked_by, found.reliable) == ("exact", False)


def test_too_large_a_joint_and_one_with_no_variables_are_refused():
    names = load_problem("alarm").model.variables
    with pytest.raises(InputError, match="too large"):
        harness.query("alarm", task="joint", variables=names)
    with pytest.raises(InputError, match="needs its variables"):
        harness.query("alarm", task="joint")


FUNCTIONS = {
    "ill": lambda x: (x["lung"] == "yes") | (x["tub"] == "yes"),
    "cost": lambda x: x["bronc"].map({"yes": 100, "no": 1}) * (x["xray"] == "yes"),
    "seen": lambda x: x["xray"] != "yes",
}


@pytest.mark.parametrize("method", ["exact", "auto", "likelihood-weighting", "block-gibbs"])
def test_expectations_on_a_network(method):
    true = harness.query("asia", XRAY).marginals["probability"]
    expected = [true["either", "yes"], 1 + 99 * true["bronc", "yes"], 0]
    found = harness.query("asia", XRAY, method=method, expectations=FUNCTIONS, samples=1e5)
    errors = found.to_dict().get("expectation_standard_errors") or dict.fromkeys(FUNCTIONS, 0)
    assert found.reliable
    assert found.exact == (method in ("exact", "auto"))
    for name, value in zip(FUNCTIONS, expected, strict=True):
        assert found.expectations[name] == pytest.approx(value, abs=4 * errors[name] + 1e-9)
    assert_allclose(found.marginals["probability"], true, atol=0.03)
    truth = find_truth(load_problem("asia", evidence=XRAY, expectations=FUNCTIONS)).truth
    assert_allclose(truth.values[-3:], expected, atol=1e-9)


def test_a_constant_has_a_unit_of_error_that_is_not_rounding():
    constant = {"tenth": lambda x: x["lung"].map({"yes": 0.1, "no": 0.1}) + 0 * (x["tub"] == "no")}
    truth = find_truth(load_problem("asia", evidence=XRAY, expectations=constant)).truth
    assert (truth.values[-1], truth.scales[-1]) == (0.1, 1.0)


def test_pgmpys_joint_rests_on_all_its_draws():
    problem = load_problem("sprinkler", task="joint", variables=["Cloudy", "Rain"])
    found = answer(named("pgmpy-likelihood-weighting"), problem, samples=60_000)
    assert found.standard_errors.max() < 0.004  # a trace of 4,000 draws would give 0.008
    assert_allclose(found.values, true_joint(problem), atol=0.01)


def test_an_expectation_of_many_variables_is_sampled():
    problem = load_problem("ising", parameters={"size": 5})
    first = problem.model.states[0][0]
    question = {
        "parameters": {"size": 5},
        "expectations": {"count": lambda x: sum(x[v] == first for v in problem.model.variables)},
    }
    found = harness.query("ising", samples=1e5, **question)
    true = answer(named("exact", MARGINALS), problem, seconds=10).values[::2].sum()
    error = found.to_dict()["expectation_standard_errors"]["count"]
    assert not found.exact
    assert abs(found.expectations["count"] - true) < 4 * error < 0.5
    with pytest.raises(Declined, match="Name a sampler"):
        harness.query("ising", method="exact", **question)


def test_an_event_that_was_never_drawn_still_has_an_error():
    rare = {"rare": lambda x: (x["asia"] == "yes") & (x["tub"] == "yes") & (x["lung"] == "yes")}
    found = harness.query("asia", method="ancestral", expectations=rare, samples=2000).to_dict()
    assert found["expectations"]["rare"] == 0
    assert found["expectation_standard_errors"]["rare"] > 0.01 * 0.05 * 0.055


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x["lung"] == 1, "has no state '1'"),
        (lambda x: x["lungs"] == "yes", "Did you mean 'lung'"),
        (lambda x: x["lung"].map({"yes": 1}), "returned nan at lung=no"),
        (lambda x: 1.0, "one number for each"),
    ],
)
def test_a_faulty_function_is_refused_by_its_cause(function, words):
    with pytest.raises(InputError, match=words):
        harness.query("asia", expectations={"h": function})


def test_a_study_scores_a_joint_and_its_expectations(tmp_path):
    results = harness.compare(
        "asia",
        XRAY,
        task="joint",
        variables=["lung", "bronc"],
        expectations=FUNCTIONS,
        methods=["exact", "likelihood-weighting", "belief-propagation"],
        samples=1e5,
        out=tmp_path,
        jobs=1,
        progress=False,
    )
    verdicts = dict(zip(results.summary["method"], results.summary["verdict"], strict=True))
    assert list(verdicts.values()) == ["exact", "agrees", "approximate"]
    assert set(results.quantities["variable"]) == {"lung, bronc", *FUNCTIONS}


def test_annealing_counts_the_causes_of_noisy_or_findings_from_its_draws():
    parameters = {"causes": 24, "findings": 9, "parents": 4}
    evidence = {f"finding{n}": "present" if n < 4 else "absent" for n in range(6)}
    names = [f"cause{n}" for n in range(24)] + ["finding6", "finding7", "finding8"]
    functions = {"count": lambda x: sum(x[name] == "present" for name in names)}
    exact = harness.query("diagnosis", evidence, parameters=parameters).marginals["probability"]
    problem = load_problem(
        "diagnosis", evidence=evidence, parameters=parameters, expectations=functions
    )
    runs = [
        answer(named("noisy-or-annealing"), problem, seed, samples=40_000) for seed in range(20)
    ]
    true = sum(exact[name, "present"] for name in names)
    scores = np.array([(run.values[-1] - true) / run.standard_errors[-1] for run in runs])
    assert abs(scores.mean()) < 0.7
    assert 0.4 < scores.std() < 1.5
    assert runs[0].standard_errors[-1] < 0.08
