"""Gibbs sweeps over the causes of a two-layer noisy-OR network, with every gate summed out.

A finding's chance of being lit by the other causes is that of those before and those after, so
nothing is divided out of a product, and a link that always fires needs no care.
"""

from typing import NamedTuple

import numpy as np

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.sampling.lanes import Words, fill_uniform

TINY = 1e-300  # keeps 0 / 0 out of a lane that has no weight


class Causes(NamedTuple):
    priors: Floats  # (C, 2)
    first_link: Integers  # (C + 1,)
    finding: Integers  # (L,)
    fires: Floats  # (L,)


class Chains(NamedTuple):
    states: Floats  # (C, lanes) 0 or 1, or the prior of a cause that is summed out
    tally: Floats  # (C, lanes) the sums of the chances that each was drawn from
    lit: Floats  # (K, lanes) each finding's chance, given the states
    later: Floats  # (L, lanes) the same from the links after each
    generator: Words


@kernel(inline="always")
def _either(one: float, other: float) -> float:
    return one + other * (1.0 - one)


@kernel(inline="always")
def _likelihood(dark: float, lit: float, chance: float) -> float:
    return dark * (1.0 - chance) + lit * chance + TINY


@kernel(fastmath={"contract"})
def sweep(causes: Causes, count: int, leaks: Floats, weights: Floats, chains: Chains) -> None:
    """Redraw the first `count` causes. The others light each finding with the chance `leaks`."""
    states, tally, lit, later, generator = chains
    lanes = states.shape[1]
    ratio, uniform = np.empty(lanes), np.empty(lanes)
    lit[:] = 0.0
    for cause in range(count - 1, -1, -1):
        for link in range(causes.first_link[cause], causes.first_link[cause + 1]):
            finding, fires = causes.finding[link], causes.fires[link]
            for i in range(lanes):
                later[link, i] = lit[finding, i]
            for i in range(lanes):
                lit[finding, i] = _either(lit[finding, i], fires * states[cause, i])
    for finding in range(len(lit)):
        lit[finding] = leaks[finding]
    for cause in range(count):
        ratio[:] = 1.0
        for link in range(causes.first_link[cause], causes.first_link[cause + 1]):
            finding, fires = causes.finding[link], causes.fires[link]
            dark, bright = weights[finding, 0], weights[finding, 1]
            for i in range(lanes):
                others = _either(lit[finding, i], later[link, i])
                ratio[i] *= _likelihood(dark, bright, others) / _likelihood(
                    dark, bright, _either(others, fires)
                )
        fill_uniform(generator, uniform)
        absent, present = causes.priors[cause, 0], causes.priors[cause, 1]
        for i in range(lanes):
            ratio[i] = present / (present + absent * ratio[i] + TINY)
        for i in range(lanes):
            states[cause, i] = 1.0 if uniform[i] < ratio[i] else 0.0
            tally[cause, i] += ratio[i]
        for link in range(causes.first_link[cause], causes.first_link[cause + 1]):
            finding, fires = causes.finding[link], causes.fires[link]
            for i in range(lanes):
                lit[finding, i] = _either(lit[finding, i], fires * states[cause, i])


@kernel
def anneal(causes: Causes, count: int, leaks: Floats, path: Floats, chains: Chains) -> Floats:
    """Sweep under each of the findings' weights (stages, K, 2), and return the log weights."""
    lanes = chains.states.shape[1]
    log_weights = np.zeros(lanes)
    for stage in range(len(path) - 1):
        sweep(causes, count, leaks, path[stage], chains)
        ratio = np.ones(lanes)
        for finding in range(len(leaks)):
            old, new, lit = path[stage, finding], path[stage + 1, finding], chains.lit[finding]
            for i in range(lanes):
                ratio[i] *= _likelihood(new[0], new[1], lit[i]) / _likelihood(
                    old[0], old[1], lit[i]
                )
        log_weights += np.log(ratio)
    return log_weights


@kernel(fastmath={"contract"})
def tally_gates(
    links: tuple[Integers, Integers, Floats],
    gates: tuple[Integers, Integers],
    weights: Floats,
    chains: Chains,
    scratch: Floats,
    tally: Floats,
) -> None:
    """Add each gate's chance of being lit, given the causes and the evidence on its finding."""
    (causes, owners, fires), (parents, findings) = links, gates
    scratch[:] = 0.0
    for link in range(len(causes)):
        own, states, chance = scratch[owners[link]], chains.states[causes[link]], fires[link]
        for i in range(len(own)):
            own[i] = _either(own[i], chance * states[i])
    for gate in range(len(parents) - 1, -1, -1):
        own, sums, finding = scratch[gate], tally[gate], findings[gate]
        if parents[gate] >= 0:
            outer = scratch[parents[gate]]
            for i in range(len(own)):
                outer[i] = _either(outer[i], own[i])
        if finding >= 0:
            dark, bright, lit = weights[finding, 0], weights[finding, 1], chains.lit[finding]
            for i in range(len(own)):
                own[i] *= bright / _likelihood(dark, bright, lit[i])
        for i in range(len(own)):
            sums[i] += own[i]
