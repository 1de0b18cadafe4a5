"""One Metropolis step of each backward path, in two halves, between which a model gives densities.

A path is the index of a particle. Its candidates are the particles as they were after resampling,
each of which is the ancestor of the next step's particle at its own index. `parents` gives their
indices before resampling, and is empty if there was none.
"""

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.numerics.elementary import lane_exp
from harness.kernels.sampling.lanes import Words, fill_words

type Singles = NDArray[np.float32]


@kernel(_nrt=False)
def parents_of(ends: Integers, parents: Words) -> None:
    """Fill in each child's parent, from the running count of children."""
    last = uint64(len(parents) - 1)
    for i in range(len(parents)):
        parents[i] = 0
    for i in range(np.searchsorted(ends, len(ends))):
        parents[min(uint64(ends[i]), last)] = i + 1
    parent = uint32(0)
    for i in range(len(parents)):
        parent = max(parent, parents[i])
        parents[i] = parent


@kernel(_nrt=False)
def _fill(generator: Words, words: Words) -> None:
    lanes = generator.shape[1]
    for start in range(0, len(words), lanes):
        fill_words(generator, words[start : start + lanes])


@kernel(inline="always")
def _below(word: int, count: int) -> int:
    return (uint64(word) * uint64(count)) >> uint64(32)


@kernel(_nrt=False)
def draw_offers(
    generator: Words, paths: Words, edges: Words, stride: int, words: Words, offers: Words
) -> None:
    """Offer each path a uniform candidate from its own batch, or from all the batches for one path
    in `stride`. Either proposal is symmetric. Batch b starts at edges[b] = ⌊b n / batches⌋."""
    count = len(paths)
    scale = (len(edges) - 1) / count
    _fill(generator, words)
    for i in range(count):
        batch = uint32(np.int32((np.int32(paths[i]) + 0.999) * scale))
        start = edges[batch]
        offers[i] = start + _below(words[i], edges[batch + uint32(1)] - start)
    for i in range(np.int64(_below(words[count], stride)), count, stride):
        offers[i] = _below(words[i], count)


@kernel(_nrt=False)
def gather_pairs(
    paths: Words, offers: Words, states: Floats, parents: Words, previous: Floats
) -> None:
    """Fill `previous` (K, 2n) with each path's own candidate, and then with its offer."""
    count = len(paths)
    for row in range(len(states)):
        state, own, offered = states[row], previous[row, :count], previous[row, count:]
        if len(parents):
            for i in range(count):
                own[i], offered[i] = state[parents[paths[i]]], state[parents[offers[i]]]
        else:
            for i in range(count):
                own[i], offered[i] = state[paths[i]], state[offers[i]]


@kernel(_nrt=False)
def accept_offers(
    generator: Words, paths: Words, offers: Words, logs: Floats, log_weights: Singles, words: Words
) -> tuple[int, int]:
    """Take the log densities (2n,) of the moves from those pairs, and any candidates' weights.

    Return how many paths moved up in density, and how many down. Both are -1 if a density is
    undefined, or rules out a move that the model made.
    """
    count, is_sound, ups, downs = len(paths), True, 0, 0
    own, gains = logs[:count], logs[count:]
    for i in range(count):
        is_sound &= (abs(own[i]) < np.inf) & (gains[i] < np.inf)
        gains[i] -= own[i]
    if not is_sound:
        return -1, -1
    if len(log_weights):
        for i in range(count):
            gains[i] += log_weights[offers[i]] - log_weights[paths[i]]
    _fill(generator, words)
    for i in range(count):
        gain, path, offer = gains[i], paths[i], offers[i]
        is_taken = (words[i] + 0.5) * 2.0**-32 < lane_exp(0.0 if gain > 0.0 else gain)
        paths[i] = offer if is_taken else path
        ups += gain > 0.0
        downs += is_taken & (gain < 0.0)
    return ups, downs


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def step_back(paths: Words, parents: Words, states: Floats, later: Floats, visits: Floats) -> float:
    """Undo any resampling, and copy the paths' states to both halves of `later` (K, 2n).

    Count the paths through each particle, and return the sum of the squared counts.
    """
    count, squares = len(paths), 0.0
    if len(parents):
        for i in range(count):
            paths[i] = parents[paths[i]]
    for row in range(len(states)):
        state, first, second = states[row], later[row, :count], later[row, count:]
        for i in range(count):
            first[i] = second[i] = state[paths[i]]
    for i in range(count):
        visits[i] = 0.0
    for i in range(count):
        visits[paths[i]] += 1.0
    for i in range(count):
        squares += visits[i] * visits[i]
    return squares
