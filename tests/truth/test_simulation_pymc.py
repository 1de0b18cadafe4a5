"""A PyMC model with simulated data is the model that its user would have built from those data."""

import pickle

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

from harness.problems.continuous import pymc_model
from harness.problems.load import load_problem
from harness.truth.simulation import simulator, why_not_simulated

X = np.linspace(-1, 1, 12)
SERIES = np.random.default_rng(0).normal(size=12).cumsum()


def counts(data):
    with pm.Model() as model:
        slope, spread = pm.Normal("slope"), pm.HalfNormal("spread")
        level = pm.Normal("level", 0, spread, observed=data[12])
        pm.Poisson("counts", pm.math.exp(level + slope * X), observed=pm.Data("seen", data[:12]))
        pm.Deterministic("gap", level - slope)
    return model


def classes(data):
    with pm.Model() as model:
        share = pm.Beta("share", 2, 2)
        source = pm.Bernoulli("source", share, shape=12)
        table = pm.math.constant([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
        pm.Categorical("answers", table[source], observed=data[:12].astype(int))
    return model


@pytest.mark.parametrize("build", [counts, classes])
def test_cases_share_their_code_and_keep_their_own_data(build, monkeypatch):
    problem = load_problem(build(np.ones(13)))
    source = simulator(problem)
    first = source.case(0).problem.model
    points = np.random.default_rng(0).normal(size=(first.dimension, 5))
    functions = ["log_density", "gradient", "constrain"][: 3 if build is counts else 1]
    first.prepare(*functions)
    with monkeypatch.context() as patch:
        patch.setattr(pymc_model.PymcModel, "_build", None)
        second = source.case(1).problem.model
        found = [[getattr(one, name)(points) for one in (first, second)] for name in functions]
    assert len({one.digest for one in (problem.model, first, second)}) == 3
    for at, model in enumerate((first, second)):
        fresh = load_problem(build(model.observations)).model
        assert model.variables == fresh.variables
        for name, results in zip(functions, found, strict=True):
            assert_allclose(results[at], getattr(fresh, name)(points), 1e-9)
    assert_allclose(second.probe()[0], fresh.probe()[0])
    logp = second.pymc.compile_logp(mode="FAST_COMPILE")(second.as_named(points[:, 0]))
    assert_allclose(logp, found[0][1][0])
    assert_allclose(pickle.loads(pickle.dumps(second)).observations, second.observations)


def imputed(data):
    gapped = np.full((4, 2), np.nan)
    gapped.ravel()[[0, 1, 3, 4, 6, 7]] = data[:6]
    with pm.Model() as model:
        pm.MvNormal("pairs", pm.Normal("mean") * np.ones(2), [[1, 0.8], [0.8, 1]], observed=gapped)
    return model


def bounded_by_data(data):
    with pm.Model() as model:
        top = pm.LogNormal("top", 0, pm.HalfNormal("spread"), observed=data[0])
        pm.Normal("y", pm.Uniform("level", 0, top), observed=data[1:4])
    return model


@pytest.mark.filterwarnings("ignore:Data in pairs contains missing")
@pytest.mark.parametrize("build", [imputed, bounded_by_data])
def test_new_data_reach_imputed_entries_and_transforms(build):
    model, rng = load_problem(build(X + 2)).model, np.random.default_rng(0)
    draw = model.draw_joint(rng)
    replaced = model.replaced(draw.data)
    fresh = load_problem(build(replaced.observations)).model
    points = rng.normal(size=(model.dimension, 3))
    assert_allclose(replaced.log_density(points), fresh.log_density(points))
    assert_allclose(replaced.constrain(draw.point[:, None])[:, 0], draw.values)


def test_an_ordered_prior_is_drawn_by_rejection():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", shape=2, transform=ordered, initval=[0, 1])
        pm.Normal("y", cuts, 1, observed=[0, 1])
    source = simulator(load_problem(model))
    highs = [source.case(index).draw[1] for index in range(200)]
    assert abs(np.mean(highs) - np.pi**-0.5) < 4 * 0.83 / np.sqrt(200)  # the larger of two normals


def custom(mean, **random):
    pm.CustomDist("y", mean, logp=lambda y, mu: -0.5 * (y - mu) ** 2, observed=X, **random)


def treated(mean, is_covariate):
    """So few changes of value could match a covariate by chance, so only the graph can tell."""
    given = pm.Data("given", (X > 0).astype(int))
    drawn = pm.Bernoulli("treated", 0.5, observed=given, shape=given.shape)
    pm.Normal("y", mean * (given if is_covariate else drawn), observed=SERIES)


@pytest.mark.parametrize(
    ("finish", "reason"),
    [
        (lambda mean: pm.Flat("other"), "flat"),
        (lambda mean: pm.Potential("pull", -(mean**2)), "Potential 'pull'"),
        (lambda mean: pm.Normal("y", mean * SERIES[:-1], observed=SERIES[1:]), "covariates"),
        (lambda mean: treated(mean, is_covariate=True), "covariates"),
        (lambda mean: treated(mean, is_covariate=False), None),
        (lambda mean: pm.Normal("y", mean, observed=X, total_size=99), "total_size"),
        (lambda mean: pm.Beta("other", 0.001, 0.001), "vague"),
        (custom, "no `random`"),
        (lambda m: custom(m, random=lambda mu, rng, size: rng.normal(mu, 1.5, size)), "not follow"),
        (lambda m: custom(m, random=lambda mu, rng, size: rng.normal(mu, 1, size)), None),
    ],
)
def test_a_model_that_cannot_be_simulated_is_refused_with_its_reason(finish, reason):
    with pm.Model() as model:
        finish(pm.Normal("mean"))
    found = why_not_simulated(load_problem(model))
    assert reason in found if reason else found is None
