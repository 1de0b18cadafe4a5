import gzip

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, FactorGraph
from pgmpy.readwrite import BIFReader, BIFWriter, NETWriter, XDSLWriter, XMLBIFWriter

from harness.errors import InputError
from harness.problems.discrete.examples import bnlearn_path
from harness.problems.discrete.pgmpy_models import to_pgmpy
from harness.problems.discrete.problem import pose
from harness.problems.load import load_model, load_problem
from tests.support import brute_force, small_problems


def tables_of(network):
    return {cpd.variable: cpd.to_factor() for cpd in network.cpds}


@given(small_problems(observed=0, soft=0))
def test_a_model_survives_the_trip_through_pgmpy(problem):
    network = to_pgmpy(problem.model)
    assert network.check_model()
    back = load_model(network)[1]
    assert (back.variables, back.states) == (problem.model.variables, problem.model.states)
    assert_allclose(np.hstack(brute_force(pose(back))), np.hstack(brute_force(problem)), atol=1e-12)


@pytest.mark.parametrize("name", ["asia", "child"])
def test_our_reader_agrees_with_pgmpy_s(name):
    theirs = BIFReader(string=gzip.decompress(bnlearn_path(name).read_bytes()).decode()).get_model()
    assert tables_of(theirs) == tables_of(to_pgmpy(load_model(name)[1]))


@pytest.mark.parametrize(
    ("writer", "suffix"),
    [(BIFWriter, "bif"), (XMLBIFWriter, "xml"), (NETWriter, "net"), (XDSLWriter, "xdsl")],
)
def test_files_that_pgmpy_writes_are_read(tmp_path, writer, suffix):
    network, path = to_pgmpy(load_model("survey")[1]), tmp_path / f"survey.{suffix}"
    writer(network).write(str(path))
    assert tables_of(to_pgmpy(load_model(path)[1])) == tables_of(network)


def two_nodes(parent_states):
    network = DiscreteBayesianNetwork([("A", 7)])
    names = {"A": parent_states, 7: [False, True]}
    network.add_cpds(
        TabularCPD("A", 2, [[0.3], [0.7]], state_names={"A": ["x", "y"]}),
        TabularCPD(7, 2, [[0.9, 0.2], [0.1, 0.8]], ["A"], [2], names),
    )
    return network


def test_a_parent_s_states_match_by_name():
    problem = load_problem(two_nodes(["y", "x"]), evidence={7: True})
    assert_allclose(brute_force(problem)[0], np.array([0.24, 0.07]) / 0.31)
    with pytest.raises(InputError, match=r"'A' has the states.*in another"):
        load_problem(two_nodes([0, 1]))


def test_a_missing_table_is_refused():
    with pytest.raises(InputError, match="'A' has no table"):
        load_problem(DiscreteBayesianNetwork([("A", "B")]))


def test_a_factor_graph_keeps_equal_factors():
    graph, factors = FactorGraph(), [DiscreteFactor(["a"], [2], [1, 3]) for _ in range(2)]
    graph.add_node("a")
    graph.add_factors(*factors)
    graph.add_edge("a", factors[0])
    assert_allclose(brute_force(load_problem(graph))[0], [0.1, 0.9])
