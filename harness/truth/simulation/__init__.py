"""Cases simulated from a model. Each comes with one exact posterior draw, at any size."""

from collections.abc import Iterable

from harness.errors import InputError
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.sequential.problem import SequentialProblem
from harness.truth.simulation import densities, networks, series
from harness.truth.simulation.case import SimulatedCase, Simulator

__all__ = ["SimulatedCase", "Simulator", "simulator", "why_not_simulated"]


def why_not_simulated(problem: Problem) -> str | None:
    """Return a clause that can follow "No cases can be simulated from it, as", or None."""
    if isinstance(problem, DiscreteProblem):
        return networks.why_not_simulated(problem)
    if isinstance(problem, ContinuousProblem):
        return densities.why_not_simulated(problem)
    if isinstance(problem, SequentialProblem):
        return series.why_not_simulated(problem)
    return "it asks for parameters to be learnt, and they have no prior"


def simulator(
    problem: Problem,
    seed: int = 0,
    *,
    observe: Iterable[object] | None = None,
    leaves: float | None = None,
) -> Simulator:
    """Its cases observe what the problem does. In a network they may instead observe the
    variables named in `observe`, or a share of the leaves, which the seed picks once for all."""
    if reason := why_not_simulated(problem):
        raise InputError(f"no cases can be simulated from {problem.name}, as {reason}.")
    if isinstance(problem, DiscreteProblem):
        return networks.NetworkSimulator(problem, seed, observe, leaves)
    if observe is not None or leaves is not None:
        raise InputError(
            f"`observe` and `leaves` are for discrete networks. The cases of {problem.name} "
            "observe what its own data or evidence do, so leave those out."
        )
    if isinstance(problem, SequentialProblem):
        return series.SeriesSimulator(problem, seed)
    assert isinstance(problem, ContinuousProblem)
    return densities.DensitySimulator(problem, seed)
