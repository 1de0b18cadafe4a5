import numpy as np
import pytest

import harness
from harness.errors import InputError, NoAnswer
from harness.estimate import Estimate
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.precision import run_to_precision

WET = {"Sprinkler": "true", "WetGrass": "true"}
RAIN = 0.0891 / 0.2781


def widest(answer):
    estimate = answer.estimate
    return np.abs(estimate.intervals - estimate.values).max()


@pytest.mark.parametrize("method", ["likelihood-weighting", "gibbs", "rejection"])
def test_a_finer_precision_is_met_with_more_samples(method):
    coarse, fine = (
        harness.query("sprinkler", WET, method=method, precision=p) for p in (0.01, 0.001)
    )
    assert coarse.reliable
    assert fine.reliable
    assert widest(coarse) <= 0.01
    assert 0.0003 < widest(fine) <= 0.001
    assert fine.samples > 10 * coarse.samples


@pytest.mark.parametrize("method", ["likelihood-weighting", "gibbs"])
def test_stopping_keeps_the_coverage(method):
    held = 0
    for seed in range(300):
        question = {"variables": "Rain", "precision": 0.01, "seed": seed, "check": False}
        answer = harness.query("sprinkler", WET, method=method, **question)
        rain = answer.problem.quantities.state.index("true", answer.problem.first_state[1])
        low, high = answer.estimate.intervals[:, rain]
        held += low <= RAIN <= high
    assert 0.92 <= held / 300 <= 0.99


@pytest.mark.parametrize("budget", [{"samples": 50_000}, {"samples": 500}, {"seconds": 0.1}])
def test_it_says_so_when_the_budget_ends_first(budget):
    answer = harness.query("sprinkler", WET, method="rejection", precision=1e-6, **budget)
    assert not answer.reliable
    assert "precision of 1e-06 was not reached" in " ".join(answer.warnings)
    assert answer.samples == budget.get("samples", answer.samples)
    assert answer.seconds < 1.3 * budget.get("seconds", np.inf)


@pytest.mark.parametrize("name", ["rejection", "auto"])
def test_the_limit_holds_when_no_run_has_an_answer(name, clock):
    problem, budgets = load_problem("asia"), []

    def failing(budget, number):
        budgets.append(budget)
        clock.now += budget.seconds or budget.samples * 1e-6
        raise NoAnswer("No draw was accepted.")

    method = make_method(name, problem.kind, problem.task)
    with pytest.raises(NoAnswer):
        run_to_precision(failing, method, problem, 0.01, Budget(seconds=60))
    assert 55 < sum(each.seconds or each.samples * 1e-6 for each in budgets) < 61


@pytest.mark.parametrize("set_up", [0.0, 0.1, 1.0])
def test_a_slow_set_up_does_not_make_it_spend_the_whole_limit(set_up):
    problem = load_problem("asia")

    def sampler(budget, number):
        """A million draws a second, of which 384,000 meet the precision."""
        samples = budget.samples or max(int(1e6 * (budget.seconds - set_up)), 1)
        errors = np.full(len(problem.quantities), 0.316 / samples**0.5)
        seconds = set_up + samples / 1e6
        return Estimate(values=0 * errors, standard_errors=errors, samples=samples, seconds=seconds)

    method = make_method("auto", problem.kind, problem.task)
    found, _ = run_to_precision(sampler, method, problem, 0.001, Budget(seconds=60))
    assert found.reliable
    assert found.seconds < 1 + 12 * set_up


def test_a_users_density_is_never_run_without_the_clock():
    problem, budgets = load_problem({"log_density": lambda x: -(x**2) / 2, "start": 0.0}), []

    def exact(budget, number):
        budgets.append(budget)
        return Estimate(exact=True)

    method = make_method("auto", problem.kind, problem.task)
    run_to_precision(exact, method, problem, 0.01, Budget(seconds=3))
    assert budgets[0].seconds <= 0.5


def test_an_exact_answer_meets_any_precision():
    assert harness.query("sprinkler", WET, precision=1e-9).exact


def test_a_mean_is_held_in_its_own_units():
    from scipy import stats

    answer = harness.query(stats.norm(0, 100), method="inverse-cdf", precision=0.5)
    assert 0.1 < 1.96 * max(answer.standard_errors.values()) <= 0.5


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"method": "mean-field", "precision": 0.01}, "error bars"),
        ({"task": "map", "precision": 0.01}, "not for map"),
        ({"precision": 0}, "precision"),
    ],
)
def test_a_precision_that_has_no_meaning_is_refused(question, words):
    with pytest.raises(InputError, match=words):
        harness.query("sprinkler", WET, **question)
