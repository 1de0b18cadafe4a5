"""Hamiltonian paths of many chains in step, which call a density through its address.

Arrays are (D, chains). A momentum is in units of the metric's scales.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from harness.estimate import Flags, Floats
from harness.kernels.compiler import kernel
from harness.kernels.sampling.lanes import Words, fill_uniform

DIVERGENT_ENERGY = 1000.0  # Stan's limit on a path's error in energy

type Density = tuple[int, int]  # the addresses of a `Native` and of its workspace


class Metric(NamedTuple):
    """The inverse mass matrix S (I + Aᵀ diag(stretches − 1) A) S, where S = diag(scales)."""

    scales: Floats  # (D,)
    axes: Floats  # A (rank, D), with orthonormal rows
    stretches: Floats  # (rank,)


@intrinsic
def _call(_: Any, *kinds: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, packed: Any) -> Any:
        address, *given = (builder.extract_value(packed[0], at) for at in range(5))
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 4)
        return builder.call(builder.inttoptr(address, kind.as_pointer()), given)

    return types.int32(types.StarArgTuple.from_types(kinds)), generate


@kernel
def _assign(source: Floats, target: Floats) -> None:
    """Numba's assignment to a slice is many times slower, to run and to compile."""
    given, kept = source.reshape(-1), target.reshape(-1)
    for i in range(len(kept)):
        kept[i] = given[i]


@kernel
def stretched(metric: Metric, power: float, vectors: Floats, results: Floats) -> None:
    """Multiply by a power of the metric without its scales: 1 turns momenta into velocities."""
    if not len(metric.stretches):
        _assign(vectors, results)
        return
    along = np.dot(metric.axes, vectors)
    for axis, stretch in enumerate(metric.stretches):
        factor = (stretch if power == 1 else stretch**power) - 1
        for chain in range(along.shape[1]):
            along[axis, chain] *= factor
    np.dot(metric.axes.T, along, results)
    given, found = vectors.reshape(-1), results.reshape(-1)
    for i in range(len(found)):
        found[i] += given[i]


@kernel(_nrt=False)
def _dots(first: Floats, second: Floats, results: Floats) -> None:
    results[:] = 0.0
    for row in range(len(first)):
        for chain in range(len(results)):
            results[chain] += first[row, chain] * second[row, chain]


@kernel(fastmath={"contract"})
def _add(target: Floats, share: float, strides: Floats, change: Floats) -> None:
    totals, sizes, changes = target.reshape(-1), strides.reshape(-1), change.reshape(-1)
    for i in range(len(totals)):
        totals[i] += share * sizes[i] * changes[i]


@kernel
def leapfrog(density: Density, metric: Metric, strides: Floats, leaps: int, state: Floats) -> bool:
    """Advance a state (4, 1 + D, chains) in place, and tell whether the density raised no error.

    It holds the position, the gradient, the momentum and the velocity, each below a row that is
    spare. `strides` are the scales times each chain's step. With `leaps` of 0 it makes one leap,
    and takes the function for `density_and_gradient`, whose density fills the gradient's spare row.
    """
    position, gradient, momentum, velocity = state[0, 1:], state[1, 1:], state[2, 1:], state[3, 1:]
    source, target = position.ctypes.data, (gradient if leaps else state[1]).ctypes.data
    for leap in range(max(leaps, 1)):
        _add(momentum, 1.0 if leap else 0.5, strides, gradient)
        stretched(metric, 1.0, momentum, velocity)
        _add(position, 1.0, strides, velocity)
        if _call(density[0], source, target, position.shape[1], density[1]):
            return False
    _add(momentum, 0.5, strides, gradient)
    stretched(metric, 1.0, momentum, velocity)
    return True


@kernel(_nrt=False)
def _copy(source: Floats, target: Floats, is_copied: Flags) -> None:
    for part in range(len(target)):
        for row in range(target.shape[1]):
            given, kept = source[part, row], target[part, row]
            for chain in range(len(is_copied)):
                kept[chain] = given[chain] if is_copied[chain] else kept[chain]


@kernel
def _stop_at_turns(total: Floats, first: Floats, last: Floats, is_going: Flags) -> None:
    """A stretch has turned when the velocity at either end opposes the sum of its momenta."""
    progress = np.empty(len(is_going))
    for velocity in (first, last):
        _dots(total, velocity, progress)
        for chain in range(len(is_going)):
            is_going[chain] &= progress[chain] > 0


@kernel
def no_u_turn(
    density: Density,
    metric: Metric,
    strides: Floats,
    max_depth: int,
    generator: Words,
    state: Floats,
    outcome: Floats,
) -> int:
    """Double each chain's path until it turns, and leave a draw from it in the state.

    `outcome` (3, chains) takes the mean chance of acceptance, and the changes in the log density
    and the kinetic energy at a leap that broke off the path. That leap's position replaces the
    state's velocity. Return the leaps, or -1 for an error.
    """
    size, count = strides.shape
    front, back, pick, signed = state.copy(), state.copy(), state[:2].copy(), strides.copy()
    total, part, velocity = state[2, 1:].copy(), np.zeros((size, count)), front[3, 1:]
    # Of each open subtree, at its first leaf and at the last of its first half: the velocity, and
    # the sum of the momenta before that leaf.
    firsts, middles = np.empty((max_depth, 2, size, count)), np.empty((max_depth, 2, size, count))
    uniform, kinetic, first_kinetic = np.empty(count), np.empty(count), np.empty(count)
    _dots(state[2, 1:], state[3, 1:], first_kinetic)
    first_height, weight, visited = state[1, 0].copy(), np.ones(count), np.zeros(count)
    is_going, is_chosen, leaps = np.ones(count, np.bool_), np.empty(count, np.bool_), 0
    outcome[:] = 0.0
    for depth in range(max_depth):
        fill_uniform(generator, uniform)
        for chain in range(count):
            is_chosen[chain] = uniform[chain] < 0.5  # to grow at the other end
            for row in range(size if is_chosen[chain] else 0):
                signed[row, chain] = -signed[row, chain]
        spare = front.copy()
        _copy(back, front, is_chosen)
        _copy(spare, back, is_chosen)
        part[:], part_weight, is_straight = 0.0, np.zeros(count), is_going.copy()
        junction = front[2:, 1:].copy()
        for leaf in range(1 << depth):
            if not leapfrog(density, metric, signed, 0, front):
                return -1
            leaps += 1
            _dots(front[2, 1:], front[3, 1:], kinetic)
            fill_uniform(generator, uniform)
            for chain in range(count):
                is_chosen[chain] = False
                if not is_going[chain]:
                    continue
                rise = front[1, 0, chain] - first_height[chain]
                heat = (kinetic[chain] - first_kinetic[chain]) / 2
                visited[chain] += 1
                if abs(heat - rise) < DIVERGENT_ENERGY:
                    own = np.exp(min(rise - heat, DIVERGENT_ENERGY / 2))
                    outcome[0, chain] += min(own, 1.0)
                    part_weight[chain] += own
                    is_chosen[chain] = uniform[chain] * part_weight[chain] < own
                else:
                    is_going[chain], outcome[1, chain], outcome[2, chain] = False, rise, heat
                    for row in range(1, 1 + size):
                        state[3, row, chain] = front[0, row, chain]
            _copy(front, pick, is_chosen)
            for level in range(depth):
                place = leaf % (2 << level)
                if place == 0 or place == (1 << level) - 1:
                    mark = middles[level] if place else firsts[level]
                    _assign(velocity, mark[0])
                    _assign(part, mark[1])
            part += front[2, 1:]
            # As in Stan, each half is also tried with one leaf of the other. Otherwise a path
            # that has gone nearly once round would pass for straight.
            for level in range(depth):
                place, half = leaf % (2 << level), 1 << level
                if place in (half, 2 * half - 1):
                    _stop_at_turns(part - firsts[level, 1], firsts[level, 0], velocity, is_going)
                if level and place == 2 * half - 1:
                    _stop_at_turns(part - middles[level, 1], middles[level, 0], velocity, is_going)
            if leaf == 0:
                _stop_at_turns(total + part, back[3, 1:], velocity, is_straight)
            if not is_going.any():
                break
            for chain in range(count):  # a chain that has ended waits at a point that is safe
                if not is_going[chain] and signed[0, chain] != 0:
                    for row in range(size):
                        signed[row, chain] = front[2, 1 + row, chain] = 0.0
                        front[1, 1 + row, chain] = 0.0
                        front[0, 1 + row, chain] = state[0, 1 + row, chain]
        fill_uniform(generator, uniform)
        for chain in range(count):  # the new half is favoured, which takes the draw further
            is_chosen[chain] = (
                is_going[chain] and uniform[chain] * weight[chain] < part_weight[chain]
            )
            weight[chain] += part_weight[chain]
        _copy(pick, state[:2], is_chosen)
        total += part
        _stop_at_turns(total, back[3, 1:], velocity, is_going)
        _stop_at_turns(junction[0] + part, junction[1], velocity, is_going)
        is_going &= is_straight
        if not is_going.any():
            break
    for chain in range(count):
        outcome[0, chain] /= visited[chain]
    return leaps
