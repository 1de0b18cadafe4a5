"""Checks on a chain's step. From exact draws they need no mixing, and allow no burn-in."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.random import SeedSequence
from scipy.sparse import coo_array, csgraph

from harness.methods.registry import make_method
from harness.methods.users.continuous import summarise_values
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.truth.blinding import blinded
from harness.verification.cases import Case
from harness.verification.inquiry import Evidence, Inquiry, worded
from harness.verification.sequential import ROUNDS, Observed, examine

STEPS = 2  # a bias builds up from step to step
MIN_VISITS = 100  # of a state, before its moves are taken to be known


def step_checks(inquiry: Inquiry) -> Iterator[Evidence]:
    method, case = inquiry.method, inquiry.case
    problem, joint = blinded(case.problem), case.joint
    if not callable(move := getattr(method, "step", None)):
        yield Evidence("traits", "It declares the trait `step`, but has no method `step`.")
        return
    if _exact_draws(case, 1, inquiry.stream()) is None:
        return

    @cache
    def path(number: int, call: int) -> list[Any]:
        rows = inquiry.samples * ROUNDS[number][1] // STEPS
        states = [_exact_draws(case, rows, inquiry.stream("start", number, call))]
        for step in range(STEPS):
            states.append(move(problem, states[-1].copy(), inquiry.stream(number, call, step)))
        return states

    def measure(states: Any) -> Any:
        if joint:
            return inquiry.events(joint.shares(states))
        if isinstance(problem, ContinuousProblem):
            return inquiry.restated(summarise_values(problem, states)).values
        assert isinstance(problem, DiscreteProblem)
        entries = (states + problem.first_state[:-1]).ravel()
        return np.bincount(entries, minlength=len(problem.quantities)) / len(states)

    def observe(number: int) -> Observed:
        ends = [path(number, call)[-1] for call in range(ROUNDS[number][0])]
        return Observed(np.array([measure(states) for states in ends]), len(ends[0]))

    # A sample variance is short by one draw's worth.
    expected = inquiry.expected_events(0.0) if joint else inquiry.expected_quantities(1.0)
    result = examine(observe, expected, inquiry.rate)
    if joint:
        yield inquiry.on_events("invariance", result, expected)
    else:
        yield worded("invariance", result, expected, problem.quantities.describe)

    paths = np.array([path(0, call) for call in range(ROUNDS[0][0])])
    yield _reach(case, paths[:, :-1], paths[:, 1:])
    before, after = paths[0, :2]
    same, other = (move(problem, before.copy(), inquiry.stream(0, c, 0)) for c in (0, 1))
    fault = None
    if not np.array_equal(same, after):
        fault = "The same seed gave other moves. Take all randomness from the `rng` that is passed."
    elif np.array_equal(other, after) and len(np.unique(np.hstack((before, after)), axis=0)) > len(
        np.unique(before, axis=0)
    ):
        fault = "Different seeds gave the same random moves: a seed is fixed."
    yield Evidence("seeds", fault)


def _exact_draws(case: Case, count: int, seed: SeedSequence) -> Any:
    """Return (count, variables), or None for a target that has no exact sampler."""
    problem = case.problem
    if case.joint:
        return np.random.default_rng(seed).choice(case.joint.assignments, count, p=case.joint.law)
    if isinstance(problem, DiscreteProblem):
        from harness.methods.discrete.exact import exact_draws

        return exact_draws(problem, count, seed)
    for name in ("inverse-cdf", "cholesky"):
        if not (method := make_method(name, problem.kind, problem.task)).declines(problem):
            trace = drive(method, problem, Budget(samples=max(count, 2)), seed).trace
            assert trace and isinstance(problem, ContinuousProblem)
            return trace.draws[0] if len(trace.columns) == len(problem.model.variables) else None
    return None


def _reach(case: Case, before: Any, after: Any) -> Evidence:
    """See whether the moves that were made join up the states that were often visited."""
    if not (joint := case.joint):
        # A point that stays is still rounded, on its way to the step's coordinates and back.
        moved = (~np.isclose(before, after, 1e-9, 0)).reshape(-1, before.shape[-1]).any(0)
        if moved.all():
            return Evidence("reach")
        text = f"{case.problem.quantities.variables[moved.argmin()]} never moved."
        return Evidence("reach", fault=text) if case.mixes else Evidence("reach", note=text)
    starts, ends, size = joint.places(before), joint.places(after), len(joint.law)
    moves = coo_array((np.ones(len(starts)), (starts, ends)), shape=(size, size))
    _, parts = csgraph.connected_components(moves.tocsr(), connection="strong")
    common = np.flatnonzero(np.bincount(starts, minlength=size) >= MIN_VISITS)
    apart = common[parts[common] != parts[common[:1]]]
    if not len(apart):
        return Evidence("reach")
    first, second = (joint.describe(place)[1:] for place in (common[0], apart[0]))
    text = f"No path of moves was seen both ways between {first} and {second}."
    if case.mixes and joint.law.all():
        return Evidence("reach", fault=f"{text} The step cannot reach every state.")
    return Evidence("reach", note=f"{text} Deterministic tables can trap this chain.")
