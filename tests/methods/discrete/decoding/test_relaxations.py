"""The programs, and the dual of the relaxed one."""

import gc

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.random import SeedSequence
from pytest import approx

from harness.errors import Declined
from harness.methods.discrete.decoding.dual_decomposition import DualDecomposition
from harness.methods.discrete.decoding.integer_program import IntegerProgram
from harness.methods.discrete.decoding.iterated_modes import IteratedModes
from harness.methods.discrete.decoding.linear_relaxation import LinearRelaxation
from harness.methods.discrete.exact import Exact
from harness.problems.tasks import MAP
from harness.running.budget import Budget
from tests.clock import BACKSTOP_SECONDS, FOR_EVER
from tests.methods.discrete.decoding.models import complete, grid, network, optimum, spins
from tests.support import answer, enumerate_model, small_problems

AMPLE = {"samples": 100_000}
TRIANGLE = [(0, 1), (1, 2), (0, 2)]


@settings(max_examples=60)
@given(small_problems(task=MAP, min_states=2))
def test_an_integral_relaxation_is_optimal_and_the_dual_is_no_tighter(problem):
    relaxed = answer(LinearRelaxation(), problem, **AMPLE)
    if len(relaxed.details.get("integral", ())) == len(problem.free):
        assert relaxed.exact
        assert relaxed.map_log_value == approx(optimum(problem), abs=1e-9)
    dual = answer(DualDecomposition(), problem, samples=50)
    assert dual.upper_bound >= relaxed.upper_bound - 1e-9


def test_a_frustrated_triangle_is_wholly_fractional():
    relaxed = answer(LinearRelaxation(), spins(TRIANGLE, [-1] * 3, [0] * 3), **AMPLE)
    assert (relaxed.map_log_value, relaxed.upper_bound) == approx((1, 3))
    assert relaxed.details["integral"] == {}
    assert not relaxed.exact


def test_integral_variables_of_a_binary_pairwise_model_belong_to_an_optimum():
    mixed = 0
    for seed in range(12):
        problem = grid(3, 4, seed, field=1.0)
        details = answer(LinearRelaxation(), problem, **AMPLE).details
        assignments, values = enumerate_model(problem)
        best = assignments[values.argmax()]
        assert details["persistent"]
        assert all(best[int(name[1:])] == int(state) for name, state in details["integral"].items())
        mixed += 0 < len(details["integral"]) < 12
    assert mixed


def test_persistence_is_not_claimed_with_three_states():
    scopes, tables = [*map(list, TRIANGLE), [3]], [*[-np.eye(2)] * 3, [0.0, 1.0, 0.5]]
    relaxed = answer(LinearRelaxation(), network([2, 2, 2, 3], scopes, tables), **AMPLE)
    assert relaxed.details["integral"] == {"x3": "1"}
    assert not relaxed.details["persistent"]


@pytest.mark.parametrize("method", [LinearRelaxation(), DualDecomposition()], ids=str)
def test_the_relaxation_is_tight_on_an_attractive_grid(method):
    problem = grid(10, 10, attractive=True)
    found = answer(method, problem, **AMPLE)
    assert found.exact
    assert found.map_log_value == approx(answer(Exact(), problem, samples=1).map_log_value)


def test_the_dual_falls_to_the_relaxation_on_a_binary_pairwise_model():
    problem = grid(6, 6, field=1.0)
    bounds = [answer(DualDecomposition(), problem, samples=n).upper_bound for n in (1, 4, 2000)]
    assert bounds[0] > bounds[1] > bounds[2]
    assert bounds[2] == approx(answer(LinearRelaxation(), problem, **AMPLE).upper_bound, abs=1e-5)


def test_one_dual_iteration_solves_a_tree_of_wide_factors():
    rng = np.random.default_rng(0)
    labels = rng.permutation(61)
    scopes = [list(labels[[2 * n + 1, rng.integers(2 * n + 1), 2 * n + 2]]) for n in range(30)]
    problem = network([3] * 61, scopes, rng.normal(size=(30, 3, 3, 3)))
    assert answer(DualDecomposition(), problem, samples=1).exact


def test_a_relaxation_cut_short_says_so_and_still_bounds():
    problem = grid(8, 8)
    short, whole = (answer(LinearRelaxation(), problem, samples=n) for n in (40, 100_000))
    assert short.upper_bound > whole.upper_bound
    assert (short.reliable, whole.reliable, short.samples) == (False, True, 40)


def test_an_integer_program_cut_short_reports_its_gap():
    problem = complete(22)
    found = answer(IntegerProgram(), problem, samples=1)
    best = answer(Exact(), problem, samples=1).map_log_value
    assert found.map_log_value <= best + 1e-9 < found.upper_bound
    assert found.details["gap"] == approx(found.upper_bound - found.map_log_value)
    assert not found.exact


def test_an_integer_program_that_would_never_end_stops_at_its_time_with_a_gap():
    found = answer(IntegerProgram(), complete(80), seconds=0.05)
    assert -np.inf < found.map_log_value < found.upper_bound < np.inf
    assert not found.exact


def test_a_program_beyond_the_memory_is_declined():
    with pytest.raises(Declined, match="dual-decomposition"):
        answer(IntegerProgram(), grid(8, 8), samples=1, memory=10_000)


def test_highs_is_ended_when_its_run_is_dropped_and_the_next_run_starts_afresh():
    run = IntegerProgram().start(complete(80), Budget(seconds=FOR_EVER), SeedSequence(0))
    run.advance(0.0)
    server = run._process.server.process
    del run
    gc.collect()
    assert server.wait(timeout=BACKSTOP_SECONDS) != 0
    assert answer(IntegerProgram(), complete(5), **AMPLE).exact


def test_an_integer_program_starts_well_above_a_plain_climb():
    problem = grid(12, 12, field=0.1)
    climbed = answer(IteratedModes(), problem, samples=99).map_log_value
    best = answer(Exact(), problem, samples=1).map_log_value
    start = IntegerProgram().start(problem, Budget(samples=10), SeedSequence(0))
    assert best - start.levels()["value"] < (best - climbed) / 4
