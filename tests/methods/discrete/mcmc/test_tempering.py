"""Parallel tempering, on the models that trap a chain at one temperature."""

from itertools import combinations

import numpy as np
import pytest

from harness.diagnostics.codes import Code
from harness.kernels.sampling.ladders import (
    Ladders,
    barriers,
    empty_stones,
    respaced,
    stepping_stones,
    swap,
)
from harness.problems.load import load_problem
from tests.graphs import problem_of, random_tables
from tests.methods.discrete.samplers import (
    assert_within_errors,
    exact,
    hidden_cause,
    method,
    switches,
)
from tests.support import answer

TEMPERING = method("parallel-tempering")


def dense_glass():
    return random_tables([2, 3] * 5, list(combinations(range(10), 2)), spread=2)


TRAPS = {
    "asia": lambda: load_problem("asia", evidence={"xray": "yes", "dysp": "yes"}),
    "parity": lambda: load_problem("ldpc", parameters={"size": 18, "noise": 0.1}),
    "hidden cause": hidden_cause,
    "switches": lambda: switches(6),
    "dense glass": dense_glass,
    "magnet": lambda: load_problem("ising", parameters={"size": 5, "coupling": 2}),
}


@pytest.mark.parametrize("name", TRAPS)
def test_it_mixes_where_single_changes_are_trapped(name):
    problem = TRAPS[name]()
    truth, estimate = exact(problem), answer(TEMPERING, problem, samples=2_000_000)
    assert estimate.reliable
    assert estimate.samples <= 2_000_000
    assert_within_errors(estimate, truth.values, largest_error=0.03)
    limit = 5 * estimate.log_evidence_standard_error
    assert abs(estimate.log_evidence - truth.log_evidence) < limit < 0.4
    assert all(problem.log_value(draw) > -np.inf for draw in estimate.trace.draws[0, :50])


def test_the_errors_of_short_runs_are_honest():
    problem = dense_glass()
    truth, scores, is_covered = exact(problem), [], []
    for seed in range(100):
        estimate = answer(TEMPERING, problem, seed, samples=20_000)
        gap, (low, high) = estimate.log_evidence - truth.log_evidence, estimate.intervals
        scores.append(gap / estimate.log_evidence_standard_error)
        is_covered.extend((low <= truth.values) & (truth.values <= high))
    assert np.mean(is_covered) > 0.93
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.35


def test_chains_that_agree_are_doubted_without_round_trips():
    """Every chain settles at once, but two rungs are too far apart to swap."""
    problem = problem_of([2] * 60, [(v,) for v in range(60)], [[0, 3.0]] * 60)
    estimate = answer(method("parallel-tempering", temperatures=2), problem, samples=50_000)
    assert [doubt.code for doubt in estimate.doubts] == [Code.NOT_MIXED]
    assert "round trips" in estimate.doubts[0]


def test_a_ladder_serves_any_kind_of_state():
    """Exact normal draws, whose precision goes from 1 to 10,000."""
    rng, powers, count = np.random.default_rng(0), np.linspace(0, 1, 8), 16
    for scans in (4, 8, 16, 32, 64, 128, 256, 512):
        ladders, stones = Ladders.of(len(powers), count), empty_stones(len(powers), count)
        precisions = 1 + 9999 * powers
        for _ in range(scans):
            own, other = precisions[ladders.rung], precisions[ladders.partner]
            gains = (own - other) * rng.normal(size=len(own)) ** 2 / own / 2
            swap(ladders, gains, rng.random(len(own)), stones)
        barrier = barriers([ladders])
        powers, _ = respaced(powers, barrier, len(powers))
    np.testing.assert_allclose(precisions, np.geomspace(1, 10_000, 8), rtol=0.2)
    log_ratio, error = stepping_stones(stones[None])
    assert abs(log_ratio - np.log(0.01)) < 4 * error < 0.15
    # The rate of round trips that theory gives for the non-reversible scheme.
    rates = np.diff(barrier)
    expected = count * scans / (2 + 2 * (rates / (1 - rates)).sum())
    assert ladders.round_trips.sum() == pytest.approx(expected, rel=0.15)
