"""Every sampler refuses a posterior with no integral, and none refuses heavy tails."""

import numpy as np
import pytest
from scipy.special import log_expit

from harness.errors import Improper
from harness.methods.continuous.base import require_proper
from harness.problems.load import load_problem
from harness.running.budget import Budget
from tests.real_support import run


def posterior(name, size):
    rng = np.random.default_rng(size)
    design, truth = rng.standard_normal((6 * size + 20, size)), rng.standard_normal(size)
    outcomes = design @ truth + rng.standard_normal(len(design))
    collinear = np.column_stack((design[:, :-1], design[:, 0] + 0.7 * design[:, 1]))
    separable = design * np.sign(design @ truth)[:, None]

    def extra_variance(x):
        variance, residuals = 0.64 + np.exp(2 * x[:, -1]), outcomes - x[:, :-1] @ design[:, :-1].T
        return -0.5 * ((residuals**2).sum(axis=1) / variance + len(design) * np.log(variance))

    def hierarchy(x):
        effects = (x[:, 1:] * np.exp(-x[:, :1])) ** 2 + (x[:, 1:] - truth[1:]) ** 2
        return -(size - 1) * x[:, 0] - 0.5 * effects.sum(axis=1)

    densities = {
        "extra variance": extra_variance,
        "collinear": lambda x: -0.5 * ((outcomes - x @ collinear.T) ** 2).sum(axis=1),
        "separable": lambda x: log_expit(x @ separable.T).sum(axis=1),
        "flat log scale": hierarchy,
        "vague priors": lambda x: densities["collinear"](x) - ((x / 1e4) ** 2).sum(axis=1),
        "Cauchy priors": lambda x: densities["separable"](x) - np.log1p(x**2).sum(axis=1),
        "half-Cauchy scale": lambda x: hierarchy(x) + x[:, 0] - np.logaddexp(0, 2 * x[:, 0]),
    }
    return load_problem({"log_density": densities[name], "start": np.zeros(size)})


@pytest.mark.parametrize("size", [3, 16])
@pytest.mark.parametrize("name", ["extra variance", "collinear", "separable", "flat log scale"])
def test_auto_calls_it_improper(name, size):
    with pytest.raises(Improper, match="improper"):
        run("auto", posterior(name, size), 2000)


@pytest.mark.parametrize(
    "method",
    ["importance", "rejection", "hamiltonian", "langevin", "sequential-monte-carlo", "emcee"],
)
def test_so_does_every_sampler(method):
    with pytest.raises(Improper, match="improper"):
        run(method, posterior("collinear", 3), 2000)


@pytest.mark.parametrize("size", [3, 16])
@pytest.mark.parametrize("name", ["vague priors", "Cauchy priors", "half-Cauchy scale"])
def test_a_proper_prior_mends_it(name, size):
    require_proper(posterior(name, size).model, Budget(samples=2000))


@pytest.mark.parametrize("groups", [3, 8, 20])
@pytest.mark.parametrize("seed", range(3))
def test_a_centred_hierarchy_is_proper_though_its_neck_rises_for_ever(groups, seed):
    readings = np.random.default_rng(seed).normal(5, 12, groups)

    def log_density(x):
        mean, log_scale, effects = x[:, :1], x[:, 1], x[:, 2:]
        priors = log_scale - np.logaddexp(0, 2 * (log_scale - 1.6)) - mean[:, 0] ** 2 / 50
        squares = (effects - mean) ** 2 * np.exp(-2 * x[:, 1:2]) + (effects - readings) ** 2 / 144
        return priors - groups * log_scale - squares.sum(axis=1) / 2

    problem = load_problem({"log_density": log_density, "start": np.zeros(groups + 2)})
    require_proper(problem.model, Budget(samples=2000))
