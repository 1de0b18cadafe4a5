"""A simulated case's hidden draw follows the posterior that its problem states."""

from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from harness.errors import InputError
from harness.problems.load import load_problem
from harness.truth.simulation import simulated_cases, simulator, why_not_simulated


def enumerated(problem):
    states = np.array(list(product(*map(range, problem.graph.cardinality))))
    chances = softmax([problem.log_value(one) for one in states])
    return np.concatenate([np.bincount(column, chances) for column in states.T])


@pytest.mark.parametrize(
    "evidence", [{"WetGrass": "true"}, {"WetGrass": [0.05, 0.9], "Cloudy": [3, 1]}]
)
def test_hidden_states_follow_the_posterior_of_each_evidence(evidence):
    groups = {}
    for case in simulated_cases(load_problem("sprinkler", evidence=evidence), 1, 1500):
        groups.setdefault(case.problem.digest, []).append(case)
    assert len(groups) == 2 ** len(evidence)
    for cases in groups.values():
        exact = enumerated(cases[0].problem)
        error = np.mean([case.outcomes for case in cases], axis=0) - exact
        assert (np.abs(error) < 4 * np.sqrt(exact * (1 - exact) / len(cases))).all()


def test_a_case_rests_on_its_seed_and_index_alone():
    problem = load_problem("alarm")
    in_order = list(simulated_cases(problem, 3, 70, leaves=1.0))
    alone = simulator(problem, 3, leaves=1.0).case(69)
    assert alone.problem.digest == in_order[69].problem.digest
    assert len(alone.problem.evidence) == 11
    assert len({case.draw.tobytes() for case in in_order}) > 50


def test_a_markov_network_is_refused():
    problem = load_problem("ising")
    assert "Markov network" in why_not_simulated(problem)
    with pytest.raises(InputError, match="no cases can be simulated"):
        simulator(problem)
