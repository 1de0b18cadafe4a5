import csv
import json
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from numpy.random import SeedSequence
from numpy.testing import assert_allclose

from harness.errors import Declined, ImpossibleEvidence, InputError, NoAnswer
from harness.kernels.elimination.junction_tree import finish
from harness.kernels.search.simplify import simplify
from harness.methods.discrete.exact.method import Exact, _ExactRun, _marginalise, exact_draws
from harness.methods.discrete.exact.planning import Planner
from harness.methods.discrete.exact.splitting import Splitter
from harness.problems.discrete.model import bayesian_network
from harness.problems.discrete.problem import pose
from harness.problems.formats.published import read_published
from harness.problems.load import load_problem
from harness.problems.tasks import MAP, MARGINALS
from harness.running.budget import Budget
from harness.running.costs import STRETCH_OPERATIONS
from tests.graphs import grid, odd_ring, problem_of
from tests.support import (
    answer,
    brute_force,
    enumerate_model,
    public_data,
    random_problem,
    small_problems,
)

CASES = sorted((Path(__file__).parents[2] / "cases").glob("*/case.json"))


def solve(problem, **options):
    return answer(Exact(**options), problem, samples=1)


@given(small_problems())
def test_marginals_and_log_evidence_equal_brute_force(problem):
    found, (marginals, log_evidence) = solve(problem), brute_force(problem)
    assert found.exact
    assert_allclose(found.values, marginals, rtol=1e-11)
    assert found.log_evidence == pytest.approx(log_evidence, abs=1e-12)


@given(small_problems(task=MAP))
def test_the_best_assignment_equals_brute_force(problem):
    found, best = solve(problem), enumerate_model(problem)[1].max()
    values = found.map_log_value, found.upper_bound, problem.log_value(found.assignment)
    assert_allclose(values, best, atol=1e-12)


@given(small_problems(directed=True, soft=0))
def test_pruning_barren_variables_keeps_what_is_asked(whole):
    name = whole.quantities.variables[0]
    problem = pose(whole.model, whole.named_evidence(), variables=[name])
    found, (marginals, log_evidence) = solve(problem), brute_force(whole)
    asked = problem.quantities.asked
    assert_allclose(found.values[asked], marginals[asked], rtol=1e-11)
    assert found.log_evidence == pytest.approx(log_evidence, abs=1e-12)


@pytest.fixture
def leaf_by_leaf(monkeypatch):
    """Split whatever the cost, so that networks small enough for brute force are split."""

    def each_leaf(self, _):
        return [self._group(leaf) for leaf in self.whole.leaves[:, None]]

    monkeypatch.setattr(Splitter, "cheaper_groups", each_leaf)


@pytest.mark.parametrize("zeros", [0.0, 0.6])
def test_ancestral_sub_networks_equal_brute_force(leaf_by_leaf, zeros):
    for seed in range(60):
        problem = random_problem(
            seed, directed=True, observed=seed % 3, soft=seed % 2, zeros=zeros, size=8
        )
        marginals, log_evidence = brute_force(problem)
        if seed % 4 == 0:
            problem = replace(problem, wanted=tuple(problem.free[::2].tolist()))
        found, asked = solve(problem), problem.quantities.asked
        assert_allclose(found.values[asked], marginals[asked], rtol=1e-11)
        assert found.log_evidence == pytest.approx(log_evidence, abs=1e-12)


def test_sub_networks_refuse_impossibility_that_only_elimination_shows(leaf_by_leaf):
    differ, coin = np.eye(2)[[[0, 1], [1, 0]]], np.full((2, 2), 0.5)
    parents = [(), (), (), (0, 1), (1, 2), (0, 2), (0,), (1,)]
    tables = [*[coin[0]] * 3, *[differ] * 3, coin, coin]
    model = bayesian_network("ring", list("abcdefgh"), [["no", "yes"]] * 8, parents, tables)
    with pytest.raises(ImpossibleEvidence):
        solve(pose(model, dict.fromkeys("def", "yes")))


def test_munin1_with_little_evidence_is_split_into_far_less_work():
    problem = load_problem("munin1", random_evidence={"variables": 3})
    planner = Planner(Budget(samples=1), SeedSequence(0))
    whole = planner.part(simplify(problem))
    assert sum(plan.operations for _, plan in planner.parts(problem)) < whole.plan.operations / 10
    split, joined = solve(problem), finish(_marginalise(problem, [whole]))
    assert_allclose(split.values, joined.values, atol=1e-13)
    assert split.log_evidence == pytest.approx(joined.log_evidence, abs=1e-12)


def test_a_network_that_is_no_cheaper_in_parts_stays_whole():
    assert len(Planner(Budget(samples=1), SeedSequence(0)).parts(load_problem("diabetes"))) == 1


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_each_case_gives_its_answer_or_its_refusal(path):
    case = json.loads(path.read_text("utf-8"))
    expected = case["expect"]

    def ask(task):
        problem = load_problem(path.parent / case["model"], evidence=case["evidence"], task=task)
        return problem.quantities, solve(problem)

    if "error" in expected:
        for task in ("marginals", "map"):
            with pytest.raises(InputError) as refusal:
                ask(task)
            assert all(word in str(refusal.value) for word in expected["error"])
        return
    quantities, found = ask("marginals")
    names = [quantities.variables[variable] for variable in quantities.variable]
    value_of = dict(zip(zip(names, quantities.state, strict=True), found.values, strict=True))
    wanted = {(v, s): p for v, row in expected["marginals"].items() for s, p in row.items()}
    values = [value_of[quantity] for quantity in wanted]
    assert_allclose(values, list(wanted.values()), rtol=1e-9, atol=expected.get("tolerance", 0))
    if "log_evidence" in expected:
        assert found.log_evidence == pytest.approx(expected["log_evidence"], abs=1e-9)
    if "map" in expected:
        _, best = ask("map")
        chosen = np.flatnonzero(np.diff(quantities.variable, prepend=-1)) + best.assignment
        assert {names[index]: quantities.state[index] for index in chosen} == expected["map"]
        assert best.map_log_value == pytest.approx(expected["map_log_value"], abs=1e-9)


def test_published_solutions_are_matched():
    folder = public_data("uai-2014")
    for row in csv.DictReader((folder / "index.csv").read_text("utf-8").splitlines()):
        problem = load_problem(folder / f"{row['name']}.uai")
        found, published = solve(problem), read_published(problem)
        assert_allclose(found.values, published.marginals, atol=1e-6, err_msg=row["name"])
        assert abs(found.log_evidence - published.log_evidence) < published.log_evidence_precision
        if row["map_ln_value"]:
            best = solve(load_problem(folder / f"{row['name']}.uai", task="map"))
            assert best.map_log_value == pytest.approx(float(row["map_ln_value"]), abs=1e-6)


@pytest.mark.parametrize("level", [-700.0, 700.0])
def test_a_long_chain_of_tiny_or_huge_potentials(level):
    length, table = 20_000, level + np.log([[3, 1], [1, 3]])
    scopes = [(v, v + 1) for v in range(length)]
    found = solve(problem_of([2] * (length + 1), scopes, [table] * length, evidence={"0": "0"}))
    assert found.log_evidence == pytest.approx(length * (level + np.log(4)), rel=1e-13)
    assert_allclose(found.values[::2], 0.5 + 0.5 ** np.arange(2.0, length + 2), atol=1e-12)


def test_opposite_extremes_cancel_across_a_deterministic_link():
    same = [[0, -np.inf], [-np.inf, 0]]
    scopes = [(0, 1), (1,)] + [(0,)] * 300 + [(1,)] * 300
    tables = [same, np.log([1, 3])] + [[0, -20]] * 300 + [[-20, 0]] * 300
    found = solve(problem_of([2, 2], scopes, tables))
    assert_allclose(found.values, [0.25, 0.75] * 2, rtol=1e-10)
    assert found.log_evidence == pytest.approx(np.log(4) - 6000, abs=1e-9)


@pytest.mark.parametrize("task", [MARGINALS, MAP])
def test_impossibility_that_only_elimination_shows_is_refused(task):
    with pytest.raises(ImpossibleEvidence):
        solve(odd_ring(task=task))


def test_a_network_too_wide_as_a_whole_is_answered_a_few_leaves_at_a_time():
    rng, pairs = np.random.default_rng(0), list(combinations(range(50), 2))
    priors, tables = rng.dirichlet([1, 1], 50), rng.dirichlet([1, 1], (len(pairs), 2, 2))
    names = list(map(str, range(50 + len(pairs))))
    model = bayesian_network(
        "pairs", names, [["a", "b"]] * len(names), [()] * 50 + pairs, [*priors, *tables]
    )
    first, second = priors[np.transpose(pairs)]
    leaves = np.einsum("pi,pj,pijk->pk", first, second, tables)
    assert_allclose(solve(pose(model)).values, np.append(priors, leaves), rtol=1e-11)
    assert solve(pose(model), max_table=8).details["width"] == 2


def test_what_cannot_fit_is_declined_before_it_is_allocated():
    problem = grid(30, 30)
    tracemalloc.start()
    with pytest.raises(Declined, match=r"0\.1 s"):
        Exact().start(problem, Budget(seconds=0.1), SeedSequence(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 2**20


def test_the_memory_budget_is_kept():
    problem, memory = grid(16, 16), 8 * 2**20
    roomy = solve(problem)
    tracemalloc.start()
    tight = answer(Exact(), problem, samples=1, memory=memory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory < roomy.details["table_bytes"]
    assert_allclose(tight.values, roomy.values, rtol=1e-11)


def test_max_table_is_a_limit_on_the_largest_table():
    clique = problem_of([2] * 5, list(combinations(range(5), 2)), np.zeros((10, 4)))
    assert solve(clique, max_table=32).exact
    with pytest.raises(Declined, match="max_table is 31"):
        solve(clique, max_table=31)


def test_a_run_that_falls_behind_declines_and_gives_no_partial_answer():
    run = Exact().start(grid(20, 20), Budget(seconds=10), SeedSequence(0))
    run.advance(0.0)
    with pytest.raises(NoAnswer):
        run.estimate()
    with pytest.raises(Declined, match="on this machine"):
        run.advance(0.5)


def test_exact_draws_are_possible_and_follow_the_marginals():
    problem, count = random_problem(4, directed=True, zeros=0.4, size=8, min_states=2), 20_000
    draws, (marginals, _) = exact_draws(problem, count, SeedSequence(0)), brute_force(problem)
    assert all(problem.log_value(row) > -np.inf for row in np.unique(draws, axis=0))
    seen = np.bincount((draws + problem.first_state[:-1]).ravel(), minlength=len(marginals)) / count
    assert (np.abs(seen - marginals) <= 4 * np.sqrt(marginals / count)).all()


@pytest.mark.parametrize("overrun", [0.9, 1.02, 1.15, 1.29, 3.0])
def test_a_tree_that_would_overrun_is_given_up_by_half_time(overrun):
    steps = 200
    work = (STRETCH_OPERATIONS for _ in range(steps))
    run = _ExactRun(work, steps * STRETCH_OPERATIONS, Budget(seconds=1))
    with suppress(Declined):
        for spent in np.arange(steps + 1) * overrun / steps:
            run.advance(spent)
    assert run.finished if overrun < 1 else spent <= 0.5
