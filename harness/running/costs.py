"""What work costs, in simple operations, and how many of those a second buys.

Runs are sized by these counts and not by the clock, so that a budget of samples repeats exactly.
"""

from collections.abc import Callable
from time import thread_time
from typing import Any, NamedTuple

from harness.problems.discrete.factors import Factors
from harness.problems.tasks import Kind

OPERATIONS_PER_SECOND = 1e9  # one core; a wrong guess changes a run's shape, but not its length
STRETCH_OPERATIONS = 2e7  # in one `advance`: Ctrl-C and the progress bar still feel prompt
CALL_OPERATIONS = 3e4  # a few NumPy calls, however small their arrays
OPERATIONS_PER_ARC = 3.0  # in a sweep of single changes: an index, a look-up and a sum
UNNOTICED_OPERATIONS = 1e6  # a millisecond, which any budget can spare
LAST_CACHE_BYTES = 2**24  # beyond the last level of cache, a pass waits on the memory
MAX_LANES = 256  # draws or chains that move together: more would leave the first cache
VECTOR_LANES = 16  # in one vector instruction


class Cost(NamedTuple):
    """What a method asks of a budget that it shares with others."""

    operations: float = 0.0  # of its shortest run that tells anything, with the set-up
    sweeps_per_sample: float = 1.0  # what each of its samples is charged; 0 if it draws none


def sweep_operations(graph: Factors) -> float:
    """Return the cost of changing each variable once, which is what a sample counts as."""
    return OPERATIONS_PER_ARC * max(len(graph.scope), 1)


def sample_operations(problem: Any) -> float:
    """Return the cost of one sample: a sweep, a density, or a particle's whole path."""
    if problem.kind is Kind.NETWORK:
        return sweep_operations(problem.graph)
    steps = problem.model.steps if problem.kind is Kind.TIME_SERIES else 1
    return problem.model.operations * steps


def lanes_for(wanted: float, least: int = 1) -> int:
    """Return about that many lanes, in whole vectors where they fill one."""
    lanes = int(min(max(wanted, least), MAX_LANES))
    return lanes if lanes < VECTOR_LANES else lanes - lanes % VECTOR_LANES


def timed_operations(work: Callable[[], object], points: int) -> float:
    """Time users' code, which can cost anything. Return its operations for each of the points.

    Only a budget of seconds may rest on this. What a handful of calls cost is left out.
    """
    started = thread_time()
    work()
    return ((thread_time() - started) * OPERATIONS_PER_SECOND - 5 * CALL_OPERATIONS) / points
