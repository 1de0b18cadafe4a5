import pytest
from scipy import stats

from harness.methods.registry import make_method
from harness.problems.load import load_problem
from tests.support import answer


@pytest.mark.parametrize(
    ("model", "chosen"),
    [
        (stats.gamma(3.0), "inverse-cdf"),
        (stats.multivariate_normal([0.0, 1.0], [[1.0, 0.5], [0.5, 2.0]]), "cholesky"),
        ("eight-schools", "metropolis-hastings"),
    ],
)
def test_auto_gives_the_very_numbers_of_the_method_that_it_names(model, chosen):
    problem = load_problem(model)
    by_auto, alone = (
        answer(make_method(name, problem.kind, problem.task), problem, samples=4000)
        for name in ("auto", chosen)
    )
    assert (by_auto.answered_by, by_auto.samples) == (alone.answered_by or chosen, alone.samples)
    assert (by_auto.values.tolist(), by_auto.notes) == (alone.values.tolist(), alone.notes)


@pytest.mark.parametrize(("operations", "seconds"), [(1e3, 3), (1e6, 15), (1e7, 75), (1e9, 75)])
def test_the_default_budget_of_a_small_posterior_follows_its_cost(operations, seconds, monkeypatch):
    monkeypatch.setattr("harness.methods.continuous.auto.timed_operations", lambda *_: operations)
    problem = load_problem("eight-schools")
    assert make_method("auto", problem.kind, problem.task).default_budgets(problem) == (seconds,)
