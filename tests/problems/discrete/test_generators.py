from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from harness.methods.discrete.exact import Exact
from harness.methods.discrete.variational.belief_propagation import BeliefPropagation
from harness.problems.discrete.generators import GENERATORS
from harness.problems.load import load_problem
from tests.support import answer, brute_force, enumerate_model


def generated(name, **parameters):
    return load_problem(name, parameters=parameters)


@pytest.mark.parametrize("name", GENERATORS)
def test_the_seed_decides_the_model(name):
    small = {} if name == "diagnosis" else {"size": "6"}
    digests = [generated(name, **small, seed=seed).digest for seed in ("1", 1, 2)]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("name", ["sachs", "alarm", "diagnosis", "spin-glass"])
def test_a_model_s_hash_ignores_a_processor_s_rounding_but_not_an_edit(name):
    model = generated(name).model
    logs = model.factors.log_table

    def digest_with(log_table):
        return replace(model, factors=model.factors._replace(log_table=log_table)).digest

    for direction in (-np.inf, np.inf):
        nudged = np.where(np.isfinite(logs), np.nextafter(logs, direction), logs)
        assert digest_with(nudged) == model.digest
    edited = logs.copy()
    edited[logs.argmax()] -= 1e-8
    assert digest_with(edited) != model.digest


def test_a_square_of_spins_has_its_closed_form():
    log_evidence = brute_force(generated("ising", size=2, coupling=0.7, field=0))[1]
    assert_allclose(np.exp(log_evidence), (2 * np.cosh(0.7)) ** 4 + (2 * np.sinh(0.7)) ** 4)


def test_two_state_potts_is_ising_at_half_the_coupling():
    potts = brute_force(generated("potts", size=3, states=2, coupling=0.8, field=0))[1]
    assert_allclose(
        potts, brute_force(generated("ising", size=3, coupling=0.4, field=0))[1] + 12 * 0.4
    )


def test_a_random_tree_is_a_tree():
    assert answer(BeliefPropagation(), generated("random-tree"), samples=10).exact


def test_the_words_of_a_code_are_a_coset():
    words, log_values = enumerate_model(generated("ldpc", size=12))
    allowed = {tuple(word) for word in words[log_values > -np.inf]}
    first, second, *others = map(np.array, allowed)
    assert 2**6 <= len(allowed) < 2**12
    assert all(tuple(first ^ second ^ word) in allowed for word in others)


def test_a_random_network_is_no_wider_than_asked():
    assert (
        answer(Exact(), generated("random-network", size=500, width=4), seconds=10).details["width"]
        <= 4
    )


def test_random_evidence_grows_by_extension():
    few, many = (load_problem("alarm", random_evidence={"leaves": n}, seed=3) for n in (2, 8))
    assert (len(few.evidence), len(many.evidence)) == (2, 8)
    assert few.evidence.items() <= many.evidence.items()
