"""PyMC models and peers. Compiling is slow, so most tests share one model."""

import os
import sys

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from harness.errors import Declined, NoAnswer
from harness.methods.peers.pymc_twins import twin_of
from harness.problems.continuous.load import CATALOG
from harness.problems.load import load_problem
from harness.truth.cdfs import cdf_at
from harness.truth.real import reference
from tests.real_support import assert_agrees, from_catalog, run, solved, value_of


def counts_model(counts=(3, 5, 4), rate=1.0):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, rate), observed=pm.Data("counts", np.array(counts)))
        pm.Normal("shift", [1, -1], 2, shape=2)
    return model


@pytest.fixture(scope="module")
def conjugate():
    return solved(cloudpickle.loads(cloudpickle.dumps(load_problem(counts_model()))))


def test_a_transformed_variable_has_its_conjugate_posterior(conjugate):
    problem, truth = conjugate
    assert problem.quantities.variables == ("rate", "shift[0]", "shift[1]")
    assert value_of(problem, truth.values, "rate") == pytest.approx(14 / 4, abs=1e-4)
    points = np.array([[2.0, 3.0, 3.5, 5.0]])
    assert_allclose(cdf_at(truth.cdf_knots, points), stats.gamma.cdf(4 * points, 14), atol=1e-4)


@pytest.mark.parametrize("method", ["metropolis-hastings", "importance"])
def test_our_samplers_run_on_its_compiled_density(conjugate, method):
    problem, truth = conjugate
    assert_agrees(run(method, problem, 20_000), truth)


def test_the_digest_follows_the_model_and_its_data():
    changed = [counts_model(), counts_model((3, 5, 5)), counts_model(rate=2.0), counts_model()]
    digests = [load_problem(model).digest for model in changed]
    assert len(set(digests)) == 3 and digests[0] == digests[3]


def test_nuts_agrees_and_starts_afresh_each_run(conjugate):
    problem, truth = conjugate
    # Errors come from the spread between chains, so it takes many for 5 of them to be a limit.
    options = {"chains": 16, "target_accept": 0.9}
    assert_agrees(run("pymc", problem, 6400, burn_in=100, **options), truth)
    first, second = (run("pymc", problem, 240, burn_in=10, **options) for _ in range(2))
    assert_array_equal(first.values, second.values)


def test_nutpie_agrees_and_its_seed_alone_decides(conjugate):
    pytest.importorskip("nutpie")
    problem, truth = conjugate
    for mass in ("diagonal", "low-rank"):
        estimate = run("nutpie", problem, 20_000, mass=mass)
        assert estimate.samples == 20_000
        assert_agrees(estimate, truth, errors=10)
    first, second = (run("nutpie", problem, 400) for _ in range(2))
    assert_array_equal(first.values, second.values)
    assert len(np.unique(first.trace.draws[:, -1, 0])) == 4


def test_nutpies_divergences_are_a_doubt(conjugate):
    pytest.importorskip("nutpie")
    estimate = run("nutpie", conjugate[0], 4000, mass="diagonal", target_accept=0.05)
    assert "divergences" in estimate.doubts[-1]


def test_pymcs_nuts_is_its_own_though_nutpie_is_installed(conjugate, monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)  # so that importing it fails
    monkeypatch.delattr(pm, "sample")
    assert run("pymc", conjugate[0], 100, burn_in=10, target_accept=0.9).samples == 100


def test_a_thinned_reference_of_many_dimensions_is_within_its_precision(monkeypatch):
    problem = load_problem("gaussian-field", parameters={"size": 5})
    monkeypatch.setattr(reference, "MAX_DRAWS", 16_000)
    monkeypatch.setattr(reference, "MAX_NUMBERS", 25 * 6000)
    monkeypatch.setattr(reference, "SECOND_METHOD_SHARE", 0.008)
    solution, (_, truth) = reference.by_reference(problem, seconds=60), solved(problem)
    stand_in = solution.truth(problem.summaries, problem.expectations)
    assert "4,000 draws" in stand_in.origin and "by hamiltonian" in stand_in.origin
    assert np.abs((stand_in.values - truth.values) / truth.scales).max() < 1.5 * stand_in.precision


def test_a_funnel_gets_no_reference_and_is_told_why():
    with pytest.raises(NoAnswer, match="centred on the unknown scale"):
        reference.by_reference(load_problem("funnel", parameters={"dimension": 4}), seconds=1)


def test_a_reference_run_is_labelled_and_within_its_precision(conjugate, monkeypatch):
    problem, truth = conjugate
    monkeypatch.setattr(reference, "MAX_DRAWS", 8000)
    monkeypatch.setattr(reference, "SECOND_METHOD_SHARE", 0.02)
    solution = reference.by_reference(problem, seconds=6)
    stand_in = solution.truth(problem.summaries, problem.expectations)
    assert stand_in.origin.startswith("reference") and "by metropolis-hastings" in stand_in.origin
    assert f"precision {stand_in.precision:.2g}" in stand_in.origin
    assert np.abs((stand_in.values - truth.values) / truth.scales).max() < 1.5 * stand_in.precision


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda draws: draws + np.eye(4)[:, :1], "R-hat"),
        (lambda draws: draws[..., :150], r"an ESS of \d+, .* Try about \d+ s"),
        (lambda draws: draws * 1.2, "disagree"),
    ],
)
def test_a_reference_that_fails_a_check_is_no_truth(conjugate, monkeypatch, spoil, words):
    problem, _ = conjugate
    rng = np.random.default_rng(0)
    exact = np.vstack(
        (rng.gamma(14, 1 / 4, (1, 4, 2000)), rng.normal([[[1]], [[-1]]], 2, (2, 4, 2000)))
    )
    monkeypatch.setattr(reference, "_nuts_draws", lambda *_: (spoil(exact), 0))
    monkeypatch.setattr(reference, "SECOND_METHOD_SHARE", 0.02)
    with pytest.raises(NoAnswer, match=words):
        reference.by_reference(problem, seconds=6)


@pytest.mark.parametrize(
    "name", ["clutter", "mixture", "normal-mean", "probit", "logistic", "eight-schools"]
)
def test_a_twin_has_its_models_density(name):
    model = CATALOG[name]()
    twin, point = twin_of(model), np.random.default_rng(0).normal(size=model.dimension)
    start = twin.initial_point()
    parts = np.split(point, np.cumsum([np.size(value) for value in start.values()]))
    named = {
        key: part.reshape(np.shape(start[key])) for key, part in zip(start, parts, strict=False)
    }
    log_density = twin.compile_logp(mode="FAST_COMPILE")(named)
    assert log_density == pytest.approx(model.log_density(point[:, None])[0])


@pytest.mark.parametrize("move", ["stretch", "differential"])
def test_emcee_agrees(move):
    pytest.importorskip("emcee")
    problem, truth = from_catalog("dirichlet")
    assert_agrees(run("emcee", problem, 50_000, move=move), truth)


def test_particles_agrees_in_its_own_environment():
    if not os.environ.get("HARNESS_PARTICLES_PYTHON"):
        pytest.skip("HARNESS_PARTICLES_PYTHON does not name a Python that has `particles`")
    problem, truth = from_catalog("stochastic-volatility", steps=20)
    estimate = run("particles-filter", problem, 20_000)
    assert estimate.log_evidence == pytest.approx(truth.log_evidence, abs=0.1)
    assert np.nanmax(np.abs(estimate.values - truth.values) / truth.scales) < 0.1


def test_particles_is_skipped_without_its_environment():
    with pytest.raises(Declined, match="needs a Python"):
        run(
            "particles-filter", load_problem("stochastic-volatility"), 100, python="/no/such/python"
        )
