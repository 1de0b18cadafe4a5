from dataclasses import replace

import numpy as np
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from harness.errors import Declined
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from tests.real_support import assert_agrees, from_catalog, restated, run, solved
from tests.support import answer

SMALL_PROBIT = {"rows": 30, "columns": 2}


@pytest.mark.parametrize(
    ("method", "options", "model", "parameters"),
    [
        ("inverse-cdf", {}, "categorical", {}),
        ("inverse-cdf", {}, "dirichlet", {}),
        ("cholesky", {}, "multivariate-normal", {}),
        ("cholesky", {}, "gaussian-field", {"size": 4}),
        ("ancestral", {}, "ecoli70", {}),
        ("rejection", {}, "beta-bernoulli", {}),
        ("rejection", {}, "mixture", {}),
        ("importance", {}, "eight-schools", {}),
        ("importance", {"proposal": "prior"}, "clutter", {}),
        ("importance", {"proposal": stats.t(3, 1, 2), "self_normalised": False}, "scipy", {}),
        ("metropolis-hastings", {}, "mixture", {}),
        ("metropolis-hastings", {"proposal": "random-walk", "chains": 32}, "clutter", {}),
        ("metropolis-hastings", {"proposal": "langevin"}, "multivariate-normal", {}),
        ("metropolis-hastings", {"proposal": "independence"}, "dirichlet", {}),
        ("gibbs", {"chains": 32}, "gaussian-field", {"size": 4}),
        ("gibbs", {"chains": 32}, "clutter", {}),
        ("gibbs", {"chains": 32}, "mixture", {"separation": 3.0}),
        ("gibbs", {"chains": 32}, "beta-bernoulli", {}),
        ("gibbs", {"chains": 16}, "probit", SMALL_PROBIT),
        ("block-gibbs", {"chains": 16}, "probit", SMALL_PROBIT),
        ("block-gibbs", {"chains": 32}, "multivariate-normal", {}),
    ],
)
def test_samplers_agree_with_the_truth(method, options, model, parameters):
    problem, truth = from_catalog(model, **parameters)
    assert_agrees(run(method, problem, 60_000, **options), truth)


def test_a_chain_agrees_with_the_truth_of_a_long_tail():
    """A shorter run may miss the tail of tau, and understate both its variance and the error."""
    problem, truth = from_catalog("eight-schools")
    assert_agrees(run("metropolis-hastings", problem, 300_000), truth)


@pytest.mark.parametrize(
    ("method", "options"), [("cholesky", {}), ("importance", {"proposal": "prior"})]
)
def test_evidence_and_users_expectations_are_used(method, options):
    product = {"product": lambda x: x["lacA"] * x["lacZ"]}
    problem, truth = solved(load_problem("ecoli70", evidence={"lacY": 2.0}, expectations=product))
    assert_agrees(run(method, problem, 30_000, **options), truth)


def test_ancestral_declines_evidence():
    with pytest.raises(Declined, match="evidence"):
        run("ancestral", load_problem("ecoli70", evidence={"lacY": 2.0}), 100)


def test_a_law_known_only_by_its_cdf_is_inverted():
    estimate = run("inverse-cdf", load_problem({"cdf": lambda x: special.expit(x - 50)}), 5000)
    assert stats.kstest(estimate.trace.draws.ravel(), "logistic", (50,)).pvalue > 1e-3


def test_a_singular_covariance_is_drawn_on_its_line():
    problem = load_problem({"mean": [1, 0], "covariance": [[1, 2], [2, 4]]})
    first, second = run("auto", problem, 1000).trace.draws[0].T
    assert_allclose(second, 2 * (first - 1), atol=1e-12)
    assert first.std() == pytest.approx(1, abs=5 / np.sqrt(2 * 1000))


def test_a_badly_scaled_density_far_from_the_start_is_sampled():
    means, deviations = np.array([1e4, -3.0]), np.array([1e-3, 1e3])
    given = {
        "log_density": lambda x: -0.5 * (((x - means) / deviations) ** 2).sum(1),
        "start": [0, 0],
    }
    estimate = run("auto", replace(load_problem(given), asks_shape=False), 20_000)
    exact = np.column_stack((means, deviations**2)).ravel()
    assert estimate.reliable and estimate.answered_by == "metropolis-hastings"
    assert (abs(estimate.values - exact) < 5 * estimate.standard_errors).all()
    assert (estimate.standard_errors < 0.05 * np.array([deviations, deviations**2]).T.ravel()).all()


def exact_draws(model, count):
    """From the prior, by rejection under the likelihood at its maximum; or directly."""
    problem = load_problem(model)
    method = "rejection" if problem.model.has_prior else "auto"
    return problem, run(method, problem, count).trace.draws[0]


@pytest.mark.parametrize(
    ("method", "options", "model", "count"),
    [
        *[
            ("metropolis-hastings", {"proposal": proposal}, "dirichlet", 30_000)
            for proposal in ("auto", "random-walk", "independence", "langevin", "hamiltonian")
        ],
        ("metropolis-hastings", {"proposal": "langevin", "step_size": 1.5}, "exponential", 30_000),
        ("gibbs", {}, "multivariate-normal", 30_000),
        ("block-gibbs", {"block_size": 3}, "multivariate-normal", 30_000),
        ("gibbs", {}, "eight-schools", 500_000),
        ("block-gibbs", {}, "eight-schools", 500_000),
    ],
)
def test_steps_move_exact_draws_and_keep_their_law(method, options, model, count):
    problem, draws = exact_draws(model, count)
    kept, moved = np.array_split(draws, 2)
    start, chain = moved, make_method(method, problem.kind, problem.task, options)
    for seed in range(8):
        moved = chain.step(problem, moved, SeedSequence(seed))
    assert (moved != start).any(axis=1).mean() > 0.8
    assert stats.ks_2samp(kept, moved).pvalue.min() > 1e-4


def test_rao_blackwell_shrinks_the_error_of_means():
    problem, _ = from_catalog("gaussian-field", size=4)
    averaged, counted = (
        run("gibbs", problem, 20_000, chains=32, rao_blackwell=flag).standard_errors[::7]
        for flag in (True, False)
    )
    assert averaged.mean() < 0.9 * counted.mean()


@pytest.mark.parametrize("method", ["importance", "metropolis-hastings"])
def test_intervals_cover_the_truth_as_often_as_they_claim(method):
    problem, truth = from_catalog("clutter")
    intervals = np.array(
        [restated(run(method, problem, 4000, seed), truth).intervals for seed in range(60)]
    )
    covered = (intervals[:, 0] <= truth.values) & (truth.values <= intervals[:, 1])
    assert 0.9 < covered.mean() < 0.99


@pytest.mark.parametrize("method", ["importance", "metropolis-hastings", "block-gibbs"])
def test_a_seed_repeats_and_a_time_budget_answers(method):
    problem = load_problem("clutter")
    assert_array_equal(run(method, problem, 2000).values, run(method, problem, 2000).values)
    assert run(method, problem, 2001).samples <= 2001
    assert np.isfinite(
        answer(make_method(method, problem.kind, problem.task), problem, seconds=0.02).values
    ).all()


@pytest.mark.parametrize("method", ["auto", "metropolis-hastings", "gibbs", "block-gibbs"])
def test_chains_whose_set_up_takes_all_the_time_answer_with_a_doubt(method, clock):
    clock.step, problem = 10.0, load_problem("clutter")
    estimate = answer(make_method(method, problem.kind, problem.task), problem, seconds=0.02)
    assert np.isfinite(estimate.values).all()
    assert "too short" in estimate.doubts[0]


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("step", [0.3, 10.0])
def test_a_search_for_modes_ends_when_the_time_does(components, step, clock):
    problem = load_problem("random-mixture", parameters={"components": components})
    clock.step = step
    estimate = answer(make_method("auto", problem.kind, problem.task), problem, seconds=1)
    assert np.isfinite(estimate.values).all()


@pytest.mark.parametrize("method", ["metropolis-hastings", "gibbs"])
@pytest.mark.parametrize("chains", [2, 3])
def test_a_few_chains_make_all_the_moves_that_are_counted(method, chains):
    estimate = run(method, load_problem("clutter"), 900, chains=chains, burn_in=100)
    assert estimate.samples == 900
    assert estimate.trace.draws.shape[:2] == (chains, 900 // chains - 100)
