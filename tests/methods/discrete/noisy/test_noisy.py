import os
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_allclose

from harness.errors import Declined, ImpossibleEvidence
from harness.kernels.elimination.junction_tree import finish
from harness.methods.discrete.auto import Auto
from harness.methods.discrete.exact import Exact
from harness.methods.discrete.exact.planning import Planner
from harness.methods.discrete.noisy.annealing import NoisyOrAnnealing
from harness.methods.discrete.noisy.reassociation import Reassociated
from harness.methods.discrete.noisy.structure import find_structure
from harness.methods.discrete.noisy.summation import Summation
from harness.methods.discrete.noisy.two_layer import as_two_layer
from harness.problems.formats.published import read_published
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.driver import drive
from tests.methods.discrete.noisy.networks import Builder, chains, gate_table


def run(method, problem, samples=1):
    return drive(method, problem, Budget(samples=samples), SeedSequence(0))


def brute_force(problem):
    graph = problem.graph
    joint = np.ones(graph.cardinality)
    for factor in range(graph.factor_count):
        axes, table = list(range(joint.ndim)), np.exp(graph.log_table_of(factor))
        joint = np.einsum(joint, axes, table, graph.scope_of(factor).tolist(), axes)
    if not (total := joint.sum()):
        raise problem.impossible()
    sums = [np.einsum(joint, axes, [axis]) for axis in axes]
    return np.log(total) + problem.log_constant, np.concatenate(sums) / total


def by_summation(problem):
    network = as_two_layer(problem, find_structure(problem))
    return finish(Summation(network, problem.quantities.asked, inf, inf, inf).run())


def by_reassociation(problem):
    rewritten = Reassociated(problem, find_structure(problem))
    planner = Planner(Budget(samples=1), SeedSequence(0))
    return finish(rewritten.run(planner.plan(rewritten.graph, first_pass=rewritten.sweep())))


def two_layers(seed):
    """Positive, negative, soft and unobserved findings, as chains, trees and full tables."""
    builder = Builder(seed)
    rng, causes = builder.rng, [builder.cause(1e-6, 0.5) for _ in range(5)]
    evidence = {causes[0]: seed % 2} if seed % 3 == 0 else {}
    for _ in range(3):
        own, leak = rng.permutation(causes)[:3].tolist(), rng.choice([0, 1e-9, 0.1])
        finding = builder.finding(own, leak, fan_in=rng.integers(1, 4), joins=0.2)
        if (seen := [1, 1, 1, 0, None, {0: 0.3, 1: 0.1}][rng.integers(6)]) is not None:
            evidence[finding] = seen
    return builder.problem(evidence, directed=seed % 2 == 0)


def with_appendages(seed):
    """Causes with parents of their own, and ordinary children of a cause and of each finding."""
    builder = Builder(seed)
    rng = builder.rng
    causes = [builder.add([builder.cause(0.1, 0.5)], rng.dirichlet([3, 1], 2)) for _ in range(2)]
    causes.append(builder.add([], [1, 0] if seed % 5 == 0 else [0.9, 0.1]))
    findings = [builder.finding(rng.permutation(causes).tolist(), fan_in=3) for _ in range(2)]
    children = [builder.add([v], rng.dirichlet(np.ones(3), 2)) for v in (causes[-1], *findings)]
    evidence = {v: rng.integers(2) for v in (0, *findings, *children) if rng.random() < 0.4}
    return builder.problem(evidence, directed=seed % 2 == 0)


def tangled(seed):
    """Three levels, causes with parents, findings as causes, and tables that are nearly gates."""
    builder = Builder(seed)
    rng, pool = builder.rng, [builder.cause(0.1, 0.5)]
    for states in (2, 3, 2):
        rows = builder.tables[pool[-1]].shape[-1]
        pool.append(builder.add(pool[-1:], rng.dirichlet(np.ones(states), rows)))
    for levels in (2, 3, 2):
        own = rng.permutation(pool)[:3].tolist()
        pool.append(builder.finding(own, rng.choice([0, 0.1]), levels, rng.integers(2, 4), 0.2))
    if seed % 3 == 0:
        table = builder.tables[pool[-1] - 1]
        table.reshape(-1, 2)[-1] = table.reshape(-1, 2)[-1] * (1 - 1e-6) + 5e-7
    seen = [variable for variable in range(2, len(builder.tables)) if rng.random() < 0.15]
    evidence = {variable: rng.integers(2) for variable in [*seen, *pool[-2:][: seed % 4]]}
    return builder.problem(evidence, directed=seed % 2 == 0)


@pytest.mark.parametrize(
    ("make", "route", "noise"),
    [
        (two_layers, by_summation, 0),
        (with_appendages, by_summation, 0),
        (two_layers, by_reassociation, 1e-13),
        (tangled, by_reassociation, 1e-13),
    ],
)
def test_each_route_agrees_with_brute_force(make, route, noise):
    for seed in range(30):
        problem = None
        try:
            log_evidence, values = brute_force(problem := make(seed))
        except ImpossibleEvidence:
            if problem:
                with pytest.raises(ImpossibleEvidence):
                    by_reassociation(problem)
            continue
        found = route(problem)
        assert found[0] == pytest.approx(log_evidence, abs=1e-10), seed
        assert_allclose(found[1], values, rtol=1e-9, atol=noise, err_msg=str(seed))


def test_a_table_that_is_nearly_a_noisy_or_is_not_taken_for_one():
    for error, is_gate in ((0, True), (1e-9, False)):
        builder = Builder(0)
        causes = [builder.cause() for _ in range(4)]
        table = gate_table([0.9, 0.1], [np.array([[1, 0], [0.7, 0.3]])] * 4)
        table[1, 0, 1, 1] += [error, -error]
        builder.add(causes, table)
        assert bool(find_structure(builder.problem({4: 1}))) == is_gate


def test_exact_keeps_to_a_bit_for_each_positive_finding_and_to_max_table():
    problem = chains(0, causes=60, positives=10, parents=30, unobserved=1)
    answer = run(Exact(max_table=2**11), problem)
    assert answer.details["route"] == "noisy-or"
    log_evidence, values = by_reassociation(problem)
    assert answer.log_evidence == pytest.approx(log_evidence, abs=1e-10)
    assert_allclose(answer.values, values, atol=1e-11)
    with pytest.raises(Declined, match="max_table"):
        run(Exact(max_table=2**9), problem)


@pytest.mark.parametrize("route", [by_summation, by_reassociation])
def test_a_variable_that_is_asked_alone_has_the_same_marginal(route):
    for whole in (with_appendages(1), two_layers(1)):
        values = brute_force(whole)[1]
        for variable in whole.free.tolist():
            problem = replace(whole, wanted=(variable,))
            asked = problem.quantities.asked
            assert_allclose(route(problem)[1][asked], values[asked], atol=1e-12)


def test_evidence_too_rare_for_a_float_is_summed_in_logs():
    builder = Builder(0)
    causes = [builder.add([], [1, 1e-200]) for _ in range(120)]
    rng, sure = builder.rng, np.eye(2)
    findings = []
    for number in range(12):  # two sets of findings, each explained by any one of 60 causes
        first, *others = rng.permutation(causes[number % 2 :: 2]).tolist()
        for cause in others:
            first = builder.add([first, cause], gate_table(sure[0], [sure, sure]))
        findings.append(first)
    problem = builder.problem(dict.fromkeys(findings, 1), directed=True)
    assert run(Exact(), problem).log_evidence == pytest.approx(2 * np.log(60e-200), abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_annealing_is_within_its_error_bars(seed):
    problem = (
        (two_layers if seed < 6 else with_appendages)(seed)
        if seed
        else chains(1, 40, 10, 12, unobserved=2, low=1e-5)
    )
    log_evidence, values = by_summation(problem)
    answer = run(NoisyOrAnnealing(), problem, 200_000)
    assert answer.reliable
    assert (np.abs(answer.values - values) <= 5 * answer.standard_errors + 1e-12).all()
    assert answer.standard_errors.max() < 0.02
    error = 4 * answer.log_evidence_standard_error + 1e-9
    assert answer.log_evidence == pytest.approx(log_evidence, abs=error)


def test_gates_printed_to_six_digits_are_sampled_with_a_note_and_never_summed():
    builder = Builder(0)
    causes = [builder.cause(0.05, 0.3) for _ in range(4)]
    evidence = {builder.finding(causes, fan_in=4): 1 for _ in range(2)}
    builder.tables = [np.vectorize(lambda x: float(f"{x:.6g}"))(t) for t in builder.tables]
    problem = builder.problem(evidence)
    assert find_structure(problem) is None
    answer = run(NoisyOrAnnealing(), problem, 50_000)
    assert "printed" in answer.notes[0]
    assert (np.abs(answer.values - brute_force(problem)[1]) <= 5 * answer.standard_errors).all()


def test_auto_anneals_the_causes_when_no_table_fits():
    problem = chains(2, 100, 12, 30)
    answer = run(Auto(max_table=64), problem, 300_000)
    assert answer.answered_by == "noisy-or-annealing"
    assert answer.log_evidence == pytest.approx(by_summation(problem)[0], abs=0.2)


@pytest.mark.skipif("HARNESS_TEST_DATA" not in os.environ, reason="needs the public files")
def test_a_promedas_network_of_width_51_is_answered_exactly():
    problem = load_problem(Path(os.environ["HARNESS_TEST_DATA"]) / "uai-hard/mar/or_chain_8.uai")
    answer = run(Exact(), problem)
    assert answer.log_evidence == pytest.approx(-16.02963904, abs=1e-7)
    assert_allclose(answer.values, read_published(problem).marginals, atol=1e-6)
