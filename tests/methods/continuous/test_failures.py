"""What goes wrong must be said: as a doubt, or as a refusal with no numbers."""

import numpy as np
import pytest
from scipy import stats

import harness
from harness.errors import InputError, NoAnswer
from harness.methods.continuous.base import survey
from harness.problems.load import load_problem
from harness.running.budget import Budget
from tests.real_support import find, run

SEEDS = range(4)


def density(function, start):
    return load_problem({"log_density": function, "start": start})


@pytest.mark.parametrize("samples", [1000, 100_000])
@pytest.mark.parametrize("proposal", [stats.norm(0, 0.5), stats.uniform(-2, 4), stats.norm(5, 1)])
def test_a_proposal_that_misses_the_tails_is_doubted(proposal, samples):
    options = {"method": "importance", "samples": samples, "proposal": proposal}
    assert not any(harness.query("gaussian", seed=seed, **options).reliable for seed in SEEDS)


def test_a_proposal_that_misses_a_whole_mode_is_doubted():
    def two_modes(x):
        return np.logaddexp(*(stats.norm.logpdf(x, centre).sum(axis=1) for centre in (-3, 3)))

    model = {"log_density": two_modes, "start": np.zeros(3)}
    proposal = stats.multivariate_normal(np.full(3, 3.0), 2.0)
    options = {"method": "importance", "samples": 20_000, "proposal": proposal}
    assert harness.query(model, check=False, **options).reliable
    assert not harness.query(model, **options).reliable


@pytest.mark.parametrize(
    ("method", "options"),
    [("metropolis-hastings", {"proposal": "random-walk"}), ("gibbs", {})],
)
@pytest.mark.parametrize("weight", [0.5, 0.97])
def test_local_moves_between_far_modes_are_doubted(method, options, weight):
    problem = load_problem("mixture", parameters={"weight": weight})
    assert not any(run(method, problem, 2000, seed, **options).reliable for seed in SEEDS)


def test_a_funnel_with_no_mode_neither_traps_the_chains_nor_passes():
    schools = load_problem("eight-schools").model

    def centred(x):
        mu, log_tau, theta = x[:, 0], x[:, 1], x[:, 2:].T
        spread = -0.5 * ((theta - mu) ** 2).sum(0) * np.exp(-2 * log_tau) - 8 * log_tau
        fit = -0.5 * ((theta - schools.effects) ** 2 / schools.error_variances).sum(0)
        return spread + fit - mu**2 / 50 + schools.log_tau_prior(log_tau)

    estimate = run("metropolis-hastings", density(centred, np.zeros(10)), 1200)
    assert not estimate.reliable
    assert estimate.values[2] > -5  # ln tau: the density's supremum is at minus infinity


def test_chains_that_never_move_are_doubted():
    options = {"proposal": "random-walk", "step_size": 1e-300}
    assert not run("metropolis-hastings", load_problem("normal-mean"), 1000, **options).reliable


@pytest.mark.parametrize(
    "law", [stats.cauchy(), {"cdf": stats.cauchy.cdf, "ppf": stats.cauchy.ppf}]
)
def test_a_mean_that_does_not_exist_is_doubted(law):
    assert not run("inverse-cdf", load_problem(law), 20_000).reliable


@pytest.mark.parametrize("method", ["importance", "rejection", "metropolis-hastings"])
def test_a_density_of_nan_is_refused(method):
    problem = density(lambda x: np.log(x) - (x - 1) ** 2, 1.0)
    with pytest.raises(InputError, match="log density is NaN at x = -"):
        run(method, problem, 5000)


def test_a_density_of_zero_everywhere_gives_no_answer():
    with pytest.raises(NoAnswer, match="density is zero"):
        run("auto", density(lambda x: np.full(len(x), -np.inf), 0.0), 1000)


@pytest.mark.parametrize(
    "options",
    [
        {"proposal": stats.norm(0, 2), "bound": 1.99},
        {"proposal": stats.norm(0, 0.9)},
        {"proposal": stats.uniform(-3, 6), "bound": 10},
    ],
)
def test_a_broken_envelope_voids_the_run(options):
    with pytest.raises(InputError, match="envelope is broken"):
        run("rejection", load_problem("gaussian"), 1000, **options)


def test_a_tight_envelope_accepts_one_draw_in_its_bound():
    estimate = run(
        "rejection", load_problem("gaussian"), 10_000, proposal=stats.norm(0, 2), bound=2
    )
    assert estimate.details["acceptance"] == pytest.approx(0.5, abs=5 * 0.5 / np.sqrt(10_000))


def test_the_priors_bound_is_the_likelihood_at_its_maximum():
    estimate = run("rejection", load_problem("beta-bernoulli"), 1000)
    assert estimate.details["log_bound"] == pytest.approx(
        7 * np.log(0.35) + 13 * np.log(0.65), abs=0.002
    )


def test_none_accepted_is_no_answer():
    with pytest.raises(NoAnswer, match="accepted"):
        run("rejection", load_problem("logistic"), 100, proposal="prior")


@pytest.mark.parametrize(("freedom", "has_variance"), [(1, False), (2, False), (8, True)])
@pytest.mark.parametrize("size", [1, 3])
def test_samplers_doubt_a_tail_with_no_variance_that_they_never_reach(freedom, has_variance, size):
    def log_density(x):
        return stats.t.logpdf(x[:, -1], freedom) - (x[:, :-1] ** 2).sum(axis=1)

    problem = density(log_density, np.zeros(size))
    for seed in range(2):
        for method in ("metropolis-hastings", "sequential-monte-carlo"):
            assert run(method, problem, 6000, seed).reliable == has_variance


def test_an_event_that_was_never_drawn_has_an_error_bar():
    problem = load_problem("gaussian", expectations=lambda x: x["x"] > 4.5)
    estimate = run("inverse-cdf", problem, 1000)
    assert estimate.values[-1] == 0
    assert estimate.intervals[1, -1] > stats.norm.sf(4.5)


@pytest.mark.parametrize(
    "model",
    [
        {"means": [5.0], "covariance": [[1.0]]},
        {"precision": [[1.0]], "potentials": [5.0]},
        {"cdf": stats.expon.cdf, "suport": (0, np.inf)},
        {"log_density": lambda x: -(x**2), "start": 1.0, "bounds": (0, 1)},
    ],
)
def test_a_misspelt_key_is_refused(model):
    with pytest.raises(InputError, match="unknown key"):
        load_problem(model)


def test_a_covariance_does_not_make_an_object_normal():
    with pytest.raises(InputError, match="gaussian_kde"):
        load_problem(stats.gaussian_kde([1.0, 2.0, 4.0]))


def narrow_beside_wide(size):
    def log_density(x):
        parts = [stats.norm.logpdf(x, *law).sum(axis=1) for law in [(-3, 0.5), (3, 1)]]
        return np.logaddexp(*parts)

    return density(log_density, np.zeros(size))


@pytest.mark.parametrize("size", [2, 5, 10])
def test_an_ample_budget_finds_a_narrow_mode_beside_a_wide_one(size):
    model, budget = narrow_beside_wide(size).model, Budget(samples=5_000_000)
    for seed in SEEDS:
        fit, _ = survey(model, budget, np.random.default_rng(seed))
        assert len(fit.parts) == 2


def test_no_truth_rests_on_the_wide_mode_alone():
    assert abs(find(narrow_beside_wide(1)).truth.values[0]) < 0.01
    wide_alone = density(lambda x: stats.norm.logpdf(x, 3, 1).sum(axis=1), np.zeros(4))
    assert abs(find(wide_alone).truth.values[0] - 3) < 0.01
    assert "quadrature cannot reach it" in find(narrow_beside_wide(4)).reason
