import numpy as np
import pytest
from numpy.testing import assert_allclose

from harness.errors import InputError
from harness.problems.discrete.problem import pose
from harness.problems.learning.structure import Structure
from harness.problems.load import load_problem
from tests.methods.learning.models import known_model, log_joint
from tests.support import brute_force, enumerate_model


@pytest.mark.parametrize("seed", range(12))
def test_the_fixed_form_keeps_the_distribution(seed):
    problem = known_model(seed, size=5)
    parameters = problem.structure.parameters_of(problem.model.factors)
    question = pose(problem.model)
    expected = enumerate_model(question)[1] - brute_force(question)[1]
    assert_allclose(log_joint(problem.structure, parameters).ravel(), expected, atol=1e-10)


def test_an_ising_coupling_is_a_quarter_of_its_parameter():
    problem = load_problem("ising", task="learning", parameters={"size": 2, "field": 0})
    parameters = problem.structure.parameters_of(problem.model.factors)
    assert_allclose(parameters, np.repeat([-2, 2], 4))
    assert problem.quantities.describe(4) == "the up & up of x0_0 & x0_1"


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [("asia", 10, "zeros"), ("ising", "many", "whole number"), ("ising", 1e9, "limit")],
)
def test_refusals(model, rows, message):
    with pytest.raises(InputError, match=message):
        load_problem(model, task="learning", parameters={"rows": rows})


def test_a_huge_clique_is_refused_before_its_subsets_are_listed():
    with pytest.raises(InputError, match="too large"):
        Structure.of(list(map(str, range(40))), [("0", "1")] * 40, [range(40)])
