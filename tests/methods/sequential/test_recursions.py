"""The exact filters, the grid and `auto`. The truth's tests hold the first two to brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import harness
from harness.errors import Declined, NoAnswer
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from tests.real_support import run
from tests.support import answer


def normal(x, mean, deviation):
    return -0.5 * ((x - mean) / deviation) ** 2 - np.log(deviation * np.sqrt(2 * np.pi))


def student(x, centre, scale):
    return np.log(3 / 8 / scale) - 2.5 * np.log1p(((x - centre) / scale) ** 2 / 4)


def walk(observations, deviation=0.2, **changes):
    return {
        "observations": observations,
        "first_state": lambda rng, count: rng.normal(size=count),
        "first_log_density": lambda x: normal(x, 0, 1),
        "transition": lambda rng, x, step: rng.normal(x, deviation),
        "transition_log_density": lambda x, before, step: normal(x, before, deviation),
        "observation_log_density": lambda seen, x, step: student(seen, x, 0.5),
    } | changes


def brute_force(model, low, high, size):
    """Return the means, variances, log likelihood and CDFs, in logs on one fixed grid."""
    edges = np.linspace(low, high, size + 1)
    grid, width = (edges[1:] + edges[:-1]) / 2, np.log(edges[1] - edges[0])
    moves = model["transition_log_density"](grid[:, None], grid, 1) + width
    logs, total, shares = model["first_log_density"](grid) + width, 0.0, []
    for step, seen in enumerate(model["observations"]):
        logs = logsumexp(moves + logs, axis=1) if step else logs
        logs = logs + (0 if seen is None else model["observation_log_density"](seen, grid, step))
        total, logs = total + logsumexp(logs), logs - logsumexp(logs)
        shares.append(np.exp(logs))
    means = shares @ grid
    variances = (shares * (grid - means[:, None]) ** 2).sum(axis=1)
    return means, variances, total, (edges[1:], np.cumsum(shares, axis=1))


HARD = {
    "a jump": (walk([0, 0.2, -0.1, 0.1] + [8.0] * 12), -7, 13, 500),
    "a jump that is followed only much later": (walk([0, 0] + [40.0] * 36, 0.4), -8, 48, 450),
    "a jump between heavy tails": (
        walk(
            [0, 0.3, 25, 25, None, 24],
            transition=lambda rng, x, step: x + 0.4 * rng.standard_t(4, len(x)),
            transition_log_density=lambda x, before, step: student(x, before, 0.4),
        ),
        -40, 60, 1000,
    ),
    "a mode that fades and returns": (
        walk(
            [(9, 2)] * 12 + [(9, -3)] * 12,
            0.1,
            observation_log_density=lambda seen, x, step: (
                normal(seen[0], x * x, 1) + normal(seen[1], x, 1)
            ),
        ),
        -5, 5, 400,
    ),
    "a state that wanders far": (
        walk(
            [12.0 * step for step in range(8)],
            1.0,
            observation_log_density=lambda seen, x, step: normal(seen, x, 1),
        ),
        -8, 90, 700,
    ),
    "a state between bounds": (
        walk(
            [0.9, 1.4, None, 1.2, -0.5, 0.0],
            first_state=lambda rng, count: rng.random(count),
            first_log_density=lambda x: np.where((x > 0) & (x < 1), 0.0, -np.inf),
            transition=lambda rng, x, step: stats.truncnorm.rvs(
                -x / 0.2, (1 - x) / 0.2, x, 0.2, random_state=rng
            ),
            transition_log_density=lambda x, before, step: (
                np.where((x > 0) & (x < 1), normal(x, before, 0.2), -np.inf)
                - np.log(stats.norm.cdf(1, before, 0.2) - stats.norm.cdf(0, before, 0.2))
            ),
        ),
        0, 1, 500,
    ),
    "a positive state whose density is NaN below zero": (
        walk(
            [1.0, 0.1, -0.3, 2.0, 2.5],
            first_state=lambda rng, count: rng.lognormal(0, 0.4, count),
            first_log_density=lambda x: normal(np.log(x), 0, 0.4) - np.log(x),
            transition=lambda rng, x, step: x * rng.lognormal(0, 0.2, len(x)),
            transition_log_density=lambda x, before, step: (
                normal(np.log(x), np.log(before), 0.2) - np.log(x)
            ),
        ),
        0, 10, 800,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", HARD)
def test_the_grid_keeps_the_state(case):
    model, *grid = HARD[case]
    means, variances, log_likelihood, (edges, cdfs) = brute_force(model, *grid)
    estimate = run("grid-filter", load_problem(model), 10**8)
    values, errors = estimate.values.reshape(-1, 7), estimate.standard_errors.reshape(-1, 7)
    assert estimate.reliable and not estimate.exact and errors[:, 2:].max() < 3e-3
    assert (np.abs(values[:, 0] - means) < errors[:, 0] + 2e-4 * variances**0.5).all()
    assert (np.abs(values[:, 1] - variances) < errors[:, 1] + 5e-4 * variances).all()
    assert abs(estimate.log_evidence - log_likelihood) < estimate.log_evidence_standard_error + 1e-4
    below = [np.interp(at, edges, cdf) for at, cdf in zip(estimate.cdf_points, cdfs, strict=True)]
    assert_allclose(values[:, 2:], below, atol=4e-3)  # the error of the linear interpolation


@pytest.mark.parametrize(
    "parameters",
    [
        {"sensor_deviation": 1e-4, "missing": (0, 3)},
        {"outlier": 100.0},
        {"deviation": 0.02, "sensor_deviation": 1.0, "jump": 2.0, "at": 0.2, "steps": 40},
    ],
)
def test_the_grid_is_within_its_errors_of_kalman(parameters):
    problem = load_problem("local-level", parameters={"steps": 10} | parameters)
    grid, exact = run("grid-filter", problem, 10**8), run("kalman-filter", problem, 1)
    values, true = grid.values.reshape(-1, 7), exact.values.reshape(-1, 7)
    true[:, 2:] = stats.norm.cdf(grid.cdf_points, true[:, :1], true[:, 1:2] ** 0.5)
    assert exact.exact and (np.abs(values - true).ravel() <= grid.standard_errors).all()
    assert abs(grid.log_evidence - exact.log_evidence) <= grid.log_evidence_standard_error


def test_the_grid_gives_no_variance_where_there_is_none():
    model = walk(
        [0.0, None],
        transition=lambda rng, x, step: x + rng.standard_cauchy(len(x)),
        transition_log_density=lambda x, before, step: stats.cauchy.logpdf(x, before),
    )
    with pytest.raises(NoAnswer, match="no variance"):
        run("grid-filter", load_problem(model), 100)


def test_the_forward_algorithm_brings_back_a_state_of_vanishing_probability():
    fixed = {"transitions": ((1, 0), (0, 1)), "means": (0, 30), "deviation": 1.0}
    problem = load_problem(
        "hidden-markov", parameters=fixed | {"observations": (0,) * 3 + (30,) * 4}
    )
    assert run("forward-algorithm", problem, 1).values[-3] == pytest.approx(1)


@pytest.mark.parametrize("method", ["kalman-filter", "grid-filter"])
def test_an_expectation_has_an_error_that_holds(method):
    problem = load_problem("nile", expectations={"high": lambda x: x["level"] > 900})
    estimate = run(method, problem, 1)
    means, variances = estimate.values[:700].reshape(-1, 7).T[:2]
    misses = np.abs(estimate.values[700:] - stats.norm.sf(900, means, variances**0.5))
    assert not estimate.exact and (misses < 5 * estimate.standard_errors[700:] + 2e-5).all()
    assert misses.max() < 1e-3


@pytest.mark.parametrize(
    ("method", "model"),
    [("kalman-filter", "nile"), ("forward-algorithm", "hidden-markov"), ("grid-filter", "growth")],
)
def test_too_little_time_is_declined(method, model):
    problem = load_problem(model)
    with pytest.raises(Declined, match="needs about"):
        answer(make_method(method, problem.kind, problem.task), problem, seconds=1e-3)


@pytest.mark.parametrize("method", [None, "grid-filter"])
def test_a_long_series_gets_the_time_for_its_grid_by_default(method):
    question = {"parameters": {"steps": 2000}, "check": False}
    with pytest.raises(Declined, match="needs about"):
        harness.query("stochastic-volatility", method="grid-filter", seconds=1, **question)
    found = harness.query("stochastic-volatility", method=method, **question)
    assert found.method == "grid-filter" and found.reliable


@pytest.mark.parametrize(
    ("model", "options", "route"),
    [
        ("nile", {}, "kalman-filter"),
        ("hidden-markov", {}, "forward-algorithm"),
        (walk([0.0, 1.0]), {}, "grid-filter"),
        (walk([0.0, 1.0], first_log_density=None), {}, "particle-filter"),
        (walk([0.0, 1.0], first_log_density=lambda x: x * np.nan), {}, "particle-filter"),
        ("nile", {"resampling": "residual"}, "particle-filter"),
    ],
)
def test_auto_takes_the_best_route_and_keeps_draws_of_the_last_state(model, options, route):
    found = harness.query(model, samples=5000, **options)
    ((name, draws),) = found.to_arviz().posterior.data_vars.items()
    last = list(found.means)[-1]
    assert found.method == route and last.startswith(name)
    assert abs(draws.values.mean() - found.means[last]) < 0.15 * found.variances[last] ** 0.5
