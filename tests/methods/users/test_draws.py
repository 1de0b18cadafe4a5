import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import harness
from harness.errors import InputError, NoAnswer
from harness.methods.users.calls import UserFault
from harness.methods.users.function import user_method
from harness.problems.load import load_problem
from tests.support import answer
from tests.verification.samplers import (
    autoregressive_step,
    gibbs_step,
    importance,
    rejection,
    weighting,
)

WET = {"Sprinkler": "true", "WetGrass": "true"}
RAIN = 0.0891 / 0.2781


def returning(table):
    method = user_method(lambda model, evidence, samples, rng: table)
    return answer(method, load_problem("sprinkler", evidence=WET), samples=10)


@pytest.mark.parametrize("budget", [{"samples": 4000}, {"seconds": 0.2}])
@pytest.mark.parametrize("make", [rejection, weighting, gibbs_step])
def test_a_discrete_function_is_right_within_its_error(make, budget, clock, monkeypatch):
    problem, method = load_problem("sprinkler", evidence=WET), user_method(make())
    call = type(method).call

    def draw_in_50_microseconds_each(self, problem, samples, rng):
        clock.now += 5e-5 * samples
        return call(self, problem, samples, rng)

    clock.step = 0.0
    monkeypatch.setattr(type(method), "call", draw_in_50_microseconds_each)
    found = answer(method, problem, **budget)
    assert found.seconds == pytest.approx(0.2, rel=0.01)
    assert found.samples > 3500
    rain = problem.first_state[problem.quantities.variables.index("Rain")]
    # Each of these samplers is worth at least a quarter of its samples.
    most_error = np.sqrt(RAIN * (1 - RAIN) * 4 / found.samples)
    assert abs(found.values[rain] - RAIN) < 5 * most_error
    assert most_error / 5 < found.standard_errors[rain] < 2 * most_error
    assert found.log_evidence is None


@pytest.mark.parametrize("make", [importance, autoregressive_step])
def test_a_continuous_function_reports_on_the_original_scale(make):
    found = answer(user_method(make()), load_problem("beta-bernoulli"), samples=8000)
    assert abs(found.values[0] - 9 / 24) < 4 * found.standard_errors[0] < 0.02
    assert found.reliable


def test_a_slow_continuous_chain_is_not_reliable():
    def crawl(log_density, start, samples, rng):
        return start + np.cumsum(rng.normal(0, 1e-3, samples))

    assert not answer(user_method(crawl), load_problem("gaussian"), samples=4000).reliable


GOOD = {"Cloudy": ["true", "false"], "Rain": ["true", "true"]}


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (GOOD, "a dict, not a DataFrame"),
        (pd.DataFrame(GOOD).drop(columns="Rain"), "no column for the variable 'Rain'"),
        (pd.DataFrame(GOOD | {"weight": [1, 2]}), "Did you mean '_weight'"),
        (pd.DataFrame(GOOD | {"Rain": [0, 1]}), "no state '0'"),
        (pd.DataFrame(GOOD | {"Rain": ["true", None]}), "no state 'nan'"),
        (pd.DataFrame(GOOD | {"_weight": [1, -1]}), "the weight -1"),
        (pd.DataFrame(GOOD | {"_weight": [1, np.nan]}), "the weight nan"),
        (pd.DataFrame(GOOD | {"WetGrass": ["true", "false"]}), "contradict the evidence"),
    ],
)
def test_a_wrong_output_is_reported_as_the_users(table, words):
    with pytest.raises(UserFault, match=f"<lambda> returned .*{words}"):
        returning(table)


@pytest.mark.parametrize("table", [pd.DataFrame(), pd.DataFrame(GOOD | {"_weight": [0, 0]})])
def test_no_draws_is_no_answer(table):
    with pytest.raises(NoAnswer):
        returning(table)


def test_a_function_of_another_shape_is_refused():
    with pytest.raises(InputError, match="must take"):
        user_method(lambda model, samples: None)


def test_more_draws_than_samples_are_refused():
    def greedy(model, evidence, samples, rng):
        return weighting()(model, evidence, 100 * samples, rng)

    with pytest.raises(UserFault, match="10,000 draws when it was given 100 samples"):
        answer(user_method(greedy), load_problem("sprinkler", evidence=WET), samples=100)


def flatten(model):
    model.get_cpds("Rain").values[:] = 0.5


def test_a_sampler_that_edits_its_model_does_not_spoil_its_next_trial():
    def careless(model, evidence, samples, rng):
        draws = weighting()(model, evidence, samples, rng)
        flatten(model)
        return draws

    method, problem = user_method(careless), load_problem("sprinkler", evidence=WET)
    first, second = (answer(method, problem, samples=500) for _ in range(2))
    assert (first.values == second.values).all()
    assert "changed the model" in second.notes[-1]


def test_a_step_that_edits_its_model_is_refused():
    def careless(model, evidence, state, rng):
        flatten(model)
        return state

    with pytest.raises(UserFault, match="changed the model"):
        answer(user_method(careless), load_problem("sprinkler", evidence=WET), samples=100)


@pytest.mark.parametrize(("separation", "crosses"), [(40.0, False), (3.0, True)])
def test_a_step_that_cannot_cross_between_modes_is_doubted(separation, crosses):
    def walk(log_density, point, rng):
        offered = point + 3 * rng.normal(size=1)
        return offered if log_density(offered) - log_density(point) > -rng.exponential() else point

    problem = load_problem("mixture", parameters={"separation": separation})
    assert answer(user_method(walk), problem, samples=6000).reliable == crosses


def test_a_fixed_seed_is_named_and_its_replicates_count_as_one_run(tmp_path):
    right = weighting()

    def fixed(model, evidence, samples, rng):
        return right(model, evidence, samples, np.random.default_rng(5))

    results = harness.compare("sprinkler", WET, methods=[fixed], samples=300, out=tmp_path, jobs=1)
    assert "ignores the `rng`" in results.summary["warning"].item()
    assert results.summary["verdict"].item() == "inconclusive"
    assert "its replicates are copies" in results.report.read_text()
    assert "are copies, and count as one run" in results.report.read_text()
    assert "called itself reliable" not in results.report.read_text()


def test_no_import_is_timed_with_a_continuous_sampler():
    script = """
import sys
from harness.methods.users.function import user_method
from harness.problems.load import load_problem
method = user_method(lambda log_density, start, samples, rng: rng.normal(size=samples))
method.prepare(load_problem("gaussian"))
assert "arviz_stats.base" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_users_sampler_is_scored_in_a_study(tmp_path):
    config = {
        "name": "mine",
        "replicates": 4,
        "budget": {"samples": 100_000},
        "problems": [{"model": "sprinkler", "evidence": WET}],
        "methods": [{"method": weighting("weights dropped"), "label": "unweighted"}],
    }
    summary = harness.run(config, out=tmp_path / "out", jobs=1).summary
    assert list(summary.verdict) == ["disagrees"]
