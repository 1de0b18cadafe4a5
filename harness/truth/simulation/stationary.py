"""Outcomes with less noise: averages over a Gibbs chain that starts at a case's hidden draw.

The draw is exact, so the chain is stationary from its first step, however badly it mixes. Its
average therefore has the posterior marginals as its mean, as the draw's own indicators do.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Floats, Integers
from harness.kernels.sampling.lane_step import make_lanes
from harness.kernels.sampling.single_site import CONDITIONALS, gibbs_sweeps
from harness.kernels.sampling.step_plan import blanket_steps
from harness.problems.discrete.factors import gather_runs, starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.truth.simulation.case import SimulatedCase


def smoothed_outcomes(cases: Sequence[SimulatedCase], sweeps: int, seed: SeedSequence) -> Floats:
    """Return (cases, Q). The cases observe the same variables, so each is a lane of one kernel."""
    outcomes, first = np.array([case.outcomes for case in cases]), cases[0].problem
    if not (sweeps and isinstance(first, DiscreteProblem)):
        return outcomes
    graph = first.model.factors
    lanes = make_lanes(graph.cardinality, len(cases), seed)
    lanes.states[:] = np.array([_all_states(case) for case in cases]).T
    # Soft evidence differs between the lanes, so its variables are held at their draws.
    moved = np.flatnonzero(~np.isin(first.free, list(first.likelihoods)))
    first_state = starts_of(graph.cardinality)
    tally = np.zeros((first_state[-1], len(cases)))
    unkept = np.empty(0, np.int64), np.empty((0, 0, 0), lanes.states.dtype)
    steps = blanket_steps(graph, 0, first.free[moved])
    gibbs_sweeps(steps, False, lanes, len(cases), sweeps, CONDITIONALS, tally, *unkept)
    places, states = gather_runs(first.first_state, moved), gather_runs(first_state, steps.variable)
    outcomes[:, places[0]] = tally[states[0]].T / sweeps
    return outcomes


def _all_states(case: SimulatedCase) -> Integers:
    problem = case.problem
    assert isinstance(problem, DiscreteProblem)
    states = np.empty(len(problem.model.variables), np.int64)
    states[problem.free] = case.draw
    states[list(problem.evidence)] = list(problem.evidence.values())
    return states
