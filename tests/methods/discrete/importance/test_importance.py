import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from harness.checking.second_opinion import Check
from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.problems.discrete.model import bayesian_network
from harness.problems.discrete.problem import pose
from harness.problems.load import load_problem
from tests.methods.discrete.samplers import (
    assert_within_errors,
    exact,
    hidden_cause,
    method,
    wet_grass,
)
from tests.support import answer, brute_force, checked_answer, random_problem, small_problems


def test_the_sample_with_all_four_true_weighs_0_099():
    trace = answer(method("likelihood-weighting"), wet_grass(), samples=1000).trace
    is_all_true = (trace.draws[0] == 0).all(axis=1)
    assert is_all_true.any()
    assert_allclose(np.exp(trace.log_weights[0, is_all_true]), 0.099)


def test_ancestral_draws_the_prior_and_declines_evidence():
    problem = random_problem(3, directed=True, observed=0, zeros=0.3)
    assert_within_errors(
        answer(method("ancestral"), problem, samples=50_000), brute_force(problem)[0]
    )
    with pytest.raises(Declined, match="cannot use evidence"):
        answer(method("ancestral"), wet_grass(), samples=10)


def test_no_accepted_sample_is_no_answer():
    with pytest.raises(NoAnswer, match=r"None of 1,000 draws was accepted.*Try"):
        answer(method("rejection"), hidden_cause(), samples=1000)


def test_a_state_never_drawn_has_an_error_unless_it_is_impossible():
    model = bayesian_network("rare", "a", ["xyz"], [[]], [[1 - 1e-12, 1e-12, 0]])
    estimate = answer(method("ancestral"), pose(model), samples=1000)
    assert estimate.values.tolist() == [1, 0, 0]
    assert estimate.standard_errors[1] > 1e-4
    assert estimate.standard_errors[2] == 0


def test_collapsed_weights_are_doubted_and_guidance_mends_them():
    problem = load_problem("pigs", random_evidence={"leaves": 25}, seed=1)
    assert answer(method("likelihood-weighting"), problem, samples=100_000).has_doubt(Code.LOW_ESS)
    for name in ("guided-importance", "mini-bucket-importance"):
        estimate = answer(method(name), problem, samples=100_000)
        assert estimate.ess > 5000
        assert_within_errors(estimate, exact(problem).values, 6)


def test_equal_weights_that_miss_a_heavy_draw_are_doubted():
    estimate = answer(method("likelihood-weighting"), hidden_cause(), samples=100_000)
    assert estimate.ess == pytest.approx(100_000)
    assert estimate.has_doubt(Code.MISSED_MASS)


@pytest.mark.parametrize("name", ["likelihood-weighting", "guided-importance"])
@pytest.mark.parametrize("turns", [1, 4, 8, 12])
def test_a_mode_behind_many_rare_turns_is_found_or_doubted(name, turns):
    """A chain that seldom stays on, and an alarm that is far likelier when it has."""
    rare = 1e-3
    tables = [[1 - rare, rare], *[[[1, 0], [1 - rare, rare]]] * (turns - 1)]
    tables.append([[1 - rare**turns / 9, rare**turns / 9], [0, 1]])
    names = [f"x{index}" for index in range(turns + 1)]
    parents = [[], *([index] for index in range(turns))]
    model = bayesian_network("chain", names, [["off", "on"]] * len(names), parents, tables)
    problem = pose(model, {names[-1]: "on"})
    estimate = checked_answer(method(name), problem, check=Check.ANY, samples=200_000)
    if name == "likelihood-weighting" and turns > 1:
        assert estimate.has_doubt(Code.DISAGREEMENT)
    else:
        assert not estimate.has_doubt(Code.DISAGREEMENT)
        assert_within_errors(estimate, exact(problem).values, 6)


@given(small_problems(), st.sampled_from([3, 6, 12]))
def test_no_mini_bucket_weight_passes_the_bound(problem, max_table):
    sampler = method("mini-bucket-importance", max_table=max_table, tally="count")
    estimate = answer(sampler, problem, samples=2000)
    assert estimate.details["largest_table"] <= max_table
    assert brute_force(problem)[1] <= estimate.upper_bound + 1e-9
    if estimate.trace.log_weights is not None:
        assert estimate.trace.log_weights.max() <= estimate.upper_bound + 1e-9


@given(small_problems())
def test_mini_buckets_that_need_no_split_are_exact(problem):
    marginals, log_evidence = brute_force(problem)
    estimate = answer(method("mini-bucket-importance", max_table=4096), problem, samples=10**8)
    assert estimate.exact
    assert_allclose(estimate.values, marginals, atol=1e-9)
    assert_allclose([estimate.log_evidence, estimate.upper_bound], log_evidence, atol=1e-9)


def test_summing_part_of_the_mass_shrinks_the_error_and_keeps_it_honest():
    problem = load_problem("andes", random_evidence={"leaves": 0.5}, seed=1)
    truth, scores = exact(problem), []
    counted = answer(
        method("mini-bucket-importance", max_table=128, tally="count"), problem, samples=50_000
    )
    for seed in range(20):
        summed = answer(
            method("mini-bucket-importance", max_table=128), problem, seed, samples=50_000
        )
        scores.append(
            np.sum((summed.values - truth.values) ** 2) / np.sum(summed.standard_errors**2)
        )
        assert (
            abs(summed.log_evidence - truth.log_evidence) < 5 * summed.log_evidence_standard_error
        )
    assert summed.details["summed"] > 0
    assert summed.standard_errors.sum() < 0.9 * counted.standard_errors.sum()
    assert 0.8 < np.mean(scores) < 1.25


def test_annealing_weighs_two_modes_that_trap_gibbs():
    problem = load_problem("ising", parameters={"size": 6, "coupling": 1.2, "field": 0.03})
    truth, annealed = (
        exact(problem),
        answer(method("annealed-importance"), problem, samples=300_000),
    )
    assert not answer(method("gibbs"), problem, samples=300_000).reliable
    assert annealed.reliable
    assert_within_errors(annealed, truth.values)
    assert (
        abs(annealed.log_evidence - truth.log_evidence) < 4 * annealed.log_evidence_standard_error
    )


def test_a_table_limit_below_a_variable_is_declined():
    with pytest.raises(Declined, match="max_table=1"):
        answer(method("mini-bucket-importance", max_table=1), wet_grass(), samples=10)


def test_guided_importance_with_a_table_limit_is_summed_importance_and_says_so():
    problem = random_problem(5, directed=True, size=8, min_states=2, observed=1)
    spelt, named = (
        answer(method(name, max_table=4), problem, samples=20_000)
        for name in ("guided-importance", "summed-importance")
    )
    assert spelt.answered_by == "summed-importance" and spelt.details["summed"] > 0
    assert spelt.values.tolist() == named.values.tolist()
    plain = answer(method("guided-importance"), problem, samples=20_000)
    assert plain.answered_by is None and "summed" not in plain.details
