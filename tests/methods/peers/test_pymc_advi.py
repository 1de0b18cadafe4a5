import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import harness
from harness.diagnostics.codes import Code
from harness.problems.load import load_problem
from harness.report.comparison import Comparison
from harness.report.findings import findings
from tests.real_support import run, value_of

MEAN, COVARIANCE = np.array([3.0, -1.0]), np.array([[1.0, 1.6], [1.6, 4.0]])


@pytest.mark.parametrize(
    ("family", "variances"),
    [("mean-field", 1 / np.diag(np.linalg.inv(COVARIANCE))), ("full-rank", np.diag(COVARIANCE))],
)
def test_it_finds_the_best_of_its_family_for_a_normal_law(family, variances):
    problem = load_problem({"mean": MEAN, "covariance": COVARIANCE})
    found = run("pymc-advi", problem, 8000, family=family)
    assert found.reliable and found.standard_errors is None
    for state, true, tolerance in (("mean", MEAN, 0.15), ("variance", variances, 0.15 * variances)):
        values = [value_of(problem, found.values, name, state) for name in ("x[0]", "x[1]")]
        assert_allclose((values - true) / tolerance, 0, atol=1)
    assert run("pymc-advi", problem, 50, family=family).has_doubt(Code.TOO_SHORT)
    assert_array_equal(run("pymc-advi", problem, 8000, family=family).values, found.values)


def test_the_findings_say_how_far_an_approximation_is_off(tmp_path):
    """Gaussian belief propagation stands in for ADVI, as it needs no compiling."""
    precision = np.full((3, 3), 0.4) + 0.6 * np.eye(3)
    model, options = {"precision": precision}, {"samples": 500, "jobs": 1, "progress": False}
    believed = harness.query(model, method="belief-propagation").variances["x[0]"]
    results = harness.compare(model, methods="belief-propagation", out=tmp_path, **options)
    (sentence,) = findings(Comparison([results.scores]))["Are the approximations good enough?"]
    ratio = (believed / np.linalg.inv(precision)[0, 0]) ** 0.5
    assert f"{ratio:.2f} times the true deviation" in sentence and abs(ratio - 1) > 0.05
