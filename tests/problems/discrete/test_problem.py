import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from harness.errors import ImpossibleEvidence, InputError
from harness.problems.discrete.model import bayesian_network
from harness.problems.discrete.problem import pose
from tests.support import enumerate_model, small_problems


def kettle(hot_rows=((0.5, 0.5), (0.0, 1.0)), mains_parents=()):
    states = [["live", "dead"], ["hot", "cold"]]
    mains = np.full((2,) * (len(mains_parents) + 1), 0.5)
    parents = [mains_parents, [0]]
    return bayesian_network("kettle", ["Mains", "Kettle"], states, parents, [mains, hot_rows])


@given(small_problems())
def test_slicing_keeps_the_value_of_every_assignment(problem):
    assignments, log_values = enumerate_model(problem)
    assert_allclose([problem.log_value(row) for row in assignments[:50]], log_values[:50])


@given(small_problems(directed=True))
def test_order_puts_parents_first(problem):
    rank = np.argsort(problem.order)
    for factor in np.flatnonzero(problem.child >= 0):
        scope = problem.graph.scope_of(factor)
        assert scope[-1] == problem.child[factor]
        assert (rank[scope[:-1]] < rank[scope[-1]]).all()


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"Mians": "live"}, "no variable 'Mians'. Did you mean 'Mains'"),
        ({"Mains": "off"}, "'Mains' has no state 'off'"),
        ({"Mains": "live", "mains": "dead"}, "twice"),
        ({"Mains": {"live": 1}}, "one likelihood for each"),
        ({"Mains": {"live": 1, "dead": -1}}, "not negative"),
        ({"Mains": {"live": 1, "dead": "x"}}, "must be numbers"),
    ],
)
def test_bad_evidence_is_refused_by_name(evidence, message):
    with pytest.raises(InputError, match=message):
        pose(kettle(), evidence)


def test_evidence_that_fixes_a_zero_is_impossible():
    with pytest.raises(ImpossibleEvidence, match="Mains=dead, Kettle=hot"):
        pose(kettle(), {"Mains": "DEAD", "Kettle": "hot"})


def test_a_row_far_from_one_is_refused_and_a_rounded_one_normalised():
    with pytest.raises(InputError, match=r"'Kettle' given Mains = dead sum to 0\.7"):
        kettle([[0.5, 0.5], [0.3, 0.4]])
    table = np.exp(kettle([[0.333, 0.666], [0.5, 0.5]]).factors.log_table_of(1))
    assert_allclose(table[0], [1 / 3, 2 / 3])


def test_a_cycle_is_refused():
    with pytest.raises(InputError, match=r"cycle.*Mains -> Kettle"):
        kettle(mains_parents=[1])
