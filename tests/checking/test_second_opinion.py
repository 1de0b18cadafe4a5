import json

import numpy as np
import pytest

import harness
from harness.checking.second_opinion import Check, with_second_opinion
from harness.diagnostics.codes import Code
from harness.errors import InputError
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.driver import drive
from tests.methods.discrete.samplers import exact as exact_answer
from tests.methods.discrete.samplers import hidden_cause, method
from tests.support import brute_force, checked_answer, random_problem

WET = {"Sprinkler": "true", "WetGrass": "true"}


@pytest.mark.parametrize("name", ["belief-propagation", "mean-field"])
def test_an_approximation_is_reliable_exactly_when_it_is_within_the_tolerance(name):
    outcomes = set()
    for seed in range(30):
        problem = random_problem(seed, directed=seed % 2, observed=1, min_states=2)
        estimate = checked_answer(method(name), problem, check=Check.ANY, samples=1000)
        error = np.abs(estimate.values - brute_force(problem)[0]).max()
        if not estimate.exact:
            assert (estimate.checked_by, estimate.checked_error) == (
                "exact",
                pytest.approx(error, 1e-5),
            )
            assert estimate.has_doubt(Code.DISAGREEMENT) == (error > 0.01)
            outcomes.add(estimate.reliable)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "sampler", [method("likelihood-weighting"), method("gibbs", initial="Cause=n,Copy=n")], ids=str
)
def test_a_mode_that_a_sampler_never_reached_is_found_with_the_exact_route_barred(sampler):
    estimate = checked_answer(sampler, hidden_cause(), samples=10_000)
    assert estimate.checked_by not in (None, "exact", sampler.name)
    assert estimate.checked_error > 0.9 and not estimate.reliable


def test_the_check_changes_no_number_and_repeats_under_samples(clock):
    def ask(**more):
        grid = {"size": 30, "coupling": 0.2}
        return harness.query("ising", parameters=grid, method="gibbs", samples=8000, **more)

    first, unchecked = ask(), ask(check=False)
    clock.step *= 1000
    assert first.checked_by not in (None, "exact") and first.reliable
    assert ask().checked_error == first.checked_error
    assert (unchecked.checked_by, unchecked.checked_error, unchecked.warnings) == (None, None, [])
    assert unchecked.marginals.equals(first.marginals)


def test_seconds_leave_the_check_out(clock):
    def seconds(check):
        clock.reset()
        return harness.query("sprinkler", WET, method="gibbs", seconds=0.02, check=check).seconds

    assert seconds(True) == pytest.approx(seconds(False))


def test_an_answer_that_nothing_could_check_says_so():
    walk = {
        "observations": [0.1, 0.3, 0.2],
        "first_state": lambda rng, count: rng.normal(size=count),
        "transition": lambda rng, states, step: rng.normal(states),
        "observation_log_density": lambda seen, states, step: -0.5 * (seen - states) ** 2,
    }
    answer = harness.query(walk, samples=5000)
    assert answer.reliable and answer.checked_by is None and "not checked" in repr(answer)
    assert any(warning.startswith("Nothing could check") for warning in answer.warnings)


def exact(model, evidence, samples, rng):
    halves = {"true": 0.5, "false": 0.5}
    return {"marginals": {"Cloudy": halves, "Rain": halves}, "exact": True}


def test_a_users_method_is_checked_whatever_it_claims_or_is_called():
    answer = harness.query("sprinkler", WET, method=exact, samples=100)
    assert (answer.checked_by, answer.reliable, answer.exact) == ("exact", False, False)
    assert answer.checked_error == pytest.approx(0.5 - 0.174757, abs=1e-6)
    assert json.dumps(answer.to_dict(), allow_nan=False)


def test_a_search_that_falls_short_of_the_optimum_is_doubted():
    glass = {"size": 6, "field": 0.5}
    best = harness.query("spin-glass", parameters=glass, task="map")
    climbed = harness.query("spin-glass", parameters=glass, task="map", method="iterated-modes")
    assert best.exact and best.checked_by is None and not best.warnings
    assert not climbed.reliable
    assert climbed.checked_error == pytest.approx(best.map_log_value - climbed.map_log_value)


def test_gaps_between_real_numbers_are_in_posterior_deviations():
    problem = load_problem("random-gaussian", parameters={"dimension": 3})
    sampler = make_method("metropolis-hastings", problem.kind, problem.task)
    estimate = checked_answer(sampler, problem, check=Check.ANY, samples=20_000)
    model = problem.model
    true = np.diag(model.roots[0] @ model.roots[0].T)
    means, variances = estimate.values.reshape(3, -1)[:, :2].T
    gaps = (means - model.centres[0]) / np.sqrt(true), (variances / true - 1) / np.sqrt(2)
    assert estimate.checked_by == "closed-form"
    assert estimate.checked_error == pytest.approx(np.abs(gaps).max(), rel=1e-5)


def test_a_study_checks_only_the_entries_that_ask(tmp_path):
    seeds = {"first": 4, "count": 2}
    config = {
        "replicates": 1,
        "budget": {"samples": 2000},
        "problems": [{"model": "ising", "size": 3, "coupling": 1, "seed": seeds}],
        "methods": [{"method": "belief-propagation", "check": [False, True, "inexact"]}],
    }
    trials = harness.run(config, out=tmp_path / "first", jobs=1).trials
    assert set(trials["problem"]) == {"ising(seed=4)", "ising(seed=5)"}
    assert set(trials["accuracy"]) == {"wrong"}
    assert trials["reliable"].tolist() == [True, False, False] * 2
    own, checked, inexact = trials["checked_by"][:3].fillna("")
    assert (own, checked) == ("", "exact") and inexact not in ("", "exact")
    again = harness.run(tmp_path / "first" / "config.yaml", out=tmp_path / "again", jobs=1).trials
    assert again[["method", "checked_error"]].equals(trials[["method", "checked_error"]])


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"methods": [{"method": "gibbs", "check": "exactly"}]}, r"methods\[0\].check.*inexact"),
        ({"problems": [{"model": "ising", "seed": {"cuont": 3}}]}, r"problems\[0\].seed.*'count'"),
    ],
)
def test_a_misspelt_check_or_range_is_refused(tmp_path, entry, words):
    with pytest.raises(InputError, match=words):
        harness.run({"problems": ["asia"], "methods": ["gibbs"]} | entry, out=tmp_path)


def test_a_gap_that_one_route_leaves_open_is_put_to_the_next():
    """Mini-buckets of so few entries are too noisy here to tell 0 from 0.036."""
    glass = {"size": 5, "coupling": 2.5, "field": 1, "seed": 1078}
    problem = load_problem("spin-glass", parameters=glass)
    sampler, budget = method("metropolis-hastings"), Budget(samples=20_000)
    seed = np.random.SeedSequence(2)  # about one seed in six traps the chains unnoticed
    own = drive(sampler, problem, budget, seed)
    assert own.reliable and np.abs(own.values - exact_answer(problem).values).max() > 0.03
    checked = with_second_opinion(own, sampler, problem, budget, seed, Check.INEXACT)
    assert (checked.checked_by, checked.reliable) == ("parallel-tempering", False)
