from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import Delaunay

from harness.errors import Declined, InputError
from harness.kernels.search.simplify import simplify
from harness.methods.discrete.exact import Exact
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.truth.discrete import solve
from harness.truth.wide.counts import sum_over_counts
from harness.truth.wide.low_rank import low_rank_spins
from harness.truth.wide.noisy_or import noisy_or_answer
from harness.truth.wide.planar import PRECISION, planar_spins
from harness.truth.wide.structure import by_structure
from tests.graphs import problem_of, random_tables
from tests.support import answer, brute_force

BUDGET = Budget(seconds=60)
AGREE = np.array([[1.0, -1.0], [-1.0, 1.0]])


def generated(name, evidence=None, **parameters):
    return load_problem(name, parameters=parameters, evidence=evidence)


def assert_right(found, problem):
    marginals, log_evidence = brute_force(problem)
    assert np.ptp(marginals) > 0.05
    assert_allclose([*found.values, found.log_evidence], [*marginals, log_evidence], atol=1e-11)


@pytest.mark.parametrize(
    ("route", "name", "parameters", "evidence"),
    [
        (planar_spins, "planar-glass", {"size": 4}, None),
        (planar_spins, "planar-glass", {"size": 3, "coupling": 2, "field": 40}, None),
        (planar_spins, "planar-glass", {"size": 4}, {"x0_1": "up", "x3_3": [0.2, 0.7]}),
        (planar_spins, "spin-glass", {"size": 4}, {"x1_2": [0, 1]}),
        (planar_spins, "random-tree", {"size": 9, "states": 2}, None),
        (low_rank_spins, "dense-spins", {"size": 12, "rank": 1, "coupling": 20}, None),
        (low_rank_spins, "dense-spins", {"size": 13, "rank": 3}, {"x1": "up", "x2": [3, 1]}),
        (sum_over_counts, "dense-potts", {"size": 7}, None),
        (sum_over_counts, "dense-potts", {"size": 11, "states": 2, "coupling": -4}, {"x0": "1"}),
        (sum_over_counts, "dense-potts", {"size": 6, "states": 4}, {"x1": "2", "x4": [1, 2, 3, 4]}),
    ],
)
def test_each_structure_matches_brute_force(route, name, parameters, evidence):
    problem = generated(name, evidence, **parameters)
    assert_right(route(simplify(problem), BUDGET), problem)


@pytest.mark.parametrize("seed", range(8))
def test_the_pfaffian_takes_any_planar_graph_with_bridges_and_islands(seed):
    rng = np.random.default_rng(seed)
    triangles = Delaunay(rng.random((12, 2)))
    edges = [pair for corners in triangles.simplices for pair in combinations(corners, 2)]
    edges = [pair for pair in edges if rng.random() < 0.15 + 0.1 * seed]  # some come twice
    border = [(spin,) for spin in np.unique(triangles.convex_hull)]
    tables = [rng.normal() * AGREE + 1 for _ in edges] + [rng.normal(size=2) for _ in border]
    problem = problem_of([2] * 12, edges + border, tables)
    assert_right(planar_spins(simplify(problem), BUDGET), problem)


@pytest.mark.parametrize("coupling", [3, 5, 8, 20, 400])
def test_the_pfaffian_is_within_its_precision_or_declines(coupling):
    problem = generated("spin-glass", {"x0_0": "up"}, size=10, coupling=coupling)
    try:
        found = planar_spins(simplify(problem), BUDGET)
    except Declined as reason:
        assert coupling > 3 and "too strong" in str(reason)
    else:
        assert_allclose(found.values, answer(Exact(), problem, seconds=60).values, atol=PRECISION)


def test_a_planar_glass_refuses_couplings_that_would_leave_it_no_truth():
    with pytest.raises(InputError, match="coupling=-5"):
        generated("planar-glass", coupling=-5)


@pytest.mark.parametrize(
    ("name", "parameters", "origin"),
    [
        ("planar-glass", {"size": 24}, "Pfaffian"),
        ("dense-spins", {}, "Gaussian integral"),
        ("dense-potts", {}, "counts"),
    ],
)
def test_a_wide_model_has_a_truth_from_its_tables_alone(name, parameters, origin):
    problem = generated(name, **parameters)
    bare = problem_of(
        problem.graph.cardinality,
        [problem.graph.scope_of(f) for f in range(problem.graph.factor_count)],
        [problem.graph.log_table_of(f) for f in range(problem.graph.factor_count)],
    )
    truth = solve(bare, seconds=60, memory=2**30, call=call_here).truth
    assert origin in truth.origin and not truth.route
    assert np.median(np.abs(truth.values - truth.values.mean())) > 0.03  # so errors can show


def call_here(function, *arguments, seconds, memory):
    return function(*arguments)


def test_evidence_that_spoils_the_structure_leaves_no_truth_of_that_kind():
    problem = generated("planar-glass", {"x12_12": "up"}, size=24)
    assert by_structure(problem, 60, 2**30).truth is None


@pytest.mark.parametrize("name", ["dense-spins", "dense-potts"])
def test_one_changed_table_spoils_the_structure(name):
    problem = generated(name, size=30)
    problem.graph.log_table[-1] += 1e-6
    assert by_structure(problem, 60, 2**30).truth is None


def test_couplings_of_full_rank_have_no_structure():
    problem = random_tables([2] * 30, list(combinations(range(30), 2)))
    assert by_structure(problem, 60, 2**30) == (None, "", (-np.inf, np.inf))


@pytest.mark.parametrize("written_out", [2**20, 0])
def test_the_noisy_or_sum_matches_brute_force_on_tables_and_on_chains(written_out, monkeypatch):
    monkeypatch.setattr("harness.problems.discrete.diagnosis.WRITTEN_OUT_ENTRIES", written_out)
    seen = {"finding0": "present", "finding1": "present", "finding2": "absent"}
    seen |= {"cause1": "present", "cause2": "absent"}
    problem = generated("diagnosis", seen, causes=10, findings=4, parents=9)
    assert bool(problem.model.owners) == (not written_out)
    found, (marginals, log_evidence) = noisy_or_answer(problem, 60, 2**30), brute_force(problem)
    asked = problem.quantities.asked
    assert_allclose(found.values[asked], marginals[asked], atol=1e-12)
    assert_allclose(found.log_evidence, log_evidence)


def test_the_noisy_or_sum_declines_other_tables():
    with pytest.raises(Declined, match="no two-layer"):
        noisy_or_answer(load_problem("sprinkler"), 60, 2**30)


def test_a_wide_diagnosis_is_confirmed_by_a_second_route():
    parameters = {"causes": 100, "findings": 20, "parents": 30}
    problem = load_problem("diagnosis", parameters=parameters, random_evidence={"positive": 10})
    truth = solve(problem, seconds=60, memory=2**30, call=call_here).truth
    assert truth.origin.startswith("exact, confirmed by a sum") and not truth.route
