from math import log

import numpy as np
import psutil
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_allclose

from harness.errors import Declined, ImpossibleEvidence, NoAnswer
from harness.methods.discrete.counting import model_counting
from harness.running.budget import Budget
from harness.running.driver import drive
from tests.clock import FOR_EVER, wait_until
from tests.constraints import pigeons, planted_formula, posed
from tests.methods.discrete.samplers import exact, method, switches
from tests.support import answer, brute_force, random_problem

pytest.importorskip("pyganak")
COUNTING = method("model-counting")


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_brute_force_and_prints_nothing(seed, capfd):
    problem = random_problem(seed, directed=seed % 2, zeros=0.5, observed=1, soft=1, min_states=2)
    estimate, (marginals, log_evidence) = answer(COUNTING, problem, samples=1), brute_force(problem)
    assert estimate.exact
    assert_allclose(estimate.values, marginals, atol=1e-12)
    assert estimate.log_evidence == pytest.approx(log_evidence, abs=1e-12)
    assert capfd.readouterr() == ("", "")


def test_tied_and_forced_states_get_their_probabilities():
    """No single table shows that the last variable is forced."""
    either = np.array([[0, 1], [1, 1]])
    tables = [[1, 3], np.eye(2), 1 - np.eye(2), either, either[::-1]]
    problem = posed([2] * 4, [[0], [0, 1], [1, 2], [2, 3], [2, 3]], tables)
    assert_allclose(answer(COUNTING, problem, samples=1).values, brute_force(problem)[0])


@pytest.mark.parametrize("weights", [(1, 1), (1e300, 1e-300), (1e-300, 3e-300)])
def test_a_count_beyond_the_range_of_a_double_keeps_its_digits(weights):
    pairs, table = 1200, np.diag(weights)
    scopes = np.arange(2 * pairs).reshape(-1, 2).tolist()
    problem = posed([2] * 2 * pairs, scopes, [table] * pairs, variables=["x0"])
    estimate = answer(COUNTING, problem, seconds=FOR_EVER)
    assert estimate.log_evidence == pytest.approx(pairs * log(sum(weights)), rel=1e-12)
    assert estimate.values[:2] == pytest.approx(np.divide(weights, sum(weights)))


def test_with_no_time_for_the_marginals_it_gives_the_log_evidence_alone():
    problem = switches(4)
    run = COUNTING.start(problem, Budget(seconds=1), SeedSequence(0))
    while not run.finished:
        run.advance(0.3)  # as if each of the five counts took that share
    estimate = run.estimate()
    assert estimate.lower_bound == estimate.upper_bound == estimate.log_evidence
    assert estimate.log_evidence == pytest.approx(exact(problem).log_evidence)
    assert (estimate.values, estimate.exact) == (None, False)
    assert estimate.has_doubt("incomplete")


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("limits", "on_progress", "error", "words"),
    [
        ({"seconds": 0.02}, None, NoAnswer, "ran out of its 0.02 s"),
        ({"seconds": FOR_EVER, "memory": 2**22}, None, NoAnswer, "ran out of its 4 MiB"),
        ({"seconds": FOR_EVER}, interrupt, KeyboardInterrupt, None),
    ],
)
def test_its_process_ends_at_a_limit_and_on_an_interrupt(limits, on_progress, error, words):
    before = set(psutil.Process().children())
    with pytest.raises(error, match=words):
        drive(COUNTING, planted_formula(600, 900), Budget(**limits), SeedSequence(0), on_progress)
    wait_until(lambda: set(psutil.Process().children()) <= before)


def test_what_it_refuses(monkeypatch):
    with pytest.raises(ImpossibleEvidence):
        answer(COUNTING, pigeons(5, 4), samples=1)
    with pytest.raises(Declined, match="budget of seconds"):
        answer(COUNTING, planted_formula(60, 100), samples=1)
    with pytest.raises(Declined, match="needs zeros"):
        answer(COUNTING, random_problem(0, directed=False), samples=1)
    monkeypatch.setattr(model_counting, "find_spec", lambda _: None)
    with pytest.raises(Declined, match="pyganak"):
        answer(COUNTING, pigeons(3, 3), samples=1)
