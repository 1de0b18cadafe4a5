"""Disjoint sets, in which each member points towards the root of its set."""

from harness.estimate import Integers
from harness.kernels.compiler import kernel


@kernel(_nrt=False)
def root_of(parents: Integers, member: int) -> int:
    """Halve the path on the way, so that later calls are quicker."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member
