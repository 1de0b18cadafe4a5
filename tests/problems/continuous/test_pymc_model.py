import numpy as np
import pymc as pm
import pytest
from scipy import stats

from harness.errors import NoAnswer
from harness.problems.load import load_problem
from tests.real_support import run


def test_an_angle_has_a_density_with_an_integral():
    with pm.Model() as model:
        pm.VonMises("angle", np.pi, 2)
        pm.Normal("other", initval=1.0)
    estimate = run("importance", load_problem(model), 4000)
    variance = stats.vonmises(2).expect(lambda x: (np.pi - abs(x)) ** 2)
    assert abs(estimate.values[1] - variance) < 4 * estimate.standard_errors[1] < 0.5
    assert abs(estimate.log_evidence) < 4 * estimate.log_evidence_standard_error


@pytest.mark.parametrize("method", ["importance", "metropolis-hastings"])
def test_a_deterministic_that_is_nan_is_named(method):
    with pm.Model() as model:
        pm.Deterministic("root", pm.Normal("x") ** 0.5)
    with pytest.raises(NoAnswer, match="root is NaN"):
        run(method, load_problem(model), 2000)
