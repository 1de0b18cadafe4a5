"""The closed forms are held against the densities themselves, summed on a grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from harness.problems.continuous.model import differences
from harness.problems.load import load_problem
from tests.real_support import solved

NAMES = ["random-gaussian", "random-warped", "random-funnel", "random-mixture"]


@pytest.mark.parametrize("name", NAMES)
def test_the_truth_is_that_of_the_density(name):
    product = {"product": lambda x: x[:, 0] * x[:, 1]}
    problem, truth = solved(
        load_problem(name, parameters={"dimension": 2, "seed": 3}, expectations=product)
    )
    axis, step = np.linspace(-40, 40, 1601, retstep=True)
    points = np.reshape(np.meshgrid(axis, axis, indexing="ij"), (2, -1))
    masses = np.exp(problem.model.log_density(points)) * step**2
    assert masses.sum() == pytest.approx(1, abs=1e-4)
    table, means = truth.values[:-1].reshape(2, 7), points @ masses
    assert_allclose(table[:, 0], means, atol=1e-3)
    assert_allclose(table[:, 1], (points - means[:, None]) ** 2 @ masses, rtol=1e-3)
    assert truth.values[-1] == pytest.approx(points.prod(axis=0) @ masses, abs=0.01)
    for owner, place, score in truth.cdf_knots.T[::7]:
        cdf = masses.reshape(len(axis), -1).sum(axis=1 - int(owner)).cumsum()
        assert np.interp(place, axis + step / 2, cdf) == pytest.approx(ndtr(score), abs=3e-3)


@pytest.mark.parametrize("name", NAMES)
def test_the_gradient_is_the_densitys(name):
    model = load_problem(name).model
    points = np.random.default_rng(0).normal(0, 2, (model.dimension, 20))
    assert_allclose(model.gradient(points), differences(model.log_density, points), 1e-4, 1e-5)
