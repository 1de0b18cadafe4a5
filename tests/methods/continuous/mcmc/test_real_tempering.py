import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.diagnostics.codes import Code
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit
from harness.methods.continuous.mcmc import parallel_tempering
from harness.problems.load import load_problem
from tests.real_support import assert_agrees, from_catalog, run, value_of
from tests.support import answer

NAME = "parallel-tempering"


@pytest.mark.parametrize("name", ["mixture", "eight-schools", "random-mixture", "dirichlet"])
def test_it_agrees_with_the_truth_and_its_log_evidence(name):
    problem, truth = from_catalog(name)
    estimate = run(NAME, problem, 300_000)
    assert estimate.log_evidence is not None
    assert_agrees(estimate, truth)


def test_it_weighs_a_mode_that_the_fit_lacks(monkeypatch):
    def log_density(x):
        return np.logaddexp(
            np.log(0.3) - (x[..., 0] ** 2) / 2, np.log(0.7) - (x[..., 0] - 20) ** 2 / 2
        )

    fit = MixtureFit((MixtureComponent(np.zeros(1), np.eye(1), 0.0),), 4.0)
    monkeypatch.setattr(parallel_tempering, "survey", lambda *_: (fit, 100.0))
    problem = load_problem({"log_density": log_density, "start": [0.0]})
    estimate = run(NAME, problem, 200_000)
    assert estimate.reliable
    assert value_of(problem, estimate.values, problem.model.variables[0]) == pytest.approx(
        14, abs=0.4
    )
    assert estimate.log_evidence == pytest.approx(np.log(2 * np.pi) / 2, abs=0.06)


def test_threads_change_no_number(monkeypatch):
    monkeypatch.setattr(parallel_tempering, "MIN_THREADED_OPERATIONS", 0)
    problem, method = load_problem("mixture"), parallel_tempering.ContinuousTempering(chains=40)
    one, two = (answer(method, problem, samples=60_000, threads=count) for count in (1, 2))
    assert_array_equal(one.values, two.values)
    assert one.log_evidence == two.log_evidence


def test_a_ladder_too_short_for_round_trips_is_doubted():
    problem = load_problem("random-gaussian", parameters={"dimension": 10})
    assert run(NAME, problem, 20_000, temperatures=2).has_doubt(Code.NOT_MIXED)
