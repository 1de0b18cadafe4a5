"""Annealing, iterated modes, blocks, and `auto`, which combines them."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.random import SeedSequence
from pytest import approx
from scipy.special import softmax
from scipy.stats import chisquare

from harness.errors import Declined, InputError
from harness.kernels.elimination.bucket_plan import plan_buckets
from harness.kernels.elimination.junction_tree import finish
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.messages.dual_ascent import new_dual
from harness.kernels.search import spin_sweeps as spins
from harness.kernels.search.clusters import clusters_of, coarsened, crossover
from harness.methods.discrete.decoding import annealers, blocks, node_splitting
from harness.methods.discrete.decoding.annealers import LaneAnnealer, SpinAnnealer
from harness.methods.discrete.decoding.auto import AutoDecoding
from harness.methods.discrete.decoding.blocks import BlockSearch
from harness.methods.discrete.decoding.dual_decomposition import DualDecomposition
from harness.methods.discrete.decoding.incumbent import Incumbent
from harness.methods.discrete.decoding.iterated_modes import IteratedModes, favourite_states
from harness.methods.discrete.decoding.neighbourhood_search import NeighbourhoodSearch
from harness.methods.discrete.decoding.node_splitting import bound_by_splitting
from harness.methods.discrete.decoding.simulated_annealing import SimulatedAnnealing
from harness.methods.discrete.exact import Exact
from harness.methods.discrete.exact.planning import Planner
from harness.methods.peers.dwave_annealing import DwaveSimulatedAnnealing
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from harness.problems.tasks import MAP, Kind
from harness.running.budget import Budget
from harness.running.threads import map_threaded
from tests.methods.discrete.decoding import models
from tests.methods.discrete.decoding.models import complete, grid, grid_edges, network
from tests.support import answer, enumerate_model, public_data, random_problem, small_problems


def exact_value(problem):
    return answer(Exact(), problem, samples=1).map_log_value


@settings(max_examples=40)
@given(small_problems(task=MAP))
def test_iterated_modes_ends_where_no_single_change_gains(problem):
    found = answer(IteratedModes(), problem, samples=100)
    assignments, values = enumerate_model(problem)
    is_near = (assignments != found.assignment).sum(1) <= 1
    assert values[is_near].max() == approx(found.map_log_value)


def test_lanes_held_at_one_temperature_follow_the_tempered_law():
    problem = random_problem(1, directed=False, observed=0, size=3, min_states=3, max_states=4)
    annealer = LaneAnnealer(problem.graph, 20_000, Budget(samples=10**6), SeedSequence(0))
    annealer.sweep(np.full(60, 2.0))
    _, values = enumerate_model(problem)
    drawn = np.ravel_multi_index(annealer.states().T, problem.graph.cardinality)
    counts = np.bincount(drawn, minlength=len(values))
    assert chisquare(counts, 20_000 * softmax(values / 2)).pvalue > 1e-3
    assert annealer.record() == approx(problem.log_value(*annealer.best_states()))


@pytest.mark.parametrize("site_cost", [0.0, 1e9], ids=["single-site", "lattice"])
def test_spins_held_at_one_temperature_follow_the_tempered_law(monkeypatch, site_cost):
    monkeypatch.setattr(spins, "OPERATIONS_PER_SINGLE_SITE", site_cost)
    copies, edges, couplings, fields = (
        3000,
        [(0, 1), (1, 2), (0, 2)],
        [1, -0.5, 0.7],
        [0.3, -0.8, 0],
    )
    all_edges = (np.arange(copies)[:, None, None] * 3 + edges).reshape(-1, 2)
    graph = models.spins(all_edges, couplings * copies, fields * copies).graph
    annealer = SpinAnnealer(graph, 3.0, SeedSequence(0))
    annealer.sweep(np.full(100, 1.5))
    counts = np.bincount(annealer.states().reshape(-1, 3) @ [4, 2, 1], minlength=8)
    _, values = enumerate_model(models.spins(edges, couplings, fields))
    assert chisquare(counts, copies * softmax(values / 1.5)).pvalue > 1e-3


def test_a_lattice_with_stray_and_repeated_edges_keeps_count_of_its_value():
    rng = np.random.default_rng(0)
    edges = [*grid_edges(50, 47), (0, 1), (5, 900), (2000, 3), (7, 9)]
    problem = models.spins(edges, rng.normal(size=len(edges)), rng.normal(size=50 * 47))
    lattice = spins.as_lattice(spins.as_ising(problem.graph))
    assert 0 < len(lattice.stray_lane) < len(edges)
    annealer = SpinAnnealer(problem.graph, 1.0, SeedSequence(0))
    start = problem.log_value(*annealer.best_states())
    annealer.sweep(np.geomspace(2, 0.1, 50))
    assert annealer.record() == approx(problem.log_value(*annealer.best_states()) - start, rel=1e-5)


@pytest.mark.parametrize(
    "method",
    [SimulatedAnnealing(), SimulatedAnnealing(restarts=8), DwaveSimulatedAnnealing(reads=4)],
    ids=str,
)
@pytest.mark.parametrize("problem", [grid(6, 6), complete(16)], ids=["grid", "complete"])
def test_annealing_reaches_the_optimum_and_claims_no_proof(method, problem):
    if reason := method.declines(problem):
        pytest.skip(reason)
    found = answer(method, problem, samples=40_000)
    assert found.map_log_value == approx(exact_value(problem))
    assert (found.exact, found.upper_bound, found.samples) == (False, None, 40_000)


def test_temperatures_scale_with_the_model():
    edges = grid_edges(4, 4)
    weak, strong = (
        answer(SimulatedAnnealing(), models.spins(edges, [j] * 24, [0] * 16), samples=10).details
        for j in (0.01, 100)
    )
    assert (strong["hot"], strong["cold"]) == approx((1e4 * weak["hot"], 1e4 * weak["cold"]))


def test_a_rising_temperature_is_refused():
    with pytest.raises(InputError, match="must not be above hot"):
        make_method("simulated-annealing", Kind.NETWORK, MAP, {"hot": "1", "cold": "2"})


def test_blocks_carry_a_poor_start_to_the_optimum():
    problem = grid(10, 20)
    best = Incumbent(problem, SeedSequence(0))
    best.polish(best.states)
    assert best.value < exact_value(problem) - 10
    search = BlockSearch(best, 1e8, 1e9)
    while finish(search.refine()):
        pass
    assert best.value == approx(exact_value(problem))


@given(small_problems(task=MAP))
def test_the_graph_of_clusters_has_the_values_of_their_assignments(problem):
    graph, rng = Incumbent(problem, SeedSequence(0)).penalised, np.random.default_rng(0)
    if not graph.variable_count:
        return
    pool = rng.integers(graph.cardinality, size=(3, graph.variable_count))
    clusters = clusters_of(neighbours_of(graph), graph.cardinality, pool, flips=True)
    coarse, every = coarsened(graph, clusters), list(np.ndindex(*clusters.cardinality))
    reached = [clusters.assignment(np.array(states)) for states in every]
    assert set(map(tuple, pool)) <= set(map(tuple, reached))
    values = [coarse.log_value(np.array(states)) for states in every]
    assert values == approx(list(map(graph.log_value, reached)))


def test_crossing_takes_the_best_piece_of_each_assignment_and_mends_their_zeros():
    table = np.where(np.eye(3), np.diag([1.0, 2.0, 3.0]), -np.inf)
    problem = network([3] * 6, [[0, 1], [2, 3], [4, 5]], [table] * 3)
    pool = list(np.array([[2, 2, 0, 1, 1, 1], [1, 0, 2, 2, 0, 0], [0, 0, 1, 2, 2, 2]]))
    best = Incumbent(problem, SeedSequence(0))
    assert list(finish(BlockSearch(best, 1e6, 1e9).cross(pool))) == [2] * 6
    assert list(crossover(best.penalised, best.neighbours, *pool[:2])) == [2, 2, 2, 2, 1, 1]


@pytest.mark.parametrize(("states", "width"), [(2, 14), (3, 7)])
def test_a_long_strong_glass_is_solved_with_small_tables_whatever_its_numbering(states, width):
    rng = np.random.default_rng(0)
    edges = rng.permutation(60 * width)[np.array(grid_edges(60, width))].tolist()
    tables = [np.eye(states) * rng.uniform(-30, 30) + rng.random(states) for _ in edges]
    problem = network([states] * (60 * width), edges, tables)
    found = answer(NeighbourhoodSearch(max_table=1024), problem, samples=100_000)
    assert found.map_log_value == approx(exact_value(problem), abs=1e-6)
    annealed = answer(SimulatedAnnealing(), problem, samples=30_000)
    assert annealed.map_log_value < found.map_log_value - 1


@pytest.mark.parametrize("method", [SimulatedAnnealing(), NeighbourhoodSearch()], ids=str)
@pytest.mark.parametrize("name", ["spin-glass", "potts"])
def test_threads_share_the_annealing_and_change_no_state(method, name, monkeypatch):
    """Both models have many optima, so this also checks how ties are broken."""
    shared = []

    def map_and_note(work, items, threads):
        shared.append(min(len(items), threads))
        return map_threaded(work, items, threads)

    monkeypatch.setattr(annealers, "map_threaded", map_and_note)
    parameters = {"size": 12, "coupling": -1, "field": 0}
    problem = load_problem(name, task="map", parameters=parameters)
    one, three = (answer(method, problem, samples=40_000, threads=n) for n in (1, 3))
    assert list(one.assignment) == list(three.assignment)
    assert max(shared) == 3 or (method.name, name) == ("neighbourhood-search", "spin-glass")


def test_the_search_reaches_the_best_known_value_of_a_strong_grid():
    problem = load_problem(public_data("uai-hard") / "mpe" / "grid40x40.f15.uai", task="map")
    found = answer(NeighbourhoodSearch(), problem, samples=30_000)
    assert found.map_log_value / np.log(10) > 8234.3 - 0.05


def test_splitting_bounds_the_optimum_from_above():
    problem = complete(18)
    best = Incumbent(problem, SeedSequence(0))
    dual = new_dual(best.graph)
    dual.shifts[:] = 0.1 * best.rng.normal(size=len(dual.shifts))
    list(bound_by_splitting(best, dual, 1e6, 1e9))
    assert best.value <= exact_value(problem) + 1e-9 < best.bound < np.inf


@pytest.mark.parametrize("max_table", [1, 16, 256])
def test_auto_keeps_every_junction_tree_under_max_table(max_table, monkeypatch):
    largest = []

    def plan_and_note(graph, order, *limits):
        largest.append(np.exp(order.log_largest))
        return plan_buckets(graph, order, *limits)

    monkeypatch.setattr(blocks, "plan_buckets", plan_and_note)
    monkeypatch.setattr(node_splitting, "plan_buckets", plan_and_note)
    problem = complete(18)
    found = answer(AutoDecoding(max_table=max_table), problem, samples=30_000)
    assert found.answered_by != "exact"
    assert max(largest) <= max(max_table, 4) + 1e-6
    assert found.map_log_value == approx(exact_value(problem))
    assert found.upper_bound >= found.map_log_value


def test_auto_searches_when_the_junction_tree_does_not_fit(monkeypatch):
    def decline(*_, **__):
        raise Declined("too wide")

    problem = grid(16, 16)
    best = exact_value(problem)
    monkeypatch.setattr(Planner, "plan", decline)
    found = answer(AutoDecoding(), problem, samples=50_000)
    assert found.map_log_value == approx(best)
    assert found.upper_bound > found.map_log_value
    assert (found.exact, found.samples) == (False, 50_000)


@pytest.mark.parametrize("name", ["CSP_12", "Pedigree_11", "Promedus_11", "Segmentation_11"])
def test_auto_proves_the_published_optimum(name):
    folder = public_data("uai-2014")
    with (folder / "index.csv").open() as index:
        (row,) = (row for row in csv.DictReader(index) if row["name"] == name)
    model = folder / f"{name}.uai"
    problem = load_problem(str(model), evidence_file=f"{model}.evid", task="map")
    found = answer(AutoDecoding(), problem, samples=10_000)
    assert found.exact
    assert found.map_log_value == approx(float(row["map_ln_value"]), abs=1e-6)


def test_a_code_too_hard_to_repair_is_still_decoded():
    problem = load_problem("ldpc", task="map", parameters={"size": 1200, "noise": 0.05})
    best = Incumbent(problem, SeedSequence(0))
    assert best.repaired(favourite_states(best)) is None
    assert answer(DualDecomposition(), problem, samples=100).exact


@pytest.mark.parametrize("budget", [{"samples": 1}, {"seconds": 1e-4}], ids=str)
def test_auto_ends_at_a_local_optimum_however_small_its_budget(budget):
    problem = grid(12, 12)
    found = answer(AutoDecoding(max_table=4), problem, **budget)
    flipped = found.assignment ^ np.eye(len(found.assignment), dtype=int)
    assert max(map(problem.log_value, flipped)) <= found.map_log_value
