import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from harness.errors import InputError
from harness.methods.peers.pymc_twins import twin_of
from harness.problems.continuous.load import CATALOG
from harness.problems.continuous.model import differences
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.load import load_problem

WITH_DENSITY = [name for name in CATALOG if name not in ("categorical", "arth150", "magic-irri")]

SMALL = {
    "varying-effects": {"groups": 4, "rows": 3},
    "item-response": {"persons": 5, "items": 3},
    "latent-gaussian-process": {"cells": 12},
    "volatility": {"steps": 11},
}


@pytest.mark.parametrize("name", WITH_DENSITY)
def test_gradients_and_transforms_match_finite_differences(name):
    model = CATALOG[name](**SMALL.get(name, {}))
    points = np.random.default_rng(0).normal(size=(model.dimension, 3))
    assert_allclose(model.gradient(points), differences(model.log_density, points), 1e-4, 1e-3)
    assert_allclose(model.unconstrain(model.constrain(points)), points, atol=1e-9)
    rows = range(model.dimension)
    jacobians = [differences(lambda at, row=row: model.constrain(at)[row], points) for row in rows]
    log_volumes = np.linalg.slogdet(np.moveaxis(jacobians, 2, 0))[1]
    assert_allclose(model.log_jacobian(points), log_volumes, atol=1e-6)


@pytest.mark.parametrize("name", [*SMALL, "funnel"])
def test_a_hierarchical_model_has_the_density_and_values_that_pymc_gives(name):
    model = CATALOG[name](**SMALL.get(name, {}))
    twin = PymcModel(name, twin_of(model))
    log_densities, _, values = (numbers[..., :20] for numbers in twin.probe())
    points = twin._probed_points()[:20].T
    assert_allclose(model.log_density(points), log_densities, 1e-7)
    if name != "funnel":
        rows = [twin.variables.index(variable) for variable in model.variables]
        assert_allclose(model.constrain(points), values[rows], atol=1e-9)


def test_the_latent_process_has_materns_covariance():
    model, shared = CATALOG["latent-gaussian-process"](cells=200), np.array([[0], [1.5], [0.05]])
    root = model.effects(shared, np.eye(200))
    distances = 3**0.5 * np.arange(100) / 200 / 0.05
    assert_allclose(
        (root @ root.T)[0, :100], 2.25 * (1 + distances) * np.exp(-distances), atol=1e-3
    )


def test_a_network_with_evidence_is_its_prior_times_its_likelihood():
    whole = load_problem("ecoli70").model
    seen = {"lacY": 2.0, "b1191": -1.0}
    model = load_problem("ecoli70", evidence={"lacY": "2", "B1191": -1}).model
    points = model.draw_prior(np.random.default_rng(0), 4)
    by_name = dict(zip(model.variables, points, strict=True))
    full = np.array(
        [by_name.get(name, np.full(4, seen.get(name))) for name in whole.variables], float
    )
    assert_allclose(model.log_density(points), whole.log_density(full))
    noise = full - whole.centre[:, None]
    noise -= whole.network.weights @ noise
    terms = stats.norm.logpdf(noise, scale=np.sqrt(whole.network.variances)[:, None])
    assert_allclose(model.log_likelihood(points), terms[~model.network.is_free].sum(axis=0))


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ({"covariance": [[1, 2], [2, 1]]}, {}, "not positive semi-definite"),
        ({"covariance": [[1e-12, 2e-6], [2e-6, 1]]}, {}, "not positive semi-definite"),
        ({"covariance": [[1, 0.5], [0.1, 1]]}, {}, "not symmetric"),
        ({"covariance": [[1, np.nan], [np.nan, 1]]}, {}, "finite"),
        ({"covariance": np.eye(2), "mean": [1, 2, 3]}, {}, "3 entries"),
        ({"precision": [[1, 2], [2, 1]]}, {}, "not positive definite"),
        ({"precision": [[1, -1], [-1, 1]]}, {}, "not positive definite"),
        (stats.norm(0, -1), {}, "outside their range"),
        (stats.norm([0, 1]), {}, "one distribution"),
        (stats.gamma, {}, "shapes"),
        ({"cdf": lambda x: np.full_like(x, 0.5)}, {}, "rise from 0 to 1"),
        ({"log_density": lambda x: 0.0, "start": [0, 0]}, {}, "depends on the point"),
        ("scipy", {"parameters": {"distribution": "gama"}}, "Did you mean 'gamma'"),
        ("categorical", {"parameters": {"probabilities": [0.5, 0.6]}}, "sum to 1"),
        ("ecoli70", {"evidence": {"lacY": "high"}}, "must be numbers"),
        ("ecoli70", {"evidence": {"lacYY": 1}}, "Did you mean 'lacY'"),
        ("clutter", {"evidence": {"theta": 1}}, "takes no evidence"),
        ("eight-schools", {"task": "map"}, "no mode"),
        ("gaussian", {"expectations": {"h": 3}}, "must be functions"),
    ],
)
def test_bad_input_is_refused_by_name(model, options, words):
    with pytest.raises(InputError, match=words):
        load_problem(model, **options)


def test_an_arrays_name_asks_for_all_of_it():
    quantities = load_problem("eight-schools", variables=["theta", "TAU"]).quantities
    asked = {quantities.variables[index] for index in quantities.variable[quantities.asked]}
    assert asked == set(quantities.variables) - {"mu"}


def test_expectations_pick_draws_by_name_or_by_column():
    functions = {"a": lambda x: x["theta"].sum(axis=1), "b": lambda x: x[:, 0] * x["tau"]}
    values = np.random.default_rng(0).normal(size=(10, 7))
    results = load_problem("eight-schools", expectations=functions).expectations.evaluate(values)
    assert_allclose(results, [values[2:].sum(axis=0), values[0] * values[1]])


def test_an_expectation_that_returns_nan_is_named():
    expectations = load_problem("gaussian", expectations=np.log).expectations
    with pytest.raises(InputError, match="'log' returned nan"):
        expectations.evaluate(np.array([[1.0, -1.0]]))
