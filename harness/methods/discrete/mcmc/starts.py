"""Where chains start."""

from collections.abc import Mapping
from math import ceil

import numpy as np
from numpy.random import SeedSequence

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.kernels.sampling.lane_step import make_lanes
from harness.kernels.sampling.lanes import substream
from harness.kernels.sampling.step_plan import step_operations
from harness.kernels.sampling.weighting import resample_pools
from harness.kernels.search.constraints import find_states, has_zeros
from harness.methods.discrete.importance.mini_bucket import min_operations, mini_bucket_proposal
from harness.methods.discrete.importance.proposal import Proposal, prior_proposal
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.costs import STRETCH_OPERATIONS, UNNOTICED_OPERATIONS, sweep_operations
from harness.running.phases import PILOT_SHARE, SET_UP_SHARE

# One draw picked from a pool is off the posterior by about 1 / (the pool's effective size).
MIN_POOL_ESS = 20
MEMORY = 2**25  # bytes of mini-bucket tables: starts need only a rough proposal
SWEEPS_PER_SEARCH = 50  # the least that it costs to find a state that the zeros allow
MIN_POOL, MAX_POOL, POOL_LANES = 16, 1024, 256  # one vector; a bias of 0.1%; lanes in the cache


def importance_starts(
    problem: DiscreteProblem, count: int, seed: SeedSequence, operations: float, max_entries: float
) -> Integers:
    """Return near-posterior draws (count, V), each resampled from a pool of its own.

    The pools come from the prior where its weights are even enough, and else from mini-buckets.
    """
    starts, ess = np.zeros((count, problem.graph.variable_count), np.int64), np.zeros(count)
    if problem.is_directed:
        starts, ess = _resampled(prior_proposal(problem), count, substream(seed, 0), operations)
    is_affordable = min_operations(problem.graph) < operations + 10 * UNNOTICED_OPERATIONS
    if np.median(ess) < MIN_POOL_ESS and is_affordable:
        proposal = mini_bucket_proposal(problem, operations, max_entries, MEMORY)
        starts, ess = _resampled(proposal, count, substream(seed, 2), operations)
    if missing := int((ess == 0).sum()):
        starts[ess == 0] = _searched(problem, missing, substream(seed, 3), operations / PILOT_SHARE)
    return starts


def _searched(problem: DiscreteProblem, count: int, seed: SeedSequence, budget: float) -> Integers:
    """Chains share starts where a search for each would leave them no time to run."""
    each = SWEEPS_PER_SEARCH * sweep_operations(problem.graph) if has_zeros(problem.graph) else 1
    distinct = int(np.clip(max(SET_UP_SHARE * budget, STRETCH_OPERATIONS) / each, 1, count))
    return find_states(problem, distinct, seed, budget)[np.arange(count) % distinct]


def _resampled(
    proposal: Proposal, count: int, seed: SeedSequence, operations: float
) -> tuple[Integers, Floats]:
    graph = proposal.view.graph
    size = np.clip(operations / count / step_operations(proposal.steps), MIN_POOL, MAX_POOL)
    width = min(POOL_LANES, int(size) // MIN_POOL * MIN_POOL)
    chosen, ess = np.zeros((count, graph.variable_count), np.int64), np.zeros(count)
    lanes = make_lanes(graph.cardinality, width, seed)
    resample_pools(proposal.steps, lanes, ceil(size // width), proposal.rejects, chosen, ess)
    return proposal.view.assignments(chosen), ess


def given_start(problem: DiscreteProblem, named: Mapping[str, str]) -> Integers:
    model = problem.model
    states = dict(problem.evidence)
    for name, state_name in named.items():
        variable = model.names.find(name)
        state = model.state_names(variable).find(state_name)
        if states.setdefault(variable, state) != state:
            raise InputError(f"the given start has {name}={state_name}, against the evidence.")
    for variable in set(problem.free.tolist()) - states.keys():
        raise InputError(f"the given start has no state for {model.variables[variable]!r}.")
    start = np.array([states[variable] for variable in problem.free.tolist()], np.int64)
    if problem.log_value(start) == -np.inf:
        raise InputError("the given start has probability zero, given the evidence.")
    return start
