"""Marginal MAP and the K best explanations, against sums over every assignment."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.random import SeedSequence
from pytest import approx
from scipy.special import logsumexp

from harness.errors import Declined, ImpossibleEvidence
from harness.kernels.elimination.junction_tree import finish
from harness.kernels.elimination.summing_out import bounded_order
from harness.methods.discrete.decoding import marginal_search
from harness.methods.discrete.decoding.auto import AutoDecoding
from harness.methods.discrete.decoding.marginal_bound import upper_bound
from harness.methods.discrete.decoding.marginal_search import MarginalSearch
from harness.methods.discrete.exact import Exact, explanations
from harness.methods.discrete.exact.explanations import summed_log_value
from harness.methods.registry import make_method
from harness.problems.discrete.noisy_max import NoisyMax, noisy_network
from harness.problems.discrete.problem import pose
from harness.problems.load import load_problem
from harness.problems.tasks import MAP, MARGINAL_MAP, MARGINALS, Kind
from harness.running.budget import Budget
from tests.methods.discrete.decoding.models import colouring, complete, grid, network
from tests.support import answer, enumerate_model, random_problem


def asking(problem, places, task=MARGINAL_MAP, top=1):
    return replace(problem, task=task, wanted=tuple(problem.free[places].tolist()) or None, top=top)


def values_by_states(problem):
    """Map each possible state of the asked variables to its sum, or for `map` to its maximum."""
    assignments, log_values = enumerate_model(problem)
    groups = {}
    for states, value in zip(assignments[:, problem.is_asked].tolist(), log_values, strict=True):
        if value > -np.inf:
            groups.setdefault(tuple(states), []).append(value)
    return {key: (max if problem.task == MAP else logsumexp)(of) for key, of in groups.items()}


def listed(problem, found):
    pairs = [(each.assignment, each.log_value) for each in found.explanations]
    pairs = pairs or [(found.assignment, found.map_log_value)]
    assert (pairs[0][0] == found.assignment).all()
    assert pairs[0][1] == found.map_log_value
    return {tuple(states[problem.is_asked].tolist()): value for states, value in pairs}


def assert_best(problem, found, true=None):
    true, mine = true or values_by_states(problem), listed(problem, found)
    assert list(mine.values()) == approx(sorted(true.values())[::-1][: problem.top], abs=1e-9)
    assert mine == approx({key: true[key] for key in mine}, abs=1e-9)
    assert found.upper_bound >= max(true.values()) - 1e-9


def seeded(seed, task, top):
    rng = np.random.default_rng(seed)
    shape = {"zeros": 0.3 * (seed % 3 > 0), "size": 8, "soft": seed % 4 // 2}
    problem = random_problem(seed, directed=seed % 2 == 0, observed=seed % 3, **shape)
    if seed % 5 == 1:  # ties
        model = problem.model
        factors = model.factors._replace(log_table=model.factors.log_table.round())
        problem = pose(replace(model, factors=factors, order=None), problem.named_evidence())
    count = rng.integers(task == MARGINAL_MAP, len(problem.free) + 1)
    return asking(problem, np.sort(rng.permutation(len(problem.free))[:count]), task, top)


@pytest.mark.parametrize(
    ("task", "top"), [(MARGINAL_MAP, 1), (MARGINAL_MAP, 7), (MAP, 40)], ids=str
)
def test_exact_lists_the_best_with_zeros_ties_and_soft_evidence(task, top):
    for seed in range(60):
        problem = seeded(seed, task, top)
        found = answer(Exact(), problem, samples=1)
        assert found.exact
        assert_best(problem, found)
        assert ((found.assignment < 0) == (~problem.is_asked & (task != MAP))).all()
        assert bool(found.notes) == (len(listed(problem, found)) < top)
        for each in (*found.explanations[-1:], found):
            value = each.map_log_value if each is found else each.log_value
            assert summed_log_value(problem, each.assignment) == approx(value, abs=1e-9)


@pytest.mark.parametrize("entries", [1, 2**21])
@pytest.mark.parametrize(("task", "top"), [(MARGINAL_MAP, 1), (MARGINAL_MAP, 7), (MAP, 9)], ids=str)
def test_the_search_lists_the_best_of_small_models(task, top, entries, monkeypatch):
    monkeypatch.setattr(marginal_search, "MAX_SUMMED_ENTRIES", entries)
    monkeypatch.setattr(marginal_search, "MAX_PIECE_ENTRIES", entries)
    for seed in range(20):
        problem = seeded(seed, task, top)
        assert_best(problem, answer(MarginalSearch(), problem, samples=10**6))


@pytest.mark.parametrize("top", [1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_a_search_in_small_tables_has_exact_values_and_a_valid_bound(seed, top):
    problem = asking(grid(4, 4, seed), [0, 2, 5, 7, 8, 10, 13, 15, 3, 12], top=top)
    with pytest.raises(Declined, match="max_table"):
        answer(Exact(max_table=16), problem, samples=1)
    found = answer(AutoDecoding(max_table=16), problem, samples=10**6)
    assert_best(problem, found)
    assert found.exact or "not proven" in " ".join(found.notes)


def test_hundreds_of_explanations_are_right_when_memory_holds_variables_fixed():
    problem = asking(complete(15), [], MAP, top=300)
    roomy, tight = (answer(Exact(), problem, samples=1, memory=m) for m in (2**30, 460_000))
    assert tight.details["table_bytes"] < roomy.details["table_bytes"]
    assert_best(problem, tight)


def test_sums_survive_tables_that_would_underflow():
    rng, scopes = np.random.default_rng(0), [[a, b] for a in range(6) for b in range(a)]
    problem = network([2] * 6, scopes, [300 * rng.uniform(-1, 1, (2, 2)) for _ in scopes])
    problem = asking(problem, [1, 4], top=4)
    assert_best(problem, answer(Exact(), problem, samples=1))


@pytest.mark.parametrize("method", [Exact(), AutoDecoding(), MarginalSearch()], ids=str)
def test_a_contradiction_among_the_summed_variables_is_refused(method):
    with pytest.raises(ImpossibleEvidence, match="test"):
        answer(method, asking(colouring(4, 3), [0]), samples=1000)


@pytest.mark.parametrize(("task", "places"), [(MAP, []), (MAP, [1, 4]), (MARGINAL_MAP, [0, 3, 9])])
@pytest.mark.parametrize("method", [Exact(), MarginalSearch()], ids=str)
def test_a_noisy_node_in_a_chain_gives_what_its_whole_table_does(method, task, places):
    rng, causes = np.random.default_rng(0), 11
    priors = [np.array([p, 1 - p]) for p in rng.uniform(0.05, 0.4, causes)]
    effects = [np.array([[p, 1 - p], [0, 1]]) for p in rng.uniform(0.2, 0.9, causes)]
    names, parents = [*map(str, range(causes)), "y"], [*[[]] * causes, list(range(causes))]
    nodes = [*priors, NoisyMax(np.array([0.01, 0.99]), effects)]
    whole, chained = (
        pose(noisy_network("or", names, [["on", "off"]] * 12, parents, nodes, most), {"y": "on"})
        for most in (10**6, 0)
    )
    assert chained.model.owners
    problem = asking(chained, places, task, top=4)
    true = values_by_states(asking(whole, places, task))
    assert_best(problem, answer(method, problem, samples=10**6), true)


@pytest.mark.parametrize("name", ["simulated-annealing", "belief-propagation", "integer-program"])
def test_a_method_that_gives_one_explanation_declines_several(name):
    with pytest.raises(Declined, match="gives one explanation, and 3 are asked for"):
        answer(make_method(name, Kind.NETWORK, MAP), asking(grid(2, 2), [], MAP, 3), samples=9)


def test_the_search_that_auto_names_for_a_list_can_be_asked_for_it_by_that_name():
    problem = asking(grid(3, 3), [], MAP, 5)
    method = make_method("neighbourhood-search", Kind.NETWORK, MAP)
    assert_best(problem, answer(method, problem, samples=10**6))


@pytest.mark.parametrize("max_table", [4, 8, None])
def test_mini_buckets_bound_the_best_sum_and_meet_it_when_none_is_split(max_table):
    for seed in range(10):
        problem = asking(complete(8, seed), [0, 3, 4, 6])
        work = upper_bound(problem.graph, ~problem.is_asked, 1e9, 1e9, max_table, SeedSequence(0))
        gap = finish(work) - max(values_by_states(problem).values())
        assert -1e-9 < gap < (np.inf if max_table else 1e-3)


def test_where_no_sum_fits_auto_ranks_an_estimate_of_the_joint_and_gives_no_value():
    problem = asking(complete(11, field=1.0), [2, 7], top=2)
    true, found = (
        values_by_states(problem),
        answer(AutoDecoding(max_table=8), problem, samples=40_000),
    )
    assert tuple(found.assignment[[2, 7]]) == max(true, key=true.get)
    assert (found.map_log_value, found.exact, len(found.explanations)) == (None, False, 2)
    chance = np.exp(max(true.values()) - logsumexp(list(true.values())))
    error = max(5 * found.details["standard_errors"][0], 1e-3)
    assert found.details["probabilities"][0] == approx(chance, abs=error)
    assert found.upper_bound >= max(true.values())


def test_where_no_sum_fits_the_search_gives_only_bounds_and_a_doubt():
    problem = asking(complete(11), [2, 7])
    true, found = (
        values_by_states(problem),
        answer(MarginalSearch(max_table=8), problem, samples=40_000),
    )
    assert (found.map_log_value, found.exact, found.reliable) == (None, False, False)
    own = true[tuple(found.assignment[[2, 7]])]
    assert found.lower_bound <= own <= max(true.values()) <= found.upper_bound


def test_gates_that_share_many_causes_are_summed_in_one_order_of_those():
    sizes, signs = {"parents": 30}, {"positive": 10, "negative": 20}
    problem = load_problem("diagnosis", parameters=sizes, random_evidence=signs)
    marginals = answer(Exact(), asking(problem, [0], MARGINALS), samples=1)
    assert marginals.details["route"] == "noisy-or"
    found = answer(Exact(max_table=2**16), asking(problem, [0], top=2), samples=1)
    true = np.log(marginals.values[:2]) + marginals.log_evidence
    assert [each.log_value for each in found.explanations] == approx(sorted(true)[::-1], abs=1e-8)
    assert summed_log_value(problem, found.assignment) == approx(true.max(), abs=1e-8)


def test_rewritten_gates_keep_asked_findings_and_inner_gates(monkeypatch):
    monkeypatch.setattr(explanations, "find_order", lambda *_: bounded_order([], np.inf))
    rewritten = 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        parents = [*[[]] * 5, *(list(rng.permutation(5 + k)[:3]) for k in range(4))]
        nodes = [rng.dirichlet([2, 2]) for _ in range(5)]
        for _ in range(4):
            effects = [np.array([[p, 1 - p], [0, 1]]) for p in rng.choice([0.3, 0.8, 1], 3)]
            nodes.append(NoisyMax(np.array([0.05, 0.95]), effects))
        model = noisy_network("or", list("abcdefghi"), [["on", "off"]] * 9, parents, nodes)
        problem = pose(model, {"i": ("on", "off")[seed % 2], "h": [0.3, 2.0]})
        problem = asking(problem, np.sort(rng.permutation(8)[:3]), top=4)
        rewritten += explanations.Maximisation.of(problem, Budget(samples=1)).sweep is not None
        assert_best(problem, answer(Exact(), problem, samples=1))
    assert rewritten > 20
