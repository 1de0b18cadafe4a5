from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from harness.problems.load import load_problem
from tests.real_support import find, from_catalog, solved, value_of


def test_nile_has_its_published_likelihood_and_last_level():
    problem, truth = from_catalog("nile")
    assert truth.log_evidence == pytest.approx(-639.3007, abs=1e-4)
    assert value_of(problem, truth.values, "level[99]") == pytest.approx(798.37, abs=0.005)


def test_kalman_matches_conditioning_the_joint_normal():
    problem, truth = from_catalog("linear-gaussian", steps=6, missing=(2,))
    model, steps = problem.model, range(6)
    # Each state is a linear map of the first state and the noises so far.
    maps = [np.eye(2, 12)]
    for step in steps[1:]:
        maps.append(model.motion @ maps[-1] + model.motion_root @ np.eye(2, 12, 2 * step))
    readings = np.array([maps[step][0] for step in steps])[model.is_seen]
    covariance, seen = readings @ readings.T + np.eye(5), model.observations[model.is_seen]
    assert truth.log_evidence == pytest.approx(
        stats.multivariate_normal(cov=covariance).logpdf(seen)
    )
    last = maps[-1] @ readings.T @ np.linalg.solve(covariance, seen)
    assert_allclose(
        [value_of(problem, truth.values, f"{name}[5]") for name in model.components], last
    )


def test_the_forward_algorithm_matches_a_sum_over_paths():
    problem, truth = from_catalog("hidden-markov", steps=5, missing=(1,))
    model, paths = problem.model, np.array(list(product(range(3), repeat=5)))
    emissions = stats.norm.pdf(model.observations, model.means[paths], 0.7)
    weights = model.transitions[paths[:, :-1], paths[:, 1:]].prod(1) * np.nanprod(emissions, 1) / 3
    assert truth.log_evidence == pytest.approx(np.log(weights.sum()))
    first = weights[paths[:, -1] == 0].sum() / weights.sum()
    assert value_of(problem, truth.values, "state[4]", "CDF at 0") == pytest.approx(first)


def users_nile(**more):
    return {
        "observations": load_problem("nile").model.observations,
        "first_state": lambda rng, count: rng.normal(1000, 1e5**0.5, count),
        "transition": lambda rng, states, step: rng.normal(states, 1469.1**0.5),
        "observation_log_density": lambda seen, states, step: stats.norm.logpdf(
            seen, states, 15099**0.5
        ),
    } | more


def test_the_grid_matches_kalman_within_its_stated_precision():
    given = users_nile(
        first_log_density=lambda states: stats.norm.logpdf(states, 1000, 1e5**0.5),
        transition_log_density=lambda states, previous, step: (
            -0.5 * ((states - previous) ** 2 / 1469.1 + np.log(2 * np.pi * 1469.1))
        ),
    )
    square = {"square": lambda x: x[:, 0] ** 2}
    _, on_grid = solved(load_problem(given, expectations=square))
    _, exact = solved(load_problem("nile", expectations=square))
    assert on_grid.log_evidence == pytest.approx(exact.log_evidence, abs=on_grid.precision)
    assert (
        np.abs((on_grid.values - exact.values) / exact.scales).max()
        < on_grid.precision + exact.precision
        < 0.01
    )


def test_three_functions_alone_give_no_truth_and_say_why():
    finding = find(load_problem(users_nile()))
    assert finding.truth is None and "transition_log_density" in finding.reason
