import itertools
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_allclose
from scipy import stats

import harness
from harness.errors import Declined, InputError
from harness.estimate import Statistic
from harness.methods.peers.particles_filter import PYTHON_VARIABLE, ParticlesSmoother
from harness.methods.sequential.auto import AutoSmoother
from harness.methods.sequential.forward_algorithm import ForwardBackward
from harness.methods.sequential.grid_filter import GridSmoother
from harness.methods.sequential.kalman_filter import KalmanSmoother
from harness.methods.sequential.particle_smoother import ParticleSmoother
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.truth.finder import find_truth

SINGULAR = {"motion": [[1, 1], [0, 0]], "motion_covariance": [[0.3, 0], [0, 0]]}


def smoothing(model, expectations=None, **parameters):
    return load_problem(model, task="smoothing", parameters=parameters, expectations=expectations)


def run(method, problem, samples=1000, seed=0, **limits):
    return drive(method, problem, Budget(samples=samples, **limits), SeedSequence(seed))


def truth_of(problem):
    return find_truth(problem, call=lambda work, *given, **_: work(*given)).truth


def moments(problem, values):
    statistic = problem.quantities.statistic
    return values[statistic == Statistic.MEAN], values[statistic == Statistic.VARIANCE]


def conditioned(model):
    """Condition the joint normal law of all the states on all the observations at once."""
    steps, size = model.steps, len(model.sensor)
    roots = [model.first_root, *[model.motion_root] * (steps - 1)]
    powers = [np.linalg.matrix_power(model.motion, power) for power in range(steps)]
    root = np.block(
        [[powers[abs(t - s)] @ roots[s] * (s <= t) for s in range(steps)] for t in range(steps)]
    )
    mean, covariance = np.concatenate([p @ model.first_mean for p in powers]), root @ root.T
    sensor = np.kron(np.eye(steps), model.sensor)[model.is_seen]
    spread = sensor @ covariance @ sensor.T + model.sensor_variance * np.eye(len(sensor))
    gain = np.linalg.solve(spread, sensor @ covariance).T
    mean = mean + gain @ (model.observations[model.is_seen] - sensor @ mean)
    order = np.arange(steps * size).reshape(steps, size).ravel("F")
    return mean[order], (covariance - gain @ sensor @ covariance)[np.ix_(order, order)]


@pytest.mark.parametrize(
    "parameters",
    [{"missing": [0, 3, 7]}, SINGULAR, {"sensor_variance": 1e-6}, {"steps": 1}, {"seed": 3}],
)
def test_kalman_and_the_truth_match_conditioning_the_whole_series(parameters):
    problem = smoothing("linear-gaussian", **{"steps": 8} | parameters)
    mean, covariance = conditioned(problem.model)
    for values in (run(AutoSmoother(), problem).values, truth_of(problem).values):
        assert_allclose(moments(problem, values), (mean, covariance.diagonal()), atol=1e-8)


def test_the_truth_says_whether_statsmodels_could_answer():
    assert truth_of(smoothing("nile")).origin == "statsmodels, confirmed by kalman-smoother"
    assert truth_of(smoothing("linear-gaussian", **SINGULAR)).route == "kalman-smoother"


def test_forward_backward_matches_the_sum_over_all_paths():
    moves = [[0.5, 0.5, 0], [0, 0.3, 0.7], [0.4, 0, 0.6]]
    problem = smoothing("hidden-markov", steps=6, transitions=moves, missing=[2, 5])
    model, paths = problem.model, np.array(list(itertools.product(range(3), repeat=6)))
    masses = np.array(moves)[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    masses *= np.nanprod(stats.norm.pdf(model.observations, model.means[paths], 0.7), axis=1)
    means = masses @ paths / masses.sum()
    wanted = means, masses @ (paths - means) ** 2 / masses.sum()
    assert_allclose(moments(problem, run(ForwardBackward(), problem).values), wanted)


@pytest.mark.parametrize("parameters", [{"missing": [0, 4, 5, 11]}, {"jump": 8}, {"steps": 1}])
def test_the_grid_matches_kalman_within_its_stated_error(parameters):
    problem = replace(smoothing("local-level", **{"steps": 12} | parameters), asks_shape=False)
    grid, exact = run(GridSmoother(), problem), run(KalmanSmoother(), problem)
    assert (np.abs(grid.values - exact.values) <= grid.standard_errors).all()
    assert grid.standard_errors.max() < 1e-3


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("linear-gaussian", {}),
        ("linear-gaussian", {"proposal": "guided", "threshold": 0.1, "moves": 3}),
        ("hidden-markov", {"resampling": "multinomial", "threshold": 1}),
        ("stochastic-volatility", {"resampling": "residual"}),
        ("growth", {}),
    ],
)
def test_backward_sampling_matches_the_truth_within_its_errors(model, options):
    problem = replace(smoothing(model, steps=10, missing=[4], seed=1), asks_shape=False)
    found, truth = run(ParticleSmoother(**options), problem, 100_001), truth_of(problem)
    assert found.reliable and found.samples == 100_001
    assert (np.abs(found.values - truth.values) < 4.5 * found.standard_errors).all()
    assert np.median(found.standard_errors / truth.scales) < 0.02
    assert abs(found.log_evidence - truth.log_evidence) < 4 * found.log_evidence_standard_error


def test_intervals_cover_and_paths_do_not_coalesce_over_a_long_series():
    problem = replace(smoothing("local-level", steps=600), asks_shape=False)
    true, covered = run(KalmanSmoother(), problem).values, []
    for seed in range(4):
        found = run(ParticleSmoother(), problem, 3000, seed)
        covered.append((found.intervals[0] <= true) & (true <= found.intervals[1]))
        assert len(np.unique(found.trace.draws[0, :, 0])) > 300
    assert 0.92 < np.mean(covered) < 0.98


def test_the_kept_paths_have_the_joint_law_and_expectations_are_smoothed():
    problem = smoothing("local-level", {"high": lambda x: x["level"] > 0}, steps=6, deviation=0.5)
    found, (mean, covariance) = run(ParticleSmoother(), problem, 10_000), conditioned(problem.model)
    assert_allclose(np.cov(found.trace.draws[0].T), covariance, atol=0.025)
    assert_allclose(
        found.values[-6:], stats.norm.sf(0, mean, covariance.diagonal() ** 0.5), atol=0.04
    )


def mine(**changes):
    model = {
        "observations": np.sin(np.arange(20.0)),
        "first_state": lambda rng, count: rng.normal(size=(count, 2)),
        "transition": lambda rng, states, step: rng.normal(0.7 * states, 0.5),
        "observation_log_density": lambda seen, x, step: stats.norm.logpdf(seen, x[:, 0]),
        "transition_log_density": lambda x, before, step: -2 * ((x - 0.7 * before) ** 2).sum(1),
    }
    return smoothing({key: value for key, value in (model | changes).items() if value is not None})


def test_a_users_model_is_smoothed_as_its_twin_in_the_catalog_is():
    problem = mine()
    twin = smoothing(
        "linear-gaussian",
        motion=(0.7 * np.eye(2)).tolist(),
        motion_covariance=(0.25 * np.eye(2)).tolist(),
        observations=problem.model.observations.tolist(),
    )
    found = run(AutoSmoother(), problem, 20_000)
    misses = moments(problem, found.values)[0] - conditioned(twin.model)[0]
    assert found.reliable
    assert (np.abs(misses) < 4 * moments(problem, found.standard_errors)[0]).all()


@pytest.mark.parametrize(
    "density",
    [
        lambda x, before, step: stats.norm.logpdf(x, 0.7 * before, 0.25).sum(1),  # the variance
        lambda before, x, step: stats.norm.logpdf(x, 0.7 * before, 0.5).sum(1),
        lambda x, before, step: stats.norm.pdf(x, 0.7 * before, 0.5).prod(1),
    ],
)
def test_a_density_that_is_not_the_transitions_is_doubted(density):
    found = run(ParticleSmoother(), mine(transition_log_density=density), 10_000)
    assert "does not describe the moves" in found.doubts[0]


def test_what_cannot_be_smoothed_is_declined_with_what_to_add():
    with pytest.raises(Declined, match=r"transition_log_density\(states, previous, step\)"):
        run(AutoSmoother(), mine(transition_log_density=None))
    fixed = mine(transition=lambda rng, x, step: rng.normal(x, [1, 0]))
    tied = mine(transition=lambda rng, x, step: x + rng.normal(size=(len(x), 1)))
    for problem in (fixed, tied, smoothing("linear-gaussian", **SINGULAR)):
        with pytest.raises(Declined, match="noise"):
            run(ParticleSmoother(), problem)
    narrow = mine(transition_log_density=lambda x, at, step: np.log(np.abs(x - at).max(1) < 1))
    with pytest.raises(InputError, match="at step 19 is -inf for the move"):
        run(ParticleSmoother(), narrow)


def test_collapsed_paths_are_doubted_and_memory_is_kept():
    found = run(ParticleSmoother(), smoothing("hidden-markov"))
    assert "backward paths collapsed" in found.doubts[0]
    small = run(ParticleSmoother(), smoothing("nile"), 4000, memory=2_500_000)
    assert small.details["filters"] == 4
    for samples in (1, 5):
        assert not run(ParticleSmoother(), smoothing("nile"), samples).reliable


@pytest.mark.skipif(PYTHON_VARIABLE not in os.environ, reason="needs the `particles` library")
@pytest.mark.parametrize("backward", ["mcmc", "reject"])
def test_the_particles_library_agrees_with_the_grid(backward):
    problem = smoothing("stochastic-volatility", steps=20)
    found = run(ParticlesSmoother(backward=backward), problem, 4000)
    assert_allclose(*(moments(problem, x.values) for x in (found, truth_of(problem))), atol=0.08)


def users_smoother(model, observations, samples, rng):
    """Importance sampling of whole paths, weighted by all the observations."""
    paths = [model.first_state(rng, samples)]
    for step in range(1, len(observations)):
        paths.append(model.transition(rng, paths[-1], step))
    assert np.isfinite(model.transition_log_density(paths[1], paths[0], 1)).all()
    weights = np.exp(sum(model.log_likelihood(states, at) for at, states in enumerate(paths)))
    return {"means": np.average(paths, axis=1, weights=weights)}


def test_a_users_function_smooths_only_if_it_says_so_and_is_checked():
    asked = {"task": "smoothing", "parameters": {"steps": 3}, "samples": 200_000}
    with pytest.raises(InputError, match="marginals"):
        method = harness.declare(kind="time-series")(partial(users_smoother))
        harness.query("local-level", method=method, **asked)
    method = harness.declare(kind="time-series", task="smoothing")(partial(users_smoother))
    answer = harness.query("local-level", method=method, **asked).to_dict()
    assert answer["checked_by"] == "kalman-smoother" and answer["checked_error"] < 0.02
