from functools import cache

import numpy as np
import pymc as pm
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_allclose, assert_array_equal

import harness
from harness.diagnostics.codes import Code
from harness.errors import InputError
from harness.kernels.sampling.leapfrog import stretched
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.mcmc.hamiltonian import Hamiltonian
from harness.methods.continuous.mcmc.metric import fitted_metric
from harness.methods.continuous.mcmc.metropolis_hastings import ContinuousMetropolisHastings
from harness.methods.continuous.mcmc.starts import fit_around_start
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.driver import drive
from tests.real_support import run, value_of

BOTH = pytest.mark.parametrize("name", ["hamiltonian", "nuts"])
GROUPS, NOISE = 120, 0.7
SEEN = np.random.default_rng(0).normal(2, 1.3, GROUPS)


@cache
def hierarchy():
    with pm.Model() as model:
        mean, scale = pm.Normal("mean", 0, 5), pm.HalfNormal("scale", 2)
        effects = pm.Normal("effects", mean, scale, shape=GROUPS)
        pm.Deterministic("doubled", 2 * scale)
        pm.Normal("seen", effects, NOISE, observed=SEEN)
    return load_problem(model)


def exact_means():
    """With the effects integrated out, a grid covers the other two."""
    mean, scale = np.meshgrid(np.linspace(1, 3.5, 300), np.linspace(0.4, 2, 300))
    variance = scale**2 + NOISE**2
    squares = ((SEEN[:, None, None] - mean) ** 2).sum(axis=0)
    logs = -(squares / variance + GROUPS * np.log(variance) + mean**2 / 25 + scale**2 / 4) / 2
    first = mean + scale**2 / variance * (SEEN[0] - mean)
    named = {"mean": mean, "scale": scale, "effects[0]": first}
    return {
        name: np.average(grid, weights=np.exp(logs - logs.max())) for name, grid in named.items()
    }


def test_timed_chains_fill_the_lanes_of_compiled_code():
    problem, method = hierarchy(), ContinuousMetropolisHastings()
    noise = LaneNoise(SeedSequence(0))
    fit, slow = fit_around_start(problem.model, noise), 1e7
    counts = [
        method.start_from(problem, budget, noise, fit, slow).count
        for budget in (Budget(seconds=1), Budget(samples=1000))
    ]
    assert counts == [8, 4]


@pytest.mark.parametrize(("name", "author"), [("auto", "hamiltonian"), ("nuts", "nuts")])
def test_a_large_hierarchy_is_right_with_no_search_for_modes(name, author, monkeypatch):
    monkeypatch.setattr("harness.methods.continuous.base.laplace_fit", None)
    problem = hierarchy()
    estimate = run(name, problem, 12_000)
    assert (estimate.doubts, estimate.answered_by) == ((), author)
    for variable, exact in exact_means().items():
        error = value_of(problem, estimate.standard_errors, variable)
        assert abs(value_of(problem, estimate.values, variable) - exact) < 5 * error < 0.08


@BOTH
def test_threads_do_not_change_the_numbers(name):
    problem = hierarchy()
    method = make_method(name, problem.kind, problem.task, {"chains": 20})
    one, two = (
        drive(method, problem, Budget(samples=2000, threads=threads), SeedSequence(0))
        for threads in (1, 2)
    )
    assert_array_equal(one.values, two.values)


def test_draws_that_have_not_mixed_give_a_normals_covariance():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(6, 6)) * np.geomspace(0.3, 10, 6)
    covariance, draws = root @ root.T, rng.uniform(3, 4, (6, 100))
    metric = fitted_metric(draws, -np.linalg.solve(covariance, draws), np.ones(6), 1e9, rng)
    stretched(metric, 1.0, np.eye(6), found := np.empty((6, 6)))
    ratios = np.linalg.eigvals(np.linalg.solve(covariance, found * np.outer(*[metric.scales] * 2)))
    assert_allclose(ratios, 1, rtol=0.05)


@BOTH
def test_a_centred_funnel_is_doubted(name):
    def funnel(x):
        return -(x[:, 0] ** 2) / 18 - 2 * x[:, 0] - (x[:, 1:] ** 2).sum(1) * np.exp(-x[:, 0]) / 2

    problem = load_problem({"log_density": funnel, "start": [0.0] * 5})
    assert run(name, problem, 1200, target_accept=0.7).has_doubt(Code.DIVERGENCES)


@BOTH
def test_an_error_in_a_users_density_passes_through_the_compiled_loop(name, monkeypatch):
    problem, calls = load_problem("logistic"), iter(range(10**6))
    gradient = type(problem.model).gradient

    def failing(model, points):
        if points.shape[1] == 3 and next(calls) > 20:
            raise KeyboardInterrupt
        return gradient(model, points)

    monkeypatch.setattr(type(problem.model), "gradient", failing)
    with pytest.raises(KeyboardInterrupt):
        run(name, problem, 900, chains=3)


@pytest.mark.parametrize("name", ["hamiltonian", "nuts", "langevin"])
@pytest.mark.parametrize("initial", [{"scale": 3, "effects": SEEN}, "scale=3,effects[1]=-1"])
def test_chains_start_where_they_are_told(name, initial):
    problem = load_problem("eight-schools") if name == "langevin" else hierarchy()
    variable = "tau" if name == "langevin" else "scale"
    initial = {"tau": 3} if name == "langevin" else initial
    estimate = run(name, problem, 4, chains=1, burn_in=0, step_size=1e-9, initial=initial)
    assert value_of(problem, estimate.values, variable) == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize(
    ("initial", "message"),
    [
        ({"scale": -1}, "is zero at the values given for scale"),
        ({"scal": 1}, "Did you mean 'scale'"),
        ({"effects": [1, 2]}, "120 entries, and 2 numbers"),
        ({"doubled": 1}, "doubled is tied to other variables"),
        ("scale", "NAME=NUMBER"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(initial, message):
    with pytest.raises(InputError, match=message):
        run("hamiltonian", hierarchy(), 100, initial=initial)


def test_a_default_budget_grows_until_the_chains_mix(monkeypatch, clock):
    budgets = (2 * clock.step, 100 * clock.step, 1000 * clock.step)
    monkeypatch.setattr(Hamiltonian, "default_budgets", lambda *_: budgets)
    answer = harness.query("logistic", method="hamiltonian", check=False, chains=8)
    assert answer.reliable
    assert budgets[0] * 10 < answer.seconds < budgets[2] / 2
