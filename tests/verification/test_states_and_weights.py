"""Faults that need many states or tiny weights, and the right samplers that look most like them."""

from functools import partial

import numpy as np
import pytest

import harness
from harness.verification.battery import battery
from tests.verification.samplers import (
    Network,
    autoregressive_step,
    chains,
    gibbs_step,
    importance,
    rejection,
    weighting,
)

gibbs = partial(chains, "gibbs_sweep", burn_in=8)


@pytest.fixture(autouse=True)
def only_the_cases_at_issue(monkeypatch):
    def fewer(*pair, **options):
        first, *rest = battery(*pair, **options)
        names = ("many-states", "faint", "ladder", "beta-bernoulli")
        return [first, *(case for case in rest if case.problem.name in names)]

    monkeypatch.setattr("harness.verification.suite.battery", fewer)


def answering(fault=None, decimals=None):
    def sampler(model, evidence, samples, rng):
        draws = weighting(fault)(model, evidence, samples, rng)
        weights = draws.pop("_weight")
        marginals = {}
        for name in draws.columns.drop(list(evidence)):
            shares = weights.groupby(draws[name], observed=False).sum() / weights.sum()
            marginals[name] = (shares.round(decimals) if decimals else shares).to_dict()
        return {"marginals": marginals}

    return sampler


PLANTED = [
    (weighting, "two bits a state", "none after the first 4"),
    (weighting, "fifth and sixth swapped", "the first 4 are in the right proportions"),
    (weighting, "at most 16 states", "20 states of B, none after the first 16"),
    (weighting, "off by one over 16 states", "On many-states"),
    (rejection, "three bits a state", "On many-states"),
    (gibbs, "three bits a state", "none after the first 8"),
    (gibbs_step, "fifth and sixth swapped", "On many-states"),
    (answering, "at most 16 states", "On many-states"),
    (weighting, "cut at 1e-12", "cut off"),
    (weighting, "cut at 1e-30", "cut off"),
    (weighting, "single precision", "single precision"),
    (weighting, "cut at 1e-3 of the largest", "below about 1e-[23] "),
    (weighting, "cut at 1e-9 of the largest", "below about 1e-[89] "),
    (answering, "cut at 1e-30", "cut off"),
    (answering, "cut at 1e-9 of the largest", "below about 1e-[89] "),
    (gibbs, "cut at 1e-30", "cut off"),
    (gibbs_step, "single precision", "single precision"),
    (importance, "cut at 1e-30", "underflow|cut off"),
    (importance, "single precision", "underflow|single precision"),
    (importance, "cut at 1e-9 of the largest", "e-09 of the largest"),
    (autoregressive_step, "cut at 1e-12", "cut off"),
]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("make", "fault", "words"), PLANTED, ids=[f"{at} {row[1]}" for at, row in enumerate(PLANTED)]
)
def test_a_planted_fault_is_caught_and_placed(make, fault, words):
    with pytest.raises(AssertionError, match=words):
        harness.verify(make(fault), samples=250).assert_passed()


def roulette(model, evidence, samples, rng):
    """Drops small weights at random, and raises those that it keeps, which leaves no bias."""
    draws = weighting()(model, evidence, samples, rng)
    chances = np.minimum(draws["_weight"] / (1e-6 * draws["_weight"].max()), 1)
    return draws.assign(_weight=draws["_weight"] / chances * (rng.random(samples) < chances))


def walk(model, evidence, samples, rng):
    """Moves only to a neighbouring state, so that many states make it slow."""
    network = Network(model, evidence, rng, None)
    path = [network.forward(50, clamp=True)]
    for _ in range(10 + samples // 50):
        rows = path[-1]
        for name in network.free:
            moved = (rows[name] + rng.choice([-1, 0, 1], 50)) % len(network.states(name))
            accepts = rng.random(50) * network.joint(rows) < network.joint(rows | {name: moved})
            rows = rows | {name: np.where(accepts, moved, rows[name])}
        path.append(rows)
    return network.frame({n: np.concatenate([r[n] for r in path[11:]]) for n in network.order})


def wide_importance(log_density, start, samples, rng):
    """Some of its weights underflow even as doubles."""
    offsets = rng.standard_cauchy((samples, len(start)))
    return start + offsets, np.exp(log_density(start + offsets) + np.log1p(offsets**2).sum(1))


def importance_roulette(log_density, start, samples, rng):
    points, weights = importance()(log_density, start, samples, rng)
    chances = np.clip(weights / (0.01 * weights.max()), 1e-300, 1)
    return points, weights / chances * (rng.random(samples) < chances)


@pytest.mark.parametrize(
    "sampler",
    [roulette, walk, answering(), answering(decimals=6), wide_importance, importance_roulette],
)
def test_a_right_sampler_that_looks_like_those_passes(sampler):
    harness.verify(sampler, samples=250).assert_passed()


def test_a_start_by_rejection_is_never_asked_to_wait_for_faint_evidence(monkeypatch):
    waits = []

    def sampler(model, evidence, samples, rng):
        draws = weighting()(model, evidence, samples, rng)
        waits.append(1e-5 / (1e30 * draws["_weight"].mean()))  # at 100,000 attempts a second
        return draws

    monkeypatch.setattr("harness.verification.suite._processor_seconds", lambda: sum(waits))
    harness.verify(sampler, samples=250).assert_passed()
    assert max(waits) < 2
