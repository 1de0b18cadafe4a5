from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.random import SeedSequence

from harness.checking.second_opinion import Check
from harness.diagnostics.codes import Code
from harness.errors import InputError, NoAnswer
from harness.kernels.search.constraints import find_states
from harness.problems.load import load_problem
from tests.methods.discrete.samplers import assert_within_errors, exact, method, switches, wet_grass
from tests.support import answer, brute_force, checked_answer

STAIRS = Path(__file__).parents[3] / "cases" / "stair_switches" / "model.bif"
TRAPPING = [
    (STAIRS, {"Lamp": "lit"}),
    ("asia", {"xray": "yes", "dysp": "yes"}),
    ("asia", {}),
]
FEW_CHAINS = [
    ("gibbs", {}),
    ("metropolis-hastings", {}),
    ("block-gibbs", {"max_table": 4}),
    ("collapsed-gibbs", {"max_table": 4}),
]
BUDGETS = [{"samples": 12_000}, {"seconds": 0.2}]


def weak_grid():
    return load_problem("ising", parameters={"size": 3, "coupling": 0.1, "field": 0.2})


def named(problem, states):
    names, model = problem.quantities.variables, problem.model
    return {n: model.states[v][s] for n, v, s in zip(names, problem.free, states, strict=True)}


@pytest.mark.parametrize(("model", "evidence"), TRAPPING)
@pytest.mark.parametrize("samples", [10**4, 10**6])
def test_trapped_gibbs_is_right_within_its_errors_and_says_it_did_not_mix(model, evidence, samples):
    problem = load_problem(model, evidence=evidence)
    for seed in range(3):
        estimate = answer(method("gibbs"), problem, seed, samples=samples)
        assert_within_errors(estimate, exact(problem).values, 4, largest_error=0.15)
        assert estimate.has_doubt(Code.NOT_MIXED)


def test_chains_that_all_start_in_one_trap_are_doubted():
    problem = load_problem(STAIRS, evidence={"Lamp": "lit"})
    estimate = answer(method("gibbs", start="Upstairs=up, Downstairs=down"), problem, samples=10**5)
    assert estimate.values.tolist() == [1, 0, 0, 1]
    assert "no variable ever changed" in estimate.doubts[0]


@pytest.mark.parametrize(("model", "evidence"), TRAPPING[:2])
@pytest.mark.parametrize("options", [{}, {"max_block": 3}, {"tally": "count"}], ids=str)
def test_block_gibbs_is_right_from_any_single_start(model, evidence, options):
    problem = load_problem(model, evidence=evidence)
    for states in np.unique(find_states(problem, 12, SeedSequence(0)), axis=0):
        sampler = method("block-gibbs", initial=named(problem, states), **options)
        estimate = answer(sampler, problem, samples=20_000)
        assert estimate.reliable
        assert_within_errors(estimate, exact(problem).values)


def test_small_blocks_free_200_switches():
    problem = switches(200)
    start = named(problem, [0, 1] * 200)
    estimate = answer(method("block-gibbs", max_block=8, initial=start), problem, samples=20_000)
    assert estimate.details["largest_block"] <= 8
    assert estimate.reliable
    assert estimate.standard_errors.max() < 0.002
    assert_within_errors(estimate, exact(problem).values)


def test_named_blocks_are_used_as_given():
    problem = switches(2)
    tied = answer(method("block-gibbs", blocks="up0,down0;up1,down1"), problem, samples=20_000)
    assert tied.reliable
    assert_within_errors(tied, exact(problem).values)
    assert not answer(
        method("block-gibbs", blocks=[["up0", "down0"]]), problem, samples=20_000
    ).reliable
    with pytest.raises(InputError, match="no variable 'upp0'"):
        answer(method("block-gibbs", blocks="upp0"), problem, samples=100)


@pytest.mark.parametrize("chains", [1, 2, 5, 300])
def test_any_number_of_chains(chains):
    estimate = answer(method("gibbs", chains=chains, burn_in=10), wet_grass(), samples=100_000)
    assert (estimate.details["chains"], estimate.details["burn_in"]) == (chains, 10)
    assert estimate.samples == 100_000
    assert_within_errors(estimate, exact(wet_grass()).values, 6)


@pytest.mark.parametrize(("name", "options"), FEW_CHAINS)
@pytest.mark.parametrize("chains", [1, 2, 3])
def test_a_few_chains_make_all_the_sweeps_that_are_counted(name, options, chains):
    sampler = method(name, chains=chains, burn_in=100, **options)
    estimate = answer(sampler, weak_grid(), samples=900)
    assert estimate.samples == 900
    assert estimate.trace.draws.shape[:2] == (chains, 900 // chains - 100)


@pytest.mark.parametrize(("name", "options"), FEW_CHAINS)
@pytest.mark.parametrize("chains", [1, 2, 3])
@pytest.mark.parametrize("stretches", [12, 100])
def test_a_few_chains_that_mix_are_reliable_however_few_stretches_the_time_buys(
    name, options, chains, stretches, clock
):
    clock.step, problem = 2 / stretches, weak_grid()
    estimate = answer(method(name, chains=chains, **options), problem, seconds=2)
    assert estimate.reliable, estimate.doubts
    assert_within_errors(estimate, brute_force(problem)[0], 6)
    sweeps = estimate.samples / chains
    assert estimate.details["burn_in"] / sweeps == pytest.approx(0.2, abs=1 / stretches)


@pytest.mark.parametrize("name", ["gibbs", "metropolis-hastings"])
@pytest.mark.parametrize(("model", "evidence"), TRAPPING)
@pytest.mark.parametrize("budget", BUDGETS, ids=str)
def test_a_few_trapped_chains_are_doubted(name, model, evidence, budget):
    problem = load_problem(model, evidence=evidence)
    for chains, start, seed in product([1, 2, 3], ["importance", "random"], range(2)):
        sampler = method(name, chains=chains, start=start)
        check = Check.INEXACT if "samples" in budget and not seed else Check.ANY
        assert not checked_answer(sampler, problem, seed, check, **budget).reliable


@pytest.mark.parametrize(
    ("chains", "compared"),
    [(1, "8 consecutive batches of it"), (2, "8 consecutive batches of each"), (5, "the 5 chains")],
)
def test_a_doubt_names_what_was_compared(chains, compared):
    sticky = load_problem("ising", parameters={"size": 3, "coupling": 1.0, "field": 0})
    sampler = method("gibbs", chains=chains, burn_in=0, start="random")
    for length, code in ((16 if chains < 4 else 8, Code.TOO_SHORT), (4000, Code.NOT_MIXED)):
        (doubt,) = answer(sampler, sticky, samples=length * chains).doubts
        assert doubt.code == code
        assert compared in doubt


@pytest.mark.parametrize("chains", [1, 2, 5])
@pytest.mark.parametrize("stretches", range(1, 7))
def test_a_time_budget_of_a_few_stretches_is_right_or_too_short(chains, stretches, clock):
    clock.step, problem = 1 / stretches, weak_grid()
    estimate = answer(method("gibbs", chains=chains), problem, seconds=1)
    if estimate.reliable:
        assert_within_errors(estimate, brute_force(problem)[0], 12)  # from as few as two batches
    else:
        assert estimate.has_doubt(Code.TOO_SHORT)


def test_rao_blackwellising_lowers_the_error():
    errors = [
        answer(method("gibbs", tally=tally), wet_grass(), samples=10**6).standard_errors.sum()
        for tally in ("rao-blackwell", "count")
    ]
    assert errors[0] < 0.8 * errors[1]


def test_a_burn_in_that_takes_the_whole_budget_is_no_answer():
    with pytest.raises(NoAnswer, match="burn-in of 500"):
        answer(method("gibbs", burn_in=500), wet_grass(), samples=500)
    with pytest.raises(NoAnswer, match="burn-in of 500"):
        answer(method("gibbs", burn_in=500, chains=2), wet_grass(), samples=1000)


@pytest.mark.parametrize("start", ["random", "importance"])
@pytest.mark.parametrize("samples", [501, 1000, 2000])
def test_a_long_burn_in_gets_fewer_chains(start, samples):
    estimate = answer(method("gibbs", burn_in=500, start=start), wet_grass(), samples=samples)
    assert (estimate.samples, estimate.details["burn_in"]) == (samples, 500)
    assert estimate.details["chains"] == max(samples // 1000, 1)
    assert estimate.has_doubt(Code.TOO_SHORT) == (samples == 501)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("Upstairs=up", "no state for 'Downstairs'"),
        ("Upstairs=up,Downstairs=up", "probability zero"),
        ("Upstairs=up,Downstairs=down,Lamp=dark", "against the evidence"),
        ("given", "goes with `initial`"),
    ],
)
def test_a_bad_start_is_refused(start, message):
    with pytest.raises(InputError, match=message):
        answer(
            method("gibbs", start=start),
            load_problem(STAIRS, evidence={"Lamp": "lit"}),
            samples=100,
        )


def test_chains_start_where_forward_sampling_finds_nothing():
    problem = load_problem("link", random_evidence={"leaves": 0.5}, seed=1)
    with pytest.raises(NoAnswer):
        answer(method("likelihood-weighting"), problem, samples=100_000)
    for start in ("importance", "random"):
        trace = answer(method("gibbs", start=start), problem, samples=200).trace
        assert all(problem.log_value(chain[0].astype(int)) > -np.inf for chain in trace.draws)


def test_with_no_time_for_its_own_burn_in_a_chain_still_answers_and_doubts_itself():
    estimate = answer(method("gibbs"), wet_grass(), seconds=1e-9)
    assert estimate.has_doubt(Code.TOO_SHORT)


@pytest.mark.parametrize("name", ["block-gibbs", "collapsed-gibbs"])
def test_an_exact_chain_that_the_clock_cuts_short_is_still_exact(name):
    estimate = answer(method(name), wet_grass(), seconds=1e-9)
    assert estimate.exact
    assert np.abs(estimate.values - exact(wet_grass()).values).max() < 1e-9
