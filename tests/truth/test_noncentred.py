import numpy as np
import pymc as pm
import pytest
from scipy import stats

from harness.errors import NoAnswer
from harness.estimate import Truth
from harness.problems.load import load_problem
from harness.truth import continuous
from harness.truth.finder import find_truth
from harness.truth.real.peaks import MissedMass
from tests.fits import in_process


@pytest.fixture(scope="module")
def funnel():
    with pm.Model() as model:
        log_variance = pm.Normal("v", 0, 3, initval=1.0)
        pm.StudentT("x", nu=5, mu=2, sigma=pm.math.exp(log_variance / 2), shape=2)
        pm.Normal("apart")
    return load_problem(model)


def sought(problem, failure, monkeypatch):
    """Return the finding, and the models that were tried, when the first of them fails."""
    tried = []

    def find(problem, seconds):
        tried.append(problem.model)
        if len(tried) == 1:
            raise failure
        return Truth(origin="reference")

    monkeypatch.setattr(continuous, "find", find)
    return find_truth(problem, call=in_process), tried


def test_a_funnel_is_tried_again_in_coordinates_that_have_no_neck(funnel, monkeypatch):
    finding, (given, other) = sought(funnel, NoAnswer("divergences"), monkeypatch)
    assert finding.truth.origin == "reference, in non-centred form"
    assert other.variables == given.variables
    values = np.array([[-6, 2.1, 1.9, 0.3], [4, 9, -5, -1]]).T
    v, x, apart = values[0], values[1:3], values[3]
    scores = (x - 2) / np.exp(v / 2)
    flat = stats.norm.logpdf(v, 0, 3) + stats.t.logpdf(scores, 5).sum(0) + stats.norm.logpdf(apart)
    assert other.log_density(other.unconstrain(values)) == pytest.approx(flat)


def test_mass_that_was_seen_to_be_missing_is_not_forgotten(funnel, monkeypatch):
    finding, tried = sought(funnel, MissedMass("a second mode"), monkeypatch)
    assert finding.truth is None and len(tried) == 1
