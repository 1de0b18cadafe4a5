"""A problem with its answer and, where it is small and discrete, its whole joint law."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.special import logsumexp

from harness.errors import InputError
from harness.estimate import Floats, Integers, Truth
from harness.problems.continuous.gaussians import Gaussian
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.running.workers import call_limited
from harness.truth.finder import DEFAULT_SECONDS, find_truth
from harness.truth.simulation import why_not_simulated
from harness.verification.explanations import brute_force_optimum

MAX_JOINT_STATES = 1024
MAX_RELAXATION_SWEEPS = 6.0
MAX_NAMED = 10  # observations, in a message
# Where data can be simulated, a truth is not worth a long search, or a long reference run.
TRUTH_SECONDS, MAX_SOLVED_DIMENSION = 15.0, 10


@dataclass(frozen=True, eq=False)
class Joint:
    """Every assignment of a problem's free variables, last variable fastest."""

    problem: DiscreteProblem

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.problem.graph.cardinality.tolist())

    @cached_property
    def assignments(self) -> Integers:
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    @cached_property
    def log_values(self) -> Floats:
        return np.array([self.problem.log_value(row) for row in self.assignments])

    @cached_property
    def law(self) -> Floats:
        return np.exp(self.log_values - logsumexp(self.log_values))

    def places(self, draws: Any) -> Integers:
        return np.ravel_multi_index(tuple(draws.reshape(-1, len(self.shape)).T), self.shape)

    def shares(self, draws: Any, weights: Floats | None = None) -> Floats:
        totals = np.bincount(self.places(draws), weights, len(self.law))
        return totals / totals.sum()

    def marginals(self, law: Floats) -> Floats:
        return np.concatenate([np.bincount(column, law) for column in self.assignments.T])

    def describe(self, place: int) -> str:
        quantities = self.problem.quantities
        entries = self.problem.first_state[:-1] + self.assignments[place]
        pairs = zip(quantities.variables, entries, strict=True)
        return f"P({', '.join(f'{name} = {quantities.state[entry]}' for name, entry in pairs)})"

    @cached_property
    def relaxation_sweeps(self) -> float:
        """The sweeps in which random-scan Gibbs forgets its start, from its exact spectral gap."""
        rows, law = self.assignments[self.law > 0], self.law[self.law > 0]
        if len(law) == 1:
            return 0.0
        differs = rows[:, None] != rows
        symmetric = np.zeros((len(law), len(law)))
        for variable in range(len(self.shape)):
            is_reached = differs.sum(2) == differs[..., variable]
            symmetric += is_reached * np.sqrt(np.outer(law, law)) / (is_reached @ law)[:, None]
        gap = len(self.shape) - np.linalg.eigvalsh(symmetric)[-2]
        return float(1 / gap) if gap > 1e-12 else np.inf


class Role(Enum):
    """All but the first have checks of their own, in `weights` and in `calibration`."""

    PLAIN = auto()
    FAINT = auto()  # all the weights are tiny
    LADDER = auto()  # each state's weight is a tenth of the last one's
    SIMULATED = auto()  # it has no truth, but stands for data sets that are drawn from its model


@dataclass(frozen=True, eq=False)
class Case:
    problem: Problem
    truth: Truth
    purpose: str
    joint: Joint | None = None
    mixes: bool = True  # slow mixing is ruled out, so a lasting bias is a fault
    is_optional: bool = False  # a black box may raise on it, though not answer it wrongly
    role: Role = Role.PLAIN

    def __str__(self) -> str:
        problem, given = self.problem, ""
        if isinstance(problem, DiscreteProblem) and self.role is not Role.SIMULATED:
            pairs = [f"{variable}={state}" for variable, state in problem.named_evidence().items()]
            given = ", ".join(pairs[:MAX_NAMED]) + (", ..." if len(pairs) > MAX_NAMED else "")
        return f"{problem.name} ({self.purpose}{'; given ' if given else ''}{given})"


class NoTruth(InputError):
    pass


def own_cases(problem: Problem) -> list[Case]:
    """Return a user's problem with its truth, and as a source of simulated data: whichever work."""
    if reason := why_not_simulated(problem):
        try:
            return [case_of(problem, "your model")]
        except NoTruth as error:
            text = f"{str(error).rstrip('.')}. Nor can data be simulated from it, as {reason}."
            raise InputError(text) from None
    truth = Truth(origin="none")
    simulated = Case(problem, truth, "your model, on simulated data", role=Role.SIMULATED)
    model = problem.model if isinstance(problem, ContinuousProblem) else None
    if model and model.dimension > MAX_SOLVED_DIMENSION and not isinstance(model, Gaussian):
        return [simulated]
    try:
        return [case_of(problem, "your model", seconds=TRUTH_SECONDS), simulated]
    except NoTruth:
        return [simulated]


def case_of(
    problem: Problem, purpose: str, *, is_easy: bool = False, seconds: float = DEFAULT_SECONDS
) -> Case:
    """Solve by brute force where that is quick. `is_easy` vouches for mixing where it is not."""
    if isinstance(problem, DiscreteProblem):
        if not len(problem.free):
            raise InputError(f"every variable of {problem.name} is observed: nothing is drawn.")
        if prod(problem.graph.cardinality.tolist()) <= MAX_JOINT_STATES:
            return _enumerated(problem, purpose)
    finding = find_truth(
        problem, seconds=seconds, call=_here if is_easy else call_limited, reference=False
    )
    if finding.truth is None:
        raise NoTruth(f"{problem.name} has no truth to verify against: {finding.reason}")
    return Case(problem, finding.truth, purpose, mixes=is_easy)


def _here(function: Any, *arguments: Any, seconds: float, memory: int) -> Any:
    """Small problems need no worker to guard their limits."""
    return function(*arguments)


def _enumerated(problem: DiscreteProblem, purpose: str) -> Case:
    joint = Joint(problem)
    if np.isneginf(joint.log_values).all():
        raise problem.impossible()
    mixes = joint.relaxation_sweeps <= MAX_RELAXATION_SWEEPS
    if problem.task.is_optimum:
        return Case(problem, brute_force_optimum(problem, joint.log_values), purpose, joint, mixes)
    values = joint.law @ np.array([problem.outcomes(row) for row in joint.assignments])
    truth = Truth(
        origin="brute force",
        values=values,
        draw_variances=values * (1 - values),
        log_evidence=float(logsumexp(joint.log_values)),
    )
    # The draws of a joint are its cells, and no assignments.
    return Case(problem, truth, purpose, None if problem.asks_joints else joint, mixes)
