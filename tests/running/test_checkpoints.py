import numpy as np
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_array_equal

from harness.estimate import Estimate, Series, Truth
from harness.experiment.config.choices import resolve
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.checkpoints import drive_with_checkpoints
from harness.running.driver import drive
from harness.scoring.curves import curve_of

SEED = SeedSequence(1)
ALARM = {"model": "alarm", "evidence": {"BP": "LOW"}}


def answer_of(name, budget, run=drive_with_checkpoints, seed=SEED):
    problem = load_problem(**ALARM)
    return run(make_method(name, problem.kind, problem.task), problem, budget, seed)


@pytest.mark.parametrize("name", ["likelihood-weighting", "gibbs"])
def test_one_budget_of_seconds_gives_falling_errors_over_two_decades(name, clock):
    clock.step = 1e-4
    problem, exact = load_problem(**ALARM), answer_of("exact", Budget(seconds=10))
    answers = [answer_of(name, Budget(seconds=0.04), seed=SeedSequence(n)) for n in range(3)]
    curve = curve_of(answers, problem.outline(), Truth(origin="exact", values=exact.values))
    seconds = [point["seconds"] for point in curve]
    assert seconds == sorted(seconds)
    assert seconds[-1] > 30 * seconds[0]
    assert curve[-1]["rmse"] < curve[0]["rmse"] / 3
    squares = [np.mean(np.square(answer.values - exact.values)) for answer in answers]
    assert curve[-1]["rmse"] == pytest.approx(np.sqrt(np.mean(squares)))


@pytest.mark.parametrize("name", ["likelihood-weighting", "belief-propagation", "mean-field"])
def test_asking_for_the_answer_so_far_leaves_the_run_as_it_is(name):
    def asking(*arguments):
        return drive(*arguments, on_stretch=lambda run, _: run.so_far())

    budget = Budget(samples=200_000)
    assert_array_equal(
        answer_of(name, budget, asking).values, answer_of(name, budget, drive).values
    )


def test_a_budget_of_samples_or_an_exact_answer_costs_no_further_runs():
    assert answer_of("gibbs", Budget(samples=5000)).checkpoints == ()
    assert answer_of("exact", Budget(seconds=10)).checkpoints == ()


@pytest.mark.parametrize("task", ["marginals", "map"])
def test_a_users_generator_that_counts_no_samples_has_a_curve(task, clock):
    def improving(model, evidence, samples, rng):
        for step in range(1, 1000):
            clock.now += 0.01
            state = "no" if step > 20 else "yes"
            yield {
                "marginals": {v: {"yes": 1 / step, "no": 1 - 1 / step} for v in model.nodes},
                "map": dict.fromkeys(model.nodes, state),
            }

    problem = load_problem("asia", task=task)
    method = resolve(improving).make(problem.kind, problem.task, {})
    found = drive_with_checkpoints(method, problem, Budget(seconds=1), SEED)
    first = found.checkpoints[0]
    assert len(found.checkpoints) > 3
    assert first.map_log_value < found.map_log_value if task == "map" else first.values[0] > 0.4


def test_a_joint_has_answers_along_the_way(clock):
    clock.step = 1e-4
    problem = load_problem(**ALARM, task="joint", variables=["CO", "HR"])
    method = make_method("likelihood-weighting", problem.kind, problem.task)
    found = drive_with_checkpoints(method, problem, Budget(seconds=0.01), SEED)
    assert found.checkpoints[-1].seconds > 0.004  # later than any shorter run
    assert found.checkpoints[-1].values == pytest.approx(found.values, abs=0.03)


def test_an_optimiser_has_a_curve_of_its_gap():
    values = Series("seconds", np.array([0.1, 0.3]), np.array([-5.0, -3.0]))
    answer = Estimate(map_log_value=-2.0, seconds=1.0, series={"value": values})
    outline = load_problem("asia", task="map").outline()
    curve = curve_of([answer], outline, Truth(origin="exact", map_log_value=-2.0))
    found = [(point["seconds"], point["map_gap"]) for point in curve]
    assert found == [(0.125, 3.0), (0.25, 3.0), (0.5, 1.0), (1.0, 0.0)]
