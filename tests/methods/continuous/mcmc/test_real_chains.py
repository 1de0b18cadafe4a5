import numpy as np
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_array_equal
from scipy import stats

from harness.diagnostics.codes import Code
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.driver import drive
from tests.real_support import run, value_of
from tests.support import answer

MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[1.0, 0.6], [0.6, 4.0]])
NORMAL = {"mean": MEAN, "covariance": COVARIANCE}
METHODS = ["metropolis-hastings", "hamiltonian", "nuts", "langevin", "gibbs", "block-gibbs"]


def moments(problem, values):
    return np.array(
        [
            value_of(problem, values, name, state)
            for state in ("mean", "variance")
            for name in problem.quantities.variables
        ]
    )


@pytest.mark.parametrize("name", METHODS)
def test_one_chain_is_right_and_makes_every_move(name):
    problem = load_problem(NORMAL)
    estimate = run(name, problem, 4000, chains=1, burn_in=200)
    assert estimate.reliable, estimate.doubts
    assert estimate.samples == 4000
    assert estimate.trace.draws.shape == (1, 3800, 2)
    found, errors = moments(problem, estimate.values), moments(problem, estimate.standard_errors)
    assert (abs(found - [*MEAN, 1, 4]) < 5 * errors + 1e-12).all()
    assert (errors < 0.1 * np.array([1, 2, 1, 4])).all()
    # Its batches differ in length, and still every draw counts the same.
    assert found[2:] == pytest.approx(estimate.trace.draws[0].var(axis=0), rel=1e-9)


def test_the_intervals_of_one_slow_chain_cover():
    problem = load_problem({"mean": [0, 0], "covariance": [[1, 0.8], [0.8, 1]]})
    ends = [run("gibbs", problem, 1000, seed, chains=1).intervals for seed in range(60)]
    low, high = (np.array([moments(problem, each[end]) for each in ends]) for end in (0, 1))
    assert 0.88 < ((low <= [0, 0, 1, 1]) & (high >= [0, 0, 1, 1])).mean() < 0.99


@pytest.mark.parametrize("stretches", [1, 3, 6, 200])
def test_one_chain_under_a_time_budget_is_reliable_only_with_enough_batches(stretches, clock):
    clock.step, problem = 0.1 / stretches, load_problem(NORMAL)
    method = make_method("gibbs", problem.kind, problem.task, {"chains": 1})
    estimate = answer(method, problem, seconds=0.1)
    assert np.isfinite(estimate.intervals).all()
    assert estimate.reliable == (stretches == 200)
    assert estimate.has_doubt(Code.TOO_SHORT) == (stretches <= 3)


@pytest.mark.parametrize("weight", [0.5, 0.97])
@pytest.mark.parametrize(
    ("name", "options"),
    [("metropolis-hastings", {"proposal": "random-walk"}), ("hamiltonian", {}), ("gibbs", {})],
)
def test_one_chain_that_stays_on_one_of_two_modes_is_doubted(name, options, weight):
    problem = load_problem("mixture", parameters={"weight": weight})
    assert run(name, problem, 2000, chains=1, **options).has_doubt(Code.NOT_MIXED)


def test_one_chain_that_jumps_between_the_modes_is_not():
    assert run("metropolis-hastings", load_problem("mixture"), 4000, chains=1).reliable


@pytest.mark.parametrize("name", ["hamiltonian", "langevin"])
def test_a_proposal_that_names_an_algorithm_runs_it_and_says_so(name):
    problem = load_problem("dirichlet")
    named, spelt = (
        drive(
            make_method(method, problem.kind, problem.task, options),
            problem,
            Budget(samples=1000),
            SeedSequence(0),
        )
        for method, options in ((name, {}), ("metropolis-hastings", {"proposal": name}))
    )
    assert_array_equal(named.values, spelt.values)
    assert spelt.answered_by == name


@pytest.mark.parametrize("name", ["metropolis-hastings", "auto"])
def test_the_default_says_when_a_poor_fit_made_it_hamiltonian(name):
    poor = run(name, load_problem("eight-schools"), 1000)
    assert (poor.answered_by, poor.details["moves"]) == (
        "hamiltonian",
        ["hamiltonian", "independence"],
    )
    good = run(name, load_problem("logistic"), 1000)
    assert (good.answered_by or name) == "metropolis-hastings"


def test_a_step_that_is_too_long_diverges():
    problem = load_problem(
        {"log_density": lambda x: stats.gennorm.logpdf(x, 4).sum(1), "start": [0.1, 0.1]}
    )
    assert run("hamiltonian", problem, 2000, step_size=1.0, burn_in=0).has_doubt(Code.DIVERGENCES)
